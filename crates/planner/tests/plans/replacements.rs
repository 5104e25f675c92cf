//! Replacements that are not created, that differ from the evicted pod, or that compete with other pods.

use crate::*;
use fixtures::{ObjectBuilder, ZONE, cpu, on};
use serde_json::json;

/// Returns the moves of RemovePodsViolatingNodeTaints, followed by the codes of its holds.
fn describe_plan(cluster: &ClusterBuilder) -> String {
    let plan = build_plan(ALLOW_DOWNTIME, &[TAINTS], cluster);
    format!("{} {}", list_moves(&plan).join(" "), list_hold_codes(&plan)).trim().to_owned()
}

fn add_deployment(cluster: ClusterBuilder, pod: ObjectBuilder) -> ClusterBuilder {
    cluster.deployment("web", pod, on(["old"]))
}

#[test]
fn the_state_of_a_replica_set_decides_whether_and_where_a_pod_is_replaced() {
    let failure = json!({ "type": "ReplicaFailure", "status": "True" });
    for (patch, expected) in [
        (json!({}), "old>new"),
        (json!({ "metadata": { "deletionTimestamp": "2026-01-01T00:00:00Z" } }), "not-replaced"),
        (json!({ "status": { "conditions": [failure] } }), "not-replaced"),
        (json!({ "spec": { "template": { "spec": { "nodeName": "old" } } } }), "no-fit"),
    ] {
        let cluster = add_deployment(build_tainted_nodes(), cpu("1")).patch_object("web-v1", patch.clone());
        assert_eq!(describe_plan(&cluster), expected, "{patch}");
    }
}

#[test]
fn an_eviction_never_changes_the_revision_of_a_stateful_set_pod() {
    let roll = |partition| json!({ "type": "RollingUpdate", "rollingUpdate": { "partition": partition } });
    for (strategy, update_revision, expected) in [
        (json!({ "type": "OnDelete" }), "r1", "old>new"),
        (json!({ "type": "OnDelete" }), "r2", "would-upgrade"),
        (roll(1), "r2", "would-upgrade"),
        (roll(2), "r2", "old>new"),
    ] {
        let status = json!({ "currentRevision": "r1", "updateRevision": update_revision });
        let cluster = build_tainted_nodes()
            .stateful_set("db", cpu("1").label("controller-revision-hash", "r1"), on(["new", "old"]))
            .patch_object("db", json!({ "spec": { "updateStrategy": strategy }, "status": status }));
        assert_eq!(describe_plan(&cluster), expected, "{strategy} {update_revision}");
    }
}

#[test]
fn a_pod_that_was_resized_down_needs_the_capacity_of_its_template() {
    for (template_cpu, expected) in [("8", "old>new"), ("9", "no-fit")] {
        let mut cluster = add_deployment(build_tainted_nodes(), cpu(template_cpu));
        let pod = cluster.objects.last_mut().unwrap();
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "1".into();
        pod["metadata"]["generation"] = 2.into();
        assert_eq!(describe_plan(&cluster), expected, "{template_cpu}");
    }
}

#[test]
fn a_restart_is_held_if_another_pod_would_take_or_lose_its_capacity() {
    let build_pod = |priority: i32| cpu("3").spec(json!({ "priority": priority }));
    for (other_node, other_priority, expected) in
        [("", -1, ""), ("", 0, "contested"), ("b", 0, ""), ("b", -1, "would-preempt")]
    {
        let cluster = ClusterBuilder::new()
            .nodes(["a", other_node].into_iter().filter(|node| !node.is_empty()), cpu("4"))
            .deployment("web", build_pod(0), on(["a"]))
            .pod("other", build_pod(other_priority), other_node);
        let plan = build_plan(
            ALLOW_DOWNTIME,
            &[("PodLifeTime", "maxPodLifeTimeSeconds: 1, labelSelector: {matchLabels: {app: web}}")],
            &cluster,
        );
        assert_eq!(
            (list_hold_codes(&plan).as_str(), plan.evictions().count()),
            (expected, usize::from(expected.is_empty()))
        );
    }
}

#[test]
fn an_ephemeral_volume_is_provisioned_anew_where_its_class_allows() {
    let allow_zone =
        |zone| json!({ "allowedTopologies": [{ "matchLabelExpressions": [{ "key": ZONE, "values": [zone] }] }] });
    for (class, capacity, nodes_with_driver, expected) in [
        (allow_zone("a"), "10Gi", &["old", "new"][..], "old>new"),
        (allow_zone("b"), "10Gi", &["old", "new"], "no-fit"),
        (json!({}), "9Gi", &["old", "new"], "no-fit"),
        (json!({}), "10Gi", &["old"], "would-not-start"),
    ] {
        let cluster = add_deployment(build_tainted_nodes(), cpu("1").ephemeral_volume("fast", "10Gi"))
            .storage_class("fast", class.clone())
            .storage_capacity("fast", "new", capacity)
            .object("storage.k8s.io/v1/CSIDriver", "disks.example", json!({ "spec": { "storageCapacity": true } }));
        let cluster = nodes_with_driver.iter().fold(cluster, |cluster, node| cluster.attach_limit(node, 1));
        assert_eq!(describe_plan(&cluster), expected, "{class} {capacity} {nodes_with_driver:?}");
    }
}
