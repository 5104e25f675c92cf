//! Matches new pods to evictions, and reports the outcome of each move. Unfinished moves carry over to the next cycle.

use crate::{
    environment::{Timestamp, find_current},
    notice::Conclusion,
    outcome::{Failure, Outcome, Placement},
    tracked_move::{CREATION_TIMEOUT, NewPod, TrackedMove},
};
use cluster::{Cluster, Interned, InternedString, NamespacedName, Phase, Pod, Seconds, Status, Workload};
use planner::{Eviction, MoveMethod, PendingMove};
use policy::Policy;
use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

/// A PodDisruptionBudget's status follows its pods within this time.
const PDB_STATUS_DELAY: Duration = Duration::from_secs(5);
/// How far the API server's clock may be behind ours, for matching pods to restored moves.
const MAX_CLOCK_SKEW: Seconds = 2;

pub(crate) enum TrackerEvent {
    Placed(Box<Eviction>, Placement),
    Concluded(Box<Conclusion>),
    /// The pod is no longer released.
    SurgeEnded {
        pod: Arc<Pod>,
        is_evicted: bool,
    },
    /// A replacement will not be available in time, so the workload loses no more pods in this cycle.
    Stalled(Workload, String),
}

#[derive(Default)]
struct WorkloadMoves {
    moves: Vec<TrackedMove>,
    /// New pods of the workload that are not matched to a move, because they have no node yet.
    new_pods: Vec<Arc<Pod>>,
}

pub(crate) struct ReplacementTracker {
    pub(crate) timeout: Duration,
    /// If false, a move succeeds when its replacement has a node, and is not tracked past `timeout`.
    checks_availability: bool,
    by_workload: BTreeMap<Workload, WorkloadMoves>,
}

impl ReplacementTracker {
    /// Resumes the moves that earlier cycles left pending.
    pub(crate) fn restore(policy: &Policy, pending_moves: &[PendingMove], cluster: &Cluster, now: Timestamp) -> Self {
        let mut by_workload: BTreeMap<Workload, WorkloadMoves> = BTreeMap::new();
        for record in pending_moves {
            by_workload.entry(record.workload.clone()).or_default().moves.push(TrackedMove::restore(
                record.clone(),
                cluster,
                now,
            ));
        }
        for (workload, WorkloadMoves { moves, new_pods }) in &mut by_workload {
            let is_replacement = |pod: &&Arc<Pod>| {
                moves.iter().any(|tracked| pod.created >= tracked.record.evicted_at.saturating_sub(MAX_CLOCK_SKEW))
                    && moves.iter().all(|tracked| *pod.uid != *tracked.record.pod_uid)
            };
            new_pods.extend(cluster.list_workload_pods(workload).filter(is_replacement).cloned());
            new_pods.sort_by_key(|pod| (pod.is_ready(), Reverse(pod.created)));
            new_pods.truncate(moves.len());
        }
        // With no time to wait, a move is still awaited for as long as its cycle goes on.
        let timeout = if policy.replacement_timeout.is_zero() { CREATION_TIMEOUT } else { policy.replacement_timeout };
        Self { timeout, checks_availability: policy.enforces_availability(), by_workload }
    }

    pub(crate) fn add_eviction(&mut self, cluster: &Cluster, eviction: Eviction, now: Timestamp) {
        let Eviction { pod, origin, intent, workload_size, .. } = &eviction;
        let Some(workload) = pod.template.workload.clone().filter(|_| intent.expects_replacement(pod)) else { return };
        let record = PendingMove {
            workload: workload.clone(),
            workload_size: *workload_size,
            pod_name: pod.key.name.to_string(),
            pod_uid: pod.uid.to_string(),
            profile: origin.profile.to_string(),
            strategy: origin.strategy.to_owned(),
            evicted_at: now.wall,
            was_serving: self.is_serving(pod),
            waits_for_deletion: cluster::replacement::is_created_after_deletion(cluster, pod),
            placement: None,
        };
        self.by_workload.entry(workload).or_default().moves.push(TrackedMove::new(record, Some(eviction), now));
    }

    /// Whether the circuit breaker counts the pod's eviction.
    pub(crate) fn is_serving(&self, pod: &Pod) -> bool {
        self.checks_availability && pod.is_ready() && !pod.template.flags.runs_to_completion
    }

