//! `descheduler drain`: cordons nodes, and runs cycles until their pods are gone.

use crate::{
    Api, Error, Progress,
    api::{REQUEST_TIMEOUT, retry_transient},
    cycle::{self, CycleContext},
    election::LeadershipGuard,
    informers::Informers,
    json_patch::{JSON_PATCH, PatchOperation},
    now,
    state::State,
    surges,
    traces::Trace,
};
use cluster::{NamespacedName, Pod};
use planner::{DrainPlan, Hold, Input, Samples};
use policy::{Drain, Policy};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// It names the owner of a drain's surges. No ConfigMap is read or written.
const STATE_NAME: &str = "descheduler-drain";
/// The scheduler sees a cordon through its own watch, which may be slower than ours.
const CORDON_PROPAGATION_DELAY: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// As in `kubectl drain`, a denied eviction is retried after this long.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// A pod counts as blocked once it has been for this long, since a controller's status lags behind its pods.
const STATUS_DELAY: Duration = Duration::from_secs(3);

/// The settings of a drain that do not affect its plan.
pub struct DrainOptions {
    /// Whether to go on if some pod cannot move.
    pub allows_partial: bool,
    /// None waits for as long as some pod can still move.
    pub timeout: Option<Duration>,
    /// A terminating pod is ignored once it has been waited for this long.
    pub deletion_timeout: Option<Duration>,
}

/// How a drain ended.
pub enum DrainResult {
    /// No pod remains.
    Drained,
    /// Some pod cannot move, so nothing was changed.
    Refused,
    /// These pods remain.
    Incomplete {
        /// Every remaining pod.
        pods: Vec<Arc<Pod>>,
        /// Those that cannot move, with the reason.
        held: Vec<Hold>,
    },
}

/// Drains nodes. At `stop` or the timeout it reverts its surges, and leaves the nodes cordoned.
pub async fn drain_nodes(
    api: &Api,
    mut drain: Drain,
    options: &DrainOptions,
    stop: &CancellationToken,
    report_progress: &dyn Fn(Progress),
) -> Result<DrainResult, Error> {
    let (mut informers, leadership) = (Informers::new(api, Default::default()), LeadershipGuard::new(stop, None));
    let deadline = leadership.over.clone();
    let timer = options.timeout.map(|timeout| {
        tokio::task::spawn_local(async move {
            sleep(timeout).await;
            deadline.cancel();
        })
    });
    let _timer = timer.map(tokio_util::task::AbortOnDropHandle::new);
    let unresolved_policy = Policy::for_drain(&drain);
    let synced =
        leadership.over.run_until_cancelled(informers.sync_policy_kinds(&unresolved_policy, REQUEST_TIMEOUT)).await;
    synced.ok_or(Error::Drain("interrupted before the cluster was read".to_owned()))??;
    drain.resolve_nodes(&informers.cache().cluster).map_err(Error::Drain)?;
    let notice = informers.review_server(!surges::may_patch_pods(api).await?).await;

    let (policy, state) = (Policy::for_drain(&drain), State::new(api, STATE_NAME));
    let mut drainer = Drainer { informers, leadership, policy, drain, state, report_progress };
    let plan = drainer.plan_until_unblocked().await;
    report_progress(Progress::Planned(&plan, notice));
    if (!plan.plan.held.is_empty() && !options.allows_partial) || drainer.leadership.is_over() {
        return Ok(DrainResult::Refused);
    }
    drainer.cordon_nodes().await?;
    let result = drainer.move_pods(options.deletion_timeout).await;
    let owner = drainer.state.owner();
    let revert_result = surges::revert_surges(&drainer.informers, |surge| owner == *surge.owner).await;
    let pods = result.and_then(|pods| revert_result.map(|_| pods))?;
    Ok(if pods.is_empty() {
        DrainResult::Drained
    } else {
        DrainResult::Incomplete { pods, held: drainer.plan().plan.held }
    })
}

struct Drainer<'a> {
    informers: Informers,
    leadership: LeadershipGuard,
    policy: Policy,
    drain: Drain,
    state: State,
    report_progress: &'a dyn Fn(Progress),
}

