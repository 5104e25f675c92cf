//! One surge, and the decision about its next step.

use super::replicas::Replicas;
use crate::{
    environment::Timestamp,
    outcome::{Failure, Outcome, assess_replacement},
    tracked_move::CREATION_TIMEOUT,
};
use cluster::{Cluster, InternedString, NamespacedName, Pod, Surge, SurgeDestination};
use planner::Eviction;
use policy::{Policy, WindowStatus};
use std::{sync::Arc, time::Duration};

/// A replacement that was deleted is created again within this time.
const RECREATION_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub(super) enum Decision {
    Wait,
    /// Store that the replacement's node is acceptable, which a later run could not tell.
    AcceptNode(InternedString),
    /// Evict the released pod, while this replacement is available.
    Finish(Arc<Pod>),
    /// It is final, so it is repeated until it succeeds.
    Revert(Outcome),
}

pub(super) struct TrackedSurge {
    /// As last cached.
    pub(super) pod: Arc<Pod>,
    pub(super) surge: Surge,
    /// None if another cycle released the pod.
    pub(super) eviction: Option<Eviction>,
    pub(super) decision: Decision,
    /// The replacement's node, once it has one.
    pub(super) node: Option<InternedString>,
    /// The cycle waits for it. False after `replacementTimeout`.
    pub(super) is_awaited: bool,
    /// Set after a step has failed.
    pub(super) retry_time: Option<Duration>,
    is_own: bool,
    tracked_since: Duration,
    initial_age: Duration,
    /// When a replacement was last seen, or else `tracked_since`.
    replacement_seen_at: Duration,
    /// The UID of the replacement, once it has been Ready, and its `minReadySeconds`.
    ready_replacement: Option<(Box<str>, u32)>,
}

impl TrackedSurge {
    pub(super) fn new(pod: Arc<Pod>, surge: Surge, eviction: Option<Eviction>, owner: &str, now: Timestamp) -> Self {
        Self {
            is_own: surge.owner == owner,
            // After a clock jump in either direction, the surge is old.
            initial_age: Duration::from_secs(now.wall.abs_diff(surge.started_at)),
            pod,
            surge,
            eviction,
            decision: Decision::Wait,
            node: None,
            is_awaited: true,
            retry_time: None,
            tracked_since: now.monotonic,
            replacement_seen_at: now.monotonic,
            ready_replacement: None,
        }
    }

    /// Whether this cycle has waited for `timeout`, and then for the `minReadySeconds` of a Ready replacement.
    pub(super) fn is_past(&self, timeout: Duration, now: Timestamp) -> bool {
        let min_ready_seconds = self.ready_replacement.as_ref().map_or(0, |&(_, seconds)| seconds);
        now.monotonic.saturating_sub(self.tracked_since)
            >= timeout.saturating_add(Duration::from_secs(min_ready_seconds.into()))
    }

    pub(super) fn update_decision(&mut self, cluster: &Cluster, policy: &Policy, now: Timestamp) {
        if matches!(self.decision, Decision::Revert(_)) {
            return;
        }
        let profile = policy.profiles.iter().find(|profile| self.is_own && profile.name == self.surge.profile);
        let is_window_closed = profile.is_some_and(|profile| profile.windows.get_status(now.wall) != WindowStatus::Now);
        let is_disabled =
            self.is_own && (!policy.releases_pods() || profile.is_some_and(|profile| !policy.may_surge(profile)));
        let is_expired = self.get_age(now).as_secs() >= self.surge.expires_at.abs_diff(self.surge.started_at);
        self.decision = match self.review(cluster, now) {
            decision @ Decision::Revert(_) => decision,
            _ if is_window_closed => Decision::Revert(Outcome::Superseded),
            decision @ Decision::Finish(_) if self.retry_time.is_none() => decision,
            _ if is_expired => Decision::Revert(Outcome::Failed(Failure::Expired)),
            _ if is_disabled => Decision::Revert(Outcome::Superseded),
            decision => decision,
        };
    }

    fn get_age(&self, now: Timestamp) -> Duration {
        self.initial_age.saturating_add(now.monotonic.saturating_sub(self.tracked_since))
    }

