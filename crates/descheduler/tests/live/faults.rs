//! Failures in the middle of a cycle, and missing RBAC permissions.

use crate::harness::*;
use fixtures::{cpu, on};
use serde_json::json;
use std::fs;
use testbed::{
    Breakpoint, ControlPlane, FakeKubelet, Permissions, Process, Proxy, ProxyState, find_free_port, wait_until,
};

/// With 12 replicas, a wave has 3 evictions, so a cycle needs three waves to reach this limit.
const LIMIT_OF_SEVEN: &str = "maxNoOfPodsToEvictTotal: 7\nreplacementTimeout: 10m";

/// Starts a cycle through a proxy, and returns once its first wave is complete and the replacements have a node.
/// The kubelet is paused, so no further eviction is due until the test resumes it.
fn run_first_wave() -> (ControlPlane, FakeKubelet, Proxy, Process) {
    let (control_plane, kubelet) = start_full_cluster(build_tainted_cluster(12), json!({}));
    kubelet.set_paused(true);
    let (user, proxy) = (control_plane.create_user(&Permissions::full()), Proxy::start(control_plane.port));
    let kubeconfig = control_plane.write_kubeconfig(&user.name, proxy.port);
    let run = Process::start(&mut build_run_command(&control_plane, &kubeconfig, &build_taint_policy(LIMIT_OF_SEVEN)));
    wait_until("the first wave has been evicted and replaced", || {
        run.count_in_log(EVICTED_MESSAGE) == 3
            && kubelet.list_pod_nodes("web").iter().filter(|node| *node == "new").count() == 3
    });
    (control_plane, kubelet, proxy, run)
}

/// Asserts that exactly `eviction_count` distinct pods were evicted, and that at most 3 were unavailable at a time.
#[track_caller]
fn assert_safe_evictions(control_plane: &ControlPlane, kubelet: &FakeKubelet, eviction_count: usize) {
    kubelet.wait_until_stable();
    assert_none_evicted_twice(control_plane);
    assert_eq!(control_plane.list_evicted_pods().len(), eviction_count, "{:?}", control_plane.list_evicted_pods());
    assert!(kubelet.get_min_ready_count("web") >= 9, "only {} pods were Ready", kubelet.get_min_ready_count("web"));
}

#[track_caller]
fn assert_cycle_completes(control_plane: &ControlPlane, kubelet: &FakeKubelet, run: &mut Process) {
    assert_eq!(run.wait_for_exit(), Some(0));
    assert_eq!((run.count_in_log(EVICTED_MESSAGE), run.count_in_log("\"Error evicting pod\"")), (7, 0));
    assert_safe_evictions(control_plane, kubelet, 7);
}

#[test]
fn cycle_resumes_after_api_server_restart() {
    let (mut control_plane, kubelet, _proxy, mut run) = run_first_wave();

    control_plane.kill_api_server();
    run.wait_for_log("Watch failed");
    // Restarting the components skips their reconnect backoff, which can exceed the timeout for a replacement.
    control_plane.kill_components();
    control_plane.start_api_server();
    control_plane.start_scheduler(json!({}));
    control_plane.start_controllers();
    kubelet.set_paused(false);

    assert_cycle_completes(&control_plane, &kubelet, &mut run);
}

#[test]
fn cycle_resumes_after_connections_are_closed() {
    let (control_plane, kubelet, proxy, mut run) = run_first_wave();

    proxy.set_state(ProxyState::Closed);
    run.wait_for_log("Watch failed");
    proxy.set_state(ProxyState::Open);
    kubelet.set_paused(false);

    assert_cycle_completes(&control_plane, &kubelet, &mut run);
}

#[test]
fn stalled_connection_fails_the_run_with_its_cause() {
    let (control_plane, kubelet) = start_full_cluster(build_tainted_cluster(12), json!({}));
    let mut breakpoint =
        Breakpoint::start(&control_plane, &control_plane.create_user(&Permissions::full()).name, FIRST_EVENT);
    let proxy = Proxy::start(breakpoint.interceptor.port);
    let [direct, proxied] = [breakpoint.interceptor.port, proxy.port].map(|port| format!("127.0.0.1:{port}"));
    let kubeconfig = fs::read_to_string(&breakpoint.interceptor.kubeconfig).unwrap().replace(&direct, &proxied);
    let kubeconfig = control_plane.write_file("proxied-kubeconfig", &kubeconfig);
    let mut run =
        Process::start(&mut build_run_command(&control_plane, &kubeconfig, &build_taint_policy(LIMIT_OF_SEVEN)));
    breakpoint.wait_until_hit();

    proxy.set_state(ProxyState::Stalled);
    breakpoint.resume();

    assert_eq!(run.wait_for_exit(), Some(1));
    assert!(run.read_log().lines().last().unwrap().starts_with("error: cannot "));
    assert_safe_evictions(&control_plane, &kubelet, 1);
}

