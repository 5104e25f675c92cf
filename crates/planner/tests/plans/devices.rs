//! Pods whose devices come from Dynamic Resource Allocation.

use crate::*;
use fixtures::{cpu, on};
use serde_json::{Value, json};

const GPU: &str = "gpu.example";

fn build_request(patch: Value) -> Value {
    let mut request = patch;
    request["deviceClassName"] = GPU.into();
    json!({ "requests": [{ "name": "gpu", "exactly": request }] })
}

/// Adds a Deployment whose pods each hold one device: `placements` has the node and the device of each.
fn add_workload(cluster: ClusterBuilder, name: &str, claim: Value, placements: &[(&str, &str)]) -> ClusterBuilder {
    let nodes = on(placements.iter().map(|&(node, _)| node));
    let cluster = cluster.claim_template(name, claim.clone()).deployment(name, cpu("1").device_claim(name), nodes);
    placements.iter().enumerate().fold(cluster, |cluster, (index, (node, device))| {
        let (pod, results) = (format!("{name}-{index}"), json!([{ "driver": GPU, "pool": node, "device": device }]));
        let status = json!({
            "allocation": { "devices": { "results": results } },
            "reservedFor": [{ "resource": "pods", "name": pod }],
        });
        let body = json!({ "spec": { "devices": claim }, "status": status });
        cluster.object("resource.k8s.io/v1/ResourceClaim", &format!("{pod}-devices"), body)
    })
}

#[test]
fn a_pod_moves_only_to_a_free_device_that_it_selects_and_tolerates() {
    let large = json!({ "attributes": { "model": { "string": "large" } } });
    let small = json!({ "attributes": { "model": { "string": "small" } } });
    let tainted = json!({ "taints": [{ "key": "broken", "effect": "NoSchedule" }] });
    let select = |expression| json!({ "selectors": [{ "cel": { "expression": expression } }] });
    let only_large = select("device.attributes['gpu.example'].model == 'large'");
    for (request, devices, move_count, reason) in [
        (json!({}), vec![&small, &small], 2, ""),
        (json!({}), vec![&small], 1, "devices"),
        (json!({ "count": 2 }), vec![&small; 3], 1, "devices"),
        (json!({ "allocationMode": "All" }), vec![&small; 3], 1, "devices"),
        (only_large, vec![&small, &large], 1, "devices"),
        (json!({}), vec![&tainted; 2], 0, "devices"),
        (json!({ "tolerations": [{ "key": "broken", "operator": "Exists" }] }), vec![&tainted; 2], 2, ""),
        (json!({ "adminAccess": true }), vec![&small; 2], 0, "adminAccess"),
        (select("isURL(device.driver)"), vec![&small; 2], 0, "cannot be evaluated"),
    ] {
        let cluster = (build_tainted_nodes().device_class(GPU)).devices("old", GPU, vec![large.clone(); 2]).devices(
            "new",
            GPU,
            devices.into_iter().cloned().collect(),
        );
        let cluster = add_workload(cluster, "train", build_request(request.clone()), &[("old", "d0"), ("old", "d1")]);

        let plan = build_plan("", &[TAINTS], &cluster);

        assert_eq!(list_moves(&plan), vec!["old>new"; move_count], "{request}");
        assert!(list_hold_reasons(&plan).concat().contains(reason), "{request}: {:?}", list_hold_reasons(&plan));
    }
}

/// Each of two nodes has `device_count` devices, of which one is in use.
fn build_fragmented_cluster(device_count: usize) -> ClusterBuilder {
    let nodes = ClusterBuilder::new().nodes(["a", "b"], cpu("16")).device_class(GPU);
    let cluster =
        ["a", "b"].into_iter().fold(nodes, |cluster, node| cluster.devices(node, GPU, vec![json!({}); device_count]));
    add_workload(cluster, "train", build_request(json!({})), &[("a", "d0"), ("b", "d0")])
}

#[test]
fn a_node_is_consolidated_only_if_another_has_a_free_device() {
    for (device_count, move_count) in [(1, 0), (2, 1)] {
        let plan = build_plan("", &[CONSOLIDATE], &build_fragmented_cluster(device_count));
        assert_eq!(list_moves(&plan).len(), move_count, "{:?}", list_hold_reasons(&plan));
    }
}

#[test]
fn devices_are_freed_for_a_pending_pod() {
    for (requested_count, move_count) in [(1, 0), (2, 1), (3, 0)] {
        let cluster = build_fragmented_cluster(2)
            .claim_template("large", build_request(json!({ "count": requested_count })))
            .deployment("large", cpu("1").device_claim("large"), on([""]));
        assert_eq!(list_moves(&build_plan("", &[MAKE_ROOM], &cluster)).len(), move_count, "{requested_count}");
    }
}

#[test]
fn device_kinds_are_watched_only_if_a_pod_has_a_claim() {
    let policy = parse_policy("", &[TAINTS]);
    for (cluster, expected) in [(build_tainted_nodes(), false), (build_fragmented_cluster(1), true)] {
        assert_eq!(policy.get_watched_kinds(&cluster.build()).contains_key(&cluster::Kind::ResourceSlice), expected);
    }
}
