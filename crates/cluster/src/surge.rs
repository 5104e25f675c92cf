//! The state of a surge, which is stored on the released pod.
//!
//! A surge starts the replacement before the old pod is evicted. Removing a pod's `pod-template-hash` label releases it
//! from its ReplicaSet, which then creates a replacement while the released pod keeps serving.

use crate::{InternedString, Labeled, Seconds};
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

/// The annotation of a released pod. Its value is a [`Surge`] as JSON.
pub const SURGE_ANNOTATION: &str = "descheduler.io/surge";

/// The label by which a Deployment's ReplicaSet selects its pods.
pub static POD_TEMPLATE_HASH: LazyLock<InternedString> = LazyLock::new(|| "pod-template-hash".into());

/// Everything that a later run needs to finish or revert a surge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Surge {
    /// The released pod's UID, because `kubectl debug --copy-to` copies annotations.
    pub pod_uid: String,
    /// The Deployment's name.
    pub deployment: String,
    /// The value of the removed label.
    pub template_hash: String,
    /// The UID of the ReplicaSet that the pod was released from.
    pub replica_set_uid: String,
    /// That ReplicaSet's `spec.replicas` at the release.
    pub replicas: u32,
    /// How many of its pods were available at the release, including this one.
    pub available_count: u32,
    /// The nodes on which the replacement is accepted.
    pub destination: SurgeDestination,
    /// Whether an unschedulable replacement may wait for a new node.
    pub may_stay_pending: bool,
    /// The installation that released the pod.
    pub owner: String,
    /// The profile's name.
    pub profile: String,
    /// The strategy's name.
    pub strategy: String,
    /// The time of the release.
    pub started_at: Seconds,
    /// From this time, the surge is reverted unless it can be finished at once.
    pub expires_at: Seconds,
}

impl Surge {
    /// Returns the name of the ReplicaSet that the pod was released from.
    pub fn get_replica_set_name(&self) -> String {
        format!("{}-{}", self.deployment, self.template_hash)
    }
}

/// The nodes on which a surge accepts its replacement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SurgeDestination {
    /// Any node, including the released pod's.
    AnyNode,
    /// Any schedulable node except the released pod's.
    OtherNode,
    /// Only this node.
    Node(String),
}

/// The labels that a pod has once it is released.
pub struct ReleasedLabels<'a, T>(pub &'a T);

impl<T: Labeled> Labeled for ReleasedLabels<'_, T> {
    fn label(&self, key: &InternedString) -> Option<&InternedString> {
        self.0.label(key).filter(|_| *key != *POD_TEMPLATE_HASH)
    }
}