#[test]
fn sigterm_completes_the_in_flight_eviction_and_its_event_and_sends_no_other() {
    let (control_plane, kubelet) = start_full_cluster(build_tainted_cluster(12), json!({}));
    let (mut run, mut breakpoint) = run_to_breakpoint(&control_plane, &build_taint_policy(LIMIT_OF_SEVEN), "/eviction");

    run.terminate();
    run.wait_for_log("Stopping");
    breakpoint.resume();

    assert_eq!(run.wait_for_exit(), Some(0));
    assert_safe_evictions(&control_plane, &kubelet, 1);
    let events = control_plane.api.list("/apis/events.k8s.io/v1/namespaces/shop/events");
    assert_eq!(events.iter().filter(|event| event["action"] == "Descheduled").count(), 1);
}

#[test]
fn run_after_sigkill_counts_pods_that_are_still_unavailable() {
    let (control_plane, kubelet, _proxy, run) = run_first_wave();

    drop(run);
    run_once(&control_plane, &build_taint_policy("replacementTimeout: 0s"), &[]);
    assert_eq!(control_plane.list_evicted_pods().len(), 3);

    kubelet.set_paused(false);
    kubelet.wait_until_stable();
    run_once(&control_plane, &build_taint_policy(""), &[]);
    assert_safe_evictions(&control_plane, &kubelet, 12);
    assert_eq!(kubelet.list_pod_nodes("web"), ["new"; 12]);
}

#[test]
fn pod_recreated_with_the_same_name_is_not_evicted() {
    // At the second breakpoint the request is already sent, so only its UID precondition protects the new pod.
    for path_suffix in [FIRST_EVENT, "/db-1/eviction"] {
        let cluster = build_tainted_cluster(0).stateful_set("db", cpu("100m"), on(["old", "old"]));
        let recreated_pod = cluster.objects.last().cloned();
        let control_plane = ControlPlane::start(cluster.objects);
        let (mut run, mut breakpoint) = run_to_breakpoint(&control_plane, &build_taint_policy(NO_PACING), path_suffix);

        control_plane
            .api
            .force_delete_pod(&control_plane.api.try_get("/api/v1/namespaces/shop/pods/db-1").unwrap())
            .unwrap();
        control_plane.api.create_all(recreated_pod);
        breakpoint.resume();

        assert_eq!(run.wait_for_exit(), Some(0), "{path_suffix}");
        assert_eq!(control_plane.list_evicted_pods(), ["db-0"], "{path_suffix}");
    }
}

#[test]
fn each_missing_permission_is_reported() {
    let control_plane = ControlPlane::start(build_tainted_cluster(1).objects);
    let watched_resources = ["pods", "nodes", "namespaces", "poddisruptionbudgets.policy"];
    let read_permissions = watched_resources.into_iter().flat_map(|resource| [("list", resource), ("watch", resource)]);
    let run_without = |verb, resource| {
        let user = control_plane.create_user(&Permissions::full().without(verb, resource));
        let mut run =
            Process::start(&mut build_run_command(&control_plane, &user.kubeconfig, &build_taint_policy(NO_PACING)));
        let code = run.wait_for_exit();
        assert!(
            run.count_in_log(&format!("RBAC permission denied: cannot {verb} {resource}")) > 0,
            "{verb} {resource}"
        );
        code
    };

    for (verb, resource) in read_permissions.chain([("create", "pods/eviction")]) {
        assert_eq!(run_without(verb, resource), Some(1), "{verb} {resource}");
        assert_eq!(control_plane.list_evicted_pods(), [""; 0], "{verb} {resource}");
    }
    assert_eq!(run_without("create", "events.events.k8s.io"), Some(0));
    assert_eq!(control_plane.list_evicted_pods(), ["web-0"]);
}

#[test]
fn unreachable_api_server_is_retried_only_in_deployment_mode() {
    let mut control_plane = ControlPlane::start(build_tainted_cluster(1).objects);
    let user = control_plane.create_user(&Permissions::full());
    let policy = build_taint_policy(NO_PACING);
    control_plane.kill_api_server();

    let deployment_run =
        Process::start(build_run_command(&control_plane, &user.kubeconfig, &policy).arg(ONE_SECOND_INTERVAL));
    let mut one_shot_run = Process::start(&mut build_run_command(
        &control_plane,
        &control_plane.write_kubeconfig(&user.name, find_free_port()),
        &policy,
    ));

    assert_eq!(one_shot_run.wait_for_exit(), Some(1));
    assert!(one_shot_run.count_in_log("error: cannot reach the API server at https://127.0.0.1") > 0);
    control_plane.start_api_server();
    deployment_run.wait_for_log("totalEvicted=1");
}
