//! ResourceQuotas that would refuse a replacement.

use crate::*;
use fixtures::{cpu, on};
use serde_json::{Value, json};

fn add_quota(cluster: ClusterBuilder, spec: &Value, (resource, hard, used): (&str, &str, &str)) -> ClusterBuilder {
    let status = json!({ "hard": { resource: hard }, "used": { resource: used } });
    cluster.object("v1/ResourceQuota", "quota", json!({ "spec": spec, "status": status }))
}

#[test]
fn a_pod_is_held_if_a_matching_quota_is_exceeded() {
    let pod = cpu("1")
        .container(json!({ "resources": { "limits": { "cpu": "2" } } }))
        .spec(json!({ "priorityClassName": "high" }));
    let select_class = |operator| json!({ "scopeSelector": { "matchExpressions": [{ "scopeName": "PriorityClass", "operator": operator, "values": ["high"] }] } });
    let (any, exceeded) = (json!({}), ("pods", "1", "2"));
    for (spec, entry, is_held) in [
        (&any, exceeded, true),
        (&any, ("pods", "2", "2"), false),
        (&any, ("count/pods", "1", "2"), true),
        (&any, ("cpu", "1999m", "2"), true),
        (&any, ("limits.cpu", "3", "4"), true),
        (&any, ("requests.memory", "1Gi", "0"), true),
        (&any, ("requests.nvidia.com/gpu", "0", "1"), false),
        (&any, ("services", "0", "1"), false),
        (&json!({ "scopes": ["Terminating"] }), exceeded, false),
        (&json!({ "scopes": ["NotTerminating", "NotBestEffort"] }), exceeded, true),
        (&json!({ "scopes": ["BestEffort"] }), exceeded, false),
        (&json!({ "scopes": ["CrossNamespacePodAffinity"] }), exceeded, false),
        (&select_class("In"), exceeded, true),
        (&select_class("NotIn"), exceeded, false),
    ] {
        let cluster = add_quota(build_tainted_nodes().deployment("web", pod.clone(), on(["old", "new"])), spec, entry);
        let expected = if is_held { "not-replaced" } else { "evict@1" };
        assert_eq!(describe_methods(&build_plan("", &[TAINTS], &cluster)), expected, "{spec} {entry:?}");
    }
}

#[test]
fn surges_share_what_is_left_of_a_quota() {
    let cluster = ["api", "web"]
        .into_iter()
        .fold(build_tainted_nodes(), |cluster, name| cluster.surgeable_deployment(name, cpu("1"), on(["old"])));
    for (hard, expected) in [("2500m", "last-replica"), ("3", "surge@1 surge@2"), ("4", "surge@1 surge@1")] {
        let plan = build_plan("", &[TAINTS], &add_quota(cluster.clone(), &json!({}), ("requests.cpu", hard, "2")));
        assert_eq!(describe_methods(&plan), expected, "{hard}");
        assert!(list_hold_reasons(&plan).iter().all(|reason| reason.contains("raise requests.cpu")));
    }
}
