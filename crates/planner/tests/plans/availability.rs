use crate::*;
use descheduler_planner::{Backoff, CircuitBreaker, RecordedSize};
use fixtures::{ObjectBuilder, cpu, on};
use serde_json::{Value, json};

const EVICT: &str = "descheduler.alpha.kubernetes.io/evict";
const REQUEST_EVICT_ONLY: &str = "descheduler.alpha.kubernetes.io/request-evict-only";
const ZERO_REPLACEMENT_TIMEOUT: &str = "replacementTimeout: 0s";

fn build_cluster(pod: ObjectBuilder, replica_count: usize) -> ClusterBuilder {
    ClusterBuilder::new().nodes(["a", "b"], cpu("8")).deployment("web", pod, on(vec!["a"; replica_count]))
}

/// Returns the wave of each eviction, with `!` for downtime, and then the codes of the holds.
fn summarize_plan(plan: &Plan) -> String {
    let waves = plan
        .evictions()
        .map(|eviction| format!("{}{}", eviction.wave, if eviction.causes_downtime { "!" } else { "" }));
    waves.chain([list_hold_codes(plan)]).collect::<Vec<_>>().join(" ").trim().to_owned()
}

fn build_ready_conditions(seconds_ago: i64) -> Value {
    let time = format!("2026-01-01T23:59:{:02}Z", 60 - seconds_ago);
    json!([{ "type": "Ready", "status": "True", "lastTransitionTime": time }])
}

fn set_ready_seconds(mut cluster: ClusterBuilder, pods: &[&str], seconds_ago: i64) -> ClusterBuilder {
    for pod in cluster.objects.iter_mut().filter(|object| pods.iter().any(|&name| object["metadata"]["name"] == name)) {
        pod["status"]["conditions"] = build_ready_conditions(seconds_ago);
    }
    cluster
}

#[test]
fn the_last_available_pod_stays_unless_downtime_is_allowed() {
    let replicas = |count| build_cluster(cpu("1m"), count);
    for (top_level_yaml, cluster, expected) in [
        ("", replicas(1), "last-replica"),
        ("landingCheck: false", replicas(1), "last-replica"),
        ("", replicas(1).pdb("web", 1), "last-replica"),
        ("", replicas(3).pdb("web", 3), "1 1 2"),
        (ZERO_REPLACEMENT_TIMEOUT, replicas(3).pdb("web", 3), "1 1 last-replica"),
        ("maxUnavailablePerWorkload: 5", replicas(2), "1 2"),
        ("", build_cluster(cpu("1m").not_ready(), 1), "1"),
        (ALLOW_DOWNTIME, replicas(1), "1!"),
        (ALLOW_DOWNTIME, replicas(2), "1 2"),
        (ALLOW_DOWNTIME, replicas(2).pdb("web", 2), "1 1!"),
        ("maxUnavailablePerWorkload: 100%", replicas(2), "1 1!"),
        ("", build_cluster(cpu("1m").annotation(EVICT, "true"), 1), "1!"),
        ("", build_cluster(cpu("1m").annotation(REQUEST_EVICT_ONLY, ""), 1), "1"),
    ] {
        assert_eq!(
            summarize_plan(&build_plan(top_level_yaml, &[EVICT_ALL_PODS], &cluster)),
            expected,
            "{top_level_yaml} {expected}"
        );
    }
}

#[test]
fn a_profile_overrides_allow_downtime() {
    for (top_level_yaml, in_profile, expected) in [(false, true, "1!"), (true, false, "last-replica")] {
        let text = build_policy_text(&format!("allowDowntime: {top_level_yaml}"), &[EVICT_ALL_PODS])
            + &format!("  allowDowntime: {in_profile}");
        let policy = policy::parse("a test", &text).unwrap().policy;
        let plan = build_plan_with_state(&PersistedState::default(), &policy, &build_cluster(cpu("1m"), 1).build());
        assert_eq!(summarize_plan(&plan), expected);
    }
}

