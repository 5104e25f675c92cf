//! When a pod moves by surge.

use crate::*;
use fixtures::{HOST, ObjectBuilder, ZONE, cpu, on};
use serde_json::{Value, json};

fn build_cluster(pod: ObjectBuilder, replica_count: usize) -> ClusterBuilder {
    build_tainted_nodes().surgeable_deployment("web", pod, on(vec!["old"; replica_count]))
}

fn add_pdb(cluster: ClusterBuilder, mut spec: Value, healthy: u32, desired: u32) -> ClusterBuilder {
    spec["selector"] = json!({ "matchLabels": { "app": "web" } });
    let status = json!({ "currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": healthy.saturating_sub(desired) });
    cluster.object("policy/v1/PodDisruptionBudget", "web", json!({ "spec": spec, "status": status }))
}

#[test]
fn the_mode_and_the_replica_count_select_the_method() {
    for (settings, replica_count, expected) in [
        ("", 1, "surge@1"),
        ("", 2, "evict@1 evict@2"),
        ("surge: Never", 1, "last-replica"),
        ("surge: Always", 2, "surge@1 surge@2"),
        ("surge: Always\nreplacementTimeout: 0s", 2, "surge@1 pacing"),
        ("allowDowntime: true", 1, "surge@1"),
        ("allowDowntime: true\nsurge: Never", 1, "evict@1"),
        ("landingCheck: false", 1, "surge@1"),
        ("maxUnavailablePerWorkload: 100%", 1, "evict@1"),
    ] {
        let plan = build_plan(settings, &[TAINTS], &build_cluster(cpu("1"), replica_count));
        assert_eq!(describe_methods(&plan), expected, "{settings}");
        assert!(plan.evictions().all(|eviction| eviction.method.name() == "evict" || !eviction.causes_downtime));
    }
    let just_ready = json!([{ "type": "Ready", "status": "True", "lastTransitionTime": "2026-01-02T00:00:00Z" }]);
    let unproven = build_cluster(cpu("1").with(json!({ "status": { "conditions": just_ready } })), 2)
        .patch_object("web-v1", json!({ "spec": { "minReadySeconds": 30 } }));
    assert_eq!(describe_methods(&build_plan("", &[TAINTS], &unproven)), "last-replica");

    let policy = parse_profiles("surge: Never", &[("surge: WhenNeeded", &[TAINTS])]);
    let plan = build_plan_with_state(&PersistedState::default(), &policy, &build_cluster(cpu("1"), 1).build());
    assert_eq!(describe_methods(&plan), "surge@1");
}

#[test]
fn only_a_budget_that_one_more_pod_satisfies_allows_a_surge() {
    for (spec, replica_count, desired, expected) in [
        (json!({ "minAvailable": 1 }), 1, 1, "surge@1"),
        (json!({ "minAvailable": 2 }), 2, 2, "surge@1 surge@2"),
        (json!({ "minAvailable": 2 }), 1, 2, "budget"),
        (json!({ "minAvailable": "50%" }), 1, 1, "surge@1"),
        (json!({ "minAvailable": "75%" }), 2, 2, "budget"),
        (json!({ "minAvailable": "100%" }), 1, 1, "budget"),
        (json!({ "maxUnavailable": 1 }), 1, 0, "surge@1"),
        (json!({ "maxUnavailable": 0 }), 1, 1, "budget"),
        (json!({ "maxUnavailable": "0%" }), 1, 1, "budget"),
    ] {
        let cluster = add_pdb(build_cluster(cpu("1"), replica_count as usize), spec.clone(), replica_count, desired);
        assert_eq!(describe_methods(&build_plan("", &[TAINTS], &cluster)), expected, "{spec}");
        if expected == "budget" && replica_count == 1 {
            let plan = build_plan("surge: Always\nlandingCheck: false", &[TAINTS], &cluster);
            assert_eq!(describe_methods(&plan), "budget", "{spec}");
        }
    }
}

