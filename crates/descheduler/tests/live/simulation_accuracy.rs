//! Compares snapshots and simulations with a real cluster.

use crate::{harness::*, taints::build_underutilized_cluster};
use cluster::{Cluster, Kind};
use fixtures::{ClusterBuilder, ZONE, build_policy_text, cpu, on};
use ingest::protobuf::{Change, List, MEDIA_TYPE};
use serde_json::{Value, json};
use testbed::ControlPlane;

/// Compares sorted pod counts, because the scheduler breaks ties between equivalent nodes at random.
#[track_caller]
fn assert_simulation_matches(cluster: ClusterBuilder, policy: &str) {
    let (control_plane, kubelet) = start_full_cluster(cluster, json!({}));
    let predicted = run_json_command(&control_plane, policy, &["simulate", "-o", "json"])["runs"][0].take();
    assert_eq!(predicted["settles"], true);

    for _ in 0..=predicted["cycles"].as_array().unwrap().len() {
        run_once(&control_plane, policy, &["--client-connection-qps=100"]);
        kubelet.wait_until_stable();
    }

    let actual = run_json_command(&control_plane, policy, &["simulate", "-o", "json"])["runs"][0].take();
    let get_pod_counts = |run: &Value, phase: &str| {
        let mut counts: Vec<_> =
            run["nodes"].as_array().unwrap().iter().map(|node| node[phase]["pods"].as_u64()).collect();
        counts.sort_unstable();
        counts
    };
    assert_ne!(predicted["before"], predicted["after"]);
    assert_eq!(
        (&actual["before"], get_pod_counts(&actual, "before")),
        (&predicted["after"], get_pod_counts(&predicted, "after"))
    );
    assert_eq!(control_plane.list_evicted_pods().len(), predicted["moves"].as_array().unwrap().len());
}

#[test]
fn simulate_predicts_a_scale_up() {
    let cluster = ClusterBuilder::new().nodes(["a", "b", "c", "d"], cpu("8"));
    assert_simulation_matches(cluster.deployment("web", cpu("1"), on(["a", "b"].repeat(6))), policy::DEFAULT_POLICY);
}

#[test]
fn simulate_predicts_a_zone_that_recovers_with_less_capacity() {
    let nodes = [("a", "8"), ("b", "8"), ("c", "2")];
    let cluster =
        nodes.into_iter().fold(ClusterBuilder::new(), |cluster, (name, size)| cluster.node(name, cpu(size).zone(name)));
    let web = cpu("1").spread("web", ZONE, 1, "ScheduleAnyway");
    let policy =
        build_policy_text("", &[("RemovePodsViolatingTopologySpreadConstraint", "constraints: [ScheduleAnyway]")]);
    assert_simulation_matches(cluster.deployment("web", web, on(["a", "b"].repeat(5))), &policy);
}

#[test]
fn simulate_predicts_a_consolidation() {
    assert_simulation_matches(
        build_underutilized_cluster(4),
        &build_policy_text("", &[("ConsolidateNodes", "minNodeAge: 0s")]),
    );
}

#[test]
fn snapshot_reproduces_the_live_plan_and_contains_no_secret() {
    let pod_with_secrets = cpu("1")
        .annotation("note", "SECRET")
        .container(json!({ "command": ["SECRET"], "env": [{ "name": "A", "value": "SECRET" }] }));
    let backoff = json!({ "namespace": "shop", "kind": "Deployment", "name": "web", "failures": 1, "until": jiff::Timestamp::now().as_second() + 9000 });
    let state = json!({ "version": 1, "backoffs": [backoff], "pause": null, "rotations": {} }).to_string();
    let cluster = fixtures::random::generate_cluster(7, 30)
        .node("old", cpu("4").taint("retired", "NoSchedule"))
        .deployment("web", pod_with_secrets, on(["old"]))
        .pdb("w1", 0)
        .object(
            "v1/ConfigMap",
            "descheduler-state",
            json!({ "metadata": { "namespace": "default" }, "data": { "state.json": state } }),
        );
    let control_plane = ControlPlane::start(cluster.objects);

    let snapshot = run_json_command(&control_plane, policy::DEFAULT_POLICY, &["snapshot"]);

    assert!(!snapshot.to_string().contains("SECRET"));
    let now = snapshot["items"].as_array().unwrap().last().unwrap()["time"].as_str().unwrap();
    let live = run_json_command(&control_plane, policy::DEFAULT_POLICY, &["plan", "-o", "json", "--now", now]);
    let file = control_plane.write_file("snapshot.json", &snapshot.to_string());
    assert_eq!(
        run_json_command(
            &control_plane,
            policy::DEFAULT_POLICY,
            &["plan", "-o", "json", "--snapshot", file.to_str().unwrap()]
        ),
        live
    );
    assert!(live["summary"]["evictions"].as_u64() > Some(5));
    assert_eq!(live["summary"]["heldByCode"]["back-off"], 1);
}

#[test]
fn json_and_protobuf_decode_to_the_same_model() {
    let job = json!({ "backoffLimit": 2, "podFailurePolicy": { "rules": [{ "action": "Ignore", "onExitCodes": { "operator": "In", "values": [137] } }] } });
    let worker = cpu("1").spec(json!({ "restartPolicy": "Never", "overhead": null }));
    let cluster = fixtures::random::add_claim_workloads(fixtures::random::generate_cluster(11, 150), 11, 20);
    let mut cluster = cluster.pdb("w1", 1).job("sum", worker, on(["n0001"]), job);
    for job in cluster.objects.iter_mut().filter(|object| object["kind"] == "Job") {
        job["spec"]["manualSelector"] = true.into();
    }
    let control_plane =
        ControlPlane::start(cluster.objects.into_iter().chain(fixtures::fleet::objects(5, 3, Default::default())));

    let mut compared_count = 0;
    for &kind in Kind::ALL.iter().filter(|kind| control_plane.api.try_get(&kind.path()).is_some()) {
        let get_list = |format| control_plane.api.get_response(&kind.path(), format).unwrap();
        let mut json_model = Cluster::default();
        ingest::snapshot::read("JSON", &mut get_list("application/json"), &mut json_model).unwrap();
        let compare = |change| {
            let Change::Apply(object) = change else { panic!("{change:?}") };
            assert_eq!(json_model.get(kind, cluster::Keyed::key(&object)), Some(object));
            compared_count += 1;
        };
        List::new(kind).feed(&get_list(MEDIA_TYPE).bytes().unwrap(), compare).unwrap();
    }
    assert!(compared_count > 800, "{compared_count}");
}
