//! Steers a replacement away from unacceptable nodes, with PreferNoSchedule taints that last for one cycle.

use crate::{
    builder::{PlanBuilder, Rejection},
    candidate::{CommandProposal, EvictionCandidate, StrategyScope, TaintRequest},
    context::PlanningContext,
};
use cluster::{NodeId, Seconds, TaintPurpose};

/// A taint for one cycle expires after this long, in case no later run removes it.
pub(crate) const CYCLE_TAINT_DURATION: Seconds = 15 * 60;
/// Each taint costs two writes, so one move adds at most this many.
const MAX_TAINT_COUNT: usize = 20;

/// Plans the eviction together with the taints that it needs. Returns the predicted node.
pub(crate) fn try_steered_eviction(
    builder: &mut PlanBuilder,
    scope: &StrategyScope,
    candidate: EvictionCandidate,
) -> Result<Option<NodeId>, Rejection> {
    let (pod, nodes) = (candidate.pod, builder.simulate(|context| avoid_unacceptable_nodes(context, &candidate)));
    let build_taint = |node| TaintRequest { node, purpose: TaintPurpose::Avoid, duration: CYCLE_TAINT_DURATION };
    let taints = nodes.into_iter().map(build_taint).collect();
    builder.try_command(scope, CommandProposal { candidates: vec![candidate], taints, reservation: None })?;
    Ok(builder.context().overlay().get_replacement_node(pod))
}

/// Taints likely nodes in the overlay until the remaining ones are acceptable, and returns them.
fn avoid_unacceptable_nodes(context: &mut PlanningContext, candidate: &EvictionCandidate) -> Vec<NodeId> {
    let (own_node, mut avoided) = (context.snapshot.get_pod_node(candidate.pod), Vec::new());
    while avoided.len() < MAX_TAINT_COUNT {
        let likely = context.scheduler.predict_scheduling(candidate.pod).likely.unwrap_or_default();
        let is_unacceptable = |node| Some(node) == own_node || !(candidate.is_acceptable)(context, node);
        let mut nodes = likely.into_iter().map(|(node, _)| node);
        let Some(node) = nodes.find(|&node| is_unacceptable(node) && context.can_avoid(node)) else { break };
        context.scheduler.overlay.set_taint(node, Some(TaintPurpose::Avoid));
        avoided.push(node);
    }
    avoided
}
