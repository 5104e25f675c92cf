//! Chooses between an eviction and a surge.

use crate::{
    block_reason::BlockReason,
    constraints::{self, PodMove, last_replica},
    plan::MoveMethod,
    reservations::Reservations,
    surge_obstacle::SurgeObstacle,
};
use cluster::PdbRule;
use policy::SurgeMode;

/// Checks the constraints for each applicable method, and returns the first result that `check_destination` accepts.
/// That is called with the method and its wave. `eviction` must have the method `Evict`.
pub(crate) fn select_method<'c, T>(
    eviction: &PodMove<'_, 'c>,
    reservations: &Reservations<'c>,
    check_destination: impl Fn(MoveMethod, u32) -> Result<T, BlockReason>,
) -> Result<T, BlockReason> {
    let eviction_wave = constraints::check_all(eviction, reservations);
    if !prefers_surge(eviction, &eviction_wave, reservations) {
        return check_destination(MoveMethod::Evict, eviction_wave?);
    }
    let eligibility = match eviction.profile.config.surge {
        SurgeMode::Never => Err(SurgeObstacle::Disabled),
        _ => eviction.context.get_surge_eligibility().check_pod(eviction.pod),
    };
    let check_surge = || {
        let wave = constraints::check_all(&PodMove { method: MoveMethod::Surge, ..*eviction }, reservations)?;
        check_destination(MoveMethod::Surge, wave)
    };
    match (eligibility, eviction_wave) {
        (Ok(()), Ok(wave)) => check_surge().or_else(|_| check_destination(MoveMethod::Evict, wave)),
        (Ok(()), Err(_)) => check_surge(),
        (Err(_), Ok(wave)) => check_destination(MoveMethod::Evict, wave),
        (Err(obstacle), Err(reason)) => Err(BlockReason::CannotSurge(Box::new(reason), obstacle)),
    }
}

fn prefers_surge<'c>(
    eviction: &PodMove<'_, 'c>,
    eviction_wave: &Result<u32, BlockReason>,
    reservations: &Reservations<'c>,
) -> bool {
    let &PodMove { context, profile, pod, .. } = eviction;
    let is_always = profile.config.surge == SurgeMode::Always;
    let causes_downtime = |wave| {
        context.input.policy.enforces_availability() && last_replica::causes_downtime(eviction, wave, reservations)
    };
    pod.is_ready()
        && !pod.template.flags.evicts_in_background
        && match eviction_wave {
            Ok(wave) => is_always || causes_downtime(*wave),
            Err(BlockReason::LastReplica) => true,
            Err(BlockReason::PodDisruptionBudget(pdb)) => match pdb.rule {
                PdbRule::MinAvailableCount => pdb.healthy >= pdb.desired_healthy,
                PdbRule::Relative => is_always || causes_downtime(1),
                PdbRule::Never => false,
            },
            // A drain cannot wait for an unrelated replica to recover.
            Err(BlockReason::Unavailable { .. }) => is_always || profile.config.drain.is_some(),
            Err(_) => false,
        }
        // Within minReadySeconds, the workload may be about to have enough available pods for an eviction.
        && (profile.config.drain.is_some() || context.get_availability().is_available(eviction.id))
}
