//! RemovePodsViolatingTopologySpreadConstraint.

use super::filters::{build_round_robin_key, match_selectors};
use crate::{
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::{EvictionIntent, Warning},
    protection::evaluate_protections,
    strategy::{NodePredicate, PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{NodeId, PodId, TopologySpreadConstraint};
use foldhash::HashSet;
use policy::args;
use scheduler::TopologySpreadState;
use std::{borrow::Borrow, cmp::Reverse, collections::BTreeMap, sync::Arc};

pub(super) struct TopologySpread<'s>(pub(super) &'s args::TopologySpread);

impl StrategyFactory for args::TopologySpread {
    fn create<'s>(&'s self, _: &StrategyScope, _: &PlanningContext, _: &mut Vec<Warning>) -> Box<dyn Strategy + 's> {
        Box::new(TopologySpread(self))
    }
}

impl Strategy for TopologySpread<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        for (constraint, pod) in self.list_constraints(scope, builder.context()) {
            let state = builder.context().scheduler.build_spread_state(&constraint, pod, &scope.profile.nodes);
            // For the scheduler, an empty selector counts no pod.
            if state.skew() > constraint.max_skew && !constraint.selector.is_empty() {
                self.reduce_skew(scope, builder, &Arc::new(constraint), state);
            }
        }
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        scope: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        let constraint =
            planned.eviction.spread_constraint.as_ref().filter(|_| self.is_selected(context, planned.pod))?;
        let state = context.scheduler.build_spread_state(constraint, planned.pod, &scope.profile.nodes);
        let (domain, mean) = (state.get_domain(planned.node)?, state.mean_count());
        (state.counts[domain]? - state.min_count() > constraint.max_skew)
            .then(|| self.set_destinations(planned.build_candidate(), constraint, state, domain, mean))
    }

    fn explain_skip(&self, scope: &StrategyScope, context: &PlanningContext, pod: PodId, _: NodeId) -> SkipReason {
        match_selectors(&self.0.namespaces, &self.0.label_selector, context.pod(pod))?;
        let describe = |constraint: TopologySpreadConstraint| {
            let skew = context.scheduler.build_spread_state(&constraint, pod, &scope.profile.nodes).skew();
            let TopologySpreadConstraint { topology_key, max_skew, .. } = constraint;
            let suffix = if skew > max_skew { ", but other pods go first" } else { "" };
            format!("the skew over {topology_key} is {skew}, and maxSkew is {max_skew}{suffix}")
        };
        let descriptions: Vec<_> = self.list_enforced_constraints(context, pod).map(describe).collect();
        Ok(if descriptions.is_empty() {
            "it has no constraint of an enforced kind".to_owned()
        } else {
            descriptions.join("; ")
        })
    }

    fn build_objection<'a>(
        &'a self,
        scope: &'a StrategyScope,
        context: &'a PlanningContext,
        id: PodId,
    ) -> Option<NodePredicate<'a>> {
        let source = context.snapshot.get_pod_node(id).filter(|_| self.is_selected(context, id))?;
        let constraints =
            self.list_enforced_constraints(context, id).filter(|constraint| constraint.selects(context.pod(id)));
        let predicates: Vec<_> = constraints
            .map(|constraint| {
                context.scheduler.build_spread_state(&constraint, id, &scope.profile.nodes).into_skew_predicate(source)
            })
            .collect();
        Some(Box::new(move |node| predicates.iter().any(|increases_skew| increases_skew(node))))
    }
}