    pub(crate) fn add_new_pod(&mut self, pod: &Arc<Pod>) {
        if let Some(entry) = pod.template.workload.as_ref().and_then(|workload| self.by_workload.get_mut(workload)) {
            entry.new_pods.push(pod.clone());
        }
    }

    pub(crate) fn count_workloads(&self) -> usize {
        self.by_workload.len()
    }

    pub(crate) fn count_awaited_workloads(&self) -> usize {
        self.by_workload.values().filter(|entry| entry.is_awaited()).count()
    }

    pub(crate) fn is_awaiting(&self, workload: &Workload) -> bool {
        self.by_workload.get(workload).is_some_and(WorkloadMoves::is_awaited)
    }

    fn list_moves(&self) -> impl Iterator<Item = &TrackedMove> {
        self.by_workload.values().flat_map(|entry| &entry.moves)
    }

    fn list_awaited_moves(&self) -> impl Iterator<Item = &TrackedMove> {
        self.list_moves().filter(|tracked| tracked.is_awaited)
    }

    /// Counts the serving pods that were evicted and whose move has no outcome yet.
    pub(crate) fn count_in_flight(&self) -> usize {
        self.list_moves().filter(|tracked| tracked.record.was_serving && !tracked.is_reported).count()
    }

    pub(crate) fn awaits_outcome(&self) -> bool {
        self.list_awaited_moves().any(|tracked| !tracked.is_reported)
    }

    pub(crate) fn awaits_scheduling(&self) -> bool {
        self.list_awaited_moves().any(|tracked| tracked.replacement.is_none())
    }

    /// Returns the evicted pods whose replacements the cycle waits for.
    pub(crate) fn list_awaited_pods(&self) -> Vec<Arc<Pod>> {
        self.list_awaited_moves().filter_map(|tracked| Some(tracked.eviction.as_ref()?.pod.clone())).collect()
    }

    pub(crate) fn list_pending_moves(&self) -> Vec<PendingMove> {
        let pending = self.list_moves().filter(|tracked| self.checks_availability && !tracked.is_reported);
        pending.map(|tracked| tracked.record.clone()).collect()
    }

    /// Returns an assumed pod on its predicted node for each replacement that has no node yet.
    pub(crate) fn build_assumed_pods(&self) -> Vec<Arc<Pod>> {
        let unscheduled = self.list_awaited_moves().filter(|tracked| tracked.replacement.is_none());
        unscheduled.filter_map(|tracked| build_assumed_pod(tracked.eviction.as_ref()?)).collect()
    }

    pub(crate) fn poll(&mut self, cluster: &Cluster, now: Timestamp) -> Vec<TrackerEvent> {
        let mut poll = Poll {
            cluster,
            now,
            timeout: self.timeout,
            checks_availability: self.checks_availability,
            events: Vec::new(),
        };
        self.by_workload.retain(|workload, entry| {
            poll.match_new_pods(entry);
            // A StatefulSet creates its pods in order, each once the last is available.
            let is_ordinal_starting = workload.kind == "StatefulSet"
                && entry.moves.iter().any(|tracked| tracked.replacement.is_some() && tracked.succeeded_at.is_none());
            let mut unschedulable_count = entry.new_pods.iter().filter(|pod| pod.status.is_unschedulable()).count();
            let expects_pod = is_ordinal_starting || !entry.new_pods.is_empty();
            entry.moves.retain_mut(|tracked| {
                let new_pod = if tracked.replacement.is_none() && unschedulable_count > 0 {
                    unschedulable_count -= 1;
                    NewPod::Unschedulable
                } else if expects_pod {
                    NewPod::Expected
                } else {
                    NewPod::None
                };
                poll.advance_move(tracked, new_pod)
            });
            !entry.moves.is_empty()
        });
        poll.events
    }
}

impl WorkloadMoves {
    fn is_awaited(&self) -> bool {
        self.moves.iter().any(|tracked| tracked.is_awaited)
    }
}

/// One pass over the tracked moves.
struct Poll<'a> {
    cluster: &'a Cluster,
    now: Timestamp,
    timeout: Duration,
    checks_availability: bool,
    events: Vec<TrackerEvent>,
}

