//! Cluster scenarios and their expected plans.

mod availability;
mod cleanup;
mod consolidation;
mod daemon_sets;
mod devices;
mod drain;
mod managed_taints;
mod prediction;
mod profiles;
mod properties;
mod protections;
mod quotas;
mod replacements;
mod surge;
mod utilization;
mod waves;
mod work;

use cluster::Cluster;
use descheduler_planner::{Eviction, Input, PersistedState, Plan, Samples};
use fixtures::{ClusterBuilder, NOW, build_policy_text};

type Plugin<'a> = (&'a str, &'a str);

const TAINTS: Plugin = ("RemovePodsViolatingNodeTaints", "");
const DUPLICATES: Plugin = ("RemoveDuplicates", "");
const SPREAD: Plugin = ("RemovePodsViolatingTopologySpreadConstraint", "");
const CONSOLIDATE: Plugin = ("ConsolidateNodes", "");
const MAKE_ROOM: Plugin = ("MakeRoomForPendingPods", "");
const EVICT_ALL_PODS: Plugin = ("PodLifeTime", "maxPodLifeTimeSeconds: 1");
/// Disables the last-replica constraint, for tests that use single-replica workloads.
const ALLOW_DOWNTIME: &str = "allowDowntime: true";

fn parse_policy(top_level_yaml: &str, plugins: &[Plugin]) -> policy::Policy {
    policy::parse("a test", &build_policy_text(top_level_yaml, plugins))
        .unwrap_or_else(|diagnostics| panic!("{diagnostics}"))
        .policy
}

/// Each of `profiles` is an extra key in YAML, and the profile's plugins. The profiles are named `p0`, `p1` and so on.
fn parse_profiles(top_level_yaml: &str, profiles: &[(&str, &[Plugin])]) -> policy::Policy {
    const FIRST_PROFILE_LINE: &str = "- name: test\n";
    let mut text = build_policy_text(top_level_yaml, &[]).split_once(FIRST_PROFILE_LINE).unwrap().0.to_owned();
    for (index, (extra_key, plugins)) in profiles.iter().enumerate() {
        let policy_text = build_policy_text("", plugins);
        text += &format!("- name: p{index}\n  {extra_key}\n{}", policy_text.split_once(FIRST_PROFILE_LINE).unwrap().1);
    }
    policy::parse("a test", &text).unwrap_or_else(|diagnostics| panic!("{diagnostics}")).policy
}

fn build_plan_with_state(history: &PersistedState, policy: &policy::Policy, cluster: &Cluster) -> Plan {
    descheduler_planner::build_plan(Input { cluster, policy, history, samples: &Samples::new(), now: NOW })
}

fn build_plan(top_level_yaml: &str, plugins: &[Plugin], cluster: &ClusterBuilder) -> Plan {
    build_plan_with_state(&PersistedState::default(), &parse_policy(top_level_yaml, plugins), &cluster.build())
}

fn list_evicted_pods(plan: &Plan) -> Vec<&str> {
    let mut names: Vec<_> = plan.evictions().map(|eviction| &*eviction.pod.key.name).collect();
    names.sort_unstable();
    names
}

/// Returns each eviction as `from>to`, in order.
fn list_moves(plan: &Plan) -> Vec<String> {
    let format_move = |eviction: &Eviction| {
        let destination = eviction.destination.as_ref().map_or("", |destination| &destination.node);
        format!("{}>{destination}", eviction.pod.node.as_deref().unwrap_or_default())
    };
    plan.evictions().map(format_move).collect()
}

/// Returns the distinct messages of the holds, sorted.
fn list_hold_reasons(plan: &Plan) -> Vec<String> {
    let reasons = plan.held.iter().map(|hold| hold.reason.to_string());
    reasons.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// Returns the distinct codes of the holds, separated by commas.
fn list_hold_codes(plan: &Plan) -> String {
    let codes: std::collections::BTreeSet<_> = plan.held.iter().map(|hold| hold.reason.code()).collect();
    Vec::from_iter(codes).join(",")
}

const EMPTY: [&str; 0] = [];

/// Returns each eviction as `method@wave`, in order, followed by the codes of the holds.
fn describe_methods(plan: &Plan) -> String {
    let moves = plan.evictions().map(|eviction| format!("{}@{}", eviction.method.name(), eviction.wave));
    Vec::from_iter(moves.chain([list_hold_codes(plan)])).join(" ").trim().to_owned()
}

/// Pods on `old` do not tolerate its taint, and `new` is empty.
fn build_tainted_nodes() -> ClusterBuilder {
    let capacity = || fixtures::cpu("8");
    ClusterBuilder::new()
        .node("old", capacity().zone("a").taint("retired", "NoSchedule"))
        .node("new", capacity().zone("a"))
}
