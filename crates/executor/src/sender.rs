//! Sends the evictions of one wave, each only while its validation holds, and applies their results.

use crate::{
    batch::take_batch,
    environment::{Environment, find_current},
    moves::{MoveState, Moves},
    notice::Notice,
    outcome::Placement,
    protocol::{EvictionResult, Request, SizeRecord},
    recorder::BackoffRecorder,
    surge::{SurgeAction, SurgeStep, SurgeTracker, build_release},
    tracker::{ReplacementTracker, TrackerEvent},
    validity::Validity,
};
use cluster::{Pod, Workload};
use foldhash::{HashMap, HashSet};
use planner::{Disruptions, Eviction, MoveMethod, RecordedSize};
use policy::Policy;
use std::{collections::VecDeque, sync::Arc, time::Duration};

/// A cycle ends after this many consecutive batches that are throttled or get no response.
const MAX_SERVER_FAILURE_COUNT: u32 = 5;

pub(crate) struct Sender<'p> {
    policy: &'p Policy,
    pub(crate) moves: Moves,
    pub(crate) wave: VecDeque<Eviction>,
    pub(crate) validity: Validity,
    pub(crate) tracker: ReplacementTracker,
    pub(crate) surges: SurgeTracker<'p>,
    /// How many surges of other cycles this one has finished.
    pub(crate) resumed_eviction_count: usize,
    pub(crate) recorder: BackoffRecorder,
    pub(crate) disruptions: Disruptions,
    pub(crate) notices: Vec<Notice>,
    pub(crate) has_unsaved_changes: bool,
    evicted_uids: HashSet<Box<str>>,
    /// It starts at 1, and doubles for as long as the API server keeps up.
    batch_size: usize,
    max_batch_size: usize,
    permit_count: usize,
    /// The driver has waited for the cache since the last batch.
    pub(crate) is_cache_current: bool,
    server_failure_count: u32,
    recorded_workloads: HashMap<Workload, SizeRecord>,
}

impl<'p> Sender<'p> {
    pub(crate) fn new(
        policy: &'p Policy,
        max_batch_size: usize,
        disruptions: Disruptions,
        owner: String,
        environment: &Environment,
    ) -> Self {
        let Environment { cluster, history, now } = environment;
        let tracker = ReplacementTracker::restore(policy, &history.pending_moves, cluster, *now);
        Self {
            policy,
            moves: Moves::default(),
            wave: VecDeque::new(),
            validity: Validity::default(),
            surges: SurgeTracker::new(policy, owner, tracker.timeout, cluster, *now),
            resumed_eviction_count: 0,
            tracker,
            recorder: BackoffRecorder::new(environment.history, policy.enforces_availability()),
            disruptions,
            notices: Vec::new(),
            has_unsaved_changes: false,
            evicted_uids: HashSet::default(),
            batch_size: 1,
            max_batch_size,
            permit_count: 0,
            is_cache_current: false,
            server_failure_count: 0,
            recorded_workloads: HashMap::default(),
        }
    }

    /// Keeps those of `evictions` that may be sent now.
    pub(crate) fn start_wave(&mut self, evictions: Vec<Eviction>) {
        let count = evictions.len();
        let is_busy = |workload: &Workload| self.tracker.is_awaiting(workload) || self.surges.has_workload(workload);
        let is_awaited = |pod: &Pod| pod.template.workload.as_ref().is_some_and(is_busy);
        self.wave = evictions.into_iter().filter(|eviction| eviction.wave == 1 && !is_awaited(&eviction.pod)).collect();
        // Their predictions relied on evictions that are not in this wave.
        self.validity.is_invalidated |= self.wave.len() < count;
        self.batch_size = 1;
    }

    /// Drops abandoned moves from the front of the wave, and returns whether any eviction is left.
    pub(crate) fn has_next(&mut self) -> bool {
        while self.wave.pop_front_if(|eviction| !self.moves.is_planned(eviction)).is_some() {}
        !self.wave.is_empty()
    }

