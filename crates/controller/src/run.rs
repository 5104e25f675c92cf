//! The life of the process: one cycle, or a loop, as the leader if there is an election.

use crate::{
    Api, Election, Error, Monitor,
    background::Requests,
    cycle::{self, CycleContext},
    election::{Elector, LeadershipGuard},
    informers::Informers,
    node_groups::read_node_groups,
    nomination::{gates, routing::set_leader_label},
    now,
    state::State,
    surges,
    taints::TaintManager,
    traces::Trace,
    usage::Meter,
};
use cluster::{ManagedTaint, Surge};
use planner::Samples;
use policy::{Policy, StrategyConfig};
use std::{path::PathBuf, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

/// How long a cycle waits for the server before it begins.
const CACHE_SYNC_TIMEOUT: Duration = Duration::from_secs(10);
/// A cycle that could not begin is tried again after this long, whatever the interval.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// Between cycles, taints and surges are checked this often, so that none outlasts its purpose for long.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// The settings of a run.
pub struct Options {
    /// In a loop, it is read again before each cycle.
    pub policy_file: PathBuf,
    /// None runs one cycle.
    pub interval: Option<Duration>,
    /// Plans and logs, and writes nothing.
    pub dry_run: bool,
    /// `NAME` or `NAMESPACE/NAME`.
    pub state_config_map: String,
    /// None without leader election.
    pub election: Option<Election>,
    /// Whether the HTTPS server runs, which serves the nomination webhook.
    pub is_serving: bool,
    /// This process's pod, which is labelled while it leads.
    pub leader_pod: Option<String>,
    /// The feature gate `EvictionsInBackground`.
    pub evictions_in_background: bool,
}

/// Runs until it is done or told to stop.
pub async fn run(
    api: Api,
    policy: Policy,
    options: Options,
    monitor: Arc<Monitor>,
    stop: CancellationToken,
) -> Result<(), Error> {
    monitor.metrics.policy_valid.set(1);
    monitor.metrics.interval.set(options.interval.unwrap_or_default().as_secs_f64());
    let elector = options.election.clone().map(|it| Elector::new(&api, it));
    let background = options.evictions_in_background.then(Requests::default);
    let informers = Informers::new(&api, monitor.clone());
    let (state, (meter, notice, policy_error)) = (State::new(&api, &options.state_config_map), Default::default());
    let (gate_informers, is_dry_run) = (informers.share(), options.dry_run);
    informers.cache_mut().gate_monitor = (!is_dry_run).then(|| monitor.clone());
    let controller = Controller { policy, options, informers, meter, background, state, notice, policy_error };
    tokio::select! {
        result = run_terms(controller, elector, &monitor, stop) => result,
        () = gates::run_gate_removal(&gate_informers) => Ok(()),
    }
}

/// Runs the controller whenever this process is the leader.
async fn run_terms(
    mut controller: Controller,
    elector: Option<Elector>,
    monitor: &Monitor,
    stop: CancellationToken,
) -> Result<(), Error> {
    let loops = controller.options.interval.is_some();
    let Some(mut elector) = elector else { return controller.run_as_leader(&LeadershipGuard::new(&stop, None)).await };

    loop {
        // A standby keeps its caches in sync, so that it is ready and can take over at once.
        controller.informers.set_busy(false);
        stop.run_until_cancelled(controller.update_leader_label(false)).await;
        let needs = controller.policy.get_watched_kinds(&controller.informers.cache().cluster);
        controller.informers.watch_kinds(needs);
        let Some(until) = stop.run_until_cancelled(elector.acquire(monitor, loops)).await.transpose()? else {
            return Ok(());
        };
        let leadership = LeadershipGuard::new(&stop, Some(until));
        let renewal = elector.start_renewal(&leadership)?;
        let result = controller.run_as_leader(&leadership).await;
        renewal.stop().await;
        if !leadership.has_expired() {
            elector.release().await;
            return result;
        } else if !loops {
            return result.and(Err(Error::LeaseLost));
        }
    }
}

struct Controller {
    policy: Policy,
    options: Options,
    informers: Informers,
    meter: Meter,
    background: Option<Requests>,
    state: State,
    /// The last notices about missing RBAC permissions and fallbacks.
    notice: Vec<String>,
    /// The last error in the policy file.
    policy_error: Option<String>,
}

impl Controller {
    async fn run_as_leader(&mut self, leadership: &LeadershipGuard) -> Result<(), Error> {
        self.informers.monitor().metrics.leader.set(1);
        self.informers.monitor().nominations().owner = Some((*self.state.owner()).into());
        self.informers.monitor().nomination_changed.notify_one();
        let result = match self.options.interval {
            None => self.run_cycle(leadership).await.and_then(|result| result),
            Some(interval) => {
                self.run_loop(interval, leadership).await;
                Ok(())
            }
        };
        gates::finish_nominations(&self.informers).await;
        // The process may never start again, and Kubernetes expires neither taints nor surges.
        if leadership.over.is_cancelled() && !leadership.has_expired() {
            self.remove_own_taints(leadership, "the descheduler is stopping").await;
            self.revert_own_surges().await;
        }
        self.informers.monitor().metrics.leader.set(0);
        self.meter = Meter::default();
        result
    }

    /// Returns false if the webhook's Service may not select this process.
    async fn update_leader_label(&self, is_leader: bool) -> bool {
        match self.options.leader_pod.as_ref().filter(|_| !self.options.dry_run) {
            Some(pod) => set_leader_label(self.informers.api(), pod, is_leader).await,
            None => true,
        }
    }

    /// Returns what keeps the policy's nominations from being used.
    async fn find_nomination_obstacle(&self, is_patch_denied: bool) -> Option<&'static str> {
        if !self.policy.nominates_destinations {
            None
        } else if self.options.interval.is_none() || !self.options.is_serving {
            Some("it needs --descheduling-interval and a --secure-port")
        } else if is_patch_denied || !self.update_leader_label(true).await {
            Some("it needs the permission to patch pods")
        } else {
            self.informers
                .monitor()
                .nominations()
                .is_in_fallback(now())
                .then_some("recent nominations were not honoured")
        }
    }

    async fn run_loop(&mut self, interval: Duration, leadership: &LeadershipGuard) {
        while !leadership.is_over() {
            // Also before the first, since a standby may have waited for weeks.
            self.reload_policy();
            self.meter.start_sampling(self.informers.api(), &self.policy);
            let began = Instant::now();
            let next = match self.run_cycle(leadership).await {
                Ok(result) => {
                    result.unwrap_or_else(|error| error!(err = %error, "The cycle failed"));
                    began + interval
                }
                Err(error) => {
                    error!(err = %error, "Cannot begin a cycle");
                    Instant::now() + RETRY_AFTER
                }
            };
            self.wait_for_next_cycle(next, leadership).await;
        }
    }

    /// The outer error means that no cycle could begin.
    async fn run_cycle(&mut self, leadership: &LeadershipGuard) -> Result<Result<(), Error>, Error> {
        let prepare = async {
            self.prepare().await?;
            Ok(self.meter.measure(self.informers.api(), &self.policy).await)
        };
        let prepared = leadership.over.run_until_cancelled(prepare).await.transpose();
        let prepared = prepared.inspect_err(|_: &Error| self.informers.monitor().metrics.count_cycle(None, false))?;
        let Some(measured) = prepared.filter(|_| !leadership.is_over()) else { return Ok(Ok(())) };
        measured.errors.iter().for_each(|error| error!(err = %error, "Cannot measure usage"));

        let (began, dry_run) = (Instant::now(), self.options.dry_run);
        self.informers.set_usage(measured.nodes, measured.pods);
        if dry_run || !self.policy.taints_nodes() {
            self.remove_own_taints(leadership, "no strategy that taints nodes is enabled").await;
        }
        if dry_run && let Some(pod) = self.informers.cache().cluster.list_released_pods().next() {
            warn!(pod = %pod.key, "A dry run finishes no surge: revert it with `descheduler cleanup --all`");
        }
        let context = self.context(&measured.samples, leadership);
        let trace = Trace::begin();
        let (totals, result) =
            if dry_run { (cycle::run_dry(context, &trace), Ok(())) } else { cycle::run(context, &trace).await };
        self.informers.set_usage(Default::default(), Default::default());

        let has_lost_connection = result.as_ref().is_err_and(Error::is_connection_failure);
        let result = result.and(measured.errors.into_iter().next().map_or(Ok(()), Err));
        let (metrics, history) = (&self.informers.monitor().metrics, &self.state.history);
        metrics.count_cycle(Some(began.elapsed()), result.is_ok());
        metrics.moves_paused.set(history.pause.and_then(|pause| pause.get_time_left(now())).is_some().into());
        metrics.circuit_breaker_open.set(history.circuit_breaker.is_open(now()).into());
        metrics.tainted_nodes.set(self.count_tainted_nodes() as i64);
        let result = match result {
            // A Job that retries would meet the same error, and spend the eviction limits again on each attempt.
            Err(error) if totals.evicted + totals.in_background + totals.surging > 0 && !has_lost_connection => {
                error!(err = %error, "The cycle failed");
                Ok(())
            }
            result => result,
        };
        cycle::log_totals(totals);
        Ok(result)
    }

    fn context<'a>(&'a mut self, samples: &'a Samples, leadership: &'a LeadershipGuard) -> CycleContext<'a> {
        let Self { informers, policy, state, background, .. } = self;
        let (api, background) = (informers.api(), background.as_mut());
        CycleContext {
            api,
            informers,
            policy,
            samples,
            state,
            background,
            leadership,
            plans_moves: true,
            report_progress: &|_| {},
        }
    }

    async fn revert_own_surges(&self) {
        let owner = self.state.owner();
        let is_own = |surge: &Surge| !self.options.dry_run && owner == *surge.owner;
        if let Err(error) = surges::revert_surges(&self.informers, is_own).await {
            error!(err = %error, "Released pods remain: restore them with `descheduler cleanup --all`");
        }
    }

    /// Finishes or reverts the surges that are due, which must not wait for a long interval to pass.
    async fn advance_surges(&mut self, leadership: &LeadershipGuard) -> Result<(), Error> {
        self.informers.set_busy(true);
        self.informers.wait_for_cache_sync(CACHE_SYNC_TIMEOUT).await?;
        let (policy, samples) = (Policy { replacement_timeout: Duration::ZERO, ..self.policy.clone() }, Samples::new());
        let context = CycleContext { policy: &policy, plans_moves: false, ..self.context(&samples, leadership) };
        cycle::run(context, &Trace::begin()).await.1
    }

    /// Reports the taints that it cannot remove. That fails no cycle, since only an operator can resolve it.
    async fn remove_own_taints(&self, leadership: &LeadershipGuard, reason: &str) {
        let taint_manager = TaintManager {
            api: self.informers.api(),
            informers: &self.informers,
            owner: self.state.owner(),
            stop: &leadership.over,
        };
        let is_removable = |taint: &ManagedTaint| taint.owner == taint_manager.owner || taint.until <= now();
        let result = match self.options.dry_run {
            true => Err("a dry run does not write".to_owned()),
            false => taint_manager.remove_taints(is_removable, reason).await.map_err(|error| error.to_string()),
        };
        let nodes = taint_manager.list_tainted_nodes(is_removable);
        if let (Err(cause), Some(first)) = (result, nodes.first()) {
            error!(
                err = cause,
                nodeCount = nodes.len(),
                firstNode = &**first,
                "Taints of the descheduler remain: remove them with `descheduler cleanup --all`"
            );
        }
    }

    fn count_tainted_nodes(&self) -> usize {
        self.informers.cache().cluster.nodes.iter().filter(|node| node.managed_taint.is_some()).count()
    }

    async fn wait_for_next_cycle(&mut self, until: Instant, leadership: &LeadershipGuard) {
        loop {
            self.informers.set_busy(false);
            let has_taints = !self.options.dry_run && self.policy.taints_nodes() && self.count_tainted_nodes() > 0;
            let has_surges = self.informers.monitor().metrics.surges.get() > 0;
            let left = until.saturating_duration_since(Instant::now());
            let pause = if has_taints || has_surges { left.min(CHECK_INTERVAL) } else { left };
            self.informers.monitor().beat(pause);
            if leadership.over.run_until_cancelled(sleep(pause)).await.is_none() || pause == left {
                return;
            }
            if has_surges && let Err(error) = self.advance_surges(leadership).await {
                error!(err = %error, "Failed to advance a surge");
            }
            if has_taints {
                let result = self.context(&Samples::new(), leadership).remove_due_taints(&Default::default()).await;
                result.unwrap_or_else(|error| error!(err = %error, "Failed to remove a taint"));
                self.informers.monitor().metrics.tainted_nodes.set(self.count_tainted_nodes() as i64);
            }
        }
    }

    fn reload_policy(&mut self) {
        let loaded = policy::load(&self.options.policy_file).map_err(|diagnostics| diagnostics.to_string());
        self.informers.monitor().metrics.policy_valid.set(loaded.is_ok().into());
        let previous_error = std::mem::replace(&mut self.policy_error, loaded.as_ref().err().cloned());
        match loaded {
            Ok(loaded) if loaded.policy != self.policy => {
                loaded.warnings.iter().for_each(|diagnostic| warn!("{diagnostic}"));
                info!("The policy has changed, and the new one is in use");
                self.policy = loaded.policy;
            }
            Err(diagnostics) if previous_error != self.policy_error => {
                error!(
                    err = diagnostics.trim_end(),
                    "The policy file is invalid, so the last good policy stays in use"
                );
            }
            _ => {}
        }
    }

    async fn prepare(&mut self) -> Result<(), Error> {
        if self.options.dry_run && self.options.interval.is_none() {
            self.informers.list_policy_kinds(&self.policy).await?;
        } else {
            self.informers.sync_policy_kinds(&self.policy, CACHE_SYNC_TIMEOUT).await?;
        }
        let patches_pods = !self.options.dry_run && (self.policy.releases_pods() || self.policy.nominates_destinations);
        let is_patch_denied = patches_pods && !surges::may_patch_pods(self.informers.api()).await?;
        let obstacle = self.find_nomination_obstacle(is_patch_denied).await;
        self.informers.cache_mut().cluster.is_nomination_unavailable = obstacle.is_some();
        if self.policy.consolidates() {
            let node_groups = read_node_groups(self.informers.api()).await?;
            self.informers.cache_mut().cluster.node_groups = node_groups;
        }
        let fallback = obstacle.map(|obstacle| format!("nominateDestinations falls back to prediction: {obstacle}"));
        let notice = Vec::from_iter(self.informers.review_server(is_patch_denied).await.into_iter().chain(fallback));
        if notice != self.notice {
            notice.iter().for_each(|notice| warn!("{notice}"));
            self.notice = notice;
        }
        self.state.refresh().await?;
        self.state.history.remove_recovered_failures(&self.informers.cache().cluster, now());
        // Both have a fallback for a state that cannot be stored, which must be chosen before the plan is made.
        let needs_state = self.policy.enforces_availability() || self.policy.strategies().any(StrategyConfig::rotates);
        if needs_state && !self.options.dry_run {
            self.state.initialize().await;
        }
        Ok(())
    }
}
