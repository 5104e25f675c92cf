//! What a plan depends on.

use crate::persisted_state::PersistedState;
use cluster::{Cluster, Pod, Seconds};
use foldhash::HashSet;
use policy::Policy;
use std::{collections::BTreeMap, sync::Arc};

/// For each Prometheus query, its value for each node.
pub type Samples = BTreeMap<String, BTreeMap<String, f64>>;

/// The input of every planner function.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The cached objects.
    pub cluster: &'a Cluster,
    /// The policy to apply.
    pub policy: &'a Policy,
    /// What earlier cycles have stored.
    pub history: &'a PersistedState,
    /// The results of the policy's Prometheus queries.
    pub samples: &'a Samples,
    /// The time against which ages, windows and backoffs are judged.
    pub now: Seconds,
}

/// Disruptions that the cached objects do not show.
#[derive(Clone, Debug, Default)]
pub struct Disruptions {
    /// The pods that this cycle has evicted. They count against the limits.
    pub evicted: Vec<Arc<Pod>>,
    /// Pods that the API server has reported deleted or not Ready.
    pub vanished: Vec<Arc<Pod>>,
    /// For each replacement that has no node yet, a pod without a UID on its predicted node.
    pub assumed_pods: Vec<Arc<Pod>>,
    /// The evicted pods whose replacements are not available yet.
    pub awaited: Vec<Arc<Pod>>,
    /// The UIDs of pods whose eviction in the background was requested. None unless that feature is enabled.
    pub background_uids: Option<HashSet<Box<str>>>,
}

impl Disruptions {
    /// Such a pod counts against the limits, and its eviction is not requested again.
    pub(crate) fn is_evicting_in_background(&self, pod: &Pod) -> bool {
        let is_acknowledged = pod.instance.as_ref().is_some_and(|instance| instance.eviction_in_progress);
        pod.template.flags.evicts_in_background
            && self.background_uids.as_ref().is_some_and(|uids| is_acknowledged || uids.contains(&pod.uid))
            && !pod.is_finished()
    }
}
