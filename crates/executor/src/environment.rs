//! What the driver lends to each call.

use cluster::{Cluster, Pod, Seconds};
use planner::PersistedState;
use std::{sync::Arc, time::Duration};

/// One reading of both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Timestamp {
    /// From any fixed origin. Timeouts use it, so a jump of the wall clock does not affect them.
    pub monotonic: Duration,
    /// Unix time, for what is stored or compared with objects.
    pub wall: Seconds,
}

/// The state outside the executor.
pub struct Environment<'a> {
    /// The cached objects.
    pub cluster: &'a Cluster,
    /// What is stored between cycles.
    pub history: &'a mut PersistedState,
    /// The current time.
    pub now: Timestamp,
}

/// Returns the cached version of a pod, unless it has been deleted.
pub fn find_current<'c>(cluster: &'c Cluster, pod: &Pod) -> Option<&'c Arc<Pod>> {
    cluster.pods.get(&pod.key).filter(|found| found.uid == pod.uid)
}