impl Poll<'_> {
    fn match_new_pods(&mut self, WorkloadMoves { moves, new_pods }: &mut WorkloadMoves) {
        *new_pods = new_pods.iter().filter_map(|pod| find_current(self.cluster, pod).cloned()).collect();
        for pod in new_pods.extract_if(.., |pod| pod.node.is_some()) {
            // Replicas are interchangeable, so a new pod is matched to the eviction that explains it best.
            let get_mismatches = |tracked: &&mut TrackedMove| {
                let is_predicted = get_predicted_node(tracked) == pod.node;
                let has_returned = tracked.eviction.as_ref().is_some_and(|eviction| eviction.pod.node == pod.node);
                (*tracked.record.pod_name != *pod.key.name, !is_predicted, !has_returned)
            };
            let unmatched = moves.iter_mut().filter(|tracked| tracked.replacement.is_none());
            let Some(tracked) = unmatched.min_by_key(get_mismatches) else { continue };
            if let (Some(eviction), Some(node)) = (&tracked.eviction, &pod.node) {
                let placement = Placement::classify(eviction, node.clone());
                tracked.record.placement = Some(placement.name().to_owned());
                self.events.push(TrackerEvent::Placed(Box::new(eviction.clone()), placement));
            }
            tracked.replacement = Some(pod);
            if !self.checks_availability {
                self.report_outcome(tracked, Outcome::Succeeded);
            }
        }
    }

    /// Returns whether the move is still to be tracked.
    fn advance_move(&mut self, tracked: &mut TrackedMove, new_pod: NewPod) -> bool {
        let Some(outcome) = tracked.assess(self.cluster, new_pod, self.checks_availability, self.now) else {
            if tracked.is_awaited && tracked.is_past(self.timeout, self.now) {
                tracked.is_awaited = false;
                self.report_stall(tracked, "a replacement was not Ready within replacementTimeout".to_owned());
            }
            return tracked.is_awaited || self.checks_availability;
        };
        if let Outcome::Failed(failure) = &outcome {
            self.report_stall(tracked, failure.to_string());
            if let (Failure::Stranded, Some(eviction)) = (failure, &tracked.eviction) {
                self.events.push(TrackerEvent::Placed(Box::new(eviction.clone()), Placement::Stranded));
            }
        }
        let has_succeeded = outcome == Outcome::Succeeded;
        self.report_outcome(tracked, outcome);
        has_succeeded && tracked.is_awaited && self.is_pdb_status_stale(tracked)
    }

    fn is_pdb_status_stale(&self, tracked: &mut TrackedMove) -> bool {
        let is_recent = self.now.monotonic < *tracked.succeeded_at.get_or_insert(self.now.monotonic) + PDB_STATUS_DELAY;
        let Some(pod) = tracked.replacement.as_ref().filter(|_| is_recent) else { return false };
        let mut pdbs = self.cluster.pdbs.in_namespace(&pod.key.namespace);
        pdbs.any(|budget| budget.allowed == 0 && budget.selector.matches(&**pod))
    }

    fn report_stall(&mut self, tracked: &TrackedMove, reason: String) {
        self.events.push(TrackerEvent::Stalled(tracked.record.workload.clone(), reason));
    }

    fn report_outcome(&mut self, tracked: &mut TrackedMove, outcome: Outcome) {
        if !std::mem::replace(&mut tracked.is_reported, true) {
            self.events.push(TrackerEvent::Concluded(Box::new(Conclusion {
                record: tracked.record.clone(),
                method: MoveMethod::Evict,
                outcome,
                is_restored: tracked.eviction.is_none(),
                node: tracked.replacement.as_ref().and_then(|pod| pod.node.clone()),
                predicted_node: get_predicted_node(tracked),
            })));
        }
    }
}

fn get_predicted_node(tracked: &TrackedMove) -> Option<InternedString> {
    Some(tracked.eviction.as_ref()?.destination.as_ref()?.node.clone())
}

/// Returns a stand-in for the replacement on its predicted node.
pub(crate) fn build_assumed_pod(Eviction { pod, destination, .. }: &Eviction) -> Option<Arc<Pod>> {
    Some(Arc::new(Pod {
        // No real name has a space.
        key: NamespacedName::new(&pod.key.namespace, &format!("{} (replacement)", pod.key.name)),
        uid: Box::default(),
        node: Some(destination.as_ref()?.node.clone()),
        status: Interned::new(Status { phase: Phase::Pending, ..Status::default() }),
        ..(**pod).clone()
    }))
}
