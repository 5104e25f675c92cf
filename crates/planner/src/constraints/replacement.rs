//! The controller must create a replacement, from the same revision, and the API server must admit it.

use super::constraint::{CheckResult, Constraint, PodMove};
use crate::{block_reason::BlockReason, reservations::Reservations};
use cluster::replacement;

pub(super) struct Replacement;

impl Constraint for Replacement {
    fn check<'c>(&self, pod_move: &PodMove<'_, 'c>, _: &Reservations<'c>) -> CheckResult<'c> {
        let &PodMove { context, pod, intent, is_predicted, .. } = pod_move;
        let cluster = context.input.cluster;
        if !(is_predicted || pod_move.is_surge()) || !intent.expects_replacement(pod) {
            Ok(None)
        } else if let Some(obstacle) = replacement::find_creation_obstacle(cluster, pod, context.input.now) {
            Err(BlockReason::NotReplaced(obstacle))
        } else if !pod.template.flags.evict_annotation && replacement::changes_revision(cluster, pod) {
            Err(BlockReason::WouldUpgrade)
        } else {
            Ok(None)
        }
    }
}
