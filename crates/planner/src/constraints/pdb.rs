//! PodDisruptionBudgets, as the eviction API applies them.

use super::constraint::{CheckResult, Constraint, PodMove, Quota};
use crate::{
    block_reason::BlockReason,
    context::{MatchingPdbs, PlanningContext},
    reservations::{Pool, Reservations, Span},
};
use cluster::{PdbRule, PodDisruptionBudget};
use std::sync::Arc;

pub(super) struct PodDisruptionBudgets;

impl Constraint for PodDisruptionBudgets {
    fn check<'c>(&self, pod_move: &PodMove<'_, 'c>, reservations: &Reservations<'c>) -> CheckResult<'c> {
        let result = match get_charged_pdb(pod_move) {
            // The replacement adds the one healthy pod that the eviction then takes.
            Some(pdb) if pod_move.is_surge() => {
                match pdb.rule != PdbRule::Never && pdb.healthy >= pdb.desired_healthy {
                    true => Ok(None),
                    false => Err(BlockReason::PodDisruptionBudget(pdb.clone())),
                }
            }
            Some(pdb) => {
                let unproven_count = pod_move.context.get_availability().count_unproven_pods(&pdb.key);
                let (pool, free_count) =
                    (Pool::PodDisruptionBudget(&pdb.key), pdb.allowed.saturating_sub(unproven_count));
                Quota::build(pod_move, reservations, pool, free_count, || BlockReason::PodDisruptionBudget(pdb.clone()))
            }
            None => match pod_move.context.get_matching_pdbs(pod_move.id) {
                MatchingPdbs::Several if pod_move.is_running() => Err(BlockReason::SeveralBudgets),
                _ => Ok(None),
            },
        };
        // The reference leaves a violation for the API server to reject, and that rejection is what starts an
        // eviction in the background.
        if pod_move.is_surge() || (pod_move.is_predicted && !pod_move.pod.template.flags.evicts_in_background) {
            result
        } else {
            result.or(Ok(None))
        }
    }

    fn reserve<'c>(&self, pod_move: &PodMove<'_, 'c>, wave: u32, reservations: &mut Reservations<'c>) {
        if let Some(pdb) = get_charged_pdb(pod_move).filter(|_| !pod_move.is_surge()) {
            Quota::reserve(Pool::PodDisruptionBudget(&pdb.key), wave, reservations);
        }
    }

    fn reserve_existing<'c>(&self, context: &PlanningContext<'c>, reservations: &mut Reservations<'c>) {
        for pod in &context.disruptions.awaited {
            for pdb in
                context.input.cluster.pdbs.in_namespace(&pod.key.namespace).filter(|pdb| pdb.selector.matches(&**pod))
            {
                reservations.add(Pool::PodDisruptionBudget(&pdb.key), Span::Awaited);
            }
        }
    }
}

fn get_charged_pdb<'c>(pod_move: &PodMove<'_, 'c>) -> Option<&'c Arc<PodDisruptionBudget>> {
    let pdb = pod_move.context.get_matching_pdbs(pod_move.id).get_single()?;
    (pod_move.is_running() && (pod_move.pod.status.ready || !pdb.allows_unhealthy_eviction())).then_some(pdb)
}
