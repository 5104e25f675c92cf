//! Whether the last validation still holds.

use crate::environment::Environment;
use cluster::Workload;
use foldhash::HashSet;
use planner::Eviction;
use policy::{Policy, WindowStatus};
use std::time::Duration;

/// On a changing cluster, at most one part in this many of the time is spent on validation.
const VALIDATION_INTERVAL_FACTOR: u32 = 10;

/// What has changed since the last validation.
#[derive(Default)]
pub(crate) struct Validity {
    /// Validation is affordable again from this time.
    next_validation: Duration,
    /// No decision holds.
    pub(crate) is_invalidated: bool,
    /// No decision about these holds.
    pub(crate) invalid_workloads: HashSet<Workload>,
    /// Predictions may have shifted.
    pub(crate) has_drifted: bool,
}

impl Validity {
    /// For a plan or a validation that ran from `start` to `end`.
    pub(crate) fn new(start: Duration, end: Duration) -> Self {
        Self { next_validation: end + end.saturating_sub(start) * VALIDATION_INTERVAL_FACTOR, ..Self::default() }
    }

    pub(crate) fn is_validation_due(&self, now: Duration) -> bool {
        now >= self.next_validation
    }

    pub(crate) fn covers(
        &self,
        Eviction { pod, origin, .. }: &Eviction,
        policy: &Policy,
        environment: &Environment,
    ) -> bool {
        let mut profiles = policy.profiles.iter().filter(|profile| origin.profile == *profile.name);
        let is_outdated =
            self.is_invalidated || (self.has_drifted && self.is_validation_due(environment.now.monotonic));
        !is_outdated
            && profiles.any(|profile| profile.windows.get_status(environment.now.wall) == WindowStatus::Now)
            && !pod.template.workload.as_ref().is_some_and(|workload| self.invalid_workloads.contains(workload))
            && environment.cluster.pods.get(&pod.key) == Some(pod)
    }
}
