//! Backoffs and the circuit breaker, after earlier moves have failed.

use super::constraint::{CheckResult, Constraint, PodMove};
use crate::{
    backoff::Backoff, block_reason::BlockReason, input::Input, plan::EvictionIntent, reservations::Reservations,
};
use cluster::Workload;
use std::collections::BTreeMap;

pub(super) struct Backoffs;

impl Constraint for Backoffs {
    fn check<'c>(&self, pod_move: &PodMove<'_, 'c>, _: &Reservations<'c>) -> CheckResult<'c> {
        let (Input { history, policy, now, .. }, pod) = (pod_move.context.input, pod_move.pod);
        let get_time_left = |backoff: Option<&Backoff>| backoff?.get_time_left(now);
        let check_workload = |backoffs: &BTreeMap<Workload, Backoff>| {
            let backoff = pod.template.workload.as_ref().and_then(|workload| backoffs.get(workload));
            get_time_left(backoff).map_or(Ok(()), |left| Err(BlockReason::BackingOff { left }))
        };
        if policy.enforces_availability() && pod.is_ready() {
            if let Some(left) = get_time_left(history.circuit_breaker.backoff.as_ref()) {
                return Err(BlockReason::CircuitBreakerOpen { left });
            }
            check_workload(&history.availability_backoffs)?;
        }
        if pod_move.is_predicted && pod_move.intent != EvictionIntent::Restart {
            if let Some(left) =
                get_time_left(history.pause.as_ref()).filter(|_| pod_move.intent == EvictionIntent::Move)
            {
                return Err(BlockReason::MovesPaused { left });
            }
            check_workload(&history.backoffs)?;
        }
        Ok(None)
    }
}
