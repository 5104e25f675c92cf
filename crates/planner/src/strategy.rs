//! The interface of a strategy.

use crate::{
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::{Command, Eviction, Warning},
};
use cluster::{NodeId, PodId};

/// Why a strategy does not propose a pod: a description, or the first predicate that the pod fails.
pub(crate) type SkipReason = Result<String, &'static str>;

pub(crate) type NodePredicate<'a> = Box<dyn Fn(NodeId) -> bool + 'a>;

/// A planned eviction, with its pod and node in the current snapshot.
#[derive(Clone, Copy)]
pub(crate) struct PlannedMove<'a> {
    pub(crate) command: &'a Command,
    pub(crate) eviction: &'a Eviction,
    pub(crate) pod: PodId,
    pub(crate) node: NodeId,
}

impl<'a> PlannedMove<'a> {
    /// Returns a candidate with the planned intent and reason, for which every node is acceptable.
    pub(crate) fn build_candidate(self) -> EvictionCandidate<'a> {
        let eviction = self.eviction;
        EvictionCandidate {
            requires_prediction: eviction.destination.is_some(),
            ..EvictionCandidate::new(eviction.intent, self.pod, || eviction.reason.clone())
        }
    }
}

/// Creates a strategy from its arguments.
pub(crate) trait StrategyFactory {
    fn create<'s>(
        &'s self,
        scope: &StrategyScope,
        context: &PlanningContext,
        warnings: &mut Vec<Warning>,
    ) -> Box<dyn Strategy + 's>;
}

pub(crate) trait Strategy {
    /// Reads the state, and changes it only through `builder`.
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder);

    /// Returns the candidate for a planned move, with the nodes that are acceptable now. None if the move is obsolete.
    fn validate_move<'a, 'c: 'a>(
        &'a self,
        scope: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>>;

    /// For `explain`, about a pod that has a node and that is not proposed.
    fn explain_skip(&self, scope: &StrategyScope, context: &PlanningContext, pod: PodId, node: NodeId) -> SkipReason;

    fn explain_pending_pod(&self, _: &PlanningContext, _: PodId) -> &'static str {
        "it has no node"
    }

    /// Returns the nodes from which this strategy would evict the pod again.
    fn build_objection<'a>(
        &'a self,
        _: &'a StrategyScope,
        _: &'a PlanningContext,
        _: PodId,
    ) -> Option<NodePredicate<'a>> {
        None
    }

    /// Whether its objection gives way to a move that repairs a DoNotSchedule constraint. The two cannot alternate
    /// forever, because the scheduler puts no replacement where it would violate that constraint.
    fn yields_to_hard_spread(&self) -> bool {
        false
    }
}