impl TopologySpread<'_> {
    fn is_selected(&self, context: &PlanningContext, pod: PodId) -> bool {
        match_selectors(&self.0.namespaces, &self.0.label_selector, context.pod(pod)).is_ok()
    }

    fn list_enforced_constraints(
        &self,
        context: &PlanningContext,
        pod: PodId,
    ) -> impl Iterator<Item = TopologySpreadConstraint> {
        context
            .scheduler
            .get_spread_constraints(pod)
            .into_owned()
            .into_iter()
            .filter(|constraint| self.0.enforces(constraint.hard))
    }

    /// Returns each distinct enforced constraint, with a pod that has it.
    pub(super) fn list_constraints(
        &self,
        scope: &StrategyScope,
        context: &PlanningContext,
    ) -> Vec<(TopologySpreadConstraint, PodId)> {
        let (mut seen, mut constraints, mut previous) = (HashSet::default(), Vec::new(), None);
        for (id, pod) in context.snapshot.pod_ids().map(|id| (id, context.pod(id))) {
            // Replicas have consecutive IDs and the same constraints.
            if previous != Some((&pod.template, pod.node_affinity()))
                && pod.is_active()
                && self.is_selected(context, id)
                && context.snapshot.get_pod_node(id).is_some_and(|node| scope.profile.nodes.contains(node))
            {
                previous = Some((&pod.template, pod.node_affinity()));
                for constraint in self.list_enforced_constraints(context, id) {
                    if seen.insert((
                        &pod.key.namespace,
                        constraint.clone(),
                        pod.node_affinity(),
                        &pod.template.tolerations,
                    )) {
                        constraints.push((constraint, id));
                    }
                }
            }
        }
        // A DoNotSchedule constraint decides where pods can be scheduled at all, so it goes first.
        constraints.sort_by_key(|(constraint, _)| !constraint.hard);
        constraints
    }

    /// Returns the pods of each domain, with the first to evict last. `break_tie` orders pods of equal rank.
    pub(super) fn list_pods_by_domain<K: Ord>(
        &self,
        scope: &StrategyScope,
        context: &PlanningContext,
        state: &TopologySpreadState,
        mut break_tie: impl FnMut(PodId, NodeId) -> K,
    ) -> BTreeMap<usize, Vec<PodId>> {
        let members = state.members.iter().filter(|&&pod| context.is_candidate(pod) && self.is_selected(context, pod));
        let mut pods: Vec<_> = members.filter_map(|&pod| Some((pod, context.overlay().get_final_node(pod)?))).collect();
        pods.sort_by_cached_key(|&(pod, node)| {
            let affinity = context.pod(pod).node_affinity();
            let has_affinity =
                !affinity.selector.is_empty() || affinity.required.is_some() || !affinity.preferred.is_empty();
            let is_protected = !evaluate_protections(context, scope.profile, pod).is_empty();
            Reverse((is_protected, has_affinity, scope.profile.get_eviction_rank(context, pod), break_tie(pod, node)))
        });
        let mut by_domain: BTreeMap<usize, Vec<PodId>> = BTreeMap::new();
        for (pod, node) in pods {
            if let Some(domain) = state.get_domain(node) {
                by_domain.entry(domain).or_default().push(pod);
            }
        }
        by_domain
    }

    /// Evicts from the largest domain, for as long as the scheduler would choose a domain below the mean.
    fn reduce_skew(
        &self,
        scope: &StrategyScope,
        builder: &mut PlanBuilder,
        constraint: &Arc<TopologySpreadConstraint>,
        mut state: TopologySpreadState,
    ) {
        let (context, mean) = (builder.context(), state.mean_count());
        let mut pods = self.list_pods_by_domain(scope, context, &state, build_round_robin_key(context));
        while let Some(domain) = pods.keys().copied().max_by_key(|&domain| (state.counts[domain], Reverse(domain))) {
            let count = state.counts[domain].unwrap_or(0);
            if count - state.min_count() <= constraint.max_skew {
                break;
            }
            let Some(pod) = pods.get_mut(&domain).and_then(Vec::pop) else {
                pods.remove(&domain);
                continue;
            };
            let candidate = EvictionCandidate::new(EvictionIntent::Move, pod, || format_reason(&state, domain));
            let result =
                builder.try_eviction(scope, &self.set_destinations(candidate, constraint, &state, domain, mean));
            if let Ok(destination) = result {
                state.counts[domain] = Some(count - 1);
                state.add_pod(destination);
            }
        }
    }

    fn set_destinations<'a>(
        &self,
        candidate: EvictionCandidate<'a>,
        constraint: &Arc<TopologySpreadConstraint>,
        state: impl Borrow<TopologySpreadState> + 'a,
        source_domain: usize,
        mean: f64,
    ) -> EvictionCandidate<'a> {
        let source_count = state.borrow().counts[source_domain].unwrap_or(0);
        let is_sparse = move |count| (count as f64) < mean && count + 1 < source_count;
        EvictionCandidate {
            may_stay_pending: !self.0.needs_fit(),
            spread_constraint: Some(constraint.clone()),
            ..candidate
        }
        .with_destinations(move |_, node| state.borrow().get_count_at(node).is_some_and(is_sparse))
    }
}

pub(super) fn format_reason(state: &TopologySpreadState, domain: usize) -> String {
    let TopologySpreadConstraint { topology_key, max_skew, .. } = &state.spread;
    let (value, count, min_count) =
        (&state.topology.values[domain], state.counts[domain].unwrap_or(0), state.min_count());
    format!("{topology_key}={value} has {count} matching pods, another has {min_count}, and maxSkew is {max_skew}")
}
