//! Evictions that a webhook has refused in order to move the pod in its own way, as KubeVirt's does.

use crate::metrics::Metrics;
use cluster::{Cluster, Phase};
use executor::find_current;
use foldhash::HashSet;
use planner::Eviction;
use std::time::Duration;
use tokio::time::Instant;

/// A pod that has not said by now that it is leaving may be asked again.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Requests(Vec<Request>);

struct Request {
    eviction: Eviction,
    /// None once the pod has said that it is leaving.
    unacknowledged_since: Option<Instant>,
}

impl Requests {
    pub(crate) fn add(&mut self, eviction: Eviction) {
        self.0.push(Request { eviction, unacknowledged_since: Some(Instant::now()) });
    }

    /// Drops the requests that have ended, and gives the UIDs of the other pods.
    pub(crate) fn review(&mut self, cluster: &Cluster, metrics: &Metrics) -> HashSet<Box<str>> {
        self.0.retain_mut(|request| {
            let Eviction { pod: asked, origin, .. } = &request.eviction;
            let result = match find_current(cluster, asked) {
                Some(pod) if pod.status.phase == Phase::Failed => "error",
                Some(pod) if pod.is_active() => {
                    if pod.instance.as_ref().is_some_and(|instance| instance.eviction_in_progress) {
                        request.unacknowledged_since = None;
                        return true;
                    } else if request
                        .unacknowledged_since
                        .is_some_and(|since| since.elapsed() < ACKNOWLEDGEMENT_TIMEOUT)
                    {
                        return true;
                    }
                    "error"
                }
                _ => "success",
            };
            metrics.count_eviction(result, origin, asked);
            false
        });
        self.0.iter().map(|request| request.eviction.pod.uid.clone()).collect()
    }
}
