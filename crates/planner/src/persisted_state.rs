//! What one cycle stores for the next.

use crate::{
    backoff::Backoff,
    block_reason::BlockReason,
    circuit_breaker::CircuitBreaker,
    plan::{Hold, Plan, StrategyRef},
};
use cluster::{Cluster, Pod, Seconds, Workload};
use foldhash::{HashMap, HashSet};
use policy::Policy;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// A recorded size is dropped this long after the workload's last eviction, in case it was scaled down meanwhile.
const RECORDED_SIZE_TTL: Seconds = 30 * 24 * 60 * 60;

/// Backoffs, unfinished moves and node rotations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PersistedState {
    /// After a replacement was not scheduled as predicted.
    pub backoffs: BTreeMap<Workload, Backoff>,
    /// A backoff of all moves, after many replacements were not scheduled as predicted.
    pub pause: Option<Backoff>,
    /// After a replacement failed to become available.
    pub availability_backoffs: BTreeMap<Workload, Backoff>,
    /// It spans workloads and runs.
    pub circuit_breaker: CircuitBreaker,
    /// The moves that had no outcome when their cycle ended.
    pub pending_moves: Vec<PendingMove>,
    /// For workloads that may be missing a replacement.
    pub workload_sizes: BTreeMap<Workload, RecordedSize>,
    /// By profile.
    pub rotations: BTreeMap<String, Rotation>,
    /// Where a rotation with no record starts, so that it varies even if nothing can be stored.
    pub rotation_offset: usize,
}

/// The size of a workload whose controller is unreadable, as it was before an eviction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RecordedSize {
    /// The number of pods.
    pub size: u32,
    /// The time of the last eviction.
    pub recorded_at: Seconds,
}

/// An eviction whose replacement is not available yet.
#[derive(Clone, Debug, PartialEq)]
pub struct PendingMove {
    /// The evicted pod's workload.
    pub workload: Workload,
    /// How many pods the workload should have.
    pub workload_size: u32,
    /// The evicted pod's name.
    pub pod_name: String,
    /// The evicted pod's UID.
    pub pod_uid: String,
    /// The profile's name.
    pub profile: String,
    /// The strategy's name.
    pub strategy: String,
    /// The time of the eviction.
    pub evicted_at: Seconds,
    /// The controller creates the replacement only once the evicted pod is deleted.
    pub waits_for_deletion: bool,
    /// The evicted pod was serving, so the circuit breaker counts the move.
    pub was_serving: bool,
    /// The name of the outcome that the replacement's node implies, once it has one.
    pub placement: Option<String>,
}

/// Whose turn it is under `maxNodesToProcess`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rotation {
    /// The next turn goes to the node after this one, in name order.
    pub last: String,
    /// Nodes that lost some of their pods. They come first.
    pub unfinished: Vec<String>,
}

impl PersistedState {
    /// Adds the backoffs and recorded sizes of a concurrent writer. Of two backoffs, the later one wins.
    pub fn merge(&mut self, other: Self) {
        let select_later =
            |own: Option<Backoff>, other: Option<Backoff>| own.into_iter().chain(other).max_by_key(|item| item.until);
        for (own, other) in
            [(&mut self.backoffs, other.backoffs), (&mut self.availability_backoffs, other.availability_backoffs)]
        {
            for (workload, backoff) in other {
                own.extend(select_later(own.get(&workload).copied(), Some(backoff)).map(|later| (workload, later)));
            }
        }
        self.pause = select_later(self.pause, other.pause);
        self.circuit_breaker.backoff = select_later(self.circuit_breaker.backoff, other.circuit_breaker.backoff);
        for (workload, size) in other.workload_sizes {
            self.workload_sizes.entry(workload).or_insert(size);
        }
    }

    /// Drops the backoffs and recorded sizes that are too old to matter.
    pub fn remove_expired(&mut self, now: Seconds) {
        for backoffs in [&mut self.backoffs, &mut self.availability_backoffs] {
            backoffs.retain(|_, backoff| !backoff.is_expired(now));
        }
        for backoff in [&mut self.pause, &mut self.circuit_breaker.backoff] {
            backoff.take_if(|backoff| backoff.is_expired(now));
        }
        self.workload_sizes.retain(|_, recorded| now.abs_diff(recorded.recorded_at) < RECORDED_SIZE_TTL as u64);
    }

