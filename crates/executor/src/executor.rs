//! The phases of a cycle.

use crate::{
    environment::Environment,
    moves::{MoveState, Moves},
    notice::Notice,
    protocol::{Event, Request, Totals},
    sender::Sender,
    validity::Validity,
};
use foldhash::HashSet;
use planner::{Atomicity, Disruptions, StrategyRef, TaintAddition};
use policy::Policy;
use std::time::Duration;

/// A cycle waits for replacements for at most this many times `replacementTimeout` in total.
const MAX_WAIT_FACTOR: u32 = 10;
/// Replacements are polled at an interval that grows with their number, within these bounds.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL_PER_MOVE: Duration = Duration::from_micros(250);
/// Pending moves change with each eviction, so they are saved at most this often. Backoffs are saved at once.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);
/// The scheduler sees a taint through its own watch, which may be slower than ours. A whole second also makes every
/// replacement's `creationTimestamp` later than the taint, which ConsolidateNodes relies on.
const TAINT_PROPAGATION_DELAY: Duration = Duration::from_secs(1);
/// A taint stays for at most this long for replacements that have no node yet, even if the cycle waits for none.
const SCHEDULING_TIMEOUT: Duration = Duration::from_secs(10);

/// What the driver decides for a cycle.
pub struct Options {
    /// How many evictions may be sent concurrently. At least 1.
    pub max_batch_size: usize,
    /// The name of this installation, which its surges store.
    pub owner: String,
    /// See [`Disruptions::background_uids`].
    pub background_uids: Option<HashSet<Box<str>>>,
}

#[derive(Clone, Copy)]
enum Phase {
    Planning,
    RemovingTaints,
    AddingTaints,
    /// Every move that is left is validated, to find the next wave.
    StartingWave,
    Sending,
    Waiting {
        condition: Condition,
        since: Duration,
        timeout: Duration,
    },
    RemovingDueTaints,
    Finishing,
}

/// What a cycle waits for.
#[derive(Clone, Copy)]
enum Condition {
    /// Only the timeout, before sending.
    Delay,
    /// The circuit breaker allows another eviction in flight.
    InFlightSlot,
    /// Fewer workloads are awaited than this.
    NextWave { awaited_count: usize },
    /// Every replacement has a node, so the taints are no longer needed.
    Scheduling,
    /// Every move has an outcome.
    Outcomes,
}

/// The state machine of one cycle. The plan fixes which pods may be evicted, and validation decides which still are.
pub struct Executor<'p> {
    policy: &'p Policy,
    phase: Phase,
    sender: Sender<'p>,
    /// In reverse order.
    unsent_taints: Vec<(TaintAddition, StrategyRef)>,
    is_interrupted: bool,
    /// How many moves were left when the wave began.
    wave_start_count: usize,
    wait_time_left: Duration,
    last_request_time: Duration,
    next_replacement_poll: Duration,
    next_save: Duration,
}

impl<'p> Executor<'p> {
    /// Starts a cycle, and resumes tracking the moves that the history has pending.
    pub fn new(
        policy: &'p Policy,
        Options { max_batch_size, owner, background_uids }: Options,
        environment: &mut Environment,
    ) -> Self {
        environment.history.remove_recovered_sizes(environment.cluster, &[]);
        let now = environment.now.monotonic;
        Self {
            policy,
            phase: Phase::Planning,
            sender: Sender::new(
                policy,
                max_batch_size,
                Disruptions { background_uids, ..Disruptions::default() },
                owner,
                environment,
            ),
            unsent_taints: Vec::new(),
            is_interrupted: false,
            wave_start_count: 0,
            wait_time_left: policy.replacement_timeout.saturating_mul(MAX_WAIT_FACTOR),
            last_request_time: now,
            next_replacement_poll: now,
            next_save: now + SAVE_INTERVAL,
        }
    }

    /// What the planner needs to know about this cycle.
    pub fn disruptions(&self) -> &Disruptions {
        &self.sender.disruptions
    }

