//! Complete cycles, with the real scheduler and controllers.

use crate::harness::*;
use fixtures::{ClusterBuilder, ZONE, build_policy_text, cpu, on};
use serde_json::json;

#[test]
fn workload_is_evicted_from_a_tainted_node_in_waves() {
    let cluster = build_tainted_cluster(8).stateful_set("db", cpu("100m"), on(["old"; 3])).pdb("db", 1);
    let (control_plane, kubelet) = start_full_cluster(cluster, json!({}));

    let log = run_once(&control_plane, &build_taint_policy(""), &[]);

    kubelet.wait_until_stable();
    assert_eq!(kubelet.list_pod_nodes(""), ["new"; 11]);
    assert_eq!([kubelet.get_min_ready_count("web"), kubelet.get_min_ready_count("db")], [6, 2]);
    assert_eq!(log.matches("outcome=\"as-predicted\"").count(), 11);
}

#[test]
fn evictions_stop_after_one_wave_if_replacements_cannot_start() {
    let (control_plane, kubelet) = start_full_cluster(build_tainted_cluster(8), json!({}));
    kubelet.fail_image_pulls("web:1");
    let policy = build_policy_text("", &[("PodLifeTime", "states: [Running]")]);

    let first_log = run_once(&control_plane, &policy, &[]);
    let second_log = run_once(&control_plane, &policy, &[]);

    assert!(first_log.contains("a replacement cannot start: ImagePullBackOff"));
    assert!(second_log.contains("its workload's last move failed"));
    assert_eq!((control_plane.list_evicted_pods().len(), kubelet.get_min_ready_count("web")), (2, 6));
}

#[test]
fn recovered_zone_is_filled_with_the_minimum_number_of_evictions() {
    let web = cpu("200m").spread("web", ZONE, 1, "DoNotSchedule");
    let cluster = ["a", "b", "c"]
        .into_iter()
        .fold(ClusterBuilder::new(), |cluster, zone| cluster.node(zone, cpu("8").zone(zone)));
    let (control_plane, kubelet) =
        start_full_cluster(cluster.deployment("web", web, on(["a", "a", "a", "b", "b", "b"])), json!({}));

    for _ in 0..2 {
        run_once(&control_plane, policy::DEFAULT_POLICY, &[]);
        kubelet.wait_until_stable();
    }

    assert_eq!(kubelet.list_pod_nodes("web"), ["a", "a", "b", "b", "c", "c"]);
    assert_eq!(control_plane.list_evicted_pods().len(), 2);
}

#[test]
fn free_capacity_for_one_pod_allows_only_one_eviction() {
    let cluster = ClusterBuilder::new()
        .node("old", cpu("8").taint("retired", "NoSchedule"))
        .node("new", cpu("1500m"))
        .deployment("web", cpu("1"), on(["old"; 6]));
    let (control_plane, kubelet) = start_full_cluster(cluster, json!({}));

    let log = run_once(&control_plane, &build_taint_policy("maxUnavailablePerWorkload: 100%"), &[]);

    kubelet.wait_until_stable();
    assert_eq!(kubelet.list_pod_nodes("web"), ["new", "old", "old", "old", "old", "old"]);
    assert!(log.contains("fits no other node: 1 has Insufficient cpu"));
}

#[test]
fn bin_packing_scheduler_causes_a_backoff_and_a_warning_instead_of_an_eviction_loop() {
    let cluster = ClusterBuilder::new().nodes(["hot", "cold"], cpu("8"));
    let apps = ["a", "b", "c", "d", "e", "f"];
    let cluster = apps
        .into_iter()
        .fold(cluster, |cluster, app| cluster.deployment(app, cpu("500m").resource("memory", "4Gi"), on(["hot"])));
    // A busy scheduler may still count the evicted pod for spread, which must not outweigh the packing.
    let mut bin_packing_profile = build_most_allocated_profile();
    bin_packing_profile["plugins"] = json!({ "score": { "enabled": [{ "name": "NodeResourcesFit", "weight": 20 }] } });
    let (control_plane, kubelet) = start_full_cluster(cluster, bin_packing_profile);
    let policy = build_policy_text(
        "allowDowntime: true",
        &[("LowNodeUtilization", "thresholds: {cpu: 10}, targetThresholds: {cpu: 20}")],
    );

    let first_log = run_once(&control_plane, &policy, &[]);
    kubelet.wait_until_stable();
    let later_logs = [(); 2].map(|()| run_once(&control_plane, &policy, &[]));

    assert_eq!(first_log.matches("outcome=\"returned\"").count(), 3, "{first_log}");
    assert!(first_log.contains("The scheduler seems to be configured differently"));
    assert!(later_logs.iter().all(|log| log.contains("so all moves wait")));
    assert_eq!(control_plane.list_evicted_pods().len(), 3);
}
