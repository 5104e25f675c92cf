//! PodTopologySpread: filters by DoNotSchedule constraints, and scores by ScheduleAnyway constraints. A pod without
//! constraints gets the profile's defaults.

use crate::{
    FilterResult, UnschedulableReason,
    cycle_state::CycleState,
    domain_counts::DomainCounts,
    equivalence_classes::{NodeEquivalenceClasses, ScoreRange},
    node_score::{MAX_NODE_SCORE, ScoreFunction},
    overlay::TerminationStage,
};
use cluster::{HOSTNAME, NodeId, NodeSet, ReleasedLabels, TopologySpreadConstraint};
use std::collections::BTreeMap;

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    let constraints = state.get_spread_constraints(true);
    for constraint in &constraints {
        let eligible_nodes = state.get_eligible_nodes(constraint, constraints.iter().map(|other| &**other));
        let counts = count_matching_pods(state, constraint, &eligible_nodes);
        let domain_count = counts.topology.count_domains(&eligible_nodes);
        let has_empty_domain = domain_count < constraint.min_domains || counts.iter_nonzero().len() < domain_count;
        let min_count =
            if has_empty_domain { 0 } else { counts.iter_nonzero().map(|(_, count)| count).min().unwrap_or(0) };

        let max_allowed_count = min_count + constraint.max_skew - i64::from(constraint.selector.matches(state.pod));
        let violating_domains =
            counts.iter_nonzero().filter(|&(_, count)| count > max_allowed_count).map(|(domain, _)| domain);
        let reason = UnschedulableReason::TopologySpreadConstraint(constraint.topology_key.clone());
        result.retain_set(reason.clone(), &counts.topology.labelled);
        result.reject_domains(reason.clone(), &counts.topology, violating_domains);

        // A nominated pod counts only while its own node is filtered.
        let mut nominated_counts = BTreeMap::new();
        for (node, _, pod) in state.list_nominated_pods().filter(|&(node, ..)| eligible_nodes.contains(node)) {
            if pod.key.namespace == state.pod.key.namespace && constraint.selector.matches(pod) {
                *nominated_counts.entry(node).or_insert(0) += 1;
            }
        }
        let is_violating = |&(node, added_count): &(NodeId, i64)| {
            let (own_domain, count) = (counts.topology.get_domain(node), counts.get(node).unwrap_or(0) + added_count);
            let others = eligible_nodes.ones().filter(|&other| counts.topology.get_domain(other) != own_domain);
            let lowest_count = others.filter_map(|other| counts.get(other)).fold(count, i64::min);
            let new_min_count = if domain_count < constraint.min_domains { 0 } else { lowest_count };
            count - new_min_count > max_allowed_count - min_count
        };
        result.reject_nodes(reason, nominated_counts.into_iter().filter(is_violating).map(|(node, _)| node));
    }
}

/// One constraint's contribution to a node's raw score: `count * pod_weight + offset`.
struct ScoreTerm {
    counts: DomainCounts,
    pod_weight: f64,
    offset: f64,
}

pub(crate) fn build_score_function(
    state: &CycleState,
    feasible: &NodeSet,
    sample_size: usize,
    classes: &mut NodeEquivalenceClasses,
) -> Option<ScoreFunction> {
    let constraints = state.get_spread_constraints(false);
    if constraints.is_empty() {
        return None;
    }
    // The system defaults also score nodes that lack one of their topology keys.
    let uses_system_defaults = state.template.spread.is_empty() && state.profile.default_spread_is_built_in;
    let constraints_requiring_key = if uses_system_defaults { &[] } else { &constraints[..] };
    let mut scored_nodes = feasible.clone();
    for constraint in constraints_requiring_key {
        scored_nodes.intersect_with(&state.snapshot.get_topology(&constraint.topology_key).labelled);
    }

    let build_term = |constraint: &TopologySpreadConstraint| {
        let eligible_nodes =
            state.get_eligible_nodes(constraint, constraints_requiring_key.iter().map(|other| &**other));
        let counts = count_matching_pods(state, constraint, &eligible_nodes);
        let domain_count = if constraint.topology_key == *HOSTNAME {
            scored_nodes.count_ones(..)
        } else {
            // The nodes without the key form one more domain.
            counts.topology.count_domains(&scored_nodes)
                + usize::from(!scored_nodes.is_subset(&counts.topology.labelled))
        };
        let pod_weight = ((domain_count.min(sample_size) + 2) as f64).ln();
        ScoreTerm { counts, pod_weight, offset: (constraint.max_skew - 1) as f64 }
    };
    let terms: Vec<_> = constraints.iter().map(|constraint| build_term(constraint)).collect();
    // This also separates the nodes that are not scored because they lack a key.
    for term in &terms {
        classes.split_by_counts(&term.counts);
    }
    let ScoreRange { min, max } =
        classes.get_score_range(|node| scored_nodes.contains(node).then(|| compute_raw_score(&terms, node)))?;
    Some(Box::new(move |node| {
        if !scored_nodes.contains(node) {
            0
        } else if max == 0 {
            MAX_NODE_SCORE
        } else {
            MAX_NODE_SCORE * (max + min - compute_raw_score(&terms, node)) / max
        }
    }))
}

/// A lower raw score is better.
#[inline]
fn compute_raw_score(terms: &[ScoreTerm], node: NodeId) -> i64 {
    let scores = terms.iter().filter_map(|term| Some(term.counts.get(node)? as f64 * term.pod_weight + term.offset));
    (scores.sum::<f64>() + 0.5) as i64
}

/// Counts the pods on `eligible_nodes` that `constraint` selects in each domain. Terminating pods never count.
fn count_matching_pods(
    state: &CycleState,
    constraint: &TopologySpreadConstraint,
    eligible_nodes: &NodeSet,
) -> DomainCounts {
    let mut counts = DomainCounts::new(state.snapshot.get_topology(&constraint.topology_key));
    if !constraint.selector.is_empty() {
        let pods = state.cache.get_selected_pods(&state.pod.key.namespace, &constraint.selector);
        let add_pods = |node, count| counts.add(node, if eligible_nodes.contains(node) { count } else { 0 });
        if state.stage == TerminationStage::PredecessorRunning
            && constraint.selector.matches(&ReleasedLabels(state.pod))
        {
            pods.visit_final_counts(state.overlay, add_pods);
        } else {
            pods.visit_final_counts_except(state.pod_id, state.overlay, add_pods);
        }
    }
    counts
}
