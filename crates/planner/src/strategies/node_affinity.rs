//! RemovePodsViolatingNodeAffinity.

use super::filters::{FilterResult, build_round_robin_key, match_unfinished};
use crate::{
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::{EvictionIntent, Warning},
    strategy::{NodePredicate, PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{NodeAffinity, NodeId, Pod, PodId};
use foldhash::HashMap;
use policy::args::{self, AffinityType};

pub(super) struct NodeAffinityStrategy<'s>(pub(super) &'s args::NodeAffinity);

impl StrategyFactory for args::NodeAffinity {
    fn create<'s>(&'s self, _: &StrategyScope, _: &PlanningContext, _: &mut Vec<Warning>) -> Box<dyn Strategy + 's> {
        Box::new(NodeAffinityStrategy(self))
    }
}

impl Strategy for NodeAffinityStrategy<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        self.visit_candidates(scope, builder, |builder, candidate| _ = builder.try_eviction(scope, &candidate));
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        scope: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        let (pod, node) = (context.pod(planned.pod), context.snapshot.node(planned.node));
        self.filter_pod(pod).ok()?;
        if planned.eviction.intent == EvictionIntent::Leave {
            return (!pod.node_affinity().matches_required(node)).then(|| build_required_candidate(scope, planned.pod));
        }
        let best_weight = find_best_weight(scope, context, pod.node_affinity());
        (best_weight > pod.node_affinity().get_preference_weight(node))
            .then(|| build_preferred_candidate(scope, context, (planned.pod, planned.node), best_weight))
    }

    fn explain_skip(&self, _: &StrategyScope, context: &PlanningContext, pod: PodId, _: NodeId) -> SkipReason {
        self.filter_pod(context.pod(pod))?;
        Ok("no node meets the enforced kinds of node affinity better than its own".to_owned())
    }

    fn build_objection<'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &'a PlanningContext,
        id: PodId,
    ) -> Option<NodePredicate<'a>> {
        let pod = context.pod(id);
        (self.0.types().any(|kind| kind == AffinityType::Preferred) && self.filter_pod(pod).is_ok()).then_some(())?;
        let get_weight = |node| pod.node_affinity().get_preference_weight(context.snapshot.node(node));
        let current_weight = get_weight(context.snapshot.get_pod_node(id)?);
        (current_weight > 0).then(|| Box::new(move |node| get_weight(node) < current_weight) as NodePredicate)
    }
}

impl NodeAffinityStrategy<'_> {
    fn filter_pod(&self, pod: &Pod) -> FilterResult {
        match_unfinished(&self.0.namespaces, &self.0.label_selector, pod)
    }

    /// Calls `visit` for each pod that violates an enforced type of node affinity.
    pub(super) fn visit_candidates(
        &self,
        scope: &StrategyScope,
        builder: &mut PlanBuilder,
        visit: impl Fn(&mut PlanBuilder, EvictionCandidate),
    ) {
        for kind in self.0.types() {
            let (context, snapshot) = (builder.context(), builder.context().snapshot);
            let has_kind = |affinity: &NodeAffinity| match kind {
                AffinityType::Required => affinity.required.is_some(),
                AffinityType::Preferred => !affinity.preferred.is_empty(),
            };
            let is_selected = |pod: &Pod| has_kind(pod.node_affinity()) && self.filter_pod(pod).is_ok();
            let mut pods = scope.profile.list_pods_by_node(context, |pod, _| is_selected(context.pod(pod)));
            if kind == AffinityType::Required {
                pods.retain(|&(pod, node)| !snapshot.pod(pod).node_affinity().matches_required(snapshot.node(node)));
                for (pod, _) in pods {
                    visit(builder, build_required_candidate(scope, pod));
                }
                continue;
            }
            let mut best_weights = HashMap::default();
            pods.retain(|&(pod, node)| {
                let affinity = snapshot.pod(pod).node_affinity();
                let best_weight =
                    *best_weights.entry(affinity).or_insert_with(|| find_best_weight(scope, context, affinity));
                best_weight > affinity.get_preference_weight(snapshot.node(node))
            });
            let mut get_round = build_round_robin_key(context);
            pods.sort_by_cached_key(|&(pod, node)| {
                (scope.profile.get_eviction_rank(context, pod), get_round(pod, node))
            });
            for (pod, node) in pods {
                let best_weight = best_weights[snapshot.pod(pod).node_affinity()];
                let candidate = build_preferred_candidate(scope, builder.context(), (pod, node), best_weight);
                visit(builder, candidate);
            }
        }
    }
}

fn find_best_weight(scope: &StrategyScope, context: &PlanningContext, affinity: &NodeAffinity) -> i64 {
    scope
        .profile
        .nodes
        .ones()
        .map(|node| affinity.get_preference_weight(context.snapshot.node(node)))
        .max()
        .unwrap_or(0)
}

fn build_required_candidate<'a>(scope: &'a StrategyScope, pod: PodId) -> EvictionCandidate<'a> {
    EvictionCandidate::new(EvictionIntent::Leave, pod, || {
        "its node no longer meets its required node affinity".to_owned()
    })
    .with_destinations(|_, node| scope.profile.nodes.contains(node))
}

fn build_preferred_candidate<'a>(
    scope: &'a StrategyScope,
    context: &PlanningContext,
    (pod, node): (PodId, NodeId),
    best_weight: i64,
) -> EvictionCandidate<'a> {
    let affinity = context.pod(pod).node_affinity();
    let current_weight = affinity.get_preference_weight(context.snapshot.node(node));
    let terms: Vec<_> = affinity
        .preferred
        .iter()
        .map(|(weight, term)| (i64::from(*weight), context.scheduler.cache.get_matching_nodes(term)))
        .collect();
    let get_weight =
        move |node| terms.iter().filter(|(_, nodes)| nodes.contains(node)).map(|(weight, _)| weight).sum::<i64>();
    let format_reason =
        move || format!("its node meets preferences of weight {current_weight}, and another meets {best_weight}");
    EvictionCandidate::new(EvictionIntent::Move, pod, format_reason)
        .with_destinations(move |_, other| scope.profile.nodes.contains(other) && get_weight(other) > current_weight)
}