    /// Returns the notices since the last call.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.sender.notices)
    }

    /// Returns the driver's next step.
    pub fn poll(&mut self, environment: &mut Environment) -> Request {
        let now = environment.now.monotonic;
        // The first poll precedes the plan, which must see the failures of restored moves.
        if now >= self.next_replacement_poll {
            self.sender.poll_replacements(environment);
            let interval = POLL_INTERVAL_PER_MOVE
                .saturating_mul((self.sender.tracker.count_workloads() + self.sender.surges.count()) as u32);
            self.next_replacement_poll = now + interval.clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        }
        self.last_request_time = now;
        loop {
            // Surges come before the plan too, which then sees the capacity that they free.
            if !self.is_interrupted
                && let Some(request) = self.sender.get_surge_request(environment)
            {
                return request;
            }
            if let Some(request) = self.advance_phase(environment) {
                return request;
            }
        }
    }

    /// Applies the result of the last request, or a change outside.
    pub fn handle_event(&mut self, event: Event, environment: &mut Environment) {
        let (sender, now) = (&mut self.sender, environment.now.monotonic);
        let mut retry_delay = None;
        match event {
            Event::Planned(plan) => {
                let commands = plan.commands.iter();
                let taints = commands
                    .flat_map(|command| command.taints.iter().map(|taint| (taint.clone(), command.origin.clone())));
                self.unsent_taints = taints.rev().collect();
                // Only validation gives an eviction the details that sending it needs.
                sender.validity = Validity::new(self.last_request_time, now);
                sender.validity.is_invalidated = true;
                sender.start_wave(plan.evictions().filter(|eviction| eviction.wave == 1).cloned().collect());
                sender.moves = Moves::new(plan);
                (self.phase, self.wave_start_count) = (Phase::RemovingTaints, sender.moves.planned_count());
            }
            Event::Validated(evictions) => {
                sender.validity = Validity::new(self.last_request_time, now);
                if let Phase::StartingWave = self.phase {
                    sender.start_wave(evictions);
                    (self.phase, self.wave_start_count) = (Phase::Sending, sender.moves.planned_count());
                } else {
                    sender.wave = evictions.into_iter().filter(|eviction| eviction.wave == 1).collect();
                }
            }
            Event::TaintFailed => {
                // A drain relies on the taints of other commands too, so every strategy that taints is affected.
                let commands = sender.moves.plan().commands.iter();
                let origins: HashSet<_> = commands
                    .clone()
                    .filter(|command| !command.taints.is_empty())
                    .map(|command| &command.origin)
                    .collect();
                let affected = commands.filter(|command| {
                    command.atomicity == Atomicity::AllOrNothing && origins.contains(&command.origin)
                });
                let pods: HashSet<_> =
                    affected.flat_map(|command| &command.evictions).map(|eviction| eviction.pod.key.clone()).collect();
                let reason = "a node could not be tainted";
                sender.moves.abandon(
                    |eviction| pods.contains(&eviction.pod.key).then(|| reason.to_owned()),
                    &mut sender.notices,
                );
                self.unsent_taints.clear();
            }
            Event::PermitsAcquired(count) => sender.add_permits(count),
            Event::SizeRecorded(workload, record) => sender.apply_size_record(workload, record),
            Event::Replied(results) => retry_delay = sender.apply_results(results, environment),
            Event::Patched(step, result) => retry_delay = sender.apply_patch_result(step, result, environment),
            Event::PodChanged(old, new) => sender.apply_pod_change(old, new, environment),
            Event::StructureChanged => sender.validity.is_invalidated = true,
            Event::DetailsChanged => sender.validity.has_drifted = true,
            Event::Interrupted => self.is_interrupted = true,
        }
        if let Some(timeout) = retry_delay {
            self.start_waiting(Condition::Delay, timeout, now);
        }
    }

    /// Returns a request, or else moves on to another phase.
    fn advance_phase(&mut self, environment: &mut Environment) -> Option<Request> {
        let now = environment.now.monotonic;
        match self.phase {
            Phase::Planning => return Some(Request::Plan),
            Phase::RemovingTaints => {
                self.phase = Phase::AddingTaints;
                // Without a strategy that taints, the controller removes leftover taints before the cycle.
                let removals = &self.sender.moves.plan().taint_removals;
                return (self.policy.taints_nodes() && !removals.is_empty())
                    .then(|| Request::RemoveTaints(removals.clone()));
            }
            Phase::AddingTaints => match self.unsent_taints.pop().filter(|_| !self.is_interrupted) {
                Some((taint, origin)) => return Some(Request::AddTaint(taint, origin)),
                None if self.has_taints() => self.start_waiting(Condition::Delay, TAINT_PROPAGATION_DELAY, now),
                None => self.phase = Phase::Sending,
            },
            Phase::StartingWave => return Some(self.sender.request_validation(false, environment)),
            Phase::Sending if self.is_interrupted => self.stop_sending(now),
            Phase::Sending if !self.sender.has_next() => self.end_wave(now),
            Phase::Sending if !self.sender.has_slot_for_next() => {
                self.start_waiting(Condition::InFlightSlot, self.wait_time_left, now)
            }
            Phase::Sending => {
                return self.request_save(environment).or_else(|| self.sender.get_next_request(environment));
            }
            Phase::Waiting { condition, since, timeout } => {
                let (is_met, elapsed) = (self.is_met(condition, environment), now.saturating_sub(since));
                if !is_met && !self.is_interrupted && elapsed < timeout {
                    self.sender.is_cache_current = false;
                    return self.request_save(environment).or(Some(Request::Wait(MIN_POLL_INTERVAL)));
                }
                if !matches!(condition, Condition::Delay | Condition::Scheduling) {
                    self.wait_time_left = self.wait_time_left.saturating_sub(elapsed);
                }
                self.end_waiting(condition, is_met && !self.is_interrupted && !timeout.is_zero(), environment);
            }
            Phase::RemovingDueTaints => {
                self.start_waiting(Condition::Outcomes, self.wait_time_left, now);
                return self.has_taints().then_some(Request::RemoveDueTaints);
            }
            Phase::Finishing => return Some(self.finish(environment)),
        }
        None
    }

    fn has_taints(&self) -> bool {
        self.sender.moves.plan().taint_additions().next().is_some()
    }

    fn start_waiting(&mut self, condition: Condition, timeout: Duration, now: Duration) {
        self.phase = Phase::Waiting { condition, since: now, timeout };
    }

    fn is_met(&self, condition: Condition, Environment { history, now, .. }: &Environment) -> bool {
        let sender @ Sender { moves, validity, .. } = &self.sender;
        match condition {
            Condition::Delay => false,
            Condition::InFlightSlot => {
                self.sender.has_slot_for_next() || !sender.awaits_outcome() || history.circuit_breaker.is_open(now.wall)
            }
            Condition::NextWave { awaited_count } if moves.planned_count() > 0 => {
                sender.count_awaited_workloads() < awaited_count.max(1) && validity.is_validation_due(now.monotonic)
            }
            Condition::NextWave { .. } | Condition::Scheduling => !sender.awaits_scheduling(),
            Condition::Outcomes => !sender.awaits_outcome(),
        }
    }

    fn end_waiting(
        &mut self,
        condition: Condition,
        has_succeeded: bool,
        Environment { history, now, .. }: &Environment,
    ) {
        match condition {
            Condition::InFlightSlot if !self.sender.has_slot_for_next() && !self.is_interrupted => {
                self.sender.abandon_serving_pods(history.circuit_breaker.is_open(now.wall));
                self.phase = Phase::Sending;
            }
            Condition::Delay | Condition::InFlightSlot => self.phase = Phase::Sending,
            Condition::NextWave { .. } if has_succeeded && self.sender.moves.planned_count() > 0 => {
                self.phase = Phase::StartingWave
            }
            Condition::NextWave { .. } => self.stop_sending(now.monotonic),
            Condition::Scheduling => self.phase = Phase::RemovingDueTaints,
            Condition::Outcomes => self.phase = Phase::Finishing,
        }
    }

    fn end_wave(&mut self, now: Duration) {
        let awaited_count = self.sender.count_awaited_workloads();
        // With nothing sent and nothing awaited, another validation would give the same result.
        if self.sender.moves.planned_count() == self.wave_start_count && awaited_count == 0 {
            self.stop_sending(now);
        } else {
            self.start_waiting(Condition::NextWave { awaited_count }, self.wait_time_left, now);
        }
    }

    fn stop_sending(&mut self, now: Duration) {
        // Only this cycle can judge the node of a surge's replacement.
        match self.has_taints() || self.sender.surges.awaits_scheduling() {
            true => self.start_waiting(Condition::Scheduling, SCHEDULING_TIMEOUT, now),
            false => self.start_waiting(Condition::Outcomes, self.wait_time_left, now),
        }
    }

    /// Saves what has changed, so that it survives SIGKILL.
    fn request_save(&mut self, environment: &mut Environment) -> Option<Request> {
        if environment.now.monotonic >= self.next_save {
            self.next_save = environment.now.monotonic + SAVE_INTERVAL;
            environment.history.pending_moves = self.sender.tracker.list_pending_moves();
            self.sender.has_unsaved_changes = true;
        }
        std::mem::take(&mut self.sender.has_unsaved_changes).then_some(Request::SaveState)
    }

    fn finish(&mut self, environment: &mut Environment) -> Request {
        self.sender.poll_replacements(environment);
        let (Sender { moves, tracker, recorder, disruptions, notices, .. }, history) =
            (&mut self.sender, &mut *environment.history);
        recorder.finish_cycle(history, environment.now.wall);
        notices.append(&mut recorder.notices);
        history.remove_recovered_sizes(environment.cluster, &disruptions.evicted);
        history.advance_rotations(self.policy, moves.plan(), |pod| moves.get_state(pod) == Some(MoveState::Evicted));
        history.pending_moves = tracker.list_pending_moves();
        let totals = moves.get_totals();
        let (evicted, surging) = (totals.evicted + self.sender.resumed_eviction_count, self.sender.surges.count());
        Request::Finish(Totals { evicted, surging, ..totals })
    }
}
