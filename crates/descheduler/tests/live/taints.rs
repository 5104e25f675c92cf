//! The strategies that taint nodes, with the real default scheduler.

use crate::harness::*;
use fixtures::{ClusterBuilder, build_policy_text, cpu, on};
use serde_json::json;
use std::collections::BTreeSet;
use testbed::{Client, ControlPlane, Permissions, Process, get_string, wait_until};

const MANAGED_TAINT_KEY: &str = "status-taint.cluster-autoscaler.kubernetes.io/descheduler-fence";
const GPU: &str = "example.com/gpu";

fn build_consolidation_policy(args: &str) -> String {
    build_policy_text("", &[("ConsolidateNodes", &format!("minNodeAge: 0s, {args}"))])
}

/// Returns each taint as `node:key`.
pub(crate) fn list_taints(control_plane: &ControlPlane) -> Vec<String> {
    let nodes = control_plane.api.list("/api/v1/nodes");
    let format_taints = |node: &serde_json::Value| {
        let taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints
            .iter()
            .map(|taint| format!("{}:{}", get_string(node, "/metadata/name"), get_string(taint, "/key")))
            .collect::<Vec<_>>()
    };
    nodes.iter().flat_map(format_taints).collect()
}

/// Builds a cluster in which each node's CPU is 25% requested.
pub(crate) fn build_underutilized_cluster(node_count: usize) -> ClusterBuilder {
    let names: Vec<_> = (0..node_count).map(|index| format!("n{index}")).collect();
    let cluster = ClusterBuilder::new().nodes(names.iter().map(String::as_str), cpu("4"));
    cluster.deployment("web", cpu("600m"), names.clone()).deployment("api", cpu("400m"), names)
}

#[test]
fn ten_underutilized_nodes_consolidate_to_three_and_no_pod_is_evicted_twice() {
    let (control_plane, kubelet) = start_full_cluster(build_underutilized_cluster(10), json!({}));

    for _ in 0..8 {
        let log = run_once(&control_plane, &build_consolidation_policy(""), &[HIGH_QPS]);
        assert!(!log.contains("stranded") && !log.contains("returned"));
    }

    kubelet.wait_until_stable();
    let used_nodes: BTreeSet<_> = kubelet.list_pod_nodes("").into_iter().collect();
    assert!(used_nodes.len() == 3 && !used_nodes.contains(""), "{used_nodes:?}");
    let evicted = control_plane.list_evicted_pods();
    assert!(evicted.len() == 14 && evicted.iter().all(|name| !name.contains("-v1-")), "{evicted:?}");
    assert_eq!(list_taints(&control_plane).len(), 7);
}

#[test]
fn taint_left_by_sigkill_during_a_drain_is_removed_by_the_next_run() {
    let foreign = json!({ "spec": { "taints": [{ "key": "theirs", "effect": "PreferNoSchedule" }] } });
    let (control_plane, kubelet) =
        start_full_cluster(build_underutilized_cluster(4).patch_object("n0", foreign), json!({}));
    let (run, _breakpoint) = run_to_breakpoint(&control_plane, &build_consolidation_policy(""), FIRST_EVENT);

    drop(run);
    kubelet.wait_until_stable();
    assert_eq!(control_plane.list_evicted_pods().len(), 1);
    assert!(list_taints(&control_plane).contains(&format!("n0:{MANAGED_TAINT_KEY}")));
    let log = run_once(&control_plane, &build_consolidation_policy(""), &[HIGH_QPS]);

    assert!(log.contains("the node was not drained"));
    assert_eq!(list_taints(&control_plane), ["n0:theirs"]);
}

#[test]
fn taint_is_removed_between_cycles_when_a_pending_pod_needs_the_node() {
    let (control_plane, kubelet) = start_full_cluster(build_underutilized_cluster(2), json!({}));
    let run = start_descheduler(&control_plane, &build_consolidation_policy(""), &["--descheduling-interval=1h"]);
    run.wait_for_log("totalEvicted=2");
    assert_eq!(list_taints(&control_plane), [format!("n0:{MANAGED_TAINT_KEY}")]);

    let mut large = ClusterBuilder::new().pod("large", cpu("3"), "").objects.pop().unwrap();
    large["status"].take();
    control_plane.api.create_all([large]);

    wait_until("the pod has a node", || kubelet.list_pod_nodes("large") == ["n0"]);
    assert_eq!(list_taints(&control_plane), [""; 0]);
}

