//! InterPodAffinity: filters and scores by the pod's own terms, and by the terms of existing pods that match it.

use crate::{
    FilterResult, MatchingPods, UnschedulableReason,
    cycle_state::CycleState,
    domain_counts::DomainCounts,
    equivalence_classes::{NodeEquivalenceClasses, ScoreRange},
    node_score::{MAX_NODE_SCORE, ScoreFunction},
};
use cluster::{Labeled, NodeId, PodAffinityEffect, PodAffinityTerm, PodId};
use std::rc::Rc;

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    filter_required_affinity(state, result);
    for term in list_own_terms(state, PodAffinityEffect::Forbids) {
        reject_occupied_domains(
            state,
            result,
            term,
            &state.cache.get_term_pods(term),
            UnschedulableReason::PodAntiAffinity,
        );
    }
    for (term, pods) in state.cache.list_terms_matching_pod(state.pod_id) {
        if term.effect == PodAffinityEffect::Forbids {
            reject_occupied_domains(state, result, term, pods, UnschedulableReason::OthersAntiAffinity);
        }
    }
    // A nominated pod counts only while its own node is filtered, and never satisfies an affinity.
    let conflicts = state.list_nominated_pods().filter(|&(node, other, _)| has_anti_affinity_with(state, other, node));
    result.reject_nodes(UnschedulableReason::PodAntiAffinity, conflicts.map(|(node, ..)| node));
}

/// Whether a required anti-affinity of either pod keeps this one and `other` from sharing `node`.
pub(crate) fn has_anti_affinity_with(state: &CycleState, other: PodId, node: NodeId) -> bool {
    let snapshot = state.snapshot;
    [(state.pod_id, other), (other, state.pod_id)].into_iter().any(|(owner, target)| {
        snapshot.pod(owner).template.affinity_terms.iter().any(|term| {
            term.effect == PodAffinityEffect::Forbids
                && snapshot.matches_term(term, target)
                && snapshot.node(node).label(&term.topology_key).is_some()
        })
    })
}

/// Applies only the pod's own anti-affinity, and treats each node as a separate domain.
pub(crate) fn filter_same_node_anti_affinity(state: &CycleState, result: &mut FilterResult) {
    for term in list_own_terms(state, PodAffinityEffect::Forbids) {
        let topology = state.snapshot.get_topology(&term.topology_key);
        let mut pods = state.cache.get_term_pods(term).to_vec();
        pods.retain(|&pod| pod != state.pod_id);
        let occupied_nodes = state.list_occupied_nodes(&pods).filter(|&node| topology.labelled.contains(node));
        result.reject_nodes(UnschedulableReason::PodAntiAffinity, occupied_nodes);
    }
}

fn list_own_terms<'c>(
    state: &CycleState<'_, 'c>,
    effect: PodAffinityEffect,
) -> impl Iterator<Item = &'c PodAffinityTerm> + Clone {
    state.template.affinity_terms.iter().filter(move |term| term.effect == effect)
}

fn reject_occupied_domains(
    state: &CycleState,
    result: &mut FilterResult,
    term: &PodAffinityTerm,
    pods: &MatchingPods,
    reason: UnschedulableReason,
) {
    let counts = state.count_pods_by_domain(&term.topology_key, pods);
    result.reject_domains(reason, &counts.topology, counts.iter_nonzero().map(|(domain, _)| domain));
}

fn filter_required_affinity(state: &CycleState, result: &mut FilterResult) {
    let terms = list_own_terms(state, PodAffinityEffect::Needs);
    let Some(first_term) = terms.clone().next() else { return };
    let matches_all_terms = |pod| terms.clone().all(|term| state.snapshot.matches_term(term, pod));
    let mut pods = state.cache.get_term_pods(first_term).to_vec();
    pods.retain(|&pod| matches_all_terms(pod));
    let pods = MatchingPods::from(pods);

    let counts_by_term: Vec<_> =
        terms.clone().map(|term| state.count_pods_by_domain(&term.topology_key, &pods)).collect();
    // The first pod of a group with affinity to itself may be scheduled in any domain.
    let is_first_pod =
        counts_by_term.iter().all(|counts| counts.iter_nonzero().len() == 0) && matches_all_terms(state.pod_id);
    for counts in counts_by_term {
        result.retain(UnschedulableReason::PodAffinity, |node| {
            counts.get(node).is_some_and(|count| is_first_pod || count > 0)
        });
    }
}

pub(crate) fn build_score_function(state: &CycleState, classes: &mut NodeEquivalenceClasses) -> Option<ScoreFunction> {
    let mut weights_by_topology: Vec<DomainCounts> = Vec::new();
    let mut add_term = |term: &PodAffinityTerm, pods: &MatchingPods, weight: i64| {
        let topology = state.snapshot.get_topology(&term.topology_key);
        let index = match weights_by_topology.iter().position(|weights| Rc::ptr_eq(&weights.topology, &topology)) {
            Some(index) => index,
            None => {
                weights_by_topology.push(DomainCounts::new(topology));
                weights_by_topology.len() - 1
            }
        };
        state.add_weighted_pods(&mut weights_by_topology[index], pods, weight as i32);
    };

    let mut has_preferred_terms = false;
    for term in &state.template.affinity_terms {
        if let PodAffinityEffect::Prefers(weight) = term.effect {
            add_term(term, &state.cache.get_term_pods(term), weight.into());
            has_preferred_terms = true;
        }
    }
    if !has_preferred_terms && state.profile.ignores_preferences_of_existing_pods {
        return None;
    }
    for (term, pods) in state.cache.list_terms_matching_pod(state.pod_id) {
        match term.effect {
            PodAffinityEffect::Needs => add_term(term, pods, state.profile.hard_pod_affinity_weight),
            PodAffinityEffect::Prefers(weight) => add_term(term, pods, weight.into()),
            PodAffinityEffect::Forbids => {}
        }
    }
    if weights_by_topology.is_empty() {
        return None;
    }

    for weights in &weights_by_topology {
        classes.split_by_counts(weights);
    }
    let get_raw_score =
        move |node: NodeId| weights_by_topology.iter().filter_map(|weights| weights.get(node)).sum::<i64>();
    let ScoreRange { min, max } = classes.get_score_range(|node| Some(get_raw_score(node)))?;
    if min == max {
        return None;
    }
    let range = (max - min) as f64;
    Some(Box::new(move |node| (MAX_NODE_SCORE as f64 * ((get_raw_score(node) - min) as f64 / range)) as i64))
}
