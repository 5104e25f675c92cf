//! An eviction must not use up a Job's last retry.

use super::constraint::{CheckResult, Constraint, PodMove};
use crate::{
    block_reason::BlockReason,
    context::PlanningContext,
    plan::EvictionIntent,
    reservations::{Pool, Reservations, Span},
};
use cluster::{JobDisruption, Pod};

pub(super) struct JobRetries;

impl Constraint for JobRetries {
    fn check<'c>(&self, pod_move: &PodMove<'_, 'c>, reservations: &Reservations<'c>) -> CheckResult<'c> {
        let is_enforced = pod_move.is_predicted && pod_move.intent != EvictionIntent::Restart;
        let Some(pool) = get_pool(pod_move.pod).filter(|_| is_enforced) else { return Ok(None) };
        let job = pod_move.context.input.cluster.find_job(pod_move.pod).ok_or(BlockReason::JobUnknown)?;
        match job.disruption {
            JobDisruption::Counted { spare } if reservations.get(pool, Span::Total) >= spare => {
                Err(BlockReason::JobCouldFail)
            }
            _ => Ok(None),
        }
    }

    fn reserve<'c>(&self, pod_move: &PodMove<'_, 'c>, _: u32, reservations: &mut Reservations<'c>) {
        if let Some(pool) = get_pool(pod_move.pod) {
            reservations.add(pool, Span::Total);
        }
    }

    /// The Job's status may not show this cycle's evictions yet.
    fn reserve_existing<'c>(&self, context: &PlanningContext<'c>, reservations: &mut Reservations<'c>) {
        for pool in context.disruptions.evicted.iter().filter_map(|pod| get_pool(pod)) {
            reservations.add(pool, Span::Total);
        }
    }
}

fn get_pool(pod: &Pod) -> Option<Pool<'_>> {
    pod.template.workload.as_ref().filter(|_| pod.template.is_owned_by("Job") && !pod.is_finished()).map(Pool::Job)
}
