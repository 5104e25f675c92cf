//! Follows every released pod, whichever run released it.

use super::{
    step::SurgeStep,
    tracked_surge::{Decision, TrackedSurge},
};
use crate::{
    environment::{Timestamp, find_current},
    notice::Conclusion,
    outcome::{Failure, Outcome, Placement},
    tracker::{TrackerEvent, build_assumed_pod},
};
use cluster::{Cluster, NamespacedName, Pod, Surge, SurgeDestination, Workload};
use planner::{Eviction, MoveMethod, PendingMove, StrategyRef};
use policy::Policy;
use std::{collections::BTreeMap, sync::Arc, time::Duration};

const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// The next write of a surge.
pub(crate) enum SurgeAction {
    Patch(SurgeStep),
    Evict(Eviction),
}

pub(crate) struct SurgeTracker<'p> {
    policy: &'p Policy,
    /// This installation.
    pub(crate) owner: String,
    timeout: Duration,
    surges: BTreeMap<NamespacedName, TrackedSurge>,
    events: Vec<TrackerEvent>,
}

impl<'p> SurgeTracker<'p> {
    /// Resumes the surges that are under way. The cycle waits for each for `timeout`.
    pub(crate) fn new(policy: &'p Policy, owner: String, timeout: Duration, cluster: &Cluster, now: Timestamp) -> Self {
        let mut tracker = Self { policy, owner, timeout, surges: BTreeMap::new(), events: Vec::new() };
        for pod in cluster.list_released_pods() {
            tracker.add_pod(pod, None, now);
        }
        tracker
    }

    /// Tracks `pod` if it is released and not tracked yet.
    pub(crate) fn add_pod(&mut self, pod: &Arc<Pod>, eviction: Option<Eviction>, now: Timestamp) {
        if let Some(surge) = pod.surge() {
            let track = || TrackedSurge::new(pod.clone(), surge.clone(), eviction, &self.owner, now);
            self.surges.entry(pod.key.clone()).or_insert_with(track);
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.surges.len()
    }

    fn list_awaited(&self) -> impl Iterator<Item = &TrackedSurge> {
        self.surges.values().filter(|tracked| tracked.is_awaited)
    }

    pub(crate) fn list_awaited_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.list_awaited().map(|tracked| &tracked.pod)
    }

    pub(crate) fn has_workload(&self, workload: &Workload) -> bool {
        self.surges.values().any(|tracked| tracked.pod.template.workload.as_ref() == Some(workload))
    }

    pub(crate) fn awaits_scheduling(&self) -> bool {
        self.list_awaited().any(|tracked| tracked.node.is_none())
    }

    /// Returns an assumed pod on its predicted node for each replacement that has no node yet.
    pub(crate) fn build_assumed_pods(&self) -> impl Iterator<Item = Arc<Pod>> {
        let unscheduled = self.surges.values().filter(|tracked| tracked.node.is_none());
        unscheduled.filter_map(|tracked| build_assumed_pod(tracked.eviction.as_ref()?))
    }

    pub(crate) fn poll(&mut self, cluster: &Cluster, now: Timestamp) -> Vec<TrackerEvent> {
        let mut ended = Vec::new();
        for (key, tracked) in &mut self.surges {
            let Some((pod, surge)) = find_current(cluster, &tracked.pod).and_then(|pod| Some((pod, pod.surge()?)))
            else {
                ended.push(key.clone());
                continue;
            };
            tracked.pod = pod.clone();
            tracked.surge.clone_from(surge);
            tracked.update_decision(cluster, self.policy, now);
            if tracked.is_awaited && tracked.is_past(self.timeout, now) {
                tracked.is_awaited = false;
                let reason = "a surge was not finished within replacementTimeout".to_owned();
                self.events
                    .extend(pod.template.workload.clone().map(|workload| TrackerEvent::Stalled(workload, reason)));
            }
        }
        // Another process has finished or reverted these, or the Deployment was deleted.
        for key in ended {
            self.conclude(&key, Outcome::Superseded);
        }
        std::mem::take(&mut self.events)
    }