    fn count_in_flight(&self) -> usize {
        self.tracker.count_in_flight() + self.surges.count()
    }

    pub(crate) fn count_awaited_workloads(&self) -> usize {
        self.tracker.count_awaited_workloads() + self.surges.list_awaited_pods().count()
    }

    pub(crate) fn awaits_outcome(&self) -> bool {
        self.tracker.awaits_outcome() || self.surges.list_awaited_pods().next().is_some()
    }

    pub(crate) fn awaits_scheduling(&self) -> bool {
        self.tracker.awaits_scheduling() || self.surges.awaits_scheduling()
    }

    /// Whether the circuit breaker allows an eviction beside those in flight and `batch_size` more.
    fn has_slot(&self, eviction: &Eviction, batch_size: usize) -> bool {
        !self.tracker.is_serving(&eviction.pod) || self.count_in_flight() + batch_size < self.recorder.in_flight_limit
    }

    pub(crate) fn has_slot_for_next(&self) -> bool {
        self.wave.front().is_none_or(|next| self.has_slot(next, 0))
    }

    /// Returns the next step towards sending the wave's first eviction. None if the wave is empty.
    pub(crate) fn get_next_request(&mut self, environment: &mut Environment) -> Option<Request> {
        let next = self.wave.front()?;
        if !self.is_cache_current {
            let size = if next.destination.is_some() { 1 } else { self.batch_size.min(self.wave.len()) };
            return Some(Request::AcquirePermits(size.saturating_sub(self.permit_count)));
        } else if !self.validity.covers(next, self.policy, environment) {
            return Some(self.request_validation(true, environment));
        } else if let Some(workload) = self.get_unrecorded_workload(next).cloned() {
            let size = RecordedSize { size: next.workload_size, recorded_at: environment.now.wall };
            environment.history.workload_sizes.insert(workload.clone(), size);
            let pods = environment.cluster.list_workload_pods(&workload);
            let active_count =
                pods.filter(|pod| pod.is_active() && !self.evicted_uids.contains(&pod.uid)).count() as u32;
            return Some(Request::RecordSize { workload, size, remaining_count: active_count.saturating_sub(1) });
        }
        if next.method == MoveMethod::Surge {
            return self.request_release(environment);
        }
        // A size that is stored for one eviction does not cover a second in the same batch.
        self.recorded_workloads.retain(|_, record| matches!(record, SizeRecord::Stored));
        let mut wave = std::mem::take(&mut self.wave);
        let batch = take_batch(&mut wave, self.batch_size.min(self.permit_count), |eviction, size| {
            eviction.method == MoveMethod::Evict
                && self.moves.is_planned(eviction)
                && self.validity.covers(eviction, self.policy, environment)
                && self.has_slot(eviction, size)
                && self.get_unrecorded_workload(eviction).is_none()
        });
        self.wave = wave;
        self.use_permits(batch.len());
        Some(Request::Evict { batch, is_last_attempt: self.server_failure_count + 1 >= MAX_SERVER_FAILURE_COUNT })
    }

    fn use_permits(&mut self, count: usize) {
        (self.permit_count, self.is_cache_current) = (self.permit_count.saturating_sub(count), false);
    }

    fn request_release(&mut self, environment: &Environment) -> Option<Request> {
        let eviction = self.wave.pop_front()?;
        let (pod, origin) = (eviction.pod.clone(), eviction.origin.clone());
        let Some(step) = build_release(environment.cluster, eviction, &self.surges.owner, environment.now.wall) else {
            self.notices.push(Notice::Deferred(pod.key.clone(), origin, "its Deployment has changed".to_owned()));
            self.moves.set_state(&pod, MoveState::Abandoned, &mut self.notices);
            return None;
        };
        self.use_permits(1);
        Some(Request::PatchPod(step))
    }

