//! The profile's protections and maintenance windows.

use super::constraint::{CheckResult, Constraint, PodMove};
use crate::{block_reason::BlockReason, protection::evaluate_protections, reservations::Reservations};
use policy::WindowStatus;

pub(super) struct Protections;

impl Constraint for Protections {
    fn check<'c>(&self, pod_move: &PodMove<'_, 'c>, _: &Reservations<'c>) -> CheckResult<'c> {
        let protections = evaluate_protections(pod_move.context, pod_move.profile, pod_move.id);
        if protections.is_empty() { Ok(None) } else { Err(BlockReason::Protected(protections)) }
    }
}

pub(super) struct MaintenanceWindows;

impl Constraint for MaintenanceWindows {
    fn check<'c>(&self, pod_move: &PodMove<'_, 'c>, _: &Reservations<'c>) -> CheckResult<'c> {
        match pod_move.profile.window_status {
            WindowStatus::Now => Ok(None),
            status => Err(BlockReason::OutsideWindow(status)),
        }
    }
}
