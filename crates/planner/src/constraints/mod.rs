//! The checks that every eviction has to pass, wherever its replacement would be scheduled. One file each.

mod backoff;
mod constraint;
mod jobs;
pub(crate) mod last_replica;
pub(crate) mod limits;
pub(crate) mod max_unavailable;
mod pdb;
mod profile;
mod replacement;
mod resource_quota;
mod surge;
pub(crate) mod work;

pub(crate) use constraint::PodMove;

use crate::{
    block_reason::BlockReason,
    context::PlanningContext,
    reservations::{Reservations, Span},
};
use constraint::Constraint;

/// The first that fails gives the block reason.
static CONSTRAINTS: [&dyn Constraint; 12] = [
    &profile::Protections,
    &profile::MaintenanceWindows,
    &limits::EvictionLimits,
    &backoff::Backoffs,
    &work::WorkAndVolumes,
    &jobs::JobRetries,
    &replacement::Replacement,
    &resource_quota::ResourceQuotas,
    &surge::SurgeExclusion,
    &pdb::PodDisruptionBudgets,
    &last_replica::LastReplica,
    &max_unavailable::MaxUnavailable,
];

/// The constraints that assign waves. They come last.
const WAVE_CONSTRAINT_COUNT: usize = 5;

/// Checks every constraint, and returns the earliest 1-based wave that all allow.
pub(crate) fn check_all<'c>(pod_move: &PodMove<'_, 'c>, reservations: &Reservations<'c>) -> Result<u32, BlockReason> {
    check_each(&CONSTRAINTS, pod_move, reservations)
}

/// Like `check_all`, for only the constraints that assign waves.
pub(crate) fn find_wave<'c>(pod_move: &PodMove<'_, 'c>, reservations: &Reservations<'c>) -> Result<u32, BlockReason> {
    check_each(&CONSTRAINTS[CONSTRAINTS.len() - WAVE_CONSTRAINT_COUNT..], pod_move, reservations)
}

fn check_each<'c>(
    constraints: &[&dyn Constraint],
    pod_move: &PodMove<'_, 'c>,
    reservations: &Reservations<'c>,
) -> Result<u32, BlockReason> {
    let mut quotas = Vec::new();
    for constraint in constraints {
        quotas.extend(constraint.check(pod_move, reservations)?);
    }
    let mut wave = quotas.iter().map(|quota| quota.earliest_wave).max().unwrap_or(1);
    // One pool may have deferred evictions into a wave that another would not have reached yet.
    let is_full = |wave| quotas.iter().any(|quota| reservations.get(quota.pool, Span::Wave(wave)) >= quota.per_wave);
    let is_excluded =
        |wave| constraints.iter().any(|constraint| constraint.excludes_wave(pod_move, wave, reservations));
    while (wave > 1 && is_full(wave)) || is_excluded(wave) {
        wave += 1;
    }
    if wave > 1 && pod_move.context.input.policy.replacement_timeout.is_zero() {
        return Err(BlockReason::LaterWave);
    }
    Ok(wave)
}

pub(crate) fn reserve_all<'c>(pod_move: &PodMove<'_, 'c>, wave: u32, reservations: &mut Reservations<'c>) {
    for constraint in CONSTRAINTS {
        constraint.reserve(pod_move, wave, reservations);
    }
}

pub(crate) fn reserve_existing<'c>(context: &PlanningContext<'c>) -> Reservations<'c> {
    let mut reservations = Reservations::default();
    for constraint in CONSTRAINTS {
        constraint.reserve_existing(context, &mut reservations);
    }
    reservations.commit();
    reservations
}