    fn review(&mut self, cluster: &Cluster, now: Timestamp) -> Decision {
        let replicas = Replicas::new(cluster, &self.pod, &self.surge);
        let total_count =
            self.pod.template.workload.as_ref().and_then(|workload| cluster.get_desired_replicas(workload));
        let is_rolling_out = total_count.is_some_and(|count| count != replicas.desired_count);
        if !self.pod.is_ready() || replicas.desired_count < self.surge.replicas || is_rolling_out {
            return Decision::Revert(Outcome::Superseded);
        }
        let min_ready_seconds = replicas.pods.first().map_or(0, |replica| cluster.get_min_ready_seconds(replica));
        let is_available = |pod: &Pod| pod.is_available(min_ready_seconds, now.wall);
        let get_rank =
            |pod: &Pod| (!is_available(pod), pod.node.as_ref().and_then(|node| self.judge_node(cluster, node)));
        let replacement = replicas.find_replacement(get_rank);
        if replacement.is_some() {
            self.replacement_seen_at = now.monotonic;
        }
        self.node = replacement.and_then(|replacement| replacement.node.clone());
        let (Some(replacement), Some(node)) = (replacement, self.node.clone()) else {
            return self.review_unscheduled(replacement, now);
        };

        match self.judge_node(cluster, &node) {
            Some(true) => {}
            Some(false) => return Decision::Revert(Outcome::Failed(Failure::Misplaced(node))),
            None if self.is_own => return Decision::Revert(Outcome::Superseded),
            // The run that released the pod may be about to accept the node.
            None => return Decision::Wait,
        }
        if replacement.is_ready() {
            self.ready_replacement = Some((replacement.uid.clone(), min_ready_seconds));
        }
        let was_ready = self.ready_replacement.as_ref().is_some_and(|(uid, _)| *uid == replacement.uid);
        let available_count = replicas.pods.iter().filter(|pod| is_available(pod)).count();
        match assess_replacement(replacement, was_ready, min_ready_seconds, now.wall) {
            Some(Outcome::Succeeded)
                if available_count >= self.surge.available_count as usize && self.is_pdb_ready(cluster) =>
            {
                Decision::Finish(replacement.clone())
            }
            Some(outcome @ Outcome::Failed(_)) => Decision::Revert(outcome),
            _ if matches!(&self.surge.destination, SurgeDestination::Node(name) if node != **name) => {
                Decision::AcceptNode(node)
            }
            _ => Decision::Wait,
        }
    }

    fn review_unscheduled(&self, replacement: Option<&Arc<Pod>>, now: Timestamp) -> Decision {
        let failure = match replacement {
            _ if self.get_age(now) < CREATION_TIMEOUT => return Decision::Wait,
            None if now.monotonic >= self.replacement_seen_at + RECREATION_TIMEOUT => Failure::NotCreated,
            Some(pod) if pod.is_unschedulable() && !self.surge.may_stay_pending => Failure::Stranded,
            _ => return Decision::Wait,
        };
        Decision::Revert(Outcome::Failed(failure))
    }

    /// Returns whether the replacement is accepted on `node`. None if only the cycle that released the pod could tell.
    fn judge_node(&self, cluster: &Cluster, node: &InternedString) -> Option<bool> {
        let is_schedulable =
            cluster.nodes.get(&NamespacedName::cluster_scoped(node)).is_some_and(|node| node.is_destination());
        match &self.surge.destination {
            SurgeDestination::AnyNode => Some(true),
            _ if !is_schedulable || self.pod.node.as_ref() == Some(node) => Some(false),
            SurgeDestination::Node(name) if *node != **name => {
                Some(self.eviction.as_ref()?.destination.as_ref()?.expectation.as_ref()?.is_acceptable(node))
            }
            SurgeDestination::Node(_) | SurgeDestination::OtherNode => Some(true),
        }
    }

    /// A PodDisruptionBudget's status counts the replacement a moment after it is Ready.
    fn is_pdb_ready(&self, cluster: &Cluster) -> bool {
        let mut pdbs = cluster.pdbs.in_namespace(&self.pod.key.namespace);
        pdbs.all(|pdb| pdb.allowed > 0 || !pdb.selector.matches(&*self.pod))
    }
}
