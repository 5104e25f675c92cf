//! One eviction, from its request until its replacement is available or has failed.

use crate::{
    environment::{Timestamp, find_current},
    outcome::{Failure, Outcome, assess_replacement},
};
use cluster::{Cluster, NamespacedName, Pod};
use planner::{Eviction, PendingMove};
use std::{sync::Arc, time::Duration};

/// The controllers of `PROMPT_KINDS` create a replacement within this time.
pub(crate) const CREATION_TIMEOUT: Duration = Duration::from_secs(15);
/// A Job delays its replacements, and an operator may poll.
const OTHER_CREATION_TIMEOUT: Duration = Duration::from_secs(60);
/// The scheduler retries an unschedulable pod within this time of capacity being freed.
const RESCHEDULING_TIMEOUT: Duration = Duration::from_secs(12);
/// Tracking ends after this long plus `minReadySeconds`. It is a Deployment's default `progressDeadlineSeconds`.
const PROGRESS_DEADLINE: Duration = Duration::from_secs(600);

const PROMPT_KINDS: [&str; 5] = ["Deployment", "Rollout", "ReplicaSet", "ReplicationController", "StatefulSet"];

/// What a move that has no scheduled replacement can see of its workload's new pods.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NewPod {
    None,
    /// One is waiting for the scheduler, or a StatefulSet is waiting for a lower ordinal.
    Expected,
    Unschedulable,
}

pub(crate) struct TrackedMove {
    pub(crate) record: PendingMove,
    /// None if an earlier cycle sent it.
    pub(crate) eviction: Option<Eviction>,
    /// Set once it has a node.
    pub(crate) replacement: Option<Arc<Pod>>,
    /// The cycle waits for it. False for a restored move, and after `replacementTimeout`.
    pub(crate) is_awaited: bool,
    pub(crate) is_reported: bool,
    pub(crate) succeeded_at: Option<Duration>,
    tracked_since: Duration,
    initial_age: Duration,
    /// The move's age when the evicted pod was first seen deleted.
    deletion_age: Option<Duration>,
    /// The move's age when a new pod was last expected.
    expectation_age: Duration,
    was_ready: bool,
    min_ready: Duration,
}

impl TrackedMove {
    pub(crate) fn restore(record: PendingMove, cluster: &Cluster, now: Timestamp) -> Self {
        Self {
            // After a clock jump in either direction, the move is old.
            initial_age: Duration::from_secs(now.wall.abs_diff(record.evicted_at)),
            deletion_age: is_deleted(cluster, &record).then_some(Duration::ZERO),
            ..Self::new(record, None, now)
        }
    }

    pub(crate) fn new(record: PendingMove, eviction: Option<Eviction>, now: Timestamp) -> Self {
        Self {
            initial_age: Duration::ZERO,
            is_awaited: eviction.is_some(),
            record,
            eviction,
            replacement: None,
            is_reported: false,
            succeeded_at: None,
            tracked_since: now.monotonic,
            deletion_age: None,
            expectation_age: Duration::ZERO,
            was_ready: false,
            min_ready: Duration::ZERO,
        }
    }

    fn get_age(&self, now: Timestamp) -> Duration {
        self.initial_age.saturating_add(now.monotonic.saturating_sub(self.tracked_since))
    }

    /// Whether the replacement was not Ready within `timeout`, or then not available within `minReadySeconds`.
    pub(crate) fn is_past(&self, timeout: Duration, now: Timestamp) -> bool {
        self.get_age(now) >= timeout.saturating_add(if self.was_ready { self.min_ready } else { Duration::ZERO })
    }

    /// Returns None while the move is in progress. Without `checks_availability`, a Ready replacement is enough.
    pub(crate) fn assess(
        &mut self,
        cluster: &Cluster,
        new_pod: NewPod,
        checks_availability: bool,
        now: Timestamp,
    ) -> Option<Outcome> {
        let outcome = match self.replacement.as_ref().map(|replacement| find_current(cluster, replacement)) {
            Some(Some(pod)) => {
                let min_ready_seconds = if checks_availability { cluster.get_min_ready_seconds(pod) } else { 0 };
                self.min_ready = Duration::from_secs(min_ready_seconds.into());
                self.was_ready |= pod.is_ready();
                assess_replacement(pod, self.was_ready, min_ready_seconds, now.wall)
            }
            Some(None) => Some(Outcome::Superseded),
            None => self.assess_unscheduled(cluster, new_pod, now),
        };
        outcome.or_else(|| (!self.is_awaited && self.is_past(PROGRESS_DEADLINE, now)).then_some(Outcome::TimedOut))
    }

    fn assess_unscheduled(&mut self, cluster: &Cluster, new_pod: NewPod, now: Timestamp) -> Option<Outcome> {
        let age = self.get_age(now);
        let is_prompt = PROMPT_KINDS.contains(&&*self.record.workload.kind);
        let is_created_at_once = is_prompt && !self.record.waits_for_deletion;
        // The lookup is skipped where nothing depends on it, since it runs for every move at every poll.
        let needs_deletion_age = new_pod == NewPod::Unschedulable || !is_created_at_once;
        if needs_deletion_age && self.deletion_age.is_none() && is_deleted(cluster, &self.record) {
            self.deletion_age = Some(age);
        }
        if new_pod != NewPod::None {
            self.expectation_age = age;
        }
        let has_passed = |start: Option<Duration>, timeout| start.is_some_and(|start| age >= start + timeout);
        if new_pod == NewPod::Unschedulable {
            let is_stranded = self.eviction.as_ref().is_some_and(|eviction| !eviction.may_stay_pending)
                && has_passed(self.deletion_age, RESCHEDULING_TIMEOUT);
            return is_stranded.then_some(Outcome::Failed(Failure::Stranded));
        }
        let start = if is_created_at_once { Some(Duration::ZERO) } else { self.deletion_age };
        let timeout = if is_prompt { CREATION_TIMEOUT } else { OTHER_CREATION_TIMEOUT };
        if new_pod != NewPod::None || !has_passed(start.map(|start| start.max(self.expectation_age)), timeout) {
            return None;
        }
        Some(if self.lacks_pods(cluster) { Outcome::Failed(Failure::NotCreated) } else { Outcome::Superseded })
    }

    fn lacks_pods(&self, cluster: &Cluster) -> bool {
        let PendingMove { workload, workload_size, pod_uid, .. } = &self.record;
        let active_count =
            cluster.list_workload_pods(workload).filter(|pod| pod.is_active() && *pod.uid != **pod_uid).count();
        active_count < cluster.get_desired_replicas(workload).unwrap_or(*workload_size) as usize
    }
}

fn is_deleted(cluster: &Cluster, PendingMove { workload, pod_name, pod_uid, .. }: &PendingMove) -> bool {
    cluster.pods.get(&NamespacedName::new(&workload.namespace, pod_name)).is_none_or(|pod| *pod.uid != **pod_uid)
}