    /// Drops the failures that the cluster no longer shows, so that a past outage does not delay evictions.
    pub fn remove_recovered_failures(&mut self, cluster: &Cluster, now: Seconds) {
        let has_recovered = |workload: &Workload| {
            let pods: Vec<_> = cluster.list_workload_pods(workload).filter(|pod| pod.is_active()).collect();
            let recorded_size = self.workload_sizes.get(workload).map_or(1, |recorded| recorded.size);
            pods.len() >= cluster.get_desired_replicas(workload).unwrap_or(recorded_size) as usize
                && pods.iter().all(|pod| pod.is_available(cluster.get_min_ready_seconds(pod), now))
        };
        self.circuit_breaker.remove_recovered(has_recovered, now);
        // A workload that has been redeployed since has shown that its new pods start.
        self.availability_backoffs.retain(|workload, backoff| {
            let is_redeployed =
                || cluster.list_workload_pods(workload).all(|pod| pod.created > backoff.get_start_time());
            backoff.get_time_left(now).is_none() || !(is_redeployed() && has_recovered(workload))
        });
    }

    /// Drops the recorded size of each workload that has all of its pods again, or none.
    pub fn remove_recovered_sizes(&mut self, cluster: &Cluster, evicted: &[Arc<Pod>]) {
        if self.workload_sizes.is_empty() {
            return;
        }
        // The cache may still show these pods as active.
        let evicted_uids: HashSet<&str> = evicted.iter().map(|pod| &*pod.uid).collect();
        let mut active_counts: HashMap<&Workload, u32> = HashMap::default();
        for pod in cluster.pods.iter().filter(|pod| pod.is_active() && !evicted_uids.contains(&*pod.uid)) {
            if let Some(workload) = &pod.template.workload {
                *active_counts.entry(workload).or_default() += 1;
            }
        }
        self.workload_sizes
            .retain(|workload, recorded| active_counts.get(workload).is_some_and(|&count| count < recorded.size));
    }

    /// Moves each `maxNodesToProcess` rotation on, past the nodes that had their turn.
    pub fn advance_rotations(&mut self, policy: &Policy, plan: &Plan, was_evicted: impl Fn(&Pod) -> bool) {
        let mut earlier = std::mem::take(&mut self.rotations);
        for profile in &policy.profiles {
            let Some(strategy) = profile.strategies.iter().find(|strategy| strategy.rotates()) else { continue };
            let is_ours = |origin: &StrategyRef| origin.profile == *profile.name && origin.strategy == strategy.name();
            let planned = || plan.evictions().filter(|item| is_ours(&item.origin)).map(|item| &*item.pod);
            let node_of = |pod: &Pod| pod.node.as_deref().map(str::to_owned);

            let mut rotation = earlier.remove(&profile.name);
            // A node whose evictions were all refused has had its turn too, or it would keep it for ever.
            let resumed = |node: &String| rotation.as_ref().is_some_and(|rotation| rotation.unfinished.contains(node));
            if let Some(last) = planned().filter_map(node_of).rfind(|node| !resumed(node)) {
                rotation.get_or_insert_default().last = last;
            }
            let Some(mut rotation) = rotation else { continue };

            let is_temporary =
                |hold: &&Hold| is_ours(&hold.origin) && !matches!(hold.reason, BlockReason::Protected(_));
            let held = plan.held.iter().filter(is_temporary).map(|hold| &*hold.pod);
            let left = planned().filter(|pod| !was_evicted(pod)).chain(held).filter_map(node_of).collect();
            let begun: BTreeSet<_> = planned().filter(|pod| was_evicted(pod)).filter_map(node_of).collect();
            rotation.unfinished = begun.intersection(&left).cloned().collect();
            self.rotations.insert(profile.name.clone(), rotation);
        }
    }
}