    /// Returns the next step towards finishing or reverting a surge, if one is due.
    pub(crate) fn get_surge_request(&mut self, environment: &mut Environment) -> Option<Request> {
        if !self.surges.has_due_action(environment.now) {
            return None;
        } else if !self.is_cache_current {
            return Some(Request::AcquirePermits(1_usize.saturating_sub(self.permit_count)));
        }
        self.poll_replacements(environment);
        let action = self.surges.get_due_action(environment.cluster, environment.now)?;
        self.use_permits(1);
        Some(match action {
            SurgeAction::Patch(step) => Request::PatchPod(step),
            SurgeAction::Evict(eviction) => Request::Evict { batch: vec![eviction], is_last_attempt: false },
        })
    }

    /// Returns how long to wait before a throttled release is retried.
    pub(crate) fn apply_patch_result(
        &mut self,
        step: SurgeStep,
        result: Result<(), EvictionResult>,
        environment: &mut Environment,
    ) -> Option<Duration> {
        match (step, result) {
            (SurgeStep::Release { eviction, .. }, Ok(())) => {
                let released = find_current(environment.cluster, &eviction.pod).filter(|pod| pod.surge().is_some());
                let state = if released.is_some() { MoveState::Surging } else { MoveState::Vanished };
                self.moves.set_state(&eviction.pod, state, &mut self.notices);
                if let Some(pod) = released {
                    self.surges.add_pod(pod, Some(*eviction), environment.now);
                }
            }
            (SurgeStep::Release { eviction, .. }, Err(result)) => {
                return self.apply_eviction_results(vec![(*eviction, result)], environment);
            }
            (step, result) => {
                self.surges.apply_result(step.pod(), result.is_ok(), environment.now);
                self.poll_replacements(environment);
            }
        }
        None
    }

    pub(crate) fn request_validation(&mut self, is_for_wave: bool, environment: &mut Environment) -> Request {
        self.poll_replacements(environment);
        self.disruptions.assumed_pods = self.tracker.build_assumed_pods();
        self.disruptions.assumed_pods.extend(self.surges.build_assumed_pods());
        self.disruptions.awaited = self.tracker.list_awaited_pods();
        self.disruptions.awaited.extend(self.surges.list_awaited_pods().cloned());
        let keys = is_for_wave.then(|| self.wave.iter().map(|eviction| &eviction.pod.key).collect());
        Request::Validate(self.moves.list_commands(keys.as_ref()))
    }

    pub(crate) fn add_permits(&mut self, count: usize) {
        (self.permit_count, self.is_cache_current) = (self.permit_count + count, true);
    }

