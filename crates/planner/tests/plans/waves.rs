use crate::*;
use fixtures::{cpu, on};
use serde_json::json;

fn build_eight_replicas() -> ClusterBuilder {
    ClusterBuilder::new().nodes(["a", "b"], cpu("8")).deployment("web", cpu("100m"), on(["a", "b"].repeat(4)))
}

#[test]
fn waves_keep_a_workload_within_its_limit() {
    let add_unready_pod =
        |cluster: ClusterBuilder| cluster.deployment("new", cpu("1m").label("app", "web").not_ready(), on(["a"]));
    let with_desired_replicas =
        |replicas| build_eight_replicas().patch_object("web-v1", json!({ "spec": { "replicas": replicas } }));
    for (top_level_yaml, cluster, expected) in [
        ("", build_eight_replicas(), &[1, 1, 2, 2, 3, 3, 4, 4][..]),
        ("maxUnavailablePerWorkload: 5", build_eight_replicas(), &[1, 1, 1, 1, 1, 2, 2, 2]),
        ("maxUnavailablePerWorkload: 1%", build_eight_replicas(), &[1, 2, 3, 4, 5, 6, 7, 8]),
        ("replacementTimeout: 0s", build_eight_replicas(), &[1, 1]),
        ("maxNoOfPodsToEvictPerNode: 2", build_eight_replicas(), &[1, 1, 2, 2]),
        ("", build_eight_replicas().pdb("web", 4), &[1, 1, 1, 1, 2, 2, 2, 2]),
        ("", build_eight_replicas().pdb("web", 0), &[]),
        ("", add_unready_pod(build_eight_replicas().pdb("web", 0)), &[1]),
        ("", with_desired_replicas(10), &[]),
    ] {
        let waves: Vec<_> =
            build_plan(top_level_yaml, &[EVICT_ALL_PODS], &cluster).evictions().map(|eviction| eviction.wave).collect();
        assert_eq!(waves, expected, "{top_level_yaml}");
    }
}

#[test]
fn the_replica_sets_of_one_deployment_share_its_limit() {
    let mut cluster = build_eight_replicas();
    let newer = ClusterBuilder::new().deployment("web", cpu("100m").not_ready(), on(["a", "a"]));
    let renamed = json!(newer.objects).to_string().replace("web-v1", "web-v2").replace("hash\":\"v1", "hash\":\"v2");
    let renamed = renamed.replace("web-0", "web-new-0").replace("web-1", "web-new-1");
    cluster.objects.extend(serde_json::from_str::<Vec<_>>(&renamed).unwrap());

    let plan = build_plan("", &[EVICT_ALL_PODS], &cluster);

    assert_eq!(list_evicted_pods(&plan), ["web-new-0", "web-new-1"]);
    assert_eq!(list_hold_reasons(&plan), ["its workload has 2 unavailable, and maxUnavailablePerWorkload allows 2"]);
}

#[test]
fn the_least_disruptive_pods_of_an_overutilized_node_are_evicted_first() {
    let cluster = (ClusterBuilder::new().node("hot", cpu("8")).nodes(["cold", "other"], cpu("64")))
        .deployment("alone", cpu("1"), on(["hot"]))
        .deployment("api", cpu("1"), on(["hot", "hot", "hot", "hot"]))
        .deployment("web", cpu("1"), on(["hot", "hot"]));
    let low = ("LowNodeUtilization", "thresholds: {cpu: 20}, targetThresholds: {cpu: 50}");
    let cluster = cluster.patch_object("api-0", json!({ "metadata": { "labels": { "first": "true" } } }));
    let first = (EVICT_ALL_PODS.0, "maxPodLifeTimeSeconds: 1, labelSelector: {matchLabels: {first: 'true'}}");

    assert_eq!(list_evicted_pods(&build_plan("", &[first, low], &cluster)), ["api-0", "web-0", "web-1"]);
}