#[test]
fn a_pod_that_cannot_run_twice_is_held_with_what_to_change() {
    let single = || build_cluster(cpu("1"), 1);
    let with_deployment = |patch| single().patch_object("web", patch);
    let with_claim = |mode| build_cluster(cpu("1").claim("data"), 1).volume("data", mode, json!({}));
    let by_hash = json!({ "matchLabels": { "pod-template-hash": "v1" } });
    let with_policy = |namespace: &str, spec| {
        let policy = json!({ "metadata": { "namespace": namespace }, "spec": spec });
        single().object("networking.k8s.io/v1/NetworkPolicy", "np", policy)
    };
    let without_hash = json!({ "matchExpressions": [{ "key": "pod-template-hash", "operator": "DoesNotExist" }] });
    let second_revision =
        json!({ "metadata": { "labels": { "pod-template-hash": "v2" } }, "spec": { "selector": by_hash } });
    for (cluster, expected) in [
        (with_deployment(json!({ "spec": { "strategy": { "type": "Recreate" } } })), "to RollingUpdate"),
        (with_deployment(json!({ "spec": { "strategy": { "rollingUpdate": { "maxSurge": 0 } } } })), "maxSurge"),
        (with_deployment(json!({ "spec": { "strategy": { "rollingUpdate": { "maxSurge": "0%" } } } })), "maxSurge"),
        (with_deployment(json!({ "spec": { "strategy": { "rollingUpdate": { "maxSurge": "1%" } } } })), ""),
        (with_deployment(json!({ "spec": { "paused": true } })), "resume"),
        (
            with_deployment(json!({ "metadata": { "generation": 2 }, "status": { "observedGeneration": 1 } })),
            "rolled out",
        ),
        (with_deployment(json!({ "status": { "replicas": 2, "updatedReplicas": 1 } })), "rolled out"),
        (with_deployment(json!({ "metadata": { "deletionTimestamp": "2026-01-01T00:00:00Z" } })), "terminating"),
        (single().object("apps/v1/ReplicaSet", "web-v2", second_revision), "rolled out"),
        (
            single().object(
                "apps/v1/ReplicaSet",
                "bare",
                json!({ "spec": { "selector": { "matchLabels": { "app": "web" } } } }),
            ),
            "would adopt",
        ),
        (with_claim("ReadWriteOnce"), "shop/data must be ReadWriteMany"),
        (with_claim("ReadWriteOncePod"), "shop/data must be ReadWriteMany"),
        (with_claim("ReadWriteMany"), ""),
        (
            single().object("v1/Service", "canary", json!({ "spec": { "selector": by_hash["matchLabels"] } })),
            "Service shop/canary",
        ),
        (single().object("v1/Service", "other", json!({ "spec": { "selector": { "pod-template-hash": "v2" } } })), ""),
        (
            add_pdb(single(), json!({ "maxUnavailable": 1 }), 1, 0)
                .patch_object("web", json!({ "spec": { "selector": by_hash } })),
            "PodDisruptionBudget shop/web",
        ),
        (with_policy("shop", json!({ "podSelector": by_hash })), "NetworkPolicy shop/np"),
        (with_policy("shop", json!({ "podSelector": without_hash })), "NetworkPolicy shop/np"),
        (
            with_policy(
                "db",
                json!({ "ingress": [{ "from": [{ "podSelector": by_hash, "namespaceSelector": {} }] }] }),
            ),
            "NetworkPolicy db/np",
        ),
        (with_policy("db", json!({ "egress": [{ "to": [{ "podSelector": by_hash }] }] })), ""),
        (build_tainted_nodes().stateful_set("web", cpu("1"), on(["old"])), "must belong to a Deployment"),
        (build_tainted_nodes().deployment("web", cpu("1"), on(["old"])), "among the objects that were read"),
    ] {
        let plan = build_plan("", &[TAINTS], &cluster);
        let reasons = list_hold_reasons(&plan).concat();
        assert_eq!(describe_methods(&plan), if expected.is_empty() { "surge@1" } else { "last-replica" }, "{expected}");
        assert!(reasons.contains(expected), "{expected}: {reasons}");
    }
}

