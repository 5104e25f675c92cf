use crate::*;
use fixtures::{ObjectBuilder, cpu, on};
use serde_json::json;

/// Returns the protections that hold the pod, or an empty string if it is evicted.
fn format_protections(pod: ObjectBuilder, evictor: &str) -> String {
    let cluster = ClusterBuilder::new().nodes(["a", "b"], cpu("4")).deployment("web", pod, on(["a"]));
    let plan = build_plan(ALLOW_DOWNTIME, &[("DefaultEvictor", evictor), EVICT_ALL_PODS], &cluster);
    assert_eq!(plan.evictions().count() + plan.held.len(), 1);
    list_hold_reasons(&plan).concat().replace("protected: ", "")
}

#[test]
fn each_protection_holds_its_pod_unless_disabled() {
    const EVICT: &str = "descheduler.alpha.kubernetes.io/evict";
    const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
    let plain = || cpu("1m");
    let local = || plain().spec(json!({ "volumes": [{ "emptyDir": {} }] }));
    let priority = |value: i32| plain().spec(json!({ "priority": value }));
    let prefers_no_eviction = || plain().annotation("descheduler.alpha.kubernetes.io/prefer-no-eviction", "");
    for (pod, evictor, expected) in [
        (plain(), "", ""),
        (local(), "", "it has local storage"),
        (local(), "evictLocalStoragePods: true", ""),
        (local(), "podProtections: {defaultDisabled: [PodsWithLocalStorage]}", ""),
        (local().annotation(EVICT, ""), "", ""),
        (local().annotation(EVICT, "false"), "", "it has local storage"),
        (priority(2_000_000_000), "", "it is system-critical"),
        (priority(5), "priorityThreshold: {value: 5}", "its priority is not below priorityThreshold"),
        (priority(4), "priorityThreshold: {value: 5}", ""),
        (plain().annotation(DO_NOT_DISRUPT, "true"), "", "it is marked do-not-disrupt"),
        (plain().annotation(DO_NOT_DISRUPT, "25h"), "", "it is marked do-not-disrupt"),
        (plain().annotation(DO_NOT_DISRUPT, "23h"), "", ""),
        (plain().annotation(DO_NOT_DISRUPT, "true"), "podProtections: {defaultDisabled: [DoNotDisruptPods]}", ""),
        (
            plain().annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
            "",
            "it is marked do-not-disrupt",
        ),
        (prefers_no_eviction(), "", ""),
        (prefers_no_eviction(), "noEvictionPolicy: Mandatory", "it is marked prefer-no-eviction"),
        (plain().claim("data"), "ignorePvcPods: true", "it has a PersistentVolumeClaim"),
        (plain(), "podProtections: {extraEnabled: [PodsWithoutPDB]}", "no PodDisruptionBudget covers it"),
        (plain(), "labelSelector: {matchLabels: {app: api}}", "it does not match labelSelector"),
        (
            plain(),
            "minReplicas: 2, minPodAge: 25h",
            "its owner has fewer pods than minReplicas; it is younger than minPodAge",
        ),
    ] {
        assert_eq!(format_protections(pod, evictor), expected, "{evictor}");
    }
}

#[test]
fn daemon_set_pods_and_pods_without_an_owner_are_protected() {
    let cluster =
        ClusterBuilder::new().node("a", cpu("4")).pod("bare", cpu("1m"), "a").daemon_set("logs", cpu("1m"), on(["a"]));

    let plan = build_plan("", &[EVICT_ALL_PODS], &cluster);

    assert_eq!(
        list_hold_reasons(&plan),
        ["protected: it belongs to a DaemonSet", "protected: it has no owner to replace it"]
    );
}

#[test]
fn a_namespace_selector_that_matches_nothing_disables_its_profile() {
    let cluster = ClusterBuilder::new().node("a", cpu("4")).deployment("web", cpu("1m"), on(["a"]));

    let plan = build_plan(
        "",
        &[("DefaultEvictor", "namespaceLabelSelector: {matchLabels: {a: b}}"), EVICT_ALL_PODS],
        &cluster,
    );

    assert_eq!(list_evicted_pods(&plan), EMPTY);
    assert_eq!(plan.warnings, [descheduler_planner::Warning::NoNamespaceMatches { profile: "test".into() }]);
}
