//! A surge is the only move of its workload in its wave. Its replacement is then the workload's newest pod, and the
//! Deployment has at most one pod more than `spec.replicas`.

use super::constraint::{Constraint, PodMove};
use crate::{
    context::PlanningContext,
    reservations::{Pool, Reservations, Span},
};

pub(super) struct SurgeExclusion;

impl Constraint for SurgeExclusion {
    fn excludes_wave<'c>(&self, pod_move: &PodMove<'_, 'c>, wave: u32, reservations: &Reservations<'c>) -> bool {
        pod_move.pod.template.workload.as_ref().is_some_and(|workload| {
            let is_used = |pool| reservations.get(pool, Span::Wave(wave)) > 0;
            is_used(Pool::Surges(workload)) || (pod_move.is_surge() && is_used(Pool::Evictions(workload)))
        })
    }

    fn reserve<'c>(&self, pod_move: &PodMove<'_, 'c>, wave: u32, reservations: &mut Reservations<'c>) {
        if let Some(workload) = &pod_move.pod.template.workload {
            let pool = if pod_move.is_surge() { Pool::Surges(workload) } else { Pool::Evictions(workload) };
            reservations.add(pool, Span::Wave(wave));
        }
    }

    fn reserve_existing<'c>(&self, context: &PlanningContext<'c>, reservations: &mut Reservations<'c>) {
        for workload in context.released_pods.iter().filter_map(|pod| pod.template.workload.as_ref()) {
            reservations.add(Pool::Surges(workload), Span::Wave(1));
        }
    }
}
