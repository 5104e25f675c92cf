use crate::*;
use descheduler_planner::{Backoff, Command, Disruptions, validate_commands};
use fixtures::{ZONE, cpu, on};
use serde_json::json;

fn build_cluster_with_duplicates() -> ClusterBuilder {
    ClusterBuilder::new().nodes(["a", "b", "c"], cpu("4")).deployment(
        "web",
        cpu("200m"),
        on(["a", "a", "a", "b", "b", "b"]),
    )
}

#[test]
fn duplicates_move_to_the_free_node() {
    assert_eq!(list_moves(&build_plan("", &[DUPLICATES], &build_cluster_with_duplicates())), ["a>c", "b>c"]);
}

#[test]
fn keeps_duplicates_when_the_only_free_node_is_full() {
    let plan = build_plan("", &[DUPLICATES], &build_cluster_with_duplicates().fill("c"));

    assert_eq!(list_evicted_pods(&plan), EMPTY);
    assert!(
        list_hold_reasons(&plan)
            .contains(&"would return to a; of the nodes that would help, 1 has Insufficient cpu".to_owned())
    );
}

#[test]
fn without_the_landing_check_duplicates_are_evicted_although_the_free_node_is_full() {
    assert_eq!(
        list_moves(&build_plan("landingCheck: false", &[DUPLICATES], &build_cluster_with_duplicates().fill("c"))),
        ["a>", "b>"]
    );
}

#[test]
fn a_node_that_an_autoscaler_is_removing_is_no_destination() {
    let taint = json!({ "key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule" });
    let cluster = build_cluster_with_duplicates().patch_object("c", json!({ "spec": { "taints": [taint] } }));

    assert_eq!(list_evicted_pods(&build_plan("", &[DUPLICATES], &cluster)), EMPTY);
}

#[test]
fn a_workload_in_backoff_is_not_moved() {
    let cluster = build_cluster_with_duplicates().build();
    let workload = cluster.pods.iter().next().unwrap().template.workload.clone().unwrap();
    let history =
        PersistedState { backoffs: [(workload, Backoff::extend(None, NOW - 60))].into(), ..PersistedState::default() };

    let plan = build_plan_with_state(&history, &parse_policy("", &[DUPLICATES]), &cluster);

    assert_eq!(list_hold_reasons(&plan), ["its workload's last move failed, so moves wait another 9m"]);
}

#[test]
fn spread_leaves_a_replacement_pending_only_without_topology_balance_node_fit() {
    let cluster = ClusterBuilder::new()
        .node("a", cpu("4").zone("a"))
        .node("b", cpu("4").zone("b"))
        .fill("b")
        .deployment("web", cpu("1").spread("web", ZONE, 1, "DoNotSchedule"), on(["a"; 3]));

    assert_eq!(list_evicted_pods(&build_plan("", &[SPREAD], &cluster)), EMPTY);
    assert_eq!(list_moves(&build_plan("", &[(SPREAD.0, "topologyBalanceNodeFit: false")], &cluster)), ["a>"]);
}

#[test]
fn a_preferred_node_is_filled_round_robin_from_the_other_nodes() {
    let web = cpu("1").node_affinity("pool", "In", &["spot"], Some(100));
    let cluster = (ClusterBuilder::new().nodes(["a", "b"], cpu("8")).node("spot", cpu("2").label("pool", "spot")))
        .deployment("web", web, on(["a", "a", "a", "b", "b", "b"]));
    let preferred = "nodeAffinityType: [preferredDuringSchedulingIgnoredDuringExecution]";

    assert_eq!(
        list_moves(&build_plan("", &[("RemovePodsViolatingNodeAffinity", preferred)], &cluster)),
        ["a>spot", "b>spot"]
    );
}

#[test]
fn one_strategy_does_not_move_a_pod_to_where_another_would_move_it_again() {
    let cluster = ClusterBuilder::new()
        .nodes(["a", "b"], cpu("4"))
        .node("idle", cpu("4").taint("reserved", "NoSchedule"))
        .pod("load", cpu("1800m"), "b")
        .deployment("web", cpu("800m"), on(["a", "a"]));
    let low = ("LowNodeUtilization", "thresholds: {cpu: 10}, targetThresholds: {cpu: 50}");

    assert_eq!(list_moves(&build_plan("", &[DUPLICATES], &cluster)), ["a>b"]);
    assert_eq!(
        list_hold_reasons(&build_plan("", &[DUPLICATES, low], &cluster)),
        ["would land on b, where LowNodeUtilization would move it again"]
    );
}

