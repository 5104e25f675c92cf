//! RemovePodsViolatingNodeTaints.

use super::filters::{FilterResult, match_unfinished};
use crate::{
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::{EvictionIntent, Warning},
    strategy::{NodePredicate, PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{Effect, ManagedTaint, Node, NodeId, Pod, PodId, Taint};
use policy::args;

struct Taints<'s>(&'s args::NodeTaints);

impl StrategyFactory for args::NodeTaints {
    fn create<'s>(&'s self, _: &StrategyScope, _: &PlanningContext, _: &mut Vec<Warning>) -> Box<dyn Strategy + 's> {
        Box::new(Taints(self))
    }
}

impl Strategy for Taints<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        let snapshot = builder.context().snapshot;
        for node in scope
            .profile
            .nodes
            .ones()
            .filter(|&node| snapshot.node(node).taints.iter().any(|taint| self.is_enforced(taint)))
        {
            for pod in builder.context().list_staying_pods(node).collect::<Vec<_>>() {
                if let Some(candidate) = self.build_candidate(builder.context(), pod, node) {
                    _ = builder.try_eviction(scope, &candidate);
                }
            }
        }
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        self.build_candidate(context, planned.pod, planned.node)
    }

    fn explain_skip(&self, _: &StrategyScope, context: &PlanningContext, pod: PodId, _: NodeId) -> SkipReason {
        self.filter_pod(context.pod(pod))?;
        Ok("it tolerates every enforced taint of its node".to_owned())
    }

    fn build_objection<'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &'a PlanningContext,
        pod: PodId,
    ) -> Option<NodePredicate<'a>> {
        let pod = context.pod(pod);
        (self.0.include_prefer_no_schedule && self.filter_pod(pod).is_ok()).then_some(())?;
        Some(Box::new(move |node| self.find_violated_taint(pod, context.snapshot.node(node)).is_some()))
    }
}

impl Taints<'_> {
    fn filter_pod(&self, pod: &Pod) -> FilterResult {
        match_unfinished(&self.0.namespaces, &self.0.label_selector, pod)
    }

    fn build_candidate<'a, 'c: 'a>(
        &'a self,
        context: &PlanningContext<'c>,
        id: PodId,
        node: NodeId,
    ) -> Option<EvictionCandidate<'a>> {
        let (snapshot, pod) = (context.snapshot, context.pod(id));
        let taint = self.find_violated_taint(pod, snapshot.node(node)).filter(|_| self.filter_pod(pod).is_ok())?;
        let candidate = EvictionCandidate::new(EvictionIntent::Leave, id, move || {
            format!("does not tolerate its node's taint {taint}")
        });
        Some(candidate.with_destinations(move |_, other| self.find_violated_taint(pod, snapshot.node(other)).is_none()))
    }

    fn find_violated_taint<'n>(&self, pod: &Pod, node: &'n Node) -> Option<&'n Taint> {
        node.taints.iter().find(|taint| self.is_enforced(taint) && !pod.template.tolerations.tolerate(taint))
    }

    fn is_enforced(&self, taint: &Taint) -> bool {
        let is_named_by = |entry: &String| match entry.split_once('=') {
            Some((key, value)) => taint.key == key && taint.value == value && !value.is_empty(),
            None => taint.key == **entry,
        };
        let has_effect = match taint.effect {
            Effect::NoSchedule => true,
            Effect::PreferNoSchedule => self.0.include_prefer_no_schedule,
            // Kubernetes evicts for these itself.
            Effect::NoExecute => false,
        };
        has_effect
            && !ManagedTaint::is_managed_key(&taint.key)
            && self.0.included_taints.as_ref().is_none_or(|included| included.iter().any(is_named_by))
            && !self.0.excluded_taints.iter().any(is_named_by)
    }
}
