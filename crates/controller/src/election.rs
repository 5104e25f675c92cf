//! Leader election on a Lease, by the rules of client-go.
//!
//! Wall clocks are not compared: a Lease expires when this process has observed no change for its duration.

use crate::{Api, Error, Monitor};
use http::Method;
use k8s_openapi::{
    api::coordination::v1::Lease,
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use kube::Config;
use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};
use tokio::{
    runtime::Builder,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{error, info, warn};

/// Candidates wait up to this many extra retry periods, so that their requests are not synchronized.
const JITTER_FACTOR: f64 = 1.2;
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// The settings of leader election.
#[derive(Clone, Debug)]
pub struct Election {
    /// The Lease's namespace.
    pub namespace: String,
    /// The Lease's name.
    pub name: String,
    /// How long a Lease must be unchanged before another candidate takes it.
    pub lease_duration: Duration,
    /// How long the leader may fail to renew before it stops.
    pub renew_deadline: Duration,
    /// The interval between attempts to acquire or renew.
    pub retry_period: Duration,
}

impl Election {
    /// Checks that the durations are consistent.
    pub fn check(&self) -> Result<(), &'static str> {
        // The Lease holds whole seconds.
        if Duration::from_secs(self.lease_duration.as_secs()) <= self.renew_deadline {
            Err("--leader-elect-lease-duration must be longer than --leader-elect-renew-deadline")
        } else if self.retry_period.is_zero() || self.renew_deadline <= self.retry_period.mul_f64(JITTER_FACTOR) {
            Err("--leader-elect-retry-period must be above 0, and --leader-elect-renew-deadline over 1.2 times as long")
        } else {
            Ok(())
        }
    }
}

/// The period during which this process may evict. Clones share their state.
#[derive(Clone)]
pub(crate) struct LeadershipGuard {
    /// Cancelled at shutdown, and when leadership is lost.
    pub(crate) over: CancellationToken,
    /// `None` without an election.
    deadline: Arc<Mutex<Option<Instant>>>,
}

impl LeadershipGuard {
    pub(crate) fn new(stop: &CancellationToken, deadline: Option<Instant>) -> Self {
        Self { over: stop.child_token(), deadline: Arc::new(Mutex::new(deadline)) }
    }

    /// Also checks the deadline, since a suspended process resumes before its timers have fired.
    pub(crate) fn is_over(&self) -> bool {
        self.over.is_cancelled() || self.has_expired()
    }