#[test]
fn the_prediction_has_the_old_pod_still_running() {
    let on_one_node = |pod| ClusterBuilder::new().node("only", cpu("4")).surgeable_deployment("web", pod, on(["only"]));
    let in_two_zones = |pod: ObjectBuilder| {
        on_one_node(pod)
            .patch_object("only", json!({ "metadata": { "labels": { ZONE: "a" } } }))
            .node("full", cpu("4").zone("b"))
            .fill("full")
    };
    let spread = || cpu("1").spread("web", ZONE, 1, "DoNotSchedule");
    let spread_by_revision = cpu("1").spec(json!({ "topologySpreadConstraints": [{
        "topologyKey": ZONE,
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": { "matchLabels": { "app": "web" } },
        "matchLabelKeys": ["pod-template-hash"],
    }] }));
    for (case, cluster, fits) in [
        ("capacity for two", on_one_node(cpu("2")), true),
        ("capacity for one", on_one_node(cpu("3")), false),
        ("no grace period", on_one_node(cpu("3").spec(json!({ "terminationGracePeriodSeconds": 0 }))), false),
        ("a host port", on_one_node(cpu("1").host_port(80)), false),
        ("anti-affinity", on_one_node(cpu("1").peers("podAntiAffinity", "web", HOST, None)), false),
        ("spread", in_two_zones(spread()), false),
        ("spread within one revision", in_two_zones(spread_by_revision), true),
    ] {
        let describe = |settings| {
            describe_methods(&build_plan(settings, &[EVICT_ALL_PODS], &cluster))
                .replace(",protected", "")
                .replace(" protected", "")
        };
        let expected = if fits { ["surge@1"; 2] } else { ["no-fit", "evict@1"] };
        assert_eq!([describe(""), describe(ALLOW_DOWNTIME)], expected, "{case}");
    }
}

#[test]
fn no_eviction_relies_on_the_capacity_of_a_released_pod() {
    let cluster = (ClusterBuilder::new().node("a", cpu("4").label("pool", "db")).node("b", cpu("4")))
        .node("c", cpu("4").label("pool", "db").taint("retired", "NoSchedule"))
        .surgeable_deployment("api", cpu("3").node_affinity(HOST, "In", &["b"], None), on(["a"]))
        .stateful_set("db", cpu("3").spec(json!({ "nodeSelector": { "pool": "db" } })), on(["c"]));
    let affinity =
        ("RemovePodsViolatingNodeAffinity", "nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]");

    for (mode, expected) in [("Never", "evict@1 evict@1"), ("WhenNeeded", "surge@1 no-fit")] {
        let plan = build_plan(&format!("{ALLOW_DOWNTIME}\nsurge: {mode}"), &[affinity, TAINTS], &cluster);
        assert_eq!(describe_methods(&plan), expected);
    }
}

#[test]
fn a_surge_in_progress_counts_against_the_limits_and_delays_its_workload() {
    let build_released = |uid: &str| {
        let surge = json!({
            "podUid": uid, "deployment": "web", "templateHash": "v1", "replicaSetUid": "", "replicas": 2,
            "availableCount": 2, "destination": "otherNode", "mayStayPending": false, "owner": "", "profile": "",
            "strategy": "", "startedAt": NOW, "expiresAt": NOW,
        });
        let annotations = json!({ "descheduler.io/surge": surge.to_string() });
        let metadata = json!({ "name": "web-released", "uid": "released", "annotations": annotations });
        (build_tainted_nodes().surgeable_deployment("web", cpu("1"), on(["old", "new"]))).pod(
            "web",
            cpu("1").with(json!({ "metadata": metadata })),
            "old",
        )
    };

    let describe = |settings, uid| describe_methods(&build_plan(settings, &[TAINTS], &build_released(uid)));

    assert_eq!(describe("", "released"), "evict@2");
    assert_eq!(describe("maxNoOfPodsToEvictTotal: 1", "released"), "limit");
    assert_eq!(describe("", "the original of a debug copy"), "evict@1 protected");
}