    /// A size that is counted from pods must be stored first, or a later cycle would take the reduced count for it.
    fn get_unrecorded_workload<'e>(&self, eviction: &'e Eviction) -> Option<&'e Workload> {
        // An only pod leaves none that a later cycle could evict.
        let needs_record =
            eviction.is_workload_size_inferred && eviction.workload_size > 1 && self.policy.enforces_availability();
        eviction
            .pod
            .template
            .workload
            .as_ref()
            .filter(|workload| needs_record && !self.recorded_workloads.contains_key(*workload))
    }

    pub(crate) fn apply_size_record(&mut self, workload: Workload, record: SizeRecord) {
        match record {
            SizeRecord::Stored | SizeRecord::StoredOnce => _ = self.recorded_workloads.insert(workload, record),
            SizeRecord::Superseded => _ = self.validity.invalid_workloads.insert(workload),
            SizeRecord::Failed(cause) => {
                let reason = format!("its workload's size cannot be read or recorded: {cause}");
                self.abandon(|pod| (pod.template.workload.as_ref() == Some(&workload)).then(|| reason.clone()));
            }
        }
    }

    fn abandon(&mut self, get_reason: impl Fn(&Pod) -> Option<String>) {
        self.moves.abandon(|eviction| get_reason(&eviction.pod), &mut self.notices);
    }

    /// Leaves every serving pod for a later cycle, because no slot became free.
    pub(crate) fn abandon_serving_pods(&mut self, is_circuit_breaker_open: bool) {
        let reason = match is_circuit_breaker_open {
            true => "the circuit breaker is open".to_owned(),
            false => format!("{} earlier replacements are not available yet", self.count_in_flight()),
        };
        // The wave's copy of a pod is newer than the plan's.
        let next = self.wave.front().map(|next| &next.pod.key);
        let is_blocked = |pod: &Pod| self.tracker.is_serving(pod) || Some(&pod.key) == next;
        self.moves.abandon(|eviction| is_blocked(&eviction.pod).then(|| reason.clone()), &mut self.notices);
        self.validity.is_invalidated = true;
    }

    /// Returns how long to wait before a throttled eviction is retried.
    pub(crate) fn apply_results(
        &mut self,
        results: Vec<(Eviction, EvictionResult)>,
        environment: &mut Environment,
    ) -> Option<Duration> {
        let [(Eviction { pod, method: MoveMethod::Surge, .. }, result)] = &results[..] else {
            return self.apply_eviction_results(results, environment);
        };
        self.surges.apply_result(pod, matches!(result, EvictionResult::Evicted), environment.now);
        self.poll_replacements(environment);
        None
    }

    fn apply_eviction_results(
        &mut self,
        results: Vec<(Eviction, EvictionResult)>,
        environment: &Environment,
    ) -> Option<Duration> {
        use EvictionResult::{Failed, Forbidden, Throttled, Unknown};
        let has_server_failure =
            results.iter().any(|(_, result)| matches!(result, Throttled(_) | Unknown { is_unreachable: true }));
        self.server_failure_count = if has_server_failure { self.server_failure_count + 1 } else { 0 };
        let is_exhausted = self.server_failure_count >= MAX_SERVER_FAILURE_COUNT;

        let (mut retries, mut failures, mut max_delay) = (Vec::new(), Vec::new(), None);
        for (eviction, result) in results {
            match result {
                Throttled(delay) if !is_exhausted => {
                    max_delay = max_delay.max(Some(delay));
                    retries.push(eviction);
                    continue;
                }
                Throttled(_) | Forbidden | Failed | Unknown { .. } => {
                    failures.push((eviction.pod.clone(), matches!(result, Forbidden)))
                }
                _ => {}
            }
            self.apply_result(eviction, result, environment);
        }
        self.batch_size =
            if has_server_failure || !failures.is_empty() { 1 } else { self.max_batch_size.min(2 * self.batch_size) };
        for (failed, is_forbidden) in failures {
            // RBAC is granted by namespace. Otherwise the workload's next pod would fail too, or be one too many.
            let is_affected = |pod: &Pod| match is_forbidden {
                true => pod.key.namespace == failed.key.namespace,
                false => pod.template.workload == failed.template.workload,
            };
            self.abandon(|pod| {
                (is_exhausted || is_affected(pod)).then(|| format!("the eviction of {} failed", failed.key))
            });
        }
        for eviction in retries.into_iter().rev() {
            self.wave.push_front(eviction);
        }
        self.notices.extend(max_delay.map(Notice::Throttled));
        max_delay
    }

    fn apply_result(&mut self, eviction: Eviction, result: EvictionResult, environment: &Environment) {
        let pod = eviction.pod.clone();
        if matches!(result, EvictionResult::Evicted | EvictionResult::InBackground | EvictionResult::Unknown { .. }) {
            self.disruptions.evicted.push(pod.clone());
        } else {
            // The predictions for the rest of the wave relied on this eviction.
            self.validity.has_drifted |= eviction.destination.is_some();
        }
        let state = match result {
            EvictionResult::Evicted => {
                self.evicted_uids.insert(pod.uid.clone());
                self.tracker.add_eviction(environment.cluster, eviction, environment.now);
                MoveState::Evicted
            }
            EvictionResult::InBackground => {
                self.tracker.add_eviction(environment.cluster, eviction, environment.now);
                MoveState::InBackground
            }
            EvictionResult::Vanished => {
                self.mark_vanished(pod.clone());
                MoveState::Vanished
            }
            EvictionResult::PeerUnavailable(peer) => {
                self.mark_vanished(peer);
                MoveState::Abandoned
            }
            _ => MoveState::Abandoned,
        };
        self.moves.set_state(&pod, state, &mut self.notices);
    }

    /// Makes the planner count a pod as unavailable, although the cache may still show it as Ready.
    fn mark_vanished(&mut self, pod: Arc<Pod>) {
        self.validity.invalid_workloads.extend(pod.template.workload.clone());
        self.disruptions.vanished.push(pod);
    }

    pub(crate) fn apply_pod_change(&mut self, old: Option<Arc<Pod>>, new: Option<Arc<Pod>>, environment: &Environment) {
        // Another process has released it, or a release with no response was applied after all.
        if let Some(pod) = new.as_ref().filter(|new| new.surge().is_some() && !self.evicted_uids.contains(&new.uid))
            && let Some(current) = find_current(environment.cluster, pod)
        {
            self.surges.add_pod(current, None, environment.now);
        }
        if let Some(new) = new.as_ref().filter(|new| old.as_ref().is_none_or(|old| old.uid != new.uid)) {
            self.tracker.add_new_pod(new);
        } else if old.as_ref().is_some_and(|old| self.evicted_uids.contains(&old.uid)) {
            return;
        }
        self.validity.has_drifted = true;
        if let Some(old) = old.filter(|old| old.is_ready() && !new.is_some_and(|new| new.is_ready())) {
            self.validity.invalid_workloads.extend(old.template.workload.clone());
        }
    }

    fn apply_surge_end(&mut self, pod: Arc<Pod>, is_evicted: bool) {
        let is_planned = self.moves.get_state(&pod).is_some();
        self.moves.set_state(
            &pod,
            if is_evicted { MoveState::Evicted } else { MoveState::Abandoned },
            &mut self.notices,
        );
        if is_evicted {
            self.resumed_eviction_count += usize::from(!is_planned);
            self.evicted_uids.insert(pod.uid.clone());
            self.disruptions.evicted.push(pod);
        } else {
            // Later moves relied on the pod's leaving its node.
            (self.validity.is_invalidated, self.has_unsaved_changes) = (true, true);
        }
    }

    /// Turns what has become of the replacements into backoffs, and into abandoned moves.
    pub(crate) fn poll_replacements(&mut self, Environment { cluster, history, now }: &mut Environment) {
        let global_backoffs = (history.pause, history.circuit_breaker.backoff);
        let mut stalled = HashMap::default();
        for event in self.tracker.poll(cluster, *now).into_iter().chain(self.surges.poll(cluster, *now)) {
            match event {
                TrackerEvent::Placed(eviction, placement) => {
                    self.recorder.record_placement(history, &eviction, &placement, now.wall);
                    if matches!(placement, Placement::Returned | Placement::Stranded) {
                        self.validity.invalid_workloads.extend(eviction.pod.template.workload.clone());
                        self.has_unsaved_changes = true;
                    }
                }
                TrackerEvent::Concluded(conclusion) => self.recorder.record_conclusion(history, conclusion, now.wall),
                TrackerEvent::SurgeEnded { pod, is_evicted } => self.apply_surge_end(pod, is_evicted),
                TrackerEvent::Stalled(workload, reason) => {
                    self.validity.invalid_workloads.insert(workload.clone());
                    self.has_unsaved_changes = true;
                    stalled.insert(workload, reason);
                }
            }
        }
        self.notices.append(&mut self.recorder.notices);
        if global_backoffs != (history.pause, history.circuit_breaker.backoff) {
            (self.validity.is_invalidated, self.has_unsaved_changes) = (true, true);
        }
        if !stalled.is_empty() && !self.policy.replacement_timeout.is_zero() {
            self.abandon(|pod| stalled.get(pod.template.workload.as_ref()?).cloned());
        }
    }
}