    /// Whether another process may be the leader by now.
    pub(crate) fn has_expired(&self) -> bool {
        self.lock_deadline().is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn get_unexpired_deadline(&self) -> Option<Instant> {
        self.lock_deadline().filter(|&deadline| Instant::now() < deadline)
    }

    /// Does nothing after expiry. The check holds the lock, so no thread sees an expired guard become valid again.
    fn set_deadline(&self, new_deadline: Instant) {
        let mut deadline = self.lock_deadline();
        if deadline.is_some_and(|deadline| Instant::now() < deadline) {
            *deadline = Some(new_deadline);
        }
    }

    fn lock_deadline(&self) -> MutexGuard<'_, Option<Instant>> {
        self.deadline.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The thread that renews the Lease. Dropping this stops it without waiting.
pub(crate) struct RenewalThread {
    stop: DropGuard,
    finished: CancellationToken,
}

impl RenewalThread {
    /// Waits until the thread sends no more requests, so that it cannot reacquire a released Lease.
    pub(crate) async fn stop(self) {
        drop(self.stop);
        self.finished.cancelled().await;
    }
}

/// The Lease as last read or written.
#[derive(Clone)]
struct ObservedLease {
    lease: Lease,
    /// When this process first observed the current spec.
    changed_at: Instant,
}

impl ObservedLease {
    fn get_holder(&self) -> Option<&str> {
        self.lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
    }

    /// Whether the Lease has a holder and has not expired.
    fn is_held(&self) -> bool {
        let seconds = self.lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
        self.get_holder().is_some() && self.changed_at.elapsed() < Duration::from_secs(seconds.unwrap_or(0))
    }
}

pub(crate) struct Elector {
    api: Api,
    election: Election,
    identity: String,
    observed: Option<ObservedLease>,
}

impl Elector {
    pub(crate) fn new(api: &Api, election: Election) -> Self {
        let identity = format!("{}_{:032x}", std::env::var("HOSTNAME").unwrap_or_default(), fastrand::u128(..));
        Self { api: api.clone(), election, identity, observed: None }
    }

    /// Returns the first renew deadline. If `retries_errors` is true, errors are logged instead of returned.
    pub(crate) async fn acquire(&mut self, monitor: &Monitor, retries_errors: bool) -> Result<Instant, Error> {
        info!(lease = self.format_lease_name(), identity = self.identity, "Attempting to acquire the leader lease");
        loop {
            let deadline = Instant::now() + self.election.renew_deadline;
            match self.try_acquire_or_renew().await {
                Ok(true) if Instant::now() < deadline => {
                    info!(lease = self.format_lease_name(), "Successfully acquired lease");
                    return Ok(deadline);
                }
                Ok(_) => {}
                Err(error) if retries_errors => error!(err = %error, "Cannot take part in the leader election"),
                Err(error) => return Err(error),
            }
            let delay = self.election.retry_period.mul_f64(1.0 + JITTER_FACTOR * fastrand::f64());
            monitor.beat(delay);
            sleep(delay).await;
        }
    }

    /// Renews the Lease on a thread with its own runtime and client, because planning blocks the calling thread.
    ///
    /// The thread cancels `leadership` when it ends. It outlasts a shutdown signal, since writes may be in flight.
    pub(crate) fn start_renewal(&self, leadership: &LeadershipGuard) -> Result<RenewalThread, Error> {
        let convert_error = |error| Error::Config(format!("cannot start the lease renewal thread: {error}"));
        let (config, leadership, lease_name) =
            (self.api.config().clone(), leadership.clone(), self.format_lease_name());
        let (election, identity, observed) = (self.election.clone(), self.identity.clone(), self.observed.clone());
        let (stop, finished) = (CancellationToken::new(), CancellationToken::new());
        let renewal = RenewalThread { stop: stop.clone().drop_guard(), finished: finished.clone() };
        let runtime = Builder::new_current_thread().enable_all().build().map_err(convert_error)?;
        let renew = move || {
            let _cancel_on_exit = (leadership.over.clone().drop_guard(), finished.drop_guard());
            runtime.block_on(stop.run_until_cancelled(async {
                if let Some(api) = connect_before_expiry(&config, election.retry_period, &leadership).await {
                    Self { api, election, identity, observed }.renew_until_lost(&leadership).await;
                }
            }));
            // Dropping the runtime would wait for a blocked DNS lookup.
            runtime.shutdown_background();
            if leadership.has_expired() {
                warn!(lease = lease_name, "Leader lost; nothing is evicted until the lease is acquired again");
            }
        };
        thread::Builder::new().name("lease-renewal".to_owned()).spawn(renew).map_err(convert_error)?;
        Ok(renewal)
    }

    /// Returns when no renewal has succeeded within `renew_deadline`, or another process holds the Lease.
    async fn renew_until_lost(&mut self, leadership: &LeadershipGuard) {
        let Election { renew_deadline, retry_period, .. } = self.election;
        while let Some(deadline) = leadership.get_unexpired_deadline() {
            sleep_until(deadline.min(Instant::now() + retry_period)).await;
            let started_at = Instant::now();
            match timeout_at(deadline.min(started_at + renew_deadline / 2), self.try_acquire_or_renew()).await {
                Ok(Ok(true)) => leadership.set_deadline(started_at + renew_deadline),
                Ok(Ok(false)) if !self.is_holder() => leadership.set_deadline(started_at),
                Ok(Err(error)) => warn!(err = %error, "Cannot renew the leader lease"),
                _ => {}
            }
        }
    }

    /// Clears the holder, so that another candidate can acquire the Lease immediately.
    pub(crate) async fn release(&mut self) {
        let release = async {
            self.read_lease().await?;
            let Some(ObservedLease { mut lease, .. }) = self.observed.clone().filter(|_| self.is_holder()) else {
                return Ok(());
            };
            let spec = lease.spec.get_or_insert_default();
            spec.holder_identity = Some(String::new());
            spec.lease_duration_seconds = Some(1);
            self.write(lease).await
        };
        if let Ok(Err(error)) = timeout(RELEASE_TIMEOUT, release).await {
            warn!(err = %error, "Cannot release the leader lease");
        }
    }

    /// Returns whether the Lease was acquired or renewed.
    async fn try_acquire_or_renew(&mut self) -> Result<bool, Error> {
        self.read_lease().await?;
        let mut lease =
            self.observed.as_ref().map_or_else(|| self.build_empty_lease(), |observed| observed.lease.clone());
        let (spec, now) = (lease.spec.get_or_insert_default(), MicroTime(jiff::Timestamp::now()));
        if !self.is_holder() {
            if self.observed.as_ref().is_some_and(ObservedLease::is_held) {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.unwrap_or(0).saturating_add(self.observed.is_some().into()));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.election.lease_duration.as_secs().try_into().unwrap_or(i32::MAX));
        match self.write(lease).await {
            Err(error) if error.code() == Some(409) => Ok(false),
            other => other.map(|()| true),
        }
    }

    async fn read_lease(&mut self) -> Result<(), Error> {
        let path = format!("{}/{}", self.build_collection_path(), self.election.name);
        match self.api.get("get leases.coordination.k8s.io", &path).await {
            Err(error) if error.code() == Some(404) => self.observed = None,
            answer => self.record_lease(answer?),
        }
        Ok(())
    }

    /// Sends the observed resourceVersion, so a concurrent write causes a 409.
    async fn write(&mut self, lease: Lease) -> Result<(), Error> {
        let (verb, method, path) = match self.observed {
            Some(_) => ("update", Method::PUT, format!("{}/{}", self.build_collection_path(), self.election.name)),
            None => ("create", Method::POST, self.build_collection_path()),
        };
        let stored = self.api.write(&format!("{verb} leases.coordination.k8s.io"), method, &path, &lease).await?;
        self.record_lease(stored);
        Ok(())
    }

    fn record_lease(&mut self, lease: Lease) {
        let unchanged = self.observed.take().filter(|observed| observed.lease.spec == lease.spec);
        let changed_at = unchanged.map_or_else(Instant::now, |observed| observed.changed_at);
        self.observed = Some(ObservedLease { lease, changed_at });
    }

    fn is_holder(&self) -> bool {
        self.observed.as_ref().and_then(ObservedLease::get_holder) == Some(&self.identity)
    }

    fn build_empty_lease(&self) -> Lease {
        Lease { metadata: ObjectMeta { name: Some(self.election.name.clone()), ..Default::default() }, spec: None }
    }

    fn format_lease_name(&self) -> String {
        format!("{}/{}", self.election.namespace, self.election.name)
    }

    fn build_collection_path(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.election.namespace)
    }
}

/// Retries because creating a client runs the credential plugin, which may fail transiently.
async fn connect_before_expiry(config: &Config, retry_period: Duration, leadership: &LeadershipGuard) -> Option<Api> {
    loop {
        let deadline = leadership.get_unexpired_deadline()?;
        match Api::from_config(config.clone()) {
            Ok(api) => return Some(api),
            Err(error) => warn!(err = %error, "Cannot renew the leader lease"),
        }
        sleep_until(deadline.min(Instant::now() + retry_period)).await;
    }
}
