//! Sends batches of evictions, with their log lines, metrics and Events.

use super::{context::CycleContext, log};
use crate::{
    Error, Progress,
    evictor::{self, Reply},
    now,
    runtime::ReadBatching,
    surges,
    traces::Trace,
};
use cluster::Pod;
use executor::{EvictionResult, SurgeStep, find_current};
use futures_util::future::join_all;
use planner::Eviction;
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::time::Instant;
use tracing::{error, info, warn};

/// A cycle ends when its cache has not been current for this long.
pub(super) const CACHE_SYNC_TIMEOUT: Duration = Duration::from_secs(60);
/// If one of our own evictions is not observed through the watch by now, the watch is behind.
const OBSERVATION_TIMEOUT: Duration = Duration::from_secs(1);
const OBSERVATION_POLL_INTERVAL: Duration = Duration::from_millis(50);
const READ_DELAY_PER_REQUEST: Duration = Duration::from_micros(500);

#[derive(Default)]
pub(super) struct EvictionClient {
    /// The evicted pods that the cache still shows as running, each with the time of its eviction.
    unobserved: VecDeque<(Arc<Pod>, Instant)>,
    failure_count: usize,
    first_failure: Option<Error>,
    has_logged_event_failure: bool,
}

impl EvictionClient {
    pub(super) fn into_result(self) -> Result<(), Error> {
        self.first_failure
            .map_or(Ok(()), |first| Err(Error::Evictions { count: self.failure_count, first: Box::new(first) }))
    }

    /// Waits until the cache is current, and the watch has shown every eviction that is not recent.
    pub(super) async fn wait_until_observed(&mut self, context: &CycleContext<'_>) -> Result<(), Error> {
        let start = Instant::now();
        loop {
            context.wait_for_cache_sync(CACHE_SYNC_TIMEOUT).await?;
            let is_behind = {
                let cache = context.informers.cache();
                // A webhook may accept an eviction and keep the pod, so a watch that has passed its time is enough.
                self.unobserved.retain(|(pod, sent)| {
                    find_current(&cache.cluster, pod).is_some_and(|pod| !pod.terminating)
                        && cache.find_stale_kind(Some(*sent + OBSERVATION_TIMEOUT)).is_some()
                });
                self.unobserved.front().is_some_and(|(_, sent)| sent.elapsed() >= OBSERVATION_TIMEOUT)
            };
            if !is_behind || context.leadership.is_over() {
                return Ok(());
            } else if start.elapsed() >= CACHE_SYNC_TIMEOUT {
                return Err(Error::Stale {
                    waited: CACHE_SYNC_TIMEOUT,
                    cause: "the watch of pods is behind".to_owned(),
                });
            }
            context.informers.wait_for_change(OBSERVATION_POLL_INTERVAL).await;
        }
    }

    pub(super) async fn send_batch(
        &mut self,
        context: &mut CycleContext<'_>,
        trace: &Trace,
        batch: Vec<Eviction>,
        is_last_attempt: bool,
    ) -> Vec<(Eviction, EvictionResult)> {
        let (api, grace_period_seconds) = (context.api, context.policy.grace_period_seconds);
        let evict = async |eviction| {
            let start = Instant::now();
            expect_replacement(context, eviction);
            let reply = evictor::evict(api, eviction, grace_period_seconds).await;
            if !matches!(reply, Reply::Evicted | Reply::Unknown(_)) {
                context.informers.monitor().nominations().withdraw(Some(&eviction.pod));
            }
            (reply, start.elapsed())
        };
        let replies = run_concurrently(batch.iter().map(evict)).await;

        let (mut results, mut events) = (Vec::new(), Vec::new());
        for (eviction, (reply, duration)) in batch.iter().zip(replies) {
            trace.eviction(eviction, duration, reply.get_error().map(Error::to_string));
            let (result, error) = self.report_reply(context, eviction, reply, is_last_attempt);
            if let Some(error) = &error {
                log::log_failure(eviction, error);
                context.metrics().count_eviction("error", &eviction.origin, &eviction.pod);
                if !matches!(result, EvictionResult::Denied) {
                    self.record_failure(error);
                }
            }
            let needs_failure_event =
                context.policy.failure_events && error.as_ref().is_some_and(|error| error.code().is_some());
            if needs_failure_event || matches!(result, EvictionResult::Evicted) {
                events.push((eviction, error));
            }
            results.push(result);
        }
        self.record_events(context, &events).await;
        batch.into_iter().zip(results).collect()
    }

    fn record_failure(&mut self, error: &Error) {
        self.failure_count += 1;
        self.first_failure.get_or_insert_with(|| error.clone());
    }

