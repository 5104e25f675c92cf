//! The loop between the executor and the API client.

use super::{
    context::CycleContext,
    evictions::{CACHE_SYNC_TIMEOUT, EvictionClient},
    log,
    persistence::StateWriter,
};
use crate::{Error, Progress, now, traces::Trace};
use executor::{Environment, Event, Executor, Notice, Options, Request, Timestamp, Totals};
use planner::{Disruptions, Plan};
use std::{
    ops::ControlFlow::{self, Break, Continue},
    time::Duration,
};
use tokio::time::{Instant, sleep};

/// A batch has at most as many evictions as the rate limit allows in this time.
const BATCH_INTERVAL: Duration = Duration::from_millis(20);
const MAX_BATCH_SIZE: usize = 32;

pub(crate) fn run_dry(mut context: CycleContext, trace: &Trace) -> Totals {
    let disruptions = Disruptions { background_uids: context.review_background_requests(), ..Disruptions::default() };
    let plan = context.build_plan(&disruptions, trace);
    for eviction in plan.evictions() {
        log::log_eviction(log::DRY_RUN, eviction);
        context.metrics().count_eviction("success", &eviction.origin, &eviction.pod);
    }
    context.state.history.advance_rotations(context.policy, &plan, |_| true);
    Totals { evicted: plan.evictions().count(), held: plan.held.len(), ..Totals::default() }
}

pub(crate) async fn run(mut context: CycleContext<'_>, trace: &Trace) -> (Totals, Result<(), Error>) {
    context.restore_circuit_breaker().await;
    context.informers.cache_mut().changes = Some(Default::default());
    let options = Options {
        max_batch_size: context.api.count_allowed_writes(BATCH_INTERVAL).clamp(1, MAX_BATCH_SIZE),
        owner: context.state.owner().to_string(),
        background_uids: context.review_background_requests(),
    };
    let (start, policy) = (Instant::now(), context.policy);
    let executor = with_environment(&mut context, start, |environment| Executor::new(policy, options, environment));
    let (evictions, state_writer) = Default::default();
    let mut driver =
        Driver { context, trace, start, executor, evictions, state_writer, sync_result: Ok(()), taint_result: Ok(()) };
    let mut event = None;
    let totals = loop {
        let request = driver.poll_executor(event);
        match driver.perform_request(request).await {
            Continue(result) => event = result,
            Break(totals) => break totals,
        }
    };
    driver.context.metrics().surges.set(totals.surging as i64);
    driver.context.informers.cache_mut().changes = None;
    driver.state_writer.save_state(&mut driver.context).await;
    (totals, driver.sync_result.and(driver.evictions.into_result()).and(driver.taint_result))
}

fn with_environment<T>(context: &mut CycleContext, start: Instant, body: impl FnOnce(&mut Environment) -> T) -> T {
    let (cache, now) = (context.informers.cache(), Timestamp { monotonic: start.elapsed(), wall: now() });
    body(&mut Environment { cluster: &cache.cluster, history: &mut context.state.history, now })
}

struct Driver<'a> {
    context: CycleContext<'a>,
    trace: &'a Trace,
    start: Instant,
    executor: Executor<'a>,
    evictions: EvictionClient,
    state_writer: StateWriter,
    sync_result: Result<(), Error>,
    taint_result: Result<(), Error>,
}

impl Driver<'_> {
    /// Reports the result of the last request and then the changes of the cache, and returns the next request.
    fn poll_executor(&mut self, result: Option<Event>) -> Request {
        let changes = self.context.informers.cache_mut().changes.replace(Default::default()).unwrap_or_default();
        let is_interrupted = self.context.leadership.is_over() || self.sync_result.is_err();
        let events = (result.into_iter())
            .chain(changes.pods.into_iter().map(|[old, new]| Event::PodChanged(old, new)))
            .chain(changes.structure.then_some(Event::StructureChanged))
            .chain(changes.details.then_some(Event::DetailsChanged))
            .chain(is_interrupted.then_some(Event::Interrupted));
        let request = with_environment(&mut self.context, self.start, |environment| {
            events.for_each(|event| self.executor.handle_event(event, environment));
            self.executor.poll(environment)
        });
        for notice in self.executor.take_notices() {
            self.state_writer.needs_circuit_breaker_marker |= matches!(notice, Notice::CircuitBreakerOpened(_));
            log::report_notice(&notice, self.context.metrics());
            if let Notice::Concluded(conclusion) = &notice {
                (self.context.report_progress)(Progress::Concluded(conclusion));
            }
        }
        request
    }

    async fn perform_request(&mut self, request: Request) -> ControlFlow<Totals, Option<Event>> {
        let (context, disruptions) = (&mut self.context, self.executor.disruptions());
        Continue(match request {
            Request::Finish(totals) => return Break(totals),
            Request::Plan if !context.plans_moves => Some(Event::Planned(Plan::default())),
            Request::Plan => Some(Event::Planned(context.build_plan(disruptions, self.trace))),
            Request::Validate(commands) => {
                let evictions = context.with_input(|input| planner::validate_commands(input, disruptions, &commands));
                Some(Event::Validated(evictions))
            }
            Request::RemoveTaints(removals) => {
                let result = context.taint_manager().remove_due_taints(&removals).await;
                self.record_taint_result(result);
                None
            }
            Request::AddTaint(taint, origin) => {
                let result = context.taint_manager().add_taint(&taint, origin.strategy).await;
                let event = result.is_err().then_some(Event::TaintFailed);
                self.record_taint_result(result);
                event
            }
            Request::RemoveDueTaints => {
                if !context.leadership.has_expired() {
                    let result = context.remove_due_taints(disruptions).await;
                    self.record_taint_result(result);
                }
                None
            }
            Request::AcquirePermits(max_count) => {
                let mut count = 0;
                if max_count > 0 {
                    context.leadership.over.run_until_cancelled(context.api.acquire_write_permit()).await;
                    count = 1 + (1..max_count).take_while(|_| context.api.try_acquire_write_permit()).count();
                }
                self.sync_result = self.evictions.wait_until_observed(context).await;
                Some(Event::PermitsAcquired(count))
            }
            Request::RecordSize { workload, size, remaining_count } => {
                let record = self.state_writer.record_size(context, &workload, size, remaining_count).await;
                Some(Event::SizeRecorded(workload, record))
            }
            Request::Evict { batch, is_last_attempt } => {
                Some(Event::Replied(self.evictions.send_batch(context, self.trace, batch, is_last_attempt).await))
            }
            Request::PatchPod(step) => {
                let result = self.evictions.send_surge_step(context, &step).await;
                Some(Event::Patched(step, result))
            }
            Request::Wait(duration) => {
                sleep(duration).await;
                self.sync_result = context.wait_for_cache_sync(CACHE_SYNC_TIMEOUT).await;
                None
            }
            Request::SaveState => {
                // Without a connection, the save at the end of the cycle has to do.
                if context.informers.cache().find_stale_kind(None).is_none() {
                    self.state_writer.save_state(context).await;
                }
                None
            }
        })
    }

    fn record_taint_result(&mut self, result: Result<(), Error>) {
        if self.taint_result.is_ok() {
            self.taint_result = result;
        }
    }
}
