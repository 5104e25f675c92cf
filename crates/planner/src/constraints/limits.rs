//! The maximum number of evictions for a cycle, a node and a namespace.

use super::constraint::{CheckResult, Constraint, PodMove};
use crate::{
    block_reason::{BlockReason, Limit},
    context::PlanningContext,
    reservations::{Pool, Reservations, Span},
};
use cluster::{Pod, PodId};

pub(super) struct EvictionLimits;

impl Constraint for EvictionLimits {
    fn check<'c>(&self, pod_move: &PodMove<'_, 'c>, reservations: &Reservations<'c>) -> CheckResult<'c> {
        if !pod_move.ignores_limits {
            check_pod(pod_move.context, pod_move.pod, reservations)?;
        }
        Ok(None)
    }

    fn reserve<'c>(&self, pod_move: &PodMove<'_, 'c>, _: u32, reservations: &mut Reservations<'c>) {
        reserve_pod(pod_move.context, pod_move.pod, reservations);
    }

    fn reserve_existing<'c>(&self, context: &PlanningContext<'c>, reservations: &mut Reservations<'c>) {
        let disruptions = context.disruptions;
        let others = context
            .snapshot
            .pod_ids()
            .filter(|&pod| disruptions.background_uids.is_some() && !context.overlay().is_evicted(pod));
        let in_background = others.map(|pod| context.pod(pod)).filter(|pod| disruptions.is_evicting_in_background(pod));
        for pod in disruptions
            .evicted
            .iter()
            .map(|pod| &**pod)
            .chain(in_background)
            .chain(context.released_pods.iter().copied())
        {
            reserve_pod(context, pod, reservations);
        }
    }
}

/// Returns each limit that the policy sets, with the pod's pool and the limit's value.
fn list_limits<'c>(context: &PlanningContext, pod: &'c Pod) -> impl Iterator<Item = (Limit, Pool<'c>, u64)> + use<'c> {
    let limits = context.input.policy.limits;
    [
        limits.total.map(|max_count| (Limit::Total, Pool::Cycle, max_count)),
        limits.per_node.zip(pod.node.as_ref()).map(|(max_count, node)| (Limit::Node, Pool::Node(node), max_count)),
        limits.per_namespace.map(|max_count| (Limit::Namespace, Pool::Namespace(&pod.key.namespace), max_count)),
    ]
    .into_iter()
    .flatten()
}

fn check_pod<'c>(context: &PlanningContext, pod: &'c Pod, reservations: &Reservations<'c>) -> Result<(), BlockReason> {
    let reached = list_limits(context, pod)
        .find(|&(_, pool, max_count)| u64::from(reservations.get(pool, Span::Total)) >= max_count);
    reached.map_or(Ok(()), |(limit, _, max_count)| Err(BlockReason::Limit(limit, max_count)))
}

fn reserve_pod<'c>(context: &PlanningContext, pod: &'c Pod, reservations: &mut Reservations<'c>) {
    for (_, pool, _) in list_limits(context, pod) {
        reservations.add(pool, Span::Total);
    }
}

/// Whether these pods alone are more than the limits allow in any cycle.
pub(crate) fn exceed_any_cycle(context: &PlanningContext, pods: impl Iterator<Item = PodId>) -> bool {
    let mut reservations = Reservations::default();
    for pod in pods.map(|pod| context.pod(pod)) {
        if check_pod(context, pod, &reservations).is_err() {
            return true;
        }
        reserve_pod(context, pod, &mut reservations);
    }
    false
}
