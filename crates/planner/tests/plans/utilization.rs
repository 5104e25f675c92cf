use crate::*;
use descheduler_planner::Rotation;
use fixtures::{HOST, cpu, on};
use serde_json::json;

const LOW: Plugin = ("LowNodeUtilization", "thresholds: {cpu: 20}, targetThresholds: {cpu: 50}");

#[test]
fn an_overutilized_node_is_reduced_to_its_target_threshold() {
    let cluster = ClusterBuilder::new().nodes(["hot", "cold"], cpu("10")).deployment("web", cpu("1"), on(["hot"; 8]));

    assert_eq!(list_moves(&build_plan("", &[LOW], &cluster)), ["hot>cold"; 3]);
}

#[test]
fn a_pod_that_would_overload_its_destination_is_skipped() {
    let cluster = (ClusterBuilder::new().nodes(["hot", "cold"], cpu("10")))
        .deployment("large", cpu("6"), on(["hot"]))
        .deployment("small", cpu("1"), on(["hot"]));

    assert_eq!(list_evicted_pods(&build_plan(ALLOW_DOWNTIME, &[LOW], &cluster)), ["small-0"]);
}

#[test]
fn measured_usage_is_used_and_a_node_with_a_stale_sample_is_skipped() {
    let sample = |time: &str, cpu: &str| json!({ "timestamp": time, "usage": { "cpu": cpu, "memory": "1Gi" } });
    let cluster = ClusterBuilder::new()
        .nodes(["hot", "cold", "mute"], cpu("10"))
        .fill("mute")
        .deployment("web", cpu("100m"), on(["hot", "hot"]))
        .object("metrics.k8s.io/v1beta1/NodeMetrics", "hot", sample("2026-01-02T00:00:00Z", "8"))
        .object("metrics.k8s.io/v1beta1/NodeMetrics", "cold", sample("2026-01-02T00:00:00Z", "1"))
        .object("metrics.k8s.io/v1beta1/NodeMetrics", "mute", sample("2026-01-01T23:00:00Z", "0"))
        .object("metrics.k8s.io/v1beta1/PodMetrics", "web-1", json!({ "containers": [{ "usage": { "cpu": "3" } }] }));

    let plan =
        build_plan("", &[(LOW.0, &format!("{}, metricsUtilization: {{source: KubernetesMetrics}}", LOW.1))], &cluster);

    assert_eq!(list_evicted_pods(&plan), ["web-1"]);
    assert!(plan.warnings[0].to_string().ends_with("stale or out of range: mute"));
}

#[test]
fn the_fewest_pods_of_the_lowest_priority_bring_a_node_within_the_target() {
    let plugin = ("LowNodeUtilization", "thresholds: {cpu: 20}, targetThresholds: {cpu: 70}");
    for (large_priority, expected) in [(0, &["medium-0"][..]), (1, &["small-0", "small-1"])] {
        let build_pod = |amount| cpu(amount).spec(json!({ "priority": large_priority }));
        let cluster = (ClusterBuilder::new().nodes(["hot", "cold"], cpu("10")))
            .deployment("large", build_pod("4"), on(["hot"]))
            .deployment("medium", build_pod("2"), on(["hot"]))
            .deployment("small", cpu("1").spec(json!({ "priority": 0 })), on(["hot"; 3]));
        assert_eq!(list_evicted_pods(&build_plan("maxUnavailablePerWorkload: 100%", &[plugin], &cluster)), expected);
    }
}

fn build_underutilized_nodes() -> ClusterBuilder {
    (ClusterBuilder::new().nodes(["a", "b", "c", "busy"], cpu("10")).pod("load", cpu("7"), "busy")).deployment(
        "web",
        cpu("100m"),
        on(["a", "b", "c"]),
    )
}

#[test]
fn a_node_is_drained_completely_or_not_at_all() {
    let prefer_busy_node = |request| cpu(request).node_affinity(HOST, "In", &["busy"], Some(100));
    // The node `busy` has 3 cores free.
    for (large_request, expected) in [("2", &["large-0", "web-0", "web-1"][..]), ("3500m", &["web-1"])] {
        let cluster = (ClusterBuilder::new().nodes(["a", "b", "busy"], cpu("10")).pod("load", cpu("7"), "busy"))
            .deployment("web", prefer_busy_node("100m"), on(["a", "b"]))
            .deployment("large", prefer_busy_node(large_request), on(["a"]));

        let plan = build_plan(ALLOW_DOWNTIME, &[("HighNodeUtilization", "thresholds: {cpu: 40}")], &cluster);

        assert_eq!(list_evicted_pods(&plan), expected);
        let is_blocked_by_large_pod = list_hold_reasons(&plan)
            .iter()
            .any(|reason| reason.starts_with("its node cannot be drained (shop/large-0"));
        assert_eq!(is_blocked_by_large_pod, !expected.contains(&"large-0"));
    }
}

#[test]
fn nodes_are_processed_round_robin_with_partially_drained_nodes_first() {
    for (limit, last, unfinished, expected) in [
        ("1", "a", &[][..], &["web-1"][..]),
        ("1", "c", &[], &["web-0"]),
        ("1", "b-gone", &[], &["web-2"]),
        ("1", "a", &["c"], &["web-2"]),
        ("70%", "b", &[], &["web-0", "web-2"]),
        ("1%", "b", &[], &["web-2"]),
        ("0", "b", &[], &["web-0", "web-1", "web-2"]),
    ] {
        let rotation = Rotation { last: last.into(), unfinished: unfinished.iter().map(|&node| node.into()).collect() };
        let history = PersistedState { rotations: [("test".into(), rotation)].into(), ..PersistedState::default() };
        let args = format!("thresholds: {{cpu: 20}}, maxNodesToProcess: {limit}");
        let policy = parse_policy("landingCheck: false", &[("HighNodeUtilization", &args)]);
        assert_eq!(
            list_evicted_pods(&build_plan_with_state(&history, &policy, &build_underutilized_nodes().build())),
            expected,
            "{limit} after {last}"
        );
    }
}

#[test]
fn a_node_with_none_of_the_threshold_resources_is_not_underutilized() {
    const GPU: &str = "example.com/gpu";
    for (light_node, expected) in [(cpu("8"), &[][..]), (cpu("8").resource(GPU, "2"), &["web-0"])] {
        let cluster = (ClusterBuilder::new().node("busy", cpu("8").resource(GPU, "2")).node("light", light_node))
            .pod("trainer", cpu("4").resource("memory", "32Gi").resource(GPU, "2"), "busy")
            .deployment("web", cpu("1"), on(["light"]));
        for (top_level_yaml, strategy) in [("", "HighNodeUtilization"), ("landingCheck: false", "ConsolidateNodes")] {
            let plan = build_plan(
                &format!("{ALLOW_DOWNTIME}\n{top_level_yaml}"),
                &[(strategy, "thresholds: {example.com/gpu: 40}")],
                &cluster,
            );
            assert_eq!(list_evicted_pods(&plan), expected, "{strategy}");
        }
    }
}
