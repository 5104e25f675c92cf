use crate::*;
use cluster::TaintPurpose;
use fixtures::{HOST, cpu, on};
use serde_json::{Value, json};

/// Returns each planned taint as `node:purpose`, sorted.
fn list_taint_additions(plan: &Plan) -> Vec<String> {
    let mut taints: Vec<_> =
        plan.taint_additions().map(|taint| format!("{}:{}", taint.node, taint.purpose.name())).collect();
    taints.sort_unstable();
    taints
}

/// Returns a node patch that adds a managed NoSchedule taint.
fn build_taint_patch(purpose: &str, seconds_left: i64) -> Value {
    let value = format!("{purpose}_{}_us", NOW + seconds_left);
    json!({ "spec": { "taints": [{ "key": "descheduler.io/fence", "value": value, "effect": "NoSchedule" }] } })
}

/// Nodes `a`, `b` and `c` have 1, 2 and 3 pods.
fn build_three_nodes() -> ClusterBuilder {
    ClusterBuilder::new().nodes(["a", "b", "c"], cpu("4")).deployment(
        "web",
        cpu("500m"),
        on(["a", "b", "b", "c", "c", "c"]),
    )
}

#[test]
fn the_node_with_the_fewest_pods_is_drained_onto_a_remaining_node() {
    let plan = build_plan(
        "landingCheck: false",
        &[CONSOLIDATE],
        &build_three_nodes().daemon_set("logs", cpu("1m"), on(["a"])),
    );

    assert_eq!((list_moves(&plan), list_taint_additions(&plan)), (on(["a>c"]), on(["a:empty", "b:avoid"])));
}

#[test]
fn a_karpenter_node_gets_no_prefer_no_schedule_taint() {
    let patch = json!({ "metadata": { "labels": { "karpenter.sh/nodepool": "default" } } });
    let cluster = ["a", "b", "c"]
        .into_iter()
        .fold(build_three_nodes(), |cluster, node| cluster.patch_object(node, patch.clone()));

    let taints = list_taint_additions(&build_plan("", &[CONSOLIDATE], &cluster));

    assert!(matches!(&taints[..], [taint] if taint.ends_with(":empty")), "{taints:?}");
}

#[test]
fn an_ineligible_or_undrainable_node_is_skipped() {
    let scale_down_disabled =
        json!({ "annotations": { "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true" } });
    for (scenario, cluster) in [
        ("scale-down is disabled", build_three_nodes().patch_object("a", json!({ "metadata": scale_down_disabled }))),
        (
            "younger than minNodeAge",
            build_three_nodes()
                .patch_object("a", json!({ "metadata": { "creationTimestamp": "2026-01-01T23:55:00Z" } })),
        ),
        ("cordoned", build_three_nodes().patch_object("a", json!({ "spec": { "unschedulable": true } }))),
        ("it has a pod with no owner", build_three_nodes().pod("bare", cpu("1m"), "a")),
        (
            "it has a pod that fits nowhere else",
            build_three_nodes().patch_object("web-0", json!({ "spec": { "nodeSelector": { HOST: "a" } } })),
        ),
    ] {
        assert_eq!(list_evicted_pods(&build_plan("", &[CONSOLIDATE], &cluster)), ["web-1", "web-2"], "{scenario}");
    }
}

#[test]
fn a_destination_is_neither_empty_nor_above_its_target_threshold() {
    let with_target = ("ConsolidateNodes", "targetThresholds: {cpu: 30}");
    let single_pod = ClusterBuilder::new().nodes(["a", "b"], cpu("4")).deployment("web", cpu("500m"), on(["a"]));

    assert_eq!(list_evicted_pods(&build_plan("", &[with_target], &build_three_nodes())), EMPTY);
    assert_eq!(list_evicted_pods(&build_plan("", &[CONSOLIDATE], &single_pod)), EMPTY);
}

#[test]
fn a_managed_taint_is_removed_when_due_and_causes_no_eviction() {
    let with_taint = |node, purpose, seconds_left| {
        build_three_nodes().node("d", cpu("8")).patch_object(node, build_taint_patch(purpose, seconds_left))
    };
    for (cluster, expected) in [
        (with_taint("d", "empty", 1), ""),
        (with_taint("d", "empty", 0), "it has expired"),
        (with_taint("d", "room", 1), "its cycle is over"),
        (with_taint("a", "empty", 1), "the node was not drained"),
        (with_taint("d", "empty", 1).pod("large", cpu("6"), ""), "shop/large needs that capacity"),
        (with_taint("d", "empty", 1).pod("huge", cpu("9"), ""), ""),
        (with_taint("a", "theirs", 0), ""),
    ] {
        let plan = build_plan("", &[TAINTS], &cluster);
        assert_eq!(plan.taint_removals.iter().map(|removal| removal.cause.to_string()).collect::<String>(), expected);
        assert_eq!(list_evicted_pods(&plan), EMPTY);
    }
}

#[test]
fn a_node_is_a_destination_if_the_same_plan_removes_its_taint() {
    for (seconds_left, expected_removal_count, expected_moves) in [(0, 1, &["a>b"][..]), (1, 0, &[])] {
        let cluster = (ClusterBuilder::new().nodes(["a", "b"], cpu("4")).deployment("web", cpu("1"), on(["a", "a"])))
            .patch_object("b", build_taint_patch("empty", seconds_left));

        let plan = build_plan("", &[DUPLICATES], &cluster);

        assert_eq!(plan.taint_removals.len(), expected_removal_count);
        assert_eq!(list_moves(&plan), expected_moves);
    }
}

