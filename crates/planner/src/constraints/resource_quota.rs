//! During a surge, a ResourceQuota counts both pods, so the surges of a wave share what is left of it.

use super::constraint::{Constraint, PodMove};
use crate::reservations::{Pool, Reservations, Span};
use cluster::replacement::list_quota_counts;

pub(super) struct ResourceQuotas;

impl Constraint for ResourceQuotas {
    /// The other surges of the wave are counted as if their pods had this one's size.
    fn excludes_wave<'c>(&self, pod_move: &PodMove<'_, 'c>, wave: u32, reservations: &Reservations<'c>) -> bool {
        pod_move.is_surge()
            && list_quota_counts(pod_move.context.input.cluster, pod_move.pod).any(|(quota, count, _)| {
                i64::from(reservations.get(Pool::ResourceQuota(&quota.key), Span::Wave(wave))) >= count.max(1)
            })
    }

    fn reserve<'c>(&self, pod_move: &PodMove<'_, 'c>, wave: u32, reservations: &mut Reservations<'c>) {
        if pod_move.is_surge() {
            for (quota, ..) in list_quota_counts(pod_move.context.input.cluster, pod_move.pod) {
                reservations.add(Pool::ResourceQuota(&quota.key), Span::Wave(wave));
            }
        }
    }
}