#[test]
fn a_pod_is_available_only_after_min_ready_seconds() {
    let min_ready = json!({ "spec": { "minReadySeconds": 30 } });
    let deployment = |count| build_cluster(cpu("1m"), count).patch_object("web-v1", min_ready.clone());
    let stateful_set =
        build_cluster(cpu("1m"), 0).stateful_set("db", cpu("1m"), on(["a"; 4])).patch_object("db", min_ready.clone());
    let mut unreadable = build_cluster(cpu("1m"), 4);
    unreadable.objects.retain(|object| object["kind"] != "ReplicaSet");
    for (cluster, new_pods, seconds_ago, expected) in [
        (deployment(4), &["web-3"][..], 29, "pacing"),
        (deployment(4), &["web-3"], 30, "1 pacing"),
        (deployment(4).pdb("web", 2), &["web-2", "web-3"], 29, "budget"),
        (deployment(2).pdb("web", 5), &["web-1"], 29, "1 last-replica"),
        (stateful_set, &["db-3"], 29, "pacing"),
        (unreadable, &["web-3"], 29, "pacing"),
        (build_cluster(cpu("1m"), 4), &["web-3"], 1, "1 pacing"),
    ] {
        let plan =
            build_plan(ZERO_REPLACEMENT_TIMEOUT, &[EVICT_ALL_PODS], &set_ready_seconds(cluster, new_pods, seconds_ago));
        assert_eq!(summarize_plan(&plan), expected, "{new_pods:?} {seconds_ago}");
    }
}

#[test]
fn failures_of_earlier_cycles_hold_ready_pods_whatever_the_strategy() {
    let build_model = |pod| {
        let mut cluster = build_cluster(pod, 3);
        cluster.objects.retain(|object| object["kind"] != "ReplicaSet");
        cluster.build()
    };
    let (ready, not_ready) = (build_model(cpu("1m")), build_model(cpu("1m").not_ready()));
    let workload = ready.pods.iter().next().unwrap().template.workload.clone().unwrap();
    let (backoff, size) = (Backoff::extend(None, NOW), RecordedSize { size: 4, recorded_at: NOW });
    let circuit_breaker = CircuitBreaker { backoff: Some(backoff), ..CircuitBreaker::default() };
    for (history, expected) in [
        (PersistedState { circuit_breaker, ..PersistedState::default() }, "back-off"),
        (
            PersistedState { availability_backoffs: [(workload.clone(), backoff)].into(), ..PersistedState::default() },
            "back-off",
        ),
        (PersistedState { workload_sizes: [(workload, size)].into(), ..PersistedState::default() }, "pacing"),
    ] {
        let summarize = |top_level_yaml, cluster| {
            summarize_plan(&build_plan_with_state(&history, &parse_policy(top_level_yaml, &[EVICT_ALL_PODS]), cluster))
        };
        assert_eq!(summarize("landingCheck: false", &ready), expected);
        assert_eq!(summarize("", &not_ready), "1 1 1");
        assert_eq!(summarize("maxUnavailablePerWorkload: 100%", &ready), "1 1 1!");
    }
}

#[test]
fn failures_are_dropped_once_their_workloads_have_recovered_or_were_redeployed() {
    let build_model = |pod: ObjectBuilder, pod_count| {
        let add = |cluster: ClusterBuilder, app| {
            cluster
                .deployment(app, pod.clone(), on(vec!["a"; pod_count]))
                .patch_object(&format!("{app}-v1"), json!({ "spec": { "replicas": 2 } }))
        };
        ["a", "b", "c"].into_iter().fold(ClusterBuilder::new(), add).build()
    };
    let redeployed = cpu("1").with(json!({ "metadata": { "creationTimestamp": "2026-01-01T23:59:30Z" } }));
    for (cluster, expected_open, expected_backoff_count) in [
        (build_model(cpu("1").not_ready(), 2), true, 3),
        (build_model(cpu("1"), 1), true, 3),
        (build_model(cpu("1"), 0), true, 3),
        (build_model(cpu("1"), 2), false, 3),
        (build_model(redeployed, 2), false, 0),
    ] {
        let mut history = PersistedState::default();
        for workload in cluster.replica_sets.iter().map(|replica_set| &replica_set.workload) {
            history.circuit_breaker.record_failure(workload, NOW - 60);
            history.availability_backoffs.insert(workload.clone(), Backoff::extend(None, NOW - 60));
        }

        history.remove_recovered_failures(&cluster, NOW);

        assert_eq!(
            (history.circuit_breaker.is_open(NOW), history.availability_backoffs.len()),
            (expected_open, expected_backoff_count)
        );
    }
}