    fn find_due(&self, now: Timestamp) -> Option<&TrackedSurge> {
        self.surges.values().find(|tracked| {
            !matches!(tracked.decision, Decision::Wait) && tracked.retry_time.is_none_or(|time| now.monotonic >= time)
        })
    }

    pub(crate) fn has_due_action(&self, now: Timestamp) -> bool {
        self.find_due(now).is_some()
    }

    /// Its result must be reported to `apply_result` before the next poll.
    pub(crate) fn get_due_action(&self, cluster: &Cluster, now: Timestamp) -> Option<SurgeAction> {
        let TrackedSurge { pod, surge, eviction, decision, .. } = self.find_due(now)?;
        Some(match decision {
            Decision::Wait => return None,
            Decision::AcceptNode(node) => {
                let surge = Surge { destination: SurgeDestination::Node(node.to_string()), ..surge.clone() };
                SurgeAction::Patch(SurgeStep::Update { pod: pod.clone(), surge })
            }
            Decision::Finish(replacement) => {
                let reason = eviction.as_ref().map_or("its replacement is available", |eviction| &eviction.reason);
                let origin = StrategyRef::from_surge(surge);
                SurgeAction::Evict(Eviction::for_surge(pod.clone(), replacement.clone(), origin, reason.to_owned()))
            }
            Decision::Revert(_) => SurgeAction::Patch(SurgeStep::restore(cluster, pod, surge)),
        })
    }

    pub(crate) fn apply_result(&mut self, pod: &Pod, has_succeeded: bool, now: Timestamp) {
        let Some(tracked) = self.surges.get_mut(&pod.key) else { return };
        tracked.retry_time = (!has_succeeded).then_some(now.monotonic + RETRY_INTERVAL);
        match tracked.decision.clone() {
            Decision::Finish(_) if has_succeeded => self.conclude(&pod.key, Outcome::Succeeded),
            Decision::Revert(outcome) if has_succeeded => self.conclude(&pod.key, outcome),
            Decision::Revert(_) => {}
            _ => tracked.decision = Decision::Wait,
        }
    }

    fn conclude(&mut self, key: &NamespacedName, outcome: Outcome) {
        let Some(TrackedSurge { pod, surge, eviction, node, .. }) = self.surges.remove(key) else { return };
        let Some(workload) = pod.template.workload.clone() else { return };
        let placement = eviction.as_ref().and_then(|eviction| match outcome {
            Outcome::Failed(Failure::Stranded) => Some(Placement::Stranded),
            _ => Some(Placement::classify(eviction, node.clone()?)),
        });
        let record = PendingMove {
            workload,
            workload_size: surge.replicas,
            pod_name: pod.key.name.to_string(),
            pod_uid: surge.pod_uid,
            profile: surge.profile,
            strategy: surge.strategy,
            evicted_at: surge.started_at,
            waits_for_deletion: false,
            // A wrong node says nothing about whether new pods start, which is what the circuit breaker judges.
            was_serving: !matches!(outcome, Outcome::Failed(Failure::Misplaced(_))),
            placement: placement.as_ref().map(|placement| placement.name().to_owned()),
        };
        let is_restored = eviction.is_none();
        let predicted_node = eviction.as_ref().and_then(|eviction| Some(eviction.destination.as_ref()?.node.clone()));
        self.events.extend(
            eviction.zip(placement).map(|(eviction, placement)| TrackerEvent::Placed(Box::new(eviction), placement)),
        );
        self.events.push(TrackerEvent::SurgeEnded { pod, is_evicted: outcome == Outcome::Succeeded });
        let method = MoveMethod::Surge;
        self.events.push(TrackerEvent::Concluded(Box::new(Conclusion {
            record,
            method,
            outcome,
            is_restored,
            node,
            predicted_node,
        })));
    }
}
