//! NodeAffinity: filters by node selector and required terms, and scores by preferred terms.

use crate::{
    FilterResult, UnschedulableReason,
    cycle_state::CycleState,
    equivalence_classes::NodeEquivalenceClasses,
    node_score::{MAX_NODE_SCORE, ScoreFunction},
};
use cluster::NodeSet;

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    result.retain_set(UnschedulableReason::NodeAffinity, &state.cache.get_affinity_nodes(state.pod.node_affinity()));
    let added_affinity = &state.profile.added_affinity;
    if added_affinity.required.is_some() {
        result.retain(UnschedulableReason::NodeAffinity, |node| {
            added_affinity.matches_required(state.snapshot.node(node))
        });
    }
}

pub(crate) fn build_score_function(
    state: &CycleState,
    feasible: &NodeSet,
    classes: &mut NodeEquivalenceClasses,
) -> Option<ScoreFunction> {
    let affinity = state.pod.node_affinity();
    if affinity.preferred.is_empty() && state.profile.added_affinity.preferred.is_empty() {
        return None;
    }
    let weights = state.cache.get_preference_weights(affinity, state.profile);
    let max_weight = weights.get_max(feasible);
    if max_weight == 0 {
        return None;
    }
    for nodes in weights.iter_sets() {
        classes.split(nodes);
    }
    Some(Box::new(move |node| MAX_NODE_SCORE * weights.get(node) / max_weight))
}
