//! The strategy of `descheduler drain`. Its nodes are cordoned, so any node that the scheduler chooses serves.

use crate::{
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::EvictionIntent,
    strategy::{PlannedMove, SkipReason, Strategy},
};
use cluster::{NodeId, PodId};

pub(super) struct Drain<'s>(pub(super) &'s policy::Drain);

impl Strategy for Drain<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        let context = builder.context();
        let pods = scope.profile.nodes.ones().flat_map(|node| context.list_reschedulable_pods(node));
        let mut pods: Vec<_> = pods.filter(|&pod| self.0.includes_pod(context.pod(pod))).collect();
        context.sort_largest_first(&mut pods);
        for pod in pods {
            _ = builder.try_eviction(scope, &self.build_candidate(pod));
        }
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        context.snapshot.node(planned.node).cordoned.then(|| self.build_candidate(planned.pod))
    }

    fn explain_skip(&self, _: &StrategyScope, _: &PlanningContext, _: PodId, _: NodeId) -> SkipReason {
        Err("it belongs to its node, has finished, or does not match the pod selector")
    }
}

impl Drain<'_> {
    fn build_candidate(&self, pod: PodId) -> EvictionCandidate<'static> {
        // Only an optional move is held for the work that it would lose.
        let intent = if self.0.allows_lost_work { EvictionIntent::Leave } else { EvictionIntent::Move };
        EvictionCandidate::new(intent, pod, || "its node is being drained".to_owned())
    }
}
