//! The writes of a surge, apart from its final eviction.

use super::replicas::Replicas;
use cluster::{Cluster, Pod, Surge};
use planner::{Eviction, StrategyRef};
use std::sync::Arc;

/// A change to a pod that is, or is to be, released. Each must fail if the pod has been replaced or restored meanwhile.
#[derive(Clone, Debug)]
pub enum SurgeStep {
    /// Remove the `pod-template-hash` label, store `surge`, and add the Deployment as an owner.
    Release {
        /// The planned move.
        eviction: Box<Eviction>,
        /// The state to store.
        surge: Surge,
        /// For the owner reference, by which the pod is garbage-collected with its Deployment.
        deployment_uid: Box<str>,
    },
    /// Replace the stored state.
    Update {
        /// The released pod.
        pod: Arc<Pod>,
        /// The state to store.
        surge: Surge,
    },
    /// Restore the label, make the ReplicaSet the only owner, and remove the stored state. The ReplicaSet then deletes
    /// its surplus pod. If it no longer exists, the garbage collector deletes this one.
    Restore {
        /// The released pod.
        pod: Arc<Pod>,
        /// Its state, with the UID that the ReplicaSet has now.
        surge: Surge,
        /// To be sent first: a replacement that is Ready, which the ReplicaSet might keep in place of the pod.
        replacement_eviction: Option<Box<Eviction>>,
    },
}

impl SurgeStep {
    /// Returns the step that reverts the `surge` of the released `pod`.
    pub fn restore(cluster: &Cluster, pod: &Arc<Pod>, surge: &Surge) -> Self {
        let replicas = Replicas::new(cluster, pod, surge);
        let is_scaled_down = replicas.desired_count < surge.replicas;
        // Of equally new pods, one that is not Ready is deleted by the ReplicaSet itself.
        let replacement = replicas.find_replacement(|other| !other.is_ready());
        let replacement = replacement.filter(|replacement| replacement.is_ready() && pod.is_ready() && !is_scaled_down);
        let build_eviction = |replacement: &Arc<Pod>| {
            let reason = format!("the surge of {} is reverted", pod.key.name);
            Box::new(Eviction::for_surge(replacement.clone(), pod.clone(), StrategyRef::from_surge(surge), reason))
        };
        let replica_set_uid = replicas.replica_set.map_or(&*surge.replica_set_uid, |owner| &owner.uid).to_owned();
        Self::Restore {
            pod: pod.clone(),
            surge: Surge { replica_set_uid, ..surge.clone() },
            replacement_eviction: replacement.map(build_eviction),
        }
    }

    /// Returns the pod that is patched.
    pub fn pod(&self) -> &Arc<Pod> {
        match self {
            Self::Release { eviction, .. } => &eviction.pod,
            Self::Update { pod, .. } | Self::Restore { pod, .. } => pod,
        }
    }
}
