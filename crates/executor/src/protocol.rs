//! What the executor asks of its driver, and what the driver reports.

use crate::surge::SurgeStep;
use cluster::{Pod, Workload};
use planner::{Command, Eviction, Plan, RecordedSize, StrategyRef, TaintAddition, TaintRemoval};
use std::{sync::Arc, time::Duration};

/// The driver's next step. Where a request names an event, that must be reported before the next poll.
#[derive(Debug)]
pub enum Request {
    /// Build the cycle's plan with the executor's disruptions: [`Event::Planned`].
    Plan,
    /// Validate these commands with the executor's disruptions: [`Event::Validated`].
    Validate(Vec<Command>),
    /// Remove the taints that the plan counts as gone.
    RemoveTaints(Vec<TaintRemoval>),
    /// Add one taint, and wait until the cache shows it: [`Event::TaintFailed`] on failure.
    AddTaint(TaintAddition, StrategyRef),
    /// Remove every taint that is due now.
    RemoveDueTaints,
    /// Wait until the rate limit allows a write, take up to this many permits, and then wait until the cache is
    /// current: [`Event::PermitsAcquired`]. For 0, only wait for the cache.
    AcquirePermits(usize),
    /// Store the size of a workload that has none to read, which is in the history: [`Event::SizeRecorded`].
    RecordSize {
        /// The workload.
        workload: Workload,
        /// Its size, as counted.
        size: RecordedSize,
        /// How many active pods it will have after the next eviction.
        remaining_count: u32,
    },
    /// Send these evictions concurrently: [`Event::Replied`].
    Evict {
        /// The evictions.
        batch: Vec<Eviction>,
        /// A throttled eviction will not be retried, so it is a failure.
        is_last_attempt: bool,
    },
    /// Patch a pod, and wait until the cache shows that: [`Event::Patched`].
    PatchPod(SurgeStep),
    /// Wait at least this long, and then until the cache is current.
    Wait(Duration),
    /// Store the history.
    SaveState,
    /// Store the history. The cycle is over.
    Finish(Totals),
}

/// The result of a request, or a change outside.
#[derive(Debug)]
pub enum Event {
    /// The cycle's plan.
    Planned(Plan),
    /// The evictions that are still valid, in sending order.
    Validated(Vec<Eviction>),
    /// The taint could not be added.
    TaintFailed,
    /// How many writes the rate limit has granted.
    PermitsAcquired(usize),
    /// What became of the size.
    SizeRecorded(Workload, SizeRecord),
    /// One result for each eviction of the batch, in any order.
    Replied(Vec<(Eviction, EvictionResult)>),
    /// The result of a step. A failure is classified like that of an eviction.
    Patched(SurgeStep, Result<(), EvictionResult>),
    /// A cached pod, before and after.
    PodChanged(Option<Arc<Pod>>, Option<Arc<Pod>>),
    /// An object has changed that may affect any decision, such as a node's taints.
    StructureChanged,
    /// An object has changed that may affect a prediction.
    DetailsChanged,
    /// The process is stopping, or has lost the Lease or the API server. No more evictions are sent.
    Interrupted,
}

/// The result of [`Request::RecordSize`].
#[derive(Debug)]
pub enum SizeRecord {
    /// It is stored for the whole cycle.
    Stored,
    /// It is stored for the next eviction only.
    StoredOnce,
    /// An earlier run stored a larger size, which is now in the history.
    Superseded,
    /// It cannot be stored, for this reason.
    Failed(String),
}

/// What the API server did with an eviction.
#[derive(Clone, Debug)]
pub enum EvictionResult {
    /// It accepted it.
    Evicted,
    /// A webhook has begun to migrate the pod.
    InBackground,
    /// A PodDisruptionBudget or an admission controller denied it.
    Denied,
    /// The pod is already deleted.
    Vanished,
    /// It was not sent, because the pod that was to keep the workload available is not.
    PeerUnavailable(Arc<Pod>),
    /// It may be retried after this delay.
    Throttled(Duration),
    /// RBAC denies evictions in the pod's namespace.
    Forbidden,
    /// It was rejected for another reason.
    Failed,
    /// The pod may have been evicted.
    Unknown {
        /// No response came at all.
        is_unreachable: bool,
    },
}

/// What a cycle did.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    /// Accepted evictions.
    pub evicted: usize,
    /// Migrations that were begun.
    pub in_background: usize,
    /// Surges that a later cycle has to finish.
    pub surging: usize,
    /// Pods that a strategy proposed and that stay.
    pub held: usize,
}
