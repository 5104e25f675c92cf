//! `maxUnavailablePerWorkload`, for pods that no PodDisruptionBudget selects.

use super::constraint::{CheckResult, Constraint, PodMove, Quota};
use crate::{
    block_reason::BlockReason,
    context::{MatchingPdbs, PlanningContext},
    reservations::{Pool, Reservations, Span},
};
use cluster::Workload;

pub(super) struct MaxUnavailable;

impl Constraint for MaxUnavailable {
    fn check<'c>(&self, pod_move: &PodMove<'_, 'c>, reservations: &Reservations<'c>) -> CheckResult<'c> {
        let Some(workload) = get_limited_workload(pod_move) else { return Ok(None) };
        let (context, size) = (pod_move.context, get_workload_size(pod_move));
        let status = context.get_availability().get_status(workload);
        // Unless the size is known, a terminating pod may be one that has not been replaced.
        let is_size_known =
            status.desired_count.is_some() || context.input.history.workload_sizes.contains_key(workload);
        let expected_count =
            if is_size_known { size.max(status.active_count) } else { size + status.terminating_count };
        let pods = expected_count - status.available_count;
        let limit = context.input.policy.max_unavailable_per_workload.resolve(size as usize) as u32;
        let pool = Pool::MaxUnavailable(workload);
        Quota::build(pod_move, reservations, pool, limit.saturating_sub(pods), || BlockReason::Unavailable {
            pods,
            limit,
        })
    }

    fn reserve<'c>(&self, pod_move: &PodMove<'_, 'c>, wave: u32, reservations: &mut Reservations<'c>) {
        if let Some(workload) = get_limited_workload(pod_move) {
            Quota::reserve(Pool::MaxUnavailable(workload), wave, reservations);
        }
    }

    fn reserve_existing<'c>(&self, context: &PlanningContext<'c>, reservations: &mut Reservations<'c>) {
        for workload in context.disruptions.awaited.iter().filter_map(|pod| pod.template.workload.as_ref()) {
            reservations.add(Pool::MaxUnavailable(workload), Span::Awaited);
        }
    }
}

/// A pod that is not replaced reduces its workload's size, so there is nothing to wait for.
fn get_limited_workload<'c>(pod_move: &PodMove<'_, 'c>) -> Option<&'c Workload> {
    let is_limited = pod_move.context.input.policy.enforces_availability()
        && matches!(pod_move.context.get_matching_pdbs(pod_move.id), MatchingPdbs::None)
        && pod_move.intent.expects_replacement(pod_move.pod);
    pod_move.get_served_workload().filter(|_| is_limited)
}

/// Returns how many pods the workload should have.
pub(crate) fn get_workload_size(&PodMove { context, pod, .. }: &PodMove) -> u32 {
    let Some(workload) = &pod.template.workload else { return 1 };
    let status = context.get_availability().get_status(workload);
    let get_recorded_size = || context.input.history.workload_sizes.get(workload).map_or(0, |recorded| recorded.size);
    status.desired_count.unwrap_or_else(|| get_recorded_size().max(status.active_count))
}

/// Whether the limit rests on a size that is counted from pods, for lack of a readable controller.
pub(crate) fn is_size_inferred(pod_move: &PodMove) -> bool {
    let availability = pod_move.context.get_availability();
    get_limited_workload(pod_move).is_some_and(|workload| availability.get_status(workload).desired_count.is_none())
}