    pub(super) async fn send_surge_step(
        &mut self,
        context: &CycleContext<'_>,
        step: &SurgeStep,
    ) -> Result<(), EvictionResult> {
        if let SurgeStep::Release { eviction, .. } = step {
            expect_replacement(context, eviction);
        }
        let Err(error) = surges::send_step(context.informers, step).await else {
            if let SurgeStep::Release { eviction, .. } = step {
                (context.report_progress)(Progress::Released(eviction));
            }
            return Ok(());
        };
        context.informers.monitor().nominations().withdraw(Some(step.pod()));
        if surges::is_obsolete(&error) {
            return Err(EvictionResult::Vanished);
        } else if let Some(delay) = error.retry_after() {
            return Err(EvictionResult::Throttled(delay));
        }
        error!(err = %error, pod = %step.pod().key, "Failed to patch a pod for a surge");
        self.record_failure(&error);
        Err(match error.code() {
            Some(..500) => EvictionResult::Failed,
            _ => EvictionResult::Unknown { is_unreachable: error.is_connection_failure() },
        })
    }

    /// Reports a reply that is no error. Returns the executor's view of it, and the error if it is one.
    fn report_reply(
        &mut self,
        context: &mut CycleContext,
        eviction: &Eviction,
        reply: Reply,
        is_last_attempt: bool,
    ) -> (EvictionResult, Option<Error>) {
        let (Eviction { pod, origin, .. }, metrics) = (eviction, context.metrics());
        let is_unreachable = reply.is_server_failure();
        let background = context.background.as_mut().filter(|_| pod.template.flags.evicts_in_background);
        match (reply, background) {
            (Reply::Evicted, _) => {
                log::log_eviction("Evicted pod", eviction);
                metrics.count_eviction("success", origin, pod);
                (context.report_progress)(Progress::Evicted(eviction));
                self.unobserved.push_back((pod.clone(), Instant::now()));
                (EvictionResult::Evicted, None)
            }
            (Reply::InBackground(_), Some(requests)) => {
                metrics.count_eviction("background", origin, pod);
                log::log_eviction("Eviction in background assumed", eviction);
                requests.add(eviction.clone());
                (EvictionResult::InBackground, None)
            }
            (Reply::Vanished(error), _) => {
                info!(pod = %pod.key, err = %error, "The pod is already deleted");
                (EvictionResult::Vanished, None)
            }
            (Reply::PeerUnavailable(peer), _) => {
                log::log_deferral(&pod.key, origin, &format!("{} is no longer available", peer.key));
                (EvictionResult::PeerUnavailable(peer), None)
            }
            (Reply::NotMigratable, _) => {
                log::log_deferral(&pod.key, origin, "an eviction would stop it instead of migrating it");
                (EvictionResult::Denied, None)
            }
            (Reply::InBackground(error) | Reply::Denied(error), _) => (EvictionResult::Denied, Some(error)),
            (Reply::Throttled(error, delay), _) => (EvictionResult::Throttled(delay), is_last_attempt.then_some(error)),
            (Reply::Failed(error @ Error::Forbidden { .. }), _) => (EvictionResult::Forbidden, Some(error)),
            (Reply::Failed(error), _) => (EvictionResult::Failed, Some(error)),
            (Reply::Unknown(error), _) => (EvictionResult::Unknown { is_unreachable }, Some(error)),
        }
    }

    /// The Events are written before the next eviction, so that there is never a backlog to flush.
    async fn record_events(&mut self, context: &CycleContext<'_>, events: &[(&Eviction, Option<Error>)]) {
        let record = async |(eviction, failure): &(&Eviction, Option<Error>)| {
            context.leadership.over.run_until_cancelled(context.api.acquire_write_permit()).await;
            let result = evictor::record_event(context.api, eviction, failure.as_ref()).await;
            result.err().map(|error| (eviction.pod.clone(), error))
        };
        if let Some((pod, error)) = run_concurrently(events.iter().map(record)).await.into_iter().flatten().next()
            && !std::mem::replace(&mut self.has_logged_event_failure, true)
        {
            warn!(pod = %pod.key, err = %error, "Failed to create an Event");
        }
    }
}

fn expect_replacement(context: &CycleContext, Eviction { pod, destination, .. }: &Eviction) {
    if let Some(destination) = destination.as_ref().filter(|destination| destination.is_nominated) {
        context.informers.monitor().nominations().expect_replacement(pod.clone(), destination.node.clone(), now());
    }
}

async fn run_concurrently<F: Future>(requests: impl ExactSizeIterator<Item = F>) -> Vec<F::Output> {
    let _read_batching =
        (requests.len() > 1).then(|| ReadBatching::begin(READ_DELAY_PER_REQUEST * requests.len() as u32));
    join_all(requests).await
}
