//! Turns the outcomes of a cycle into backoffs, and into its limit on evictions in flight.

use crate::{
    notice::{Conclusion, Notice},
    outcome::{Outcome, Placement},
};
use cluster::{Seconds, Workload};
use planner::{Backoff, Eviction, EvictionIntent, PersistedState};
use std::collections::{BTreeMap, BTreeSet};

/// All moves pause when at least this many were not scheduled as predicted, and they are at least half.
const MIN_MISPREDICTION_COUNT: usize = 3;
/// How many serving pods may be evicted before any replacement is available.
const INITIAL_IN_FLIGHT_LIMIT: usize = 4;

#[derive(Default)]
pub(crate) struct BackoffRecorder {
    /// It grows with each available replacement, and halves with each workload that fails.
    pub(crate) in_flight_limit: usize,
    pub(crate) notices: Vec<Notice>,
    checks_availability: bool,
    failed_workloads: BTreeSet<Workload>,
    predicted_count: usize,
    wrong_destination_count: usize,
    stranded_count: usize,
    /// Workloads with a pod that was scheduled where it did not help. Ties can cause that, so alone it proves nothing.
    missed_workloads: BTreeSet<Workload>,
    backed_off_workloads: BTreeSet<Workload>,
    has_paused: bool,
}

impl BackoffRecorder {
    pub(crate) fn new(history: &PersistedState, checks_availability: bool) -> Self {
        let in_flight_limit = if history.circuit_breaker.is_failing() { 1 } else { INITIAL_IN_FLIGHT_LIMIT };
        Self { in_flight_limit, checks_availability, ..Self::default() }
    }

    pub(crate) fn record_conclusion(
        &mut self,
        history: &mut PersistedState,
        conclusion: Box<Conclusion>,
        now: Seconds,
    ) {
        let (record, outcome, is_restored) =
            (conclusion.record.clone(), conclusion.outcome.clone(), conclusion.is_restored);
        let workload = &record.workload;
        self.notices.push(Notice::Concluded(conclusion));
        match outcome {
            Outcome::Succeeded if record.was_serving => {
                history.circuit_breaker.record_success(now);
                // The limit starts afresh in each cycle, so a move of the last cycle also returns its own slot.
                self.in_flight_limit += if is_restored { 2 } else { 1 };
            }
            Outcome::Failed(_) if self.checks_availability && self.failed_workloads.insert(workload.clone()) => {
                self.start_backoff(&mut history.availability_backoffs, workload, now);
                if record.was_serving {
                    self.record_workload_failure(history, workload, now);
                }
            }
            _ => {}
        }
    }

    fn record_workload_failure(&mut self, history: &mut PersistedState, workload: &Workload, now: Seconds) {
        self.in_flight_limit = (self.in_flight_limit / 2).max(1);
        let breaker = &mut history.circuit_breaker;
        if breaker.record_failure(workload, now) {
            self.notices
                .push(Notice::CircuitBreakerOpened(breaker.backoff.and_then(|backoff| backoff.get_time_left(now))));
        }
    }

    pub(crate) fn record_placement(
        &mut self,
        history: &mut PersistedState,
        eviction: &Eviction,
        placement: &Placement,
        now: Seconds,
    ) {
        let expectation = eviction.destination.as_ref().and_then(|destination| destination.expectation.as_ref());
        let (Some(expectation), Some(workload)) = (expectation, &eviction.pod.template.workload) else { return };
        if eviction.intent == EvictionIntent::Restart && *placement != Placement::Stranded {
            return;
        }
        self.predicted_count += 1;
        match placement {
            Placement::AsPredicted(node) | Placement::Elsewhere(node) if expectation.is_acceptable(node) => return,
            Placement::AsPredicted(_) | Placement::Elsewhere(_) => _ = self.missed_workloads.insert(workload.clone()),
            Placement::Returned | Placement::Stranded => self.back_off(history, workload, now),
        }
        match placement {
            Placement::Stranded => self.stranded_count += 1,
            _ => self.wrong_destination_count += 1,
        }
        if !self.has_paused && self.exceeds_threshold(self.wrong_destination_count + self.stranded_count) {
            self.has_paused = true;
            history.pause = Some(Backoff::extend(history.pause, now));
            self.notices.push(Notice::MovesPaused {
                failure_count: self.wrong_destination_count + self.stranded_count,
                move_count: self.predicted_count,
                duration: history.pause.and_then(|pause| pause.get_time_left(now)),
                is_misconfigured: self.exceeds_threshold(self.wrong_destination_count),
            });
        }
    }

    fn exceeds_threshold(&self, failure_count: usize) -> bool {
        failure_count >= MIN_MISPREDICTION_COUNT && 2 * failure_count >= self.predicted_count
    }

    fn back_off(&mut self, history: &mut PersistedState, workload: &Workload, now: Seconds) {
        if self.backed_off_workloads.insert(workload.clone()) {
            self.start_backoff(&mut history.backoffs, workload, now);
        }
    }

    /// Backs off the workloads with an unhelpful destination, if most predictions of the cycle were wrong.
    pub(crate) fn finish_cycle(&mut self, history: &mut PersistedState, now: Seconds) {
        if self.has_paused || 2 * (self.wrong_destination_count + self.stranded_count) >= self.predicted_count {
            for workload in std::mem::take(&mut self.missed_workloads) {
                self.back_off(history, &workload, now);
            }
        }
    }

    fn start_backoff(&mut self, backoffs: &mut BTreeMap<Workload, Backoff>, workload: &Workload, now: Seconds) {
        let backoff = Backoff::extend(backoffs.get(workload).copied(), now);
        self.notices.push(Notice::BackoffStarted(workload.clone(), backoff.until - now));
        backoffs.insert(workload.clone(), backoff);
    }
}
