//! One case for each filter and score plugin. The binary's tests compare the whole model with the real kube-scheduler.

use cluster::{ClusterSnapshot, NamespacedName, scheduler::Profile};
use descheduler_scheduler::SchedulerSimulator;
use fixtures::{ClusterBuilder, HOST, ObjectBuilder, ZONE, cpu, on};
use serde_json::json;

/// Builds three nodes, each in its own zone, with `web-0` on `a`.
fn build_cluster(web: ObjectBuilder) -> ClusterBuilder {
    let nodes = ["a", "b", "c"]
        .into_iter()
        .fold(ClusterBuilder::new(), |builder, name| builder.node(name, cpu("4").zone(name)));
    nodes.deployment("web", web, on(["a"]))
}

/// Concatenated node names.
struct PredictedNodes {
    feasible: String,
    /// `?` if the scores are unknown.
    likely: String,
}

/// Predicts the scheduling of the replacement of `web-0`.
fn predict(cluster: &ClusterBuilder) -> PredictedNodes {
    let (cluster, profiles) = (cluster.build(), [Profile::default()]);
    let snapshot = ClusterSnapshot::new(&cluster, &[]);
    let prediction = SchedulerSimulator::new(&snapshot, &profiles)
        .predict_scheduling(snapshot.find_pod(&NamespacedName::new(&"shop".into(), "web-0")).unwrap());
    let name = |node| &*snapshot.node(node).name;
    let likely = prediction.likely.map_or("?".to_owned(), |nodes| nodes.iter().map(|&(node, _)| name(node)).collect());
    PredictedNodes { feasible: prediction.feasible.ones().map(name).collect(), likely }
}

#[test]
fn each_filter_rejects_the_expected_nodes() {
    let small = || cpu("100m");
    let tainted = |web, value| {
        build_cluster(web).patch_object(
            "b",
            json!({ "spec": { "taints": [{ "key": "sla", "value": value, "effect": "NoSchedule" }] } }),
        )
    };
    let above_90 = || small().spec(json!({ "tolerations": [{ "key": "sla", "operator": "Gt", "value": "90" }] }));
    let zonal = json!({ "metadata": { "labels": { ZONE: "c" } } });
    let nominated = cpu("4").with(json!({ "status": { "nominatedNodeName": "b" } }));
    let two_disks = (build_cluster(small().claim("x")).volume("x", "ReadWriteOnce", json!({})).volume(
        "y",
        "ReadWriteOnce",
        json!({}),
    ))
    .pod("other", small().claim("y"), "b");
    for (description, cluster, expected) in [
        ("a cordon", build_cluster(small()).patch_object("b", json!({ "spec": { "unschedulable": true } })), "ac"),
        ("a taint", tainted(small(), ""), "ac"),
        ("a taint above the bound", tainted(above_90(), "95"), "abc"),
        ("a taint at the bound", tainted(above_90(), "90"), "ac"),
        ("node affinity", build_cluster(small().node_affinity(ZONE, "NotIn", &["c"], None)), "ab"),
        ("a full node", build_cluster(small()).fill("b"), "ac"),
        ("capacity reserved for a nominated pod", build_cluster(small()).pod("next", nominated, ""), "ac"),
        ("capacity used by the terminating pod", build_cluster(cpu("3")), "bc"),
        ("capacity only after the terminating pod is deleted", build_cluster(cpu("3")).fill("b").fill("c"), "a"),
        ("a host port", build_cluster(small().host_port(80)).pod("other", small().host_port(80), "b"), "c"),
        ("a zonal volume", build_cluster(small().claim("x")).volume("x", "ReadWriteOnce", zonal), "c"),
        ("a volume that cannot be read", build_cluster(small().claim("x")), "a"),
        ("an attach limit", two_disks.attach_limit("b", 1).attach_limit("c", 1), "ac"),
        ("a ResourceClaim", build_cluster(small().spec(json!({ "resourceClaims": [{ "name": "gpu" }] }))), ""),
        ("pod affinity", build_cluster(small().peers("podAffinity", "db", ZONE, None)).pod("db", small(), "c"), "c"),
        ("the pod's own anti-affinity", build_cluster(small().peers("podAntiAffinity", "web", HOST, None)), "bc"),
        (
            "an existing pod's anti-affinity",
            build_cluster(small()).pod("db", small().peers("podAntiAffinity", "web", ZONE, None), "c"),
            "ab",
        ),
        (
            "hard spread, for which the terminating pod does not count",
            build_cluster(small().spread("web", ZONE, 1, "DoNotSchedule")).pod(
                "twin",
                small().label("app", "web"),
                "b",
            ),
            "ac",
        ),
    ] {
        assert_eq!(predict(&cluster).feasible, expected, "{description}");
    }
}

