//! A strategy whose selection of pods is replaced by the reference's.

use crate::{
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    strategy::{NodePredicate, PlannedMove, SkipReason, Strategy},
};
use cluster::{NodeId, PodId};

pub(super) trait UpstreamVariant: Strategy {
    fn propose_upstream_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder);

    fn is_move_valid(&self, scope: &StrategyScope, context: &PlanningContext, planned: PlannedMove) -> bool {
        self.validate_move(scope, context, planned).is_some()
    }
}

pub(super) struct Upstream<S>(pub(super) S);

impl<S: UpstreamVariant> Strategy for Upstream<S> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        self.0.propose_upstream_commands(scope, builder);
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        scope: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        self.0.is_move_valid(scope, context, planned).then(|| planned.build_candidate())
    }

    fn explain_skip(&self, scope: &StrategyScope, context: &PlanningContext, pod: PodId, node: NodeId) -> SkipReason {
        self.0.explain_skip(scope, context, pod, node)
    }

    fn build_objection<'a>(
        &'a self,
        scope: &'a StrategyScope,
        context: &'a PlanningContext,
        pod: PodId,
    ) -> Option<NodePredicate<'a>> {
        self.0.build_objection(scope, context, pod)
    }

    fn yields_to_hard_spread(&self) -> bool {
        self.0.yields_to_hard_spread()
    }
}
