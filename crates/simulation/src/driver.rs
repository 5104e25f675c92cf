//! Performs the executor's requests on a simulated cluster.

use crate::{moves::Move, simulated_cluster::SimulatedCluster, surges::OpenSurges};
use executor::{Environment, Event, EvictionResult, Executor, Options, Request, SizeRecord, SurgeStep, Timestamp};
use planner::{Eviction, Input, MoveMethod, PersistedState, Plan};
use std::time::Duration;

/// The simulated duration of a plan or a validation. It limits how often a changing cluster is validated.
const PLANNING_DURATION: Duration = Duration::from_secs(1);
/// The simulated duration of a wait in which no replacement is created.
const IDLE_WAIT_DURATION: Duration = Duration::from_secs(1);

pub(crate) struct CycleResult {
    pub(crate) moves: Vec<Move>,
    /// How many proposed pods stayed.
    pub(crate) held_count: usize,
}

/// One cycle. The wall clock stands still during it, so cycles begin exactly one interval apart.
pub(crate) struct CycleDriver<'a, 'p> {
    input: Input<'p>,
    simulated: &'a mut SimulatedCluster<'p>,
    history: &'a mut PersistedState,
    executor: Executor<'p>,
    elapsed: Duration,
    /// The evictions whose replacements are created at the next wait.
    accepted: Vec<Eviction>,
    surges: &'a mut OpenSurges,
    moves: Vec<Move>,
}

impl<'a, 'p> CycleDriver<'a, 'p> {
    pub(crate) fn new(
        input: Input<'p>,
        simulated: &'a mut SimulatedCluster<'p>,
        history: &'a mut PersistedState,
        surges: &'a mut OpenSurges,
    ) -> Self {
        history.remove_expired(simulated.now);
        history.remove_recovered_failures(&simulated.cluster, simulated.now);
        let now = Timestamp { monotonic: Duration::ZERO, wall: simulated.now };
        let options = Options { max_batch_size: 1, owner: "simulation".to_owned(), background_uids: None };
        let executor =
            Executor::new(input.policy, options, &mut Environment { cluster: &simulated.cluster, history, now });
        Self {
            input,
            simulated,
            history,
            executor,
            elapsed: Duration::ZERO,
            accepted: Vec::new(),
            surges,
            moves: Vec::new(),
        }
    }

    /// Runs the cycle, unless `accepts_plan` rejects its plan, which is then returned.
    pub(crate) fn run(mut self, mut accepts_plan: impl FnMut(&Plan) -> bool) -> Result<CycleResult, Box<Plan>> {
        let mut events = Vec::new();
        loop {
            events = match self.poll_executor(events) {
                Request::Plan => {
                    self.elapsed += PLANNING_DURATION;
                    let plan = planner::build_observed_plan(self.get_input(), self.executor.disruptions(), &mut |_| {});
                    if !accepts_plan(&plan) {
                        return Err(Box::new(plan));
                    }
                    vec![Event::Planned(plan)]
                }
                Request::Validate(commands) => {
                    self.elapsed += PLANNING_DURATION;
                    let disruptions = self.executor.disruptions();
                    vec![Event::Validated(planner::validate_commands(self.get_input(), disruptions, &commands))]
                }
                Request::AcquirePermits(count) => vec![Event::PermitsAcquired(count)],
                Request::RecordSize { workload, .. } => vec![Event::SizeRecorded(workload, SizeRecord::Stored)],
                Request::Evict { batch, .. } => {
                    for eviction in &batch {
                        match eviction.method {
                            MoveMethod::Evict => self.accepted.push(eviction.clone()),
                            MoveMethod::Surge => self.moves.extend(self.surges.finish(self.simulated, &eviction.pod)),
                        }
                    }
                    let results = batch.into_iter().map(|eviction| (eviction, EvictionResult::Evicted));
                    vec![Event::Replied(results.collect())]
                }
                Request::PatchPod(step) => {
                    match &step {
                        SurgeStep::Release { eviction, surge, .. } => {
                            self.simulated.set_surge(&eviction.pod, Some(surge));
                            self.accepted.push(Eviction::clone(eviction));
                        }
                        SurgeStep::Update { pod, surge } => self.simulated.set_surge(pod, Some(surge)),
                        SurgeStep::Restore { pod, .. } => self.moves.extend(self.surges.revert(self.simulated, pod)),
                    }
                    vec![Event::Patched(step, Ok(()))]
                }
                Request::Wait(duration) => {
                    self.elapsed += if self.accepted.is_empty() { IDLE_WAIT_DURATION.max(duration) } else { duration };
                    self.replace_accepted_pods()
                }
                Request::AddTaint(taint, _) => {
                    self.simulated.add_taint(&taint);
                    Vec::new()
                }
                Request::RemoveTaints(removals) => {
                    self.simulated.remove_taints(&removals);
                    Vec::new()
                }
                Request::RemoveDueTaints => {
                    let events = self.replace_accepted_pods();
                    let removals = planner::list_due_taints(self.get_input(), self.executor.disruptions());
                    self.simulated.remove_taints(&removals);
                    events
                }
                Request::SaveState => Vec::new(),
                Request::Finish(totals) => {
                    self.replace_accepted_pods();
                    self.simulated.schedule_pending_pods();
                    return Ok(CycleResult { moves: self.moves, held_count: totals.held });
                }
            };
        }
    }

    fn get_input(&self) -> Input<'_> {
        Input { cluster: &self.simulated.cluster, history: self.history, now: self.simulated.now, ..self.input }
    }

    fn poll_executor(&mut self, events: Vec<Event>) -> Request {
        let now = Timestamp { monotonic: self.elapsed, wall: self.simulated.now };
        let environment = &mut Environment { cluster: &self.simulated.cluster, history: self.history, now };
        for event in events {
            self.executor.handle_event(event, environment);
        }
        let request = self.executor.poll(environment);
        // The moves and the next plan show what the notices would.
        self.executor.take_notices();
        request
    }

    fn replace_accepted_pods(&mut self) -> Vec<Event> {
        if self.accepted.is_empty() {
            return Vec::new();
        }
        let moves = self.simulated.replace_pods(std::mem::take(&mut self.accepted), false);
        let moves: Vec<_> = moves.into_iter().filter_map(|pod_move| self.surges.take_surge(pod_move)).collect();
        let get_change = |Move { eviction, .. }: &Move| {
            Event::PodChanged(Some(eviction.pod.clone()), self.simulated.cluster.pods.get(&eviction.pod.key).cloned())
        };
        let events = moves.iter().map(get_change).collect();
        self.moves.extend(moves);
        events
    }
}
