//! RemovePodsViolatingInterPodAntiAffinity.

use super::filters::{FilterResult, build_round_robin_key, match_unfinished};
use crate::{
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::{EvictionIntent, Warning},
    strategy::{NodePredicate, PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{NodeId, Pod, PodAffinityEffect, PodId};
use policy::args;

/// Which pods conflict with a required anti-affinity term.
#[derive(Clone, Copy, Default)]
pub(super) struct ConflictRules {
    /// A node without the topology key is a domain of its own.
    pub(super) includes_unlabelled_nodes: bool,
    pub(super) includes_terminating_pods: bool,
}

pub(super) struct AntiAffinity<'s> {
    pub(super) args: &'s args::AntiAffinity,
    pub(super) rules: ConflictRules,
}

impl StrategyFactory for args::AntiAffinity {
    fn create<'s>(&'s self, _: &StrategyScope, _: &PlanningContext, _: &mut Vec<Warning>) -> Box<dyn Strategy + 's> {
        Box::new(AntiAffinity { args: self, rules: ConflictRules::default() })
    }
}

impl Strategy for AntiAffinity<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        let context = builder.context();
        let mut pods = scope
            .profile
            .list_pods_by_node(context, |pod, node| self.find_conflicting_pod(scope, context, pod, node).is_some());
        pods.sort_by_cached_key(|&(pod, _)| scope.profile.get_eviction_rank(context, pod));
        for (pod, node) in pods {
            // An earlier eviction may have resolved the conflict.
            if let Some(candidate) = self.build_required_candidate(scope, builder.context(), pod, node) {
                _ = builder.try_eviction(scope, &candidate);
            }
        }
        if !self.args.include_preferred {
            return;
        }
        let context = builder.context();
        let has_terms = |pod: &Pod| !pod.template.affinity_terms.is_empty() && self.is_selected(pod);
        let mut pods = scope.profile.list_pods_by_node(context, |pod, _| has_terms(context.pod(pod)));
        let mut get_round = build_round_robin_key(context);
        pods.sort_by_cached_key(|&(pod, node)| (scope.profile.get_eviction_rank(context, pod), get_round(pod, node)));
        for (pod, node) in pods {
            if let Some(candidate) = build_preferred_candidate(scope, builder.context(), pod, node) {
                _ = builder.try_eviction(scope, &candidate);
            }
        }
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        scope: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        self.filter_pod(context.pod(planned.pod)).ok()?;
        match planned.eviction.intent {
            EvictionIntent::Leave => self.build_required_candidate(scope, context, planned.pod, planned.node),
            _ => build_preferred_candidate(scope, context, planned.pod, planned.node),
        }
    }

    fn explain_skip(&self, _: &StrategyScope, context: &PlanningContext, pod: PodId, _: NodeId) -> SkipReason {
        self.filter_pod(context.pod(pod))?;
        Ok("it runs beside no pod that its anti-affinity is against, or that pod goes first".to_owned())
    }

    fn build_objection<'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &'a PlanningContext,
        pod: PodId,
    ) -> Option<NodePredicate<'a>> {
        (self.args.include_preferred && self.is_selected(context.pod(pod))).then_some(())?;
        let get_penalty = build_penalty_function(context, pod)?;
        let current_penalty = get_penalty(context.snapshot.get_pod_node(pod)?);
        Some(Box::new(move |node| get_penalty(node) > current_penalty))
    }
}

/// For each node, the weights of the pod's preferred anti-affinity terms, once for each pod that they would match.
fn build_penalty_function(context: &PlanningContext, id: PodId) -> Option<impl Fn(NodeId) -> i64 + use<>> {
    let mut terms = Vec::new();
    for term in &context.pod(id).template.affinity_terms {
        let PodAffinityEffect::Prefers(weight @ ..0) = term.effect else { continue };
        let topology = context.snapshot.get_topology(&term.topology_key);
        let mut by_domain = vec![0; topology.values.len()];
        context.scheduler.cache.get_term_pods(term).visit_final_counts_except(id, context.overlay(), |node, count| {
            if let Some(domain) = topology.get_domain(node) {
                by_domain[domain] -= i64::from(weight) * i64::from(count);
            }
        });
        terms.push((topology, by_domain));
    }
    terms.first()?;
    Some(move |node| terms.iter().filter_map(|(topology, sums)| Some(sums[topology.get_domain(node)?])).sum())
}

fn build_preferred_candidate<'a>(
    scope: &'a StrategyScope,
    context: &PlanningContext,
    pod: PodId,
    node: NodeId,
) -> Option<EvictionCandidate<'a>> {
    let get_penalty = build_penalty_function(context, pod)?;
    let current_penalty = get_penalty(node);
    let is_better = move |other| scope.profile.nodes.contains(other) && get_penalty(other) < current_penalty;
    (current_penalty > 0 && context.destinations().ones().any(&is_better)).then(|| {
        EvictionCandidate::new_predicted_move(pod, || {
            "another node would meet its preferred anti-affinity better".to_owned()
        })
        .with_destinations(move |_, other| is_better(other))
    })
}

impl AntiAffinity<'_> {
    fn filter_pod(&self, pod: &Pod) -> FilterResult {
        match_unfinished(&self.args.namespaces, &self.args.label_selector, pod)
    }

    fn is_selected(&self, pod: &Pod) -> bool {
        self.filter_pod(pod).is_ok()
    }

    fn build_required_candidate<'c>(
        &self,
        scope: &StrategyScope,
        context: &PlanningContext<'c>,
        pod: PodId,
        node: NodeId,
    ) -> Option<EvictionCandidate<'c>> {
        let other = self.find_conflicting_pod(scope, context, pod, node)?;
        Some(EvictionCandidate::new(EvictionIntent::Leave, pod, || {
            format!("its anti-affinity forbids running beside {}", other.key)
        }))
    }

    /// Returns a pod that shares a topology domain with this one, against its required anti-affinity.
    fn find_conflicting_pod<'c>(
        &self,
        scope: &StrategyScope,
        context: &PlanningContext<'c>,
        id: PodId,
        node: NodeId,
    ) -> Option<&'c Pod> {
        let pod = context.pod(id);
        let terms = pod.template.affinity_terms.iter();
        terms.filter(|term| term.effect == PodAffinityEffect::Forbids && self.is_selected(pod)).find_map(|term| {
            let topology = context.snapshot.get_topology(&term.topology_key);
            let domain = topology.get_domain(node);
            let is_in_domain = |other| match domain {
                Some(_) => topology.get_domain(other) == domain,
                None => self.rules.includes_unlabelled_nodes && other == node,
            };
            let conflicts = |&&peer: &&PodId| {
                peer != id
                    && context
                        .snapshot
                        .get_pod_node(peer)
                        .is_some_and(|other| is_in_domain(other) && scope.profile.nodes.contains(other))
                    && !context.overlay().is_evicted(peer)
                    && (self.rules.includes_terminating_pods || !context.pod(peer).terminating)
                    && self.is_selected(context.pod(peer))
            };
            context.scheduler.cache.get_term_pods(term).iter().find(conflicts).map(|&peer| context.pod(peer))
        })
    }
}
