//! The interface of a constraint.

use crate::{
    block_reason::BlockReason,
    context::PlanningContext,
    plan::{EvictionIntent, MoveMethod},
    profile::ResolvedProfile,
    reservations::{Pool, Reservations, Span},
};
use cluster::{Phase, Pod, PodId, Workload};

/// One eviction, as the constraints see it.
#[derive(Clone, Copy)]
pub(crate) struct PodMove<'a, 'c> {
    pub(crate) context: &'a PlanningContext<'c>,
    pub(crate) profile: &'a ResolvedProfile<'a>,
    pub(crate) id: PodId,
    pub(crate) pod: &'c Pod,
    pub(crate) intent: EvictionIntent,
    pub(crate) method: MoveMethod,
    /// The landing check applies, and with it the rules that the reference lacks.
    pub(crate) is_predicted: bool,
    pub(crate) ignores_limits: bool,
}

impl<'c> PodMove<'_, 'c> {
    pub(super) fn is_running(&self) -> bool {
        !self.pod.is_finished() && self.pod.status.phase != Phase::Pending
    }

    pub(crate) fn is_surge(&self) -> bool {
        self.method == MoveMethod::Surge
    }

    /// Returns the workload that loses a Ready pod.
    pub(crate) fn get_served_workload(&self) -> Option<&'c Workload> {
        self.pod.template.workload.as_ref().filter(|_| self.is_running() && self.pod.status.ready && !self.is_surge())
    }
}

/// Ok(None) allows the eviction in any wave.
pub(super) type CheckResult<'c> = Result<Option<Quota<'c>>, BlockReason>;

pub(super) trait Constraint: Sync {
    fn check<'c>(&self, _: &PodMove<'_, 'c>, _: &Reservations<'c>) -> CheckResult<'c> {
        Ok(None)
    }

    /// Whether the move must not be in `wave`, although the quotas allow it.
    fn excludes_wave<'c>(&self, _: &PodMove<'_, 'c>, _wave: u32, _: &Reservations<'c>) -> bool {
        false
    }

    /// Counts an accepted eviction.
    fn reserve<'c>(&self, _: &PodMove<'_, 'c>, _wave: u32, _: &mut Reservations<'c>) {}

    /// Counts the disruptions that are under way before planning begins.
    fn reserve_existing<'c>(&self, _: &PlanningContext<'c>, _: &mut Reservations<'c>) {}
}

/// The earliest wave that one pool allows, and how many evictions it allows in each wave after the first.
pub(super) struct Quota<'c> {
    pub(super) pool: Pool<'c>,
    pub(super) earliest_wave: u32,
    pub(super) per_wave: u32,
}

impl<'c> Quota<'c> {
    /// `free_count` is how many evictions the pool allows now. `get_reason` applies if it allows none later either.
    pub(super) fn build(
        pod_move: &PodMove,
        reservations: &Reservations<'c>,
        pool: Pool<'c>,
        free_count: u32,
        get_reason: impl FnOnce() -> BlockReason,
    ) -> CheckResult<'c> {
        let per_wave = free_count.saturating_add(reservations.get(pool, Span::Awaited));
        let earliest_wave = match reservations.get(pool, Span::Total).checked_sub(free_count) {
            None => 1,
            // Only replacements refill the pool between waves.
            Some(_) if per_wave == 0 || !pod_move.intent.expects_replacement(pod_move.pod) => return Err(get_reason()),
            Some(_) if pod_move.context.input.policy.replacement_timeout.is_zero() => {
                return Err(BlockReason::LaterWave);
            }
            Some(deferred_count) => 2 + deferred_count / per_wave,
        };
        Ok(Some(Self { pool, earliest_wave, per_wave }))
    }

    pub(super) fn reserve(pool: Pool<'c>, wave: u32, reservations: &mut Reservations<'c>) {
        reservations.add(pool, Span::Total);
        reservations.add(pool, Span::Wave(wave));
    }
}