#[test]
fn each_score_prefers_the_expected_nodes() {
    let web = || cpu("1");
    let soft_taint = json!({ "spec": { "taints": [{ "key": "x", "effect": "PreferNoSchedule" }] } });
    let cached = json!({ "status": { "images": [{ "names": ["web:1"], "sizeBytes": 900 << 20 }] } });
    for (description, cluster, expected) in [
        ("the terminating pod counts toward its node's load", build_cluster(web()), "bc"),
        ("a soft taint", build_cluster(web()).patch_object("b", soft_taint), "c"),
        ("a preferred node", build_cluster(web().node_affinity(ZONE, "In", &["a"], Some(1))), "a"),
        ("a cached image", build_cluster(web()).patch_object("c", cached), "c"),
        (
            "preferred pod affinity",
            build_cluster(web().peers("podAffinity", "db", HOST, Some(1))).pod("db", web(), "b"),
            "b",
        ),
        ("an unknown scheduler", build_cluster(web().spec(json!({ "schedulerName": "other" }))), "?"),
    ] {
        assert_eq!(predict(&cluster).likely, expected, "{description}");
    }
}

#[test]
fn replacement_returns_to_its_node_when_each_node_has_one_replica() {
    let cluster =
        ClusterBuilder::new().nodes(["a", "b", "c"], cpu("4")).deployment("web", cpu("200m"), on(["a", "b", "c"]));

    assert_eq!(predict(&cluster).likely, "a");
}

/// `rank_nodes` scores every node, whereas `predict_scheduling` skips most of them.
#[test]
fn search_matches_full_ranking_across_evictions_and_rollbacks() {
    let high_weights = Profile::default().scores.into_iter().map(|(plugin, weight)| (plugin, weight + 4)).collect();
    assert_search_matches_ranking(Profile::default());
    assert_search_matches_ranking(Profile { scores: high_weights, ..Profile::default() });
}

fn assert_search_matches_ranking(profile: Profile) {
    let (cluster, profiles) = (fixtures::random::generate_cluster(1, 600).build(), [profile]);
    let snapshot = ClusterSnapshot::new(&cluster, &[]);
    let (mut scheduler, mut large_search_count) = (SchedulerSimulator::new(&snapshot, &profiles), 0);
    for pod in snapshot.pod_ids().step_by(3) {
        let (likely, ranking) = (
            scheduler.predict_scheduling(pod).likely.unwrap(),
            scheduler.rank_nodes(pod, &scheduler.predict_scheduling(pod)),
        );
        for (&(node, _), rank) in likely.iter().zip(&ranking.best) {
            assert_eq!(snapshot.node(node).name, rank.node, "{}", snapshot.pod(pod).key);
        }
        large_search_count += usize::from(ranking.feasible > 300);
        let checkpoint = scheduler.overlay.checkpoint();
        scheduler.overlay.evict(pod, likely.first().map(|&(node, _)| node));
        if pod % 5 == 0 {
            scheduler.overlay.rollback_to(checkpoint);
        }
    }
    assert!(large_search_count > 150, "only {large_search_count} pods had more than 300 feasible nodes");
}

#[test]
fn search_matches_full_ranking_when_images_exceed_the_class_limit() {
    let containers: Vec<_> =
        (0..8).map(|image| json!({ "name": image.to_string(), "image": format!("{image}:1") })).collect();
    let mut builder = ClusterBuilder::new().pod("web", cpu("1").spec(json!({ "containers": containers })), "0");
    for node in 0..255 {
        let image = |image: i64| json!({ "names": [format!("{image}:1")], "sizeBytes": (image + 1) << 28 });
        let images: Vec<_> = (0..8).filter(|image| node >> image & 1 == 1).map(image).collect();
        builder = builder.node(&node.to_string(), cpu("4").with(json!({ "status": { "images": images } })));
    }
    let (cluster, profiles) = (builder.build(), [Profile::default()]);
    let snapshot = ClusterSnapshot::new(&cluster, &[]);
    let scheduler = SchedulerSimulator::new(&snapshot, &profiles);

    let likely = scheduler.predict_scheduling(0).likely.unwrap();

    let top_nodes: Vec<_> = likely[..5].iter().map(|&(node, _)| &*snapshot.node(node).name).collect();
    assert_eq!(
        top_nodes,
        scheduler
            .rank_nodes(0, &scheduler.predict_scheduling(0))
            .best
            .iter()
            .map(|rank| &*rank.node)
            .collect::<Vec<_>>()
    );
    assert_eq!(top_nodes[0], "254");
}
