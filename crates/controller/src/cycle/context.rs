//! What a cycle works with.

use super::log;
use crate::{
    Api, Error, Progress, background::Requests, election::LeadershipGuard, informers::Informers, metrics::Metrics, now,
    state::State, taints::TaintManager, traces::Trace,
};
use foldhash::HashSet;
use planner::{Disruptions, Input, Plan, Samples};
use policy::Policy;
use std::time::Duration;
use tokio::time::Instant;

pub(crate) struct CycleContext<'a> {
    pub(crate) api: &'a Api,
    pub(crate) informers: &'a Informers,
    pub(crate) policy: &'a Policy,
    pub(crate) samples: &'a Samples,
    pub(crate) state: &'a mut State,
    /// None unless the feature is on.
    pub(crate) background: Option<&'a mut Requests>,
    pub(crate) leadership: &'a LeadershipGuard,
    /// If false, the cycle only follows the moves of earlier ones.
    pub(crate) plans_moves: bool,
    pub(crate) report_progress: &'a dyn Fn(Progress),
}

impl<'a> CycleContext<'a> {
    pub(super) fn metrics(&self) -> &'a Metrics {
        &self.informers.monitor().metrics
    }

    pub(super) fn taint_manager(&self) -> TaintManager<'a> {
        TaintManager {
            api: self.api,
            informers: self.informers,
            owner: self.state.owner(),
            stop: &self.leadership.over,
        }
    }

    pub(super) fn with_input<T>(&self, body: impl FnOnce(Input) -> T) -> T {
        let (cache, history) = (self.informers.cache(), &self.state.history);
        body(Input { cluster: &cache.cluster, policy: self.policy, history, samples: self.samples, now: now() })
    }

    /// The plan with which a cycle begins. It is logged, timed and shown in the metrics.
    pub(super) fn build_plan(&self, disruptions: &Disruptions, trace: &Trace) -> Plan {
        let metrics = self.metrics();
        metrics.prune(&self.informers.cache().cluster);
        let mut since = Instant::now();
        let plan = self.with_input(|input| {
            planner::build_observed_plan(input, disruptions, &mut |origin| {
                let duration = std::mem::replace(&mut since, Instant::now()).elapsed();
                metrics.observe_strategy_duration(origin, duration);
                trace.strategy(origin, duration);
            })
        });
        metrics.observe_plan(&plan);
        log::log_plan(&plan);
        plan
    }

    /// Returns the UIDs of the pods whose eviction in the background is under way.
    pub(super) fn review_background_requests(&mut self) -> Option<HashSet<Box<str>>> {
        let (metrics, cache) = (self.metrics(), self.informers.cache());
        self.background.as_mut().map(|requests| requests.review(&cache.cluster, metrics))
    }

    /// Returns early if the process is told to stop.
    pub(super) async fn wait_for_cache_sync(&self, timeout: Duration) -> Result<(), Error> {
        self.leadership.over.run_until_cancelled(self.informers.wait_for_cache_sync(timeout)).await.unwrap_or(Ok(()))
    }

    pub(crate) async fn remove_due_taints(&self, disruptions: &Disruptions) -> Result<(), Error> {
        self.taint_manager()
            .remove_due_taints(&self.with_input(|input| planner::list_due_taints(input, disruptions)))
            .await
    }
}
