//! What a strategy proposes.

use crate::{
    context::PlanningContext,
    plan::{EvictionIntent, StrategyRef},
    profile::ResolvedProfile,
};
use cluster::{NodeId, PodId, Seconds, TaintPurpose, TopologySpreadConstraint};
use std::sync::Arc;

/// A strategy's identity and profile.
pub(crate) struct StrategyScope<'s> {
    pub(crate) profile: &'s ResolvedProfile<'s>,
    pub(crate) origin: StrategyRef,
}

/// Whether a replacement on a node would serve a strategy.
pub(crate) type DestinationPredicate<'a> = Box<dyn Fn(&PlanningContext, NodeId) -> bool + 'a>;

/// How a nomination chooses among the acceptable nodes.
#[derive(Clone, Copy, Default)]
pub(crate) struct NodeChoice {
    /// It is chosen if it is still acceptable.
    pub(crate) planned: Option<NodeId>,
    /// The fullest node is chosen, and not the one that the scheduler scores highest.
    pub(crate) packs: bool,
}

pub(crate) struct EvictionCandidate<'a> {
    pub(crate) pod: PodId,
    pub(crate) intent: EvictionIntent,
    pub(crate) is_acceptable: DestinationPredicate<'a>,
    /// It is called only for the candidates that are accepted or explained.
    pub(crate) format_reason: Box<dyn Fn() -> String + 'a>,
    /// The pod is to be evicted even if its replacement must wait for a new node.
    pub(crate) may_stay_pending: bool,
    /// The landing check applies even if the profile turns it off.
    pub(crate) requires_prediction: bool,
    pub(crate) spread_constraint: Option<Arc<TopologySpreadConstraint>>,
    pub(crate) node_choice: NodeChoice,
}

impl<'a> EvictionCandidate<'a> {
    /// Every node is acceptable, until `with_destinations` says otherwise.
    pub(crate) fn new(intent: EvictionIntent, pod: PodId, format_reason: impl Fn() -> String + 'a) -> Self {
        Self {
            pod,
            intent,
            is_acceptable: Box::new(|_, _| true),
            format_reason: Box::new(format_reason),
            may_stay_pending: false,
            requires_prediction: false,
            spread_constraint: None,
            node_choice: NodeChoice::default(),
        }
    }

    pub(crate) fn new_predicted_move(pod: PodId, format_reason: impl Fn() -> String + 'a) -> Self {
        let node_choice = NodeChoice { planned: None, packs: true };
        Self { requires_prediction: true, node_choice, ..Self::new(EvictionIntent::Move, pod, format_reason) }
    }

    pub(crate) fn with_planned_node(self, planned: Option<NodeId>) -> Self {
        Self { node_choice: NodeChoice { planned, ..self.node_choice }, ..self }
    }

    pub(crate) fn with_destinations(self, is_acceptable: impl Fn(&PlanningContext, NodeId) -> bool + 'a) -> Self {
        Self { is_acceptable: Box::new(is_acceptable), ..self }
    }
}

/// A managed taint that a command needs.
#[derive(Clone, Copy)]
pub(crate) struct TaintRequest {
    pub(crate) node: NodeId,
    pub(crate) purpose: TaintPurpose,
    pub(crate) duration: Seconds,
}

/// A pending pod that must fit a node once a command has run, and that then holds its capacity.
#[derive(Clone, Copy)]
pub(crate) struct CapacityReservation {
    pub(crate) pod: PodId,
    pub(crate) node: NodeId,
}

/// Evictions and taints that are of use only together.
#[derive(Default)]
pub(crate) struct CommandProposal<'a> {
    pub(crate) candidates: Vec<EvictionCandidate<'a>>,
    pub(crate) taints: Vec<TaintRequest>,
    pub(crate) reservation: Option<CapacityReservation>,
}
