//! Which managed taints are due for removal.

use crate::{
    context::PlanningContext,
    plan::{RemovalCause, TaintRemoval},
};
use cluster::{NodeId, PodId, TaintPurpose};

/// Removes the due taints from the overlay, and returns them. It is valid only while no cycle is moving pods.
pub(crate) fn remove_due_taints(context: &mut PlanningContext) -> Vec<TaintRemoval> {
    let snapshot = context.snapshot;
    let taints: Vec<_> =
        (0..snapshot.node_count()).filter_map(|id| Some((id, snapshot.node(id).managed_taint.as_ref()?))).collect();
    let mut pending_pods: Vec<_> =
        snapshot.pod_ids().filter(|&pod| !taints.is_empty() && snapshot.pod(pod).is_unschedulable()).collect();
    let (checkpoint, mut due) = (context.overlay().checkpoint(), Vec::new());
    for (node, taint) in taints {
        let cause = match taint.purpose {
            _ if taint.until <= context.input.now => Some(RemovalCause::Expired),
            TaintPurpose::ReserveCapacity | TaintPurpose::Avoid => Some(RemovalCause::CycleEnded),
            TaintPurpose::Drain if context.list_reschedulable_pods(node).next().is_some() => {
                Some(RemovalCause::NotDrained)
            }
            TaintPurpose::Drain => assume_pending_pods(context, node, &mut pending_pods)
                .map(|pod| RemovalCause::CapacityNeeded(snapshot.pod(pod).key.clone())),
        };
        due.extend(cause.map(|cause| (node, cause)));
    }
    context.scheduler.overlay.rollback_to(checkpoint);
    for &(node, _) in &due {
        context.scheduler.overlay.set_taint(node, None);
    }
    due.into_iter().map(|(node, cause)| TaintRemoval { node: snapshot.node(node).name.clone(), cause }).collect()
}

/// Assumes on `node` the pending pods that fit it, so that one pod does not untaint every node. Returns the first.
fn assume_pending_pods(context: &mut PlanningContext, node: NodeId, pending_pods: &mut Vec<PodId>) -> Option<PodId> {
    context.scheduler.overlay.set_taint(node, None);
    let (nodes, mut first) = (context.snapshot.build_single_node_set(node), None);
    for pod in std::mem::take(pending_pods) {
        if context.scheduler.filter_nodes(pod, nodes.clone()).nodes.is_clear() {
            pending_pods.push(pod);
        } else {
            context.scheduler.overlay.evict(pod, Some(node));
            first.get_or_insert(pod);
        }
    }
    first
}
