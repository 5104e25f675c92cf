//! A workload keeps at least one available pod.

use super::constraint::{CheckResult, Constraint, PodMove, Quota};
use crate::{
    block_reason::BlockReason,
    context::PlanningContext,
    reservations::{Pool, Reservations, Span},
};
use cluster::Pod;
use std::sync::Arc;

pub(super) struct LastReplica;

impl Constraint for LastReplica {
    fn check<'c>(&self, pod_move: &PodMove<'_, 'c>, reservations: &Reservations<'c>) -> CheckResult<'c> {
        let applies = is_enforced(pod_move) && !pod_move.pod.template.flags.evicts_in_background;
        let Some(workload) = pod_move.get_served_workload().filter(|_| applies) else { return Ok(None) };
        let availability = pod_move.context.get_availability();
        let spare_count =
            availability.get_status(workload).available_count.checked_sub(1).ok_or(BlockReason::LastReplica)?;
        if !availability.is_available(pod_move.id) {
            return Ok(None);
        }
        Quota::build(pod_move, reservations, Pool::Available(workload), spare_count, || BlockReason::LastReplica)
            .map_err(|_| BlockReason::LastReplica)
    }

    fn reserve<'c>(&self, pod_move: &PodMove<'_, 'c>, wave: u32, reservations: &mut Reservations<'c>) {
        let is_available = pod_move.context.get_availability().is_available(pod_move.id);
        if let Some(workload) = pod_move.get_served_workload().filter(|_| is_available) {
            Quota::reserve(Pool::Available(workload), wave, reservations);
        }
    }

    fn reserve_existing<'c>(&self, context: &PlanningContext<'c>, reservations: &mut Reservations<'c>) {
        for workload in context.disruptions.awaited.iter().filter_map(|pod| pod.template.workload.as_ref()) {
            reservations.add(Pool::Available(workload), Span::Awaited);
        }
    }
}

/// Whether the pod must keep running if it is the last available one of its workload.
pub(crate) fn is_enforced(&PodMove { context, profile, pod, .. }: &PodMove) -> bool {
    context.input.policy.enforces_availability()
        && !profile.config.allow_downtime
        && !pod.template.flags.evict_annotation
        && !context.job_ignores_disruption(pod)
}

/// Whether evicting a Ready pod in `wave` leaves its workload with no available pod.
pub(crate) fn causes_downtime<'c>(pod_move: &PodMove<'_, 'c>, wave: u32, reservations: &Reservations<'c>) -> bool {
    let &PodMove { context, id, pod, .. } = pod_move;
    if !pod.is_ready() || pod_move.is_surge() || context.job_ignores_disruption(pod) {
        return false;
    }
    pod.template.workload.as_ref().is_none_or(|workload| {
        let (availability, pool) = (context.get_availability(), Pool::Available(workload));
        let other_count = availability.get_status(workload).available_count - u32::from(availability.is_available(id));
        let replacement_count = if wave > 1 { reservations.get(pool, Span::Awaited) } else { 0 };
        other_count + replacement_count <= reservations.get(pool, Span::Wave(wave))
    })
}

/// Returns another available pod of the workload that no eviction so far removes.
pub(crate) fn find_available_peer(pod_move: &PodMove) -> Option<Arc<Pod>> {
    let context = pod_move.context;
    let mut peers = context.get_availability().list_available_pods(context.snapshot, pod_move.get_served_workload()?);
    let peer = peers.find(|&peer| peer != pod_move.id && context.is_staying(peer))?;
    Some(context.snapshot.pod(peer).clone())
}