#[test]
fn no_pod_is_evicted_without_permission_to_patch_nodes() {
    let control_plane = ControlPlane::start(build_underutilized_cluster(2).objects);
    let user = control_plane.create_user(&Permissions::full().without("patch", "nodes"));

    let mut run =
        Process::start(&mut build_run_command(&control_plane, &user.kubeconfig, &build_consolidation_policy("")));

    assert_eq!(run.wait_for_exit(), Some(1));
    assert_eq!(
        (run.count_in_log("RBAC permission denied: cannot patch nodes"), control_plane.list_evicted_pods().len()),
        (1, 0)
    );
}

#[test]
fn pod_that_needs_four_gpus_is_scheduled_after_two_evictions() {
    let pod_nodes = [["a"; 7].as_slice(), &["b"; 6], &["c"; 7]].concat();
    let cluster = ClusterBuilder::new()
        .nodes(["a", "b", "c"], cpu("32").resource(GPU, "8"))
        .deployment("small", cpu("1").resource(GPU, "1"), on(pod_nodes))
        .deployment("large", cpu("1").resource(GPU, "4"), on([""]));
    let pending_pod_path = cluster.objects.last().map(Client::get_object_path).unwrap();
    let (control_plane, kubelet) = start_full_cluster(cluster, json!({}));

    run_once(&control_plane, &build_policy_text("", &[("MakeRoomForPendingPods", "minPendingTime: 0s")]), &[]);

    wait_until("the pod runs", || {
        control_plane.api.try_get(&pending_pod_path).unwrap()["status"]["phase"] == "Running"
    });
    assert_eq!((kubelet.list_pod_nodes("large"), control_plane.list_evicted_pods().len()), (vec!["b".to_owned()], 2));
    assert!(!kubelet.list_pod_nodes("small").contains(&String::new()));
    assert_eq!(list_taints(&control_plane), [""; 0]);
}

/// Returns a node patch with an unexpired taint that marks the node as drained.
pub(crate) fn build_taint_patch(key: &str, owner: &str) -> serde_json::Value {
    let value = format!("empty_{}_{owner}", jiff::Timestamp::now().as_second() + 3600);
    json!({ "spec": { "taints": [{ "key": key, "value": value, "effect": "NoSchedule" }] } })
}

#[test]
fn sigterm_removes_more_taints_than_the_rate_limit_would_allow() {
    let control_plane = ControlPlane::start(build_underutilized_cluster(80).objects);
    let mut run = start_descheduler(
        &control_plane,
        &build_consolidation_policy(""),
        &["--client-connection-qps=1", "--client-connection-burst=50"],
    );
    wait_until("the burst is used up", || run.count_in_log("Added taint") >= 50);

    run.terminate();

    assert_eq!((run.wait_for_exit(), list_taints(&control_plane)), (Some(0), Vec::new()));
}

#[test]
fn taints_of_a_disabled_strategy_are_removed_or_else_reported() {
    let cluster = (ClusterBuilder::new().nodes(["current", "released", "foreign"], cpu("4")))
        .patch_object("current", build_taint_patch(MANAGED_TAINT_KEY, "default-descheduler-state"))
        .patch_object("released", build_taint_patch("descheduler.io/fence", "default-descheduler-state"))
        .patch_object("foreign", build_taint_patch(MANAGED_TAINT_KEY, "other"));
    let (control_plane, policy) = (ControlPlane::start(cluster.objects), build_taint_policy(""));
    let user = control_plane.create_user(&Permissions::full().without("patch", "nodes"));

    let (code, denied_log) = run_with_kubeconfig(&control_plane, &user.kubeconfig, &policy);
    let dry_run_log = run_once(&control_plane, &policy, &["--dry-run"]);
    assert_eq!((code, list_taints(&control_plane).len()), (Some(0), 3));
    for log in [denied_log, dry_run_log] {
        assert!(log.contains("Taints of the descheduler remain") && log.contains("nodeCount=2"), "{log}");
    }

    run_once(&control_plane, &policy, &[]);
    assert_eq!(list_taints(&control_plane), [format!("foreign:{MANAGED_TAINT_KEY}")]);

    let kubeconfig = control_plane.create_user(&Permissions::full()).kubeconfig;
    let output = build_command().args(["cleanup", "--all", "--kubeconfig"]).arg(kubeconfig).output().unwrap();
    assert_eq!(
        (&*output.stdout, list_taints(&control_plane)),
        (&b"Nodes whose taints were removed: 1\nSurges that were reverted: 0\n"[..], Vec::new())
    );
}
