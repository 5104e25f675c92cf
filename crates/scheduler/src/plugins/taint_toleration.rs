//! TaintToleration: filters by untolerated hard taints, and scores by untolerated PreferNoSchedule taints.

use crate::{
    FilterResult, UnschedulableReason,
    cycle_state::CycleState,
    equivalence_classes::NodeEquivalenceClasses,
    node_score::{MAX_NODE_SCORE, ScoreFunction},
};
use cluster::{Effect, NodeSet};

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    result.retain_set(UnschedulableReason::Taint, &state.cache.get_tolerated_nodes(&state.template.tolerations));
    if let Some(nodes) = state.get_managed_taint_nodes(Effect::NoSchedule) {
        result.reject_nodes(UnschedulableReason::ManagedTaint, nodes.ones());
    }
}

pub(crate) fn build_score_function(
    state: &CycleState,
    feasible: &NodeSet,
    classes: &mut NodeEquivalenceClasses,
) -> Option<ScoreFunction> {
    let taint_counts = state.cache.get_soft_taint_counts(&state.template.tolerations);
    let managed_nodes = state
        .get_managed_taint_nodes(Effect::PreferNoSchedule)
        .map(|nodes| nodes & feasible)
        .filter(|nodes| !nodes.is_clear());
    let max_managed_count = managed_nodes.as_ref().map_or(0, |nodes| 1 + taint_counts.get_max(nodes));
    let max_count = taint_counts.get_max(feasible).max(max_managed_count);
    if max_count == 0 {
        return None;
    }
    for nodes in taint_counts.iter_sets().chain(&managed_nodes) {
        classes.split(nodes);
    }
    Some(Box::new(move |node| {
        let has_managed_taint = managed_nodes.as_ref().is_some_and(|nodes| nodes.contains(node));
        let count = taint_counts.get(node) + i64::from(has_managed_taint);
        MAX_NODE_SCORE - MAX_NODE_SCORE * count / max_count
    }))
}