#[test]
fn a_hard_spread_constraint_is_enforced_even_if_that_creates_a_duplicate() {
    let cluster = |when_unsatisfiable| {
        (ClusterBuilder::new().nodes(["a1", "a2", "a3"], cpu("4").zone("a")).node("b1", cpu("16").zone("b")))
            .deployment("web", cpu("1").spread("web", ZONE, 1, when_unsatisfiable), on(["a1", "a2", "a3", "b1"]))
    };
    let spread = (SPREAD.0, "constraints: [DoNotSchedule, ScheduleAnyway]");

    assert_eq!(list_moves(&build_plan("", &[DUPLICATES, spread], &cluster("DoNotSchedule"))), ["a3>b1"]);
    assert_eq!(
        list_hold_reasons(&build_plan("", &[DUPLICATES, spread], &cluster("ScheduleAnyway"))),
        ["would land on b1, where RemoveDuplicates would move it again"]
    );
}

#[test]
fn validation_defers_an_uncertain_move_until_after_the_certain_ones() {
    let replica = |app| cpu("1").spread(app, ZONE, 1, "DoNotSchedule");
    let cluster = (ClusterBuilder::new().nodes(["a1", "a2", "a3"], cpu("8").zone("a")))
        .nodes(["b1", "b2"], cpu("8").zone("b"))
        .deployment("doubtful", replica("doubtful"), on(["a1", "a2", "a3", "b1"]))
        .deployment("sure", replica("sure"), on(["a1", "a2"]))
        .pod("load", cpu("1500m"), "b2")
        .build();
    let (policy, history, samples) =
        (parse_policy("", &[DUPLICATES, SPREAD]), PersistedState::default(), Samples::new());
    let input = Input { cluster: &cluster, policy: &policy, history: &history, samples: &samples, now: NOW };
    let plan = descheduler_planner::build_plan(input);

    let evictions = validate_commands(input, &Disruptions::default(), &plan.commands);
    let validated = Plan { commands: vec![Command { evictions, ..plan.commands[0].clone() }], ..Plan::default() };

    assert_eq!(list_moves(&plan), ["a3>b1", "a2>b2"], "the first makes a duplicate");
    assert_eq!(list_moves(&validated), ["a2>b1", "a3>b2"]);
}

#[test]
fn without_the_landing_check_spread_takes_pods_node_by_node() {
    let cluster = (ClusterBuilder::new().nodes(["a1", "a2"], cpu("8").zone("a")).node("b1", cpu("8").zone("b")))
        .deployment("web", cpu("1").spread("web", ZONE, 1, "DoNotSchedule"), on(["a1", "a2", "a1", "a2"]));

    assert_eq!(list_moves(&build_plan("landingCheck: false", &[SPREAD], &cluster)), ["a1>", "a1>"]);
    assert_eq!(list_moves(&build_plan("", &[SPREAD], &cluster)), ["a2>b1", "a1>b1"]);
}

#[test]
fn a_duplicate_stays_if_it_prefers_its_node_or_is_still_starting() {
    let nodes = ClusterBuilder::new().node("spot", cpu("4").label("pool", "spot")).node("on-demand", cpu("4"));
    let new = json!({ "metadata": { "creationTimestamp": "2026-01-01T23:59:00Z" } });
    for (pod, expected) in [
        (cpu("100m"), "evict@1"),
        (
            cpu("100m").node_affinity("pool", "In", &["spot"], Some(1)).peers(
                "podAntiAffinity",
                "web",
                fixtures::HOST,
                Some(100),
            ),
            "would-not-help",
        ),
        (cpu("100m").not_ready().with(new), "starting"),
    ] {
        let cluster = nodes.clone().deployment("web", pod, on(["spot", "spot"]));
        assert_eq!(describe_methods(&build_plan("", &[DUPLICATES], &cluster)), expected);
    }
}
