use crate::*;
use fixtures::{ObjectBuilder, cpu, on};
use serde_json::{Value, json};

const EVICT: &str = "descheduler.alpha.kubernetes.io/evict";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

fn build_nodes() -> ClusterBuilder {
    ClusterBuilder::new().node("a", cpu("4").taint("retired", "NoSchedule")).nodes(["b", "c", "d"], cpu("4"))
}

fn build_duplicates(pod: ObjectBuilder) -> ClusterBuilder {
    build_nodes().deployment("web", pod, on(["b", "b"]))
}

#[test]
fn balancing_holds_pods_that_would_lose_work_unless_the_landing_check_is_off() {
    let plain = || cpu("1");
    let restarts = |policy: &str| plain().spec(json!({ "restartPolicy": policy }));
    let leader_worker_set = || plain().label("leaderworkerset.sigs.k8s.io/name", "llm");
    for (pod, expected) in [
        (restarts("Always"), ""),
        (restarts("Never"), "run-to-completion"),
        (restarts("OnFailure"), "run-to-completion"),
        (restarts("Never").annotation(EVICT, "true"), ""),
        (restarts("Never").annotation(SAFE_TO_EVICT, "true"), ""),
        (restarts("Never").annotation("descheduler.alpha.kubernetes.io/request-evict-only", ""), ""),
        (plain().annotation(SAFE_TO_EVICT, "on-completion"), "run-to-completion"),
        (plain().label("kueue.x-k8s.io/pod-group-name", "g"), "gang"),
        (plain().annotation("scheduling.k8s.io/group-name", "g"), "gang"),
        (plain().label("scheduling.x-k8s.io/pod-group", "g"), "gang"),
        (plain().label("jobset.sigs.k8s.io/jobset-name", "g"), "gang"),
        (plain().spec(json!({ "schedulingGroup": { "podGroupName": "g" } })), "gang"),
        (leader_worker_set(), "gang"),
        (leader_worker_set().annotation("leaderworkerset.sigs.k8s.io/size", "1"), ""),
    ] {
        let cluster = build_duplicates(pod.clone());
        let plan = build_plan("", &[DUPLICATES], &cluster);
        assert_eq!(
            (&*list_hold_codes(&plan), plan.evictions().count()),
            (expected, usize::from(expected.is_empty())),
            "{pod:?}"
        );
        assert_eq!(build_plan("landingCheck: false", &[DUPLICATES], &cluster).evictions().count(), 1, "{pod:?}");
    }
}

#[test]
fn a_pod_needs_a_controller_unless_the_snapshot_omits_that_flag() {
    for (owner, expected) in [
        (json!({ "apiVersion": "example.com/v1", "kind": "Database", "controller": true }), ""),
        (json!({ "apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": false }), "no-controller"),
        (json!({ "apiVersion": "v1", "kind": "ConfigMap" }), "no-controller"),
        (json!({ "kind": "Database" }), ""),
    ] {
        let pod = cpu("1").with(json!({ "metadata": { "ownerReferences": [owner] } }));
        let plan = build_plan(ALLOW_DOWNTIME, &[TAINTS], &build_nodes().pod("db", pod, "a"));
        assert_eq!(
            (&*list_hold_codes(&plan), plan.evictions().count()),
            (expected, usize::from(expected.is_empty())),
            "{owner}"
        );
    }
}

#[test]
fn a_pod_stays_with_the_other_users_of_its_read_write_once_claim() {
    let sharing = |nodes| build_nodes().deployment("web", cpu("1").claim("data"), on(nodes));
    for (cluster, expected) in [
        (sharing(["a", "a"]).volume("data", "ReadWriteOnce", json!({})), "shared-volume"),
        (sharing(["a", "a"]), "shared-volume"),
        (sharing(["a", "a"]).volume("data", "ReadWriteMany", json!({})), ""),
    ] {
        let plan = build_plan("", &[TAINTS], &cluster);
        assert_eq!((&*list_hold_codes(&plan), plan.evictions().next().is_none()), (expected, !expected.is_empty()));
    }
}

#[test]
fn evictions_do_not_exceed_the_backoff_limit_of_a_job() {
    let ignores = json!({ "rules": [{ "action": "Ignore", "onPodConditions": [{ "type": "DisruptionTarget" }] }] });
    let count_evictions = |plugin, pod, node, spec: &Value| {
        build_plan("", &[plugin], &build_nodes().job("sum", pod, on([node; 3]), spec.clone())).evictions().count()
    };
    // The counts are for balancing, for balancing pods that opt in, and for a violated taint.
    for (spec, expected) in [
        (json!({ "backoffLimit": 0 }), [0, 0, 0]),
        (json!({ "backoffLimit": 1 }), [0, 1, 1]),
        (json!({ "backoffLimit": 0, "podFailurePolicy": ignores }), [2, 2, 3]),
    ] {
        let counts = [
            count_evictions(DUPLICATES, cpu("1"), "b", &spec),
            count_evictions(DUPLICATES, cpu("1").annotation(SAFE_TO_EVICT, "true"), "b", &spec),
            count_evictions(TAINTS, cpu("1"), "a", &spec),
        ];
        assert_eq!(counts, expected, "{spec}");
    }
}

#[test]
fn node_fit_does_not_keep_a_finished_pod() {
    let failed = cpu("8").with(json!({ "status": { "phase": "Failed" } })).not_ready();
    let plugins = [("DefaultEvictor", "nodeFit: true"), ("RemoveFailedPods", "")];

    assert_eq!(list_evicted_pods(&build_plan("", &plugins, &build_duplicates(failed))), ["web-0", "web-1"]);
}
