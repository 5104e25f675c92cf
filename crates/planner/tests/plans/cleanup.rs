use crate::*;
use fixtures::{HOST, cpu, on};
use serde_json::json;

#[test]
fn each_cleanup_strategy_selects_its_pods_on_a_single_node_cluster() {
    let status = |status| cpu("1m").with(json!({ "status": status }));
    let crashing = json!([{ "restartCount": 7, "state": { "waiting": { "reason": "CrashLoopBackOff" } } }]);
    let killed = json!([{ "state": { "terminated": { "exitCode": 137, "reason": "OOMKilled" } } }]);
    let cluster = ClusterBuilder::new()
        .node("a", cpu("4"))
        .deployment("fine", cpu("1m"), on(["a"]))
        .deployment("crash", status(json!({ "containerStatuses": crashing })).not_ready(), on(["a"]))
        .deployment("init", status(json!({ "initContainerStatuses": crashing })).not_ready(), on(["a"]))
        .deployment("oom", status(json!({ "phase": "Failed", "containerStatuses": killed })).not_ready(), on(["a"]));

    for (plugin, expected) in [
        (("PodLifeTime", "maxPodLifeTimeSeconds: 86400"), &[][..]),
        (("PodLifeTime", "maxPodLifeTimeSeconds: 86399"), &["crash-0", "fine-0", "init-0", "oom-0"]),
        (("PodLifeTime", "states: [CrashLoopBackOff]"), &["crash-0"]),
        (("PodLifeTime", "exitCodes: [137]"), &["oom-0"]),
        (("PodLifeTime", "conditions: [{type: Ready, status: 'True'}]"), &["fine-0"]),
        (("PodLifeTime", "states: [Running], ownerKinds: {exclude: [ReplicaSet]}"), &[]),
        (("PodLifeTime", "states: [Running], namespaces: {exclude: [shop]}"), &[]),
        (("RemoveFailedPods", ""), &["oom-0"]),
        (("RemoveFailedPods", "reasons: [Error]"), &[]),
        (("RemoveFailedPods", "minPodLifetimeSeconds: 90000"), &[]),
        (("RemovePodsHavingTooManyRestarts", "podRestartThreshold: 7"), &["crash-0"]),
        (("RemovePodsHavingTooManyRestarts", "podRestartThreshold: 8"), &[]),
        (
            ("RemovePodsHavingTooManyRestarts", "podRestartThreshold: 7, includingInitContainers: true"),
            &["crash-0", "init-0"],
        ),
    ] {
        assert_eq!(list_evicted_pods(&build_plan(ALLOW_DOWNTIME, &[plugin], &cluster)), expected, "{plugin:?}");
    }
}

#[test]
fn only_enforced_taints_cause_evictions() {
    let cluster = ClusterBuilder::new()
        .node("hard", cpu("4").taint("x", "NoSchedule"))
        .node("soft", cpu("4").taint("y", "PreferNoSchedule"))
        .node("clean", cpu("4"))
        .deployment("a", cpu("1m"), on(["hard"]))
        .deployment("b", cpu("1m"), on(["soft"]))
        .deployment("c", cpu("1m").tolerating(""), on(["hard", "soft"]));

    for (args, expected) in [
        ("", &["a-0"][..]),
        ("includePreferNoSchedule: true", &["a-0", "b-0"]),
        ("excludedTaints: [x]", &[]),
        ("includePreferNoSchedule: true, includedTaints: ['y']", &["b-0"]),
    ] {
        assert_eq!(list_evicted_pods(&build_plan(ALLOW_DOWNTIME, &[(TAINTS.0, args)], &cluster)), expected, "{args}");
    }
}

#[test]
fn mutual_anti_affinity_evicts_the_pod_with_the_lower_priority() {
    let anti_affine = cpu("1m").peers("podAntiAffinity", "web", HOST, None);
    let cluster = (ClusterBuilder::new().nodes(["a", "b"], cpu("4")).deployment("web", anti_affine, on(["a", "a"])))
        .patch_object("web-0", json!({ "spec": { "priority": 10 } }));

    let plan = build_plan("", &[("RemovePodsViolatingInterPodAntiAffinity", "")], &cluster);

    assert_eq!((list_evicted_pods(&plan), list_moves(&plan)), (vec!["web-1"], vec!["a>b".to_owned()]));
}
