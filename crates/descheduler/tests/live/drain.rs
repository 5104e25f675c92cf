//! `descheduler drain` with the real scheduler and controllers.

use crate::surge_cluster::*;
use fixtures::{ClusterBuilder, cpu};
use serde_json::json;

fn is_cordoned(cluster: &SurgeCluster) -> bool {
    cluster.control_plane.api.try_get("/api/v1/nodes/old").unwrap()["spec"]["unschedulable"] == true
}

#[test]
fn a_drain_changes_nothing_while_a_pod_cannot_move_unless_told_to_go_on() {
    let cluster = SurgeCluster::start();
    cluster.deploy_on_old_node("single", cpu("100m"), json!({}), &[]);
    cluster.deploy_on_old_node("web", cpu("100m"), json!({ "spec": { "replicas": 2 } }), &[]);
    cluster.deploy_on_old_node("writer", cpu("100m"), json!({ "spec": { "strategy": { "type": "Recreate" } } }), &[]);
    cluster.create_objects(ClusterBuilder::new().pod("bare", cpu("100m"), "old"));
    ["single", "web", "writer"].into_iter().for_each(|app| cluster.kubelet.reset_min_ready_count(app));

    let (code, output) = cluster.run_command(&["drain", "old"]);
    assert_eq!((code, is_cordoned(&cluster)), (Some(1), false), "{output}");
    assert!(["--force", "--allow-downtime", "RollingUpdate"].iter().all(|text| output.contains(text)), "{output}");
    let requests = cluster.control_plane.read_audit_log();
    assert!(requests.iter().all(|request| request.verb != "patch" && request.resource != "pods/eviction"));

    let (code, output) = cluster.run_command(&["drain", "old", "--allow-partial"]);
    assert_eq!((code, is_cordoned(&cluster)), (Some(1), true), "{output}");
    cluster.wait_for_owned_pods("single", &["new"]);
    cluster.wait_for_owned_pods("web", &["new", "new"]);
    assert_eq!(["single", "web", "writer"].map(|app| cluster.kubelet.get_min_ready_count(app)), [1, 1, 1]);

    let (code, output) =
        cluster.run_command(&["drain", "-l", "kubernetes.io/hostname=old", "--force", "--allow-downtime"]);
    assert_eq!(code, Some(0), "{output}");
    assert_eq!(cluster.control_plane.api.list("/api/v1/pods?fieldSelector=spec.nodeName%3Dold").len(), 0);
}

#[test]
fn a_drain_can_time_out_or_be_interrupted_and_then_run_again() {
    let cluster = SurgeCluster::start();
    cluster.deploy_on_old_node("web", cpu("100m"), json!({}), &[]);
    cluster.kubelet.reset_min_ready_count("web");
    let start_surge = |args: &[&str]| {
        cluster.kubelet.set_paused(true);
        let drain = cluster.start_command(&[&["drain", "old"], args].concat());
        drain.wait_for_log("keeps running");
        drain
    };

    for (args, is_terminated) in [(&["--timeout=8s"][..], false), (&[], true)] {
        let mut drain = start_surge(args);
        if is_terminated {
            drain.terminate();
        }
        assert_eq!((drain.wait_for_exit(), cluster.count_released_pods("web")), (Some(1), 0), "{args:?}");
        cluster.kubelet.set_paused(false);
        cluster.wait_for_owned_pods("web", &["old"]);
    }
    drop(start_surge(&[]));
    cluster.kubelet.set_paused(false);
    let (code, output) = cluster.run_command(&["drain", "old"]);

    assert_eq!((code, cluster.kubelet.get_min_ready_count("web")), (Some(0), 1), "{output}");
    cluster.wait_for_owned_pods("web", &["new"]);
}

#[test]
fn a_drain_waits_for_a_run_to_completion_pod_and_gives_up_on_a_failing_replacement() {
    let cluster = SurgeCluster::start();
    let api = &cluster.control_plane.api;
    cluster.create_objects(ClusterBuilder::new().pod(
        "report",
        cpu("1").spec(json!({ "restartPolicy": "Never" })),
        "old",
    ));

    let mut drain = cluster.start_command(&["drain", "old", "--wait-for-completion"]);
    drain.wait_for_log("waiting for shop/report");
    api.patch("/api/v1/namespaces/shop/pods/report/status", json!({ "status": { "phase": "Succeeded" } }));
    assert_eq!((drain.wait_for_exit(), cluster.control_plane.list_evicted_pods().len()), (Some(0), 0));

    cluster.deploy_on_old_node("legacy", cpu("100m"), json!({}), &[]);
    cluster.kubelet.fail_image_pulls("legacy:1");
    let (code, output) = cluster.run_command(&["drain", "old"]);
    assert!(code == Some(1) && output.contains("stays, because a replacement cannot start"), "{output}");
    cluster.wait_for_owned_pods("legacy", &["old"]);
    assert!(is_cordoned(&cluster));
}
