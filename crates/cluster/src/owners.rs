//! The objects that own or select pods, reduced to the fields that affect an eviction.

use crate::{Interned, InternedString, Labels, NamespacedName, Selector};
use std::fmt;

/// An entry of `metadata.ownerReferences`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    /// The owner's kind.
    pub kind: InternedString,
    /// The owner's name.
    pub name: InternedString,
    /// The owner's UID.
    pub uid: InternedString,
    /// Whether it is a custom resource with the kind of a built-in controller, such as OpenKruise's StatefulSet.
    pub is_foreign: bool,
}

/// A group of interchangeable pods: a Deployment across its ReplicaSets, or else a pod's controller.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Workload {
    /// The namespace of the pods.
    pub namespace: InternedString,
    /// The kind of the top-level controller.
    pub kind: InternedString,
    /// The name of the top-level controller.
    pub name: InternedString,
}

impl Workload {
    /// Returns the workload of a controller. `labels` are the controller's, or those of one of its pods.
    ///
    /// A ReplicaSet is named after its Deployment and the template hash, so no RBAC permission is needed for either.
    pub fn from_controller(namespace: InternedString, kind: &str, name: &str, labels: &Labels) -> Self {
        let parse_parent = |(key, hash): &(InternedString, InternedString)| {
            let parent_kind = match &**key {
                "pod-template-hash" => "Deployment",
                "rollouts-pod-template-hash" => "Rollout",
                _ => return None,
            };
            Some((parent_kind, name.strip_suffix(&**hash)?.strip_suffix('-')?))
        };
        let parent = if kind == "ReplicaSet" { labels.iter().find_map(parse_parent) } else { None };
        let (kind, name) = parent.unwrap_or((kind, name));
        Self { namespace, kind: kind.into(), name: name.into() }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// A ReplicaSet, StatefulSet or ReplicationController.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplicaController {
    /// The namespace and name.
    pub key: NamespacedName,
    /// `metadata.uid`.
    pub uid: Box<str>,
    /// The workload that the controller belongs to.
    pub workload: Workload,
    /// `spec.replicas`.
    pub replicas: u32,
    /// `spec.minReadySeconds`.
    pub min_ready_seconds: u32,
    /// `spec.selector`.
    pub selector: Selector,
    /// The fields of `spec.template` in which a pod may differ from it.
    pub template: Interned<ControllerTemplate>,
    /// Whether `metadata.deletionTimestamp` is set.
    pub being_deleted: bool,
    /// Whether the condition `ReplicaFailure` reports a failed creation.
    pub fails_to_create_pods: bool,
    /// None for the other kinds.
    pub stateful_set: Option<Box<StatefulSetRules>>,
}

/// The name of a container, or an empty one for the pod level, with its CPU and memory requests.
pub type ContainerRequests = (InternedString, [i64; 2]);

/// The fields of a controller's pod template that cannot be read from its pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ControllerTemplate {
    /// `spec.nodeName`.
    pub node_name: Option<InternedString>,
    /// The requests of the containers that keep running.
    pub container_requests: Box<[ContainerRequests]>,
}

/// When and from which revision a StatefulSet creates a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct StatefulSetRules {
    /// Whether `spec.podManagementPolicy` is `OrderedReady`.
    pub is_ordered: bool,
    /// `spec.ordinals.start`.
    pub first_ordinal: u32,
    /// This many pods, from the first, are created from `current_revision`.
    pub partition: u32,
    /// `status.currentRevision`.
    pub current_revision: InternedString,
    /// `status.updateRevision`.
    pub update_revision: InternedString,
    /// Whether the status is older than the spec.
    pub is_status_stale: bool,
}

/// A Deployment.
#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    /// The namespace and name.
    pub key: NamespacedName,
    /// `metadata.uid`.
    pub uid: Box<str>,
    /// Whether it allows an additional pod now.
    pub state: DeploymentState,
    /// `spec.progressDeadlineSeconds`, or 0 if unset.
    pub progress_deadline_seconds: u32,
}

/// Whether a Deployment allows one more pod than `spec.replicas`, or else why not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeploymentState {
    /// It does.
    AllowsSurge,
    /// Its strategy is `Recreate`.
    Recreate,
    /// Its `maxSurge` is zero.
    ZeroMaxSurge,
    /// `spec.paused` is true.
    Paused,
    /// Its controller has not observed its spec, or has not updated every pod.
    RollingOut,
    /// `metadata.deletionTimestamp` is set.
    BeingDeleted,
}

/// A Service, whose selector determines the default topology spread constraints of its pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    /// The namespace and name.
    pub key: NamespacedName,
    /// `spec.selector`.
    pub selector: Selector,
}

/// A Job.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// The namespace and name.
    pub key: NamespacedName,
    /// The effect of an eviction on the Job.
    pub disruption: JobDisruption,
    /// Whether a replacement is created only after the old pod has fully terminated.
    pub replaces_after_deletion: bool,
    /// Whether `spec.completions` is unset and a pod has succeeded.
    pub is_work_queue_done: bool,
    /// Whether `metadata.deletionTimestamp` is set.
    pub being_deleted: bool,
    /// `spec.template.spec.nodeName`.
    pub node_name: Option<InternedString>,
}

/// How a Job accounts for the eviction of a running pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobDisruption {
    /// The eviction does not count as a failure.
    Ignored,
    /// The eviction counts as a failure.
    Counted {
        /// The number of further failures that the Job tolerates.
        spare: u32,
    },
}