impl Drainer<'_> {
    fn plan(&self) -> DrainPlan {
        let (cluster, samples) = (&self.informers.cache().cluster, &Samples::new());
        planner::plan_drain(
            Input { cluster, policy: &self.policy, history: &self.state.history, samples, now: now() },
            &self.drain,
        )
    }

    async fn plan_until_unblocked(&self) -> DrainPlan {
        let started_at = Instant::now();
        loop {
            let plan = self.plan();
            if plan.plan.held.is_empty() || started_at.elapsed() >= STATUS_DELAY || !self.wait(POLL_INTERVAL).await {
                return plan;
            }
        }
    }

    /// Returns false if the drain is interrupted.
    async fn wait(&self, duration: Duration) -> bool {
        self.leadership.over.run_until_cancelled(sleep(duration)).await.is_some()
    }

    async fn cordon_nodes(&self) -> Result<(), Error> {
        let is_cordoned = |name: &String| {
            self.informers
                .cache()
                .cluster
                .nodes
                .get(&NamespacedName::cluster_scoped(name))
                .is_none_or(|node| node.cordoned)
        };
        let (api, patch) = (
            self.informers.api(),
            [PatchOperation::Add { path: "/spec/unschedulable".to_owned(), value: true.into() }],
        );
        for name in self.drain.nodes.iter().filter(|name| !is_cordoned(name)) {
            api.acquire_write_permit().await;
            let path = format!("/api/v1/nodes/{name}");
            retry_transient(async || api.patch("patch nodes", &path, JSON_PATCH, &patch).await).await?;
            (self.report_progress)(Progress::Cordoned(name));
        }
        self.informers.wait_for_write(|| self.drain.nodes.iter().all(is_cordoned)).await;
        self.wait(CORDON_PROPAGATION_DELAY).await;
        Ok(())
    }

    /// Returns the pods that remain.
    async fn move_pods(&mut self, deletion_timeout: Option<Duration>) -> Result<Vec<Arc<Pod>>, Error> {
        let (mut reported_count, mut last_eviction_at, mut unblocked_at) = (0, Instant::now(), Instant::now());
        loop {
            self.check_cordons()?;
            let totals = self.run_cycle().await?;
            if totals.evicted > 0 {
                last_eviction_at = Instant::now();
            }
            let ignores_terminating = deletion_timeout.is_some_and(|timeout| last_eviction_at.elapsed() >= timeout);
            let is_remaining =
                |pod: &&Arc<Pod>| self.drain.includes_pod(pod) && !(ignores_terminating && pod.terminating);
            let pods: Vec<_> = self.informers.cache().cluster.pods.iter().filter(is_remaining).cloned().collect();
            let DrainPlan { plan, .. } = self.plan();
            if pods.len() > plan.held.len() || !self.state.history.pending_moves.is_empty() {
                unblocked_at = Instant::now();
            }
            if pods.is_empty() || unblocked_at.elapsed() >= STATUS_DELAY {
                return Ok(pods);
            }
            if std::mem::replace(&mut reported_count, pods.len()) != pods.len() {
                (self.report_progress)(Progress::Waiting(&pods));
            }
            let was_denied =
                totals.evicted + totals.surging == 0 && plan.evictions().any(|eviction| eviction.wave == 1);
            if !self.wait(if was_denied { RETRY_INTERVAL } else { POLL_INTERVAL }).await {
                return Ok(pods);
            }
        }
    }

    /// Without the cordon, replacements could return to the node for ever.
    fn check_cordons(&self) -> Result<(), Error> {
        let cache = self.informers.cache();
        let uncordoned =
            cache.cluster.nodes.iter().find(|node| !node.cordoned && self.drain.nodes.contains(&*node.name));
        uncordoned.map_or(Ok(()), |node| Err(Error::Drain(format!("the node {} has been uncordoned", node.name))))
    }

    async fn run_cycle(&mut self) -> Result<executor::Totals, Error> {
        let Self { informers, leadership, policy, state, report_progress, .. } = self;
        let (api, samples, report_progress) = (informers.api(), &Samples::new(), *report_progress);
        let context = CycleContext {
            api,
            informers,
            policy,
            samples,
            state,
            background: None,
            leadership,
            plans_moves: true,
            report_progress,
        };
        let (totals, result) = cycle::run(context, &Trace::begin()).await;
        result.map(|()| totals)
    }
}
