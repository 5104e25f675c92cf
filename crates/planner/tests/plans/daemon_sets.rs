//! A DaemonSet pod that is evicted from a tainted node gets no replacement.

use crate::*;
use descheduler_planner::{Disruptions, validate_commands};
use fixtures::{cpu, on};
use serde_json::json;

const PLUGINS: [Plugin; 2] = [("DefaultEvictor", "evictDaemonSetPods: true"), TAINTS];
const TAINTED_NODES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// `logs-0` to `logs-5` are on the tainted nodes.
fn build_cluster() -> ClusterBuilder {
    (ClusterBuilder::new().nodes(TAINTED_NODES, cpu("4").taint("retired", "NoSchedule")).node("untainted", cpu("4")))
        .daemon_set("logs", cpu("1m"), on([&TAINTED_NODES[..], &["untainted"]].concat()))
}

#[test]
fn all_pods_on_tainted_nodes_are_evicted_in_the_first_wave() {
    for top_level_yaml in ["", "landingCheck: false", "replacementTimeout: 0s"] {
        let plan = build_plan(top_level_yaml, &PLUGINS, &build_cluster());

        assert_eq!(plan.evictions().map(|eviction| eviction.wave).collect::<Vec<_>>(), [1; 6], "{top_level_yaml}");
        assert_eq!(list_moves(&plan), TAINTED_NODES.map(|node| format!("{node}>")), "{top_level_yaml}");
    }
}

#[test]
fn validation_does_not_wait_for_replacements_of_the_evicted_pods() {
    type UpdateCache = fn(ClusterBuilder, &str) -> ClusterBuilder;
    let cache_states: [(&str, UpdateCache); 3] = [
        ("stale", |cluster, _| cluster),
        ("terminating", |cluster, pod| {
            cluster.patch_object(pod, json!({ "metadata": { "deletionTimestamp": "2026-01-02T00:00:00Z" } }))
        }),
        ("deleted", |mut cluster, pod| {
            cluster.objects.retain(|object| object["metadata"]["name"] != pod);
            cluster
        }),
    ];
    for top_level_yaml in ["", "landingCheck: false"] {
        let (policy, history, samples) =
            (parse_policy(top_level_yaml, &PLUGINS), PersistedState::default(), Samples::new());
        let plan = build_plan_with_state(&history, &policy, &build_cluster().build());
        assert_eq!(plan.evictions().count(), TAINTED_NODES.len());
        for (cache_state, update_cache) in cache_states {
            let (mut cluster, mut disruptions) = (build_cluster(), Disruptions::default());
            for eviction in plan.evictions() {
                cluster = update_cache(cluster, &eviction.pod.key.name);
                disruptions.evicted.push(eviction.pod.clone());
                let input = Input {
                    cluster: &cluster.build(),
                    policy: &policy,
                    history: &history,
                    samples: &samples,
                    now: NOW,
                };

                let remaining = validate_commands(input, &disruptions, &plan.commands);

                assert_eq!(
                    remaining.iter().map(|eviction| eviction.wave).collect::<Vec<_>>(),
                    vec![1; TAINTED_NODES.len() - disruptions.evicted.len()],
                    "{cache_state} {top_level_yaml}"
                );
            }
        }
    }
}

#[test]
fn the_last_pod_is_held_unless_downtime_is_allowed() {
    let cluster = build_cluster()
        .patch_object("untainted", json!({ "spec": { "taints": [{ "key": "retired", "effect": "NoSchedule" }] } }));
    for (top_level_yaml, expected) in [("", (6, "last-replica")), (ALLOW_DOWNTIME, (7, ""))] {
        let plan = build_plan(top_level_yaml, &PLUGINS, &cluster);

        assert_eq!((plan.evictions().count(), &*list_hold_codes(&plan)), expected);
    }
}

#[test]
fn no_later_wave_relies_on_a_pod_disruption_budget_that_cannot_recover() {
    let plan = build_plan("", &PLUGINS, &build_cluster().pdb("logs", 2));

    assert_eq!(plan.evictions().map(|eviction| eviction.wave).collect::<Vec<_>>(), [1, 1]);
    assert_eq!(list_hold_codes(&plan), "budget");
}
