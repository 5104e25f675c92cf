//! Evictions against an API server without a scheduler or controllers.

use crate::harness::*;
use fixtures::{ClusterBuilder, build_policy_text, cpu, on};
use serde_json::json;
use testbed::{ControlPlane, Permissions, Process, Proxy, ProxyState, get_string, wait_until};

#[test]
fn eviction_creates_an_event_and_needs_only_upstream_permissions() {
    let control_plane = ControlPlane::start(build_tainted_cluster(1).objects);
    let user = control_plane.create_user(&Permissions::upstream());
    let policy = build_taint_policy("allowDowntime: true\nreplacementTimeout: 0s\ngracePeriodSeconds: 7");

    let mut run = Process::start(&mut build_run_command(&control_plane, &user.kubeconfig, &policy));

    assert_eq!(run.wait_for_exit(), Some(0));
    let pod = control_plane.api.try_get("/api/v1/namespaces/shop/pods/web-0").unwrap();
    assert_eq!(pod["metadata"]["deletionGracePeriodSeconds"], 7);
    let mut events = control_plane.api.list("/apis/events.k8s.io/v1/namespaces/shop/events");
    events.retain(|event| event["regarding"]["kind"] == "Pod");
    let [event] = &events[..] else { panic!("expected exactly one Event: {events:?}") };
    assert_eq!(event["regarding"]["uid"], pod["metadata"]["uid"]);
    let fields = ["/reason", "/action", "/note"].map(|field| get_string(event, field));
    assert_eq!(fields, [TAINT_STRATEGY.0, "Descheduled", "pod eviction from old node by sigs.k8s.io/descheduler"]);
    assert_eq!(run.count_in_log(r#""Evicted pod" pod="shop/web-0""#), 1);
    assert_eq!(run.count_in_log("totalEvicted=1"), 1);
    assert_eq!(run.count_in_log("would help. Without it"), 1);
    assert_eq!(run.count_in_log("kept in memory only"), 1);
}

#[test]
fn pdb_blocks_its_pod_and_a_429_is_not_an_error() {
    let control_plane = ControlPlane::start(build_tainted_cluster(1).pdb("web", 0).objects);
    let list_eviction_codes = || {
        control_plane
            .read_audit_log()
            .into_iter()
            .filter(|request| request.resource == "pods/eviction")
            .map(|request| request.code)
    };

    let log = run_once(&control_plane, &build_taint_policy(""), &[]);
    assert!(log.contains("the PodDisruptionBudget shop/web-budget allows no eviction now"));
    assert_eq!(list_eviction_codes().count(), 0);

    let log = run_once(
        &control_plane,
        &build_taint_policy("allowDowntime: true\nlandingCheck: false\nevictionFailureEventNotification: true"),
        &[],
    );
    assert!(log.contains("\"Error evicting pod\"") && log.contains("totalEvicted=0"));
    assert_eq!(list_eviction_codes().collect::<Vec<_>>(), [429]);
    assert_eq!(control_plane.api.list("/api/v1/namespaces/shop/events")[0]["reason"], "EvictionFailed");
}

#[test]
fn pdb_with_too_many_disrupted_pods_returns_403_which_is_not_an_error() {
    let control_plane = ControlPlane::start(build_tainted_cluster(1).pdb("web", 1).objects);
    let unconfirmed: serde_json::Map<_, _> =
        (0..2001).map(|pod| (pod.to_string(), json!("2026-01-01T00:00:00Z"))).collect();
    let status_path = "/apis/policy/v1/namespaces/shop/poddisruptionbudgets/web-budget/status";
    control_plane.api.patch(status_path, json!({ "status": { "disruptedPods": unconfirmed } }));

    let log = run_once(&control_plane, &build_taint_policy(NO_PACING), &[]);

    assert!(log.contains("(HTTP 403)") && log.contains("totalEvicted=0"));
}

#[test]
fn dry_run_and_a_plan_write_nothing() {
    let control_plane = ControlPlane::start(build_tainted_cluster(2).objects);
    let rotating_strategy = ("HighNodeUtilization", "thresholds: {cpu: 1}, maxNodesToProcess: 1");
    let policy = build_policy_text(NO_PACING, &[TAINT_STRATEGY, rotating_strategy]);

    let log = run_once(&control_plane, &policy, &["--dry-run"]);
    let deployment_run = start_descheduler(&control_plane, &policy, &["--dry-run=true", ONE_SECOND_INTERVAL]);
    wait_until("two cycles have run", || deployment_run.count_in_log(CYCLE_END_MESSAGE) >= 2);
    let plan = run_json_command(&control_plane, &policy, &["plan", "-o", "json"]);

    assert_eq!(log.matches("\"Evicted pod in dry run mode\"").count(), 2);
    assert_eq!(plan["summary"]["evictions"], 2);
    let requests = control_plane.read_audit_log();
    assert!(requests.iter().any(|request| request.resource == "pods"));
    assert_eq!(requests.iter().find(|request| !["get", "list", "watch"].contains(&&*request.verb)), None);
}

#[test]
fn namespace_is_selected_once_it_is_labelled() {
    let cluster = build_tainted_cluster(1).namespace("other", json!({}));
    let control_plane =
        ControlPlane::start(cluster.deployment("api", cpu("1").namespace("other"), on(["old"])).objects);
    let evictor = ("DefaultEvictor", "namespaceLabelSelector: {matchLabels: {tidy: please}}");
    let run = start_descheduler(
        &control_plane,
        &build_policy_text(NO_PACING, &[evictor, TAINT_STRATEGY]),
        &[ONE_SECOND_INTERVAL],
    );
    run.wait_for_log("its namespaceLabelSelector matches no namespace");
    assert_eq!(control_plane.list_evicted_pods(), [""; 0]);

    control_plane.api.patch("/api/v1/namespaces/shop", json!({ "metadata": { "labels": { "tidy": "please" } } }));

    run.wait_for_log("totalEvicted=1");
    assert_eq!(control_plane.list_evicted_pods(), ["web-0"]);
    assert!(
        control_plane.read_audit_log().iter().all(|request| request.resource != "namespaces" || request.verb != "get")
    );
}

#[test]
fn node_rotation_is_round_robin_across_runs() {
    let cluster = ClusterBuilder::new()
        .nodes(["a", "b", "c", "busy"], cpu("10"))
        .pod("load", cpu("6"), "busy")
        .deployment("web", cpu("100m"), on(["a", "b", "c"]));
    let control_plane = ControlPlane::start(cluster.objects.clone());
    let rotating_strategy = ("HighNodeUtilization", "thresholds: {cpu: 20}, maxNodesToProcess: 1");
    let policy = build_policy_text(&format!("{NO_PACING}\nlandingCheck: false"), &[rotating_strategy]);

    for _ in 0..4 {
        run_once(&control_plane, &policy, &[]);
        // Recreate the evicted pod, so that only the rotation changes between runs.
        let name = control_plane.list_evicted_pods().pop().unwrap();
        control_plane
            .api
            .force_delete_pod(&control_plane.api.try_get(&format!("/api/v1/namespaces/shop/pods/{name}")).unwrap())
            .unwrap();
        control_plane
            .api
            .create_all(cluster.objects.iter().filter(|object| object["metadata"]["name"] == *name).cloned());
    }

    assert_eq!(control_plane.list_evicted_pods(), ["web-0", "web-1", "web-2", "web-0"]);
}

#[test]
fn corrupt_state_is_reported_and_does_not_block_evictions() {
    let state = json!({ "metadata": { "namespace": "default" }, "data": { "state.json": "{\"version\": 1, \"backo" } });
    let control_plane =
        ControlPlane::start(build_tainted_cluster(1).object("v1/ConfigMap", "descheduler-state", state).objects);

    let log = run_once(&control_plane, &build_taint_policy(NO_PACING), &[]);

    assert!(log.contains("The state is damaged"));
    assert_eq!(control_plane.list_evicted_pods(), ["web-0"]);
}

#[test]
fn expired_watch_triggers_a_relist() {
    let cluster = ClusterBuilder::new().nodes(["old", "new"], cpu("4")).deployment("web", cpu("1"), on(["old", "old"]));
    let mut control_plane = ControlPlane::start(cluster.objects);
    let (user, proxy) = (control_plane.create_user(&Permissions::full()), Proxy::start(control_plane.port));
    let run = Process::start(
        build_run_command(
            &control_plane,
            &control_plane.write_kubeconfig(&user.name, proxy.port),
            &build_taint_policy(NO_PACING),
        )
        .arg(ONE_SECOND_INTERVAL),
    );
    run.wait_for_log(CYCLE_END_MESSAGE);

    // A restarted server has an empty watch cache, so it cannot deliver these changes through a watch.
    proxy.set_state(ProxyState::Closed);
    control_plane
        .api
        .force_delete_pod(&control_plane.api.try_get("/api/v1/namespaces/shop/pods/web-0").unwrap())
        .unwrap();
    control_plane
        .api
        .patch("/api/v1/nodes/old", json!({ "spec": { "taints": [{ "key": "retired", "effect": "NoSchedule" }] } }));
    control_plane.kill_api_server();
    control_plane.start_api_server();
    proxy.set_state(ProxyState::Open);

    run.wait_for_log("totalEvicted=1");
    assert!(run.count_in_log(r#"the list is read again" kind="Pod""#) > 0);
    let requests: Vec<_> =
        control_plane.read_audit_log().into_iter().filter(|request| request.resource == "pods/eviction").collect();
    assert_eq!(requests.iter().map(|request| &request.name).collect::<Vec<_>>(), ["web-1"]);
}