#[test]
fn two_consolidating_profiles_plan_one_taint_per_node_and_a_drain_taint_for_each_drained_node() {
    let cluster = (ClusterBuilder::new().nodes(["a", "b", "c", "busy", "idle"], cpu("4")))
        .pod("load", cpu("2500m"), "busy")
        .deployment("web", cpu("100m"), on(["a", "b", "b", "c", "c", "c"]))
        .build();
    let policy = parse_profiles("maxUnavailablePerWorkload: 100%", &[("", &[CONSOLIDATE]), ("", &[CONSOLIDATE])]);

    let plan = build_plan_with_state(&PersistedState::default(), &policy, &cluster);

    assert_eq!(list_moves(&plan), ["a>busy", "b>busy", "b>busy"]);
    assert_eq!(list_taint_additions(&plan), ["a:empty", "b:empty", "c:avoid", "idle:avoid"]);
    for command in &plan.commands {
        for eviction in &command.evictions {
            let taints: Vec<_> = command.taints.iter().map(|taint| (Some(&taint.node), taint.purpose)).collect();
            assert_eq!(taints, [(eviction.pod.node.as_ref(), TaintPurpose::Drain)]);
        }
    }
}

/// Each node has 3 of its 8 cores free, and a pending pod requests 5.
fn build_fragmented_cluster() -> ClusterBuilder {
    (ClusterBuilder::new().nodes(["a", "b"], cpu("8")))
        .deployment("small", cpu("1"), on(["a", "a", "a", "a", "a", "b", "b", "b"]))
        .deployment("medium", cpu("2"), on(["b"]))
        .deployment("large", cpu("5"), on([""]))
}

#[test]
fn capacity_is_freed_with_the_fewest_moves() {
    let plan = build_plan(ALLOW_DOWNTIME, &[MAKE_ROOM], &build_fragmented_cluster());
    assert_eq!((list_evicted_pods(&plan), list_taint_additions(&plan)), (vec!["medium-0"], on(["b:room"])));

    assert_eq!(
        list_moves(&build_plan(ALLOW_DOWNTIME, &[MAKE_ROOM], &build_fragmented_cluster().pdb("medium", 0))),
        ["a>b", "a>b"]
    );
}

#[test]
fn no_capacity_is_freed_if_that_is_unnecessary_or_ineffective() {
    let pending = |patch: Value| build_fragmented_cluster().patch_object("large-0", patch);
    let terminating = json!({ "metadata": { "deletionTimestamp": "2026-01-02T00:00:00Z" } });
    for (scenario, args, cluster) in [
        ("pending for less than minPendingTime", "minPendingTime: 25h", build_fragmented_cluster()),
        ("preemption is under way", "", pending(json!({ "status": { "nominatedNodeName": "a" } }))),
        (
            "a terminating pod is freeing the capacity",
            "",
            build_fragmented_cluster().patch_object("medium-0", terminating),
        ),
        ("no node has its label", "", pending(json!({ "spec": { "nodeSelector": { "a": "b" } } }))),
        (
            "the moved pods would fit nowhere",
            "",
            build_fragmented_cluster().pod("x", cpu("2500m"), "a").pod("y", cpu("2500m"), "b"),
        ),
    ] {
        assert_eq!(
            list_evicted_pods(&build_plan(ALLOW_DOWNTIME, &[(MAKE_ROOM.0, args)], &cluster)),
            EMPTY,
            "{scenario}"
        );
    }
}

#[test]
fn capacity_is_freed_for_the_pending_pod_with_the_highest_priority() {
    let cluster = build_fragmented_cluster().deployment("urgent", cpu("5").spec(json!({ "priority": 9 })), on([""]));

    let plan = build_plan(ALLOW_DOWNTIME, &[MAKE_ROOM], &cluster);

    assert_eq!(
        plan.evictions().map(|eviction| &eviction.reason).collect::<Vec<_>>(),
        ["frees capacity for shop/urgent-0"]
    );
    assert!(plan.warnings[0].to_string().starts_with("no capacity can be freed for shop/large-0"));
}

#[test]
fn a_failed_search_does_not_skip_a_replica_with_another_volume() {
    let pin_to_node = |node: &str| {
        let term = json!({ "matchExpressions": [{ "key": HOST, "operator": "In", "values": [node] }] });
        json!({ "spec": { "nodeAffinity": { "required": { "nodeSelectorTerms": [term] } } } })
    };
    let mount = |claim: &str| json!({ "spec": { "volumes": [{ "name": "data", "persistentVolumeClaim": { "claimName": claim } }] } });
    let cluster = (ClusterBuilder::new().nodes(["a", "b", "full"], cpu("8")).fill("full"))
        .deployment("small", cpu("1"), on(["a", "a", "a", "a", "a", "b", "b", "b"]))
        .deployment("medium", cpu("2"), on(["b"]))
        .stateful_set("db", cpu("5"), on(["", ""]))
        .patch_object("db-0", mount("data-db-0"))
        .patch_object("db-1", mount("data-db-1"))
        .volume("data-db-0", "ReadWriteOnce", pin_to_node("full"))
        .volume("data-db-1", "ReadWriteOnce", pin_to_node("b"));
    let model = cluster.build();
    let replicas: Vec<_> = model.pods.iter().filter(|pod| pod.is_unschedulable()).collect();
    assert!(replicas[0].template == replicas[1].template, "the replicas must share a template");

    let plan = build_plan(ALLOW_DOWNTIME, &[MAKE_ROOM], &cluster);

    assert_eq!(plan.evictions().map(|eviction| &eviction.reason).collect::<Vec<_>>(), ["frees capacity for shop/db-1"]);
    assert_eq!(list_taint_additions(&plan), ["b:room"]);
    assert!(plan.warnings[0].to_string().starts_with("no capacity can be freed for shop/db-0"));
}
