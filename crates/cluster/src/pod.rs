use crate::{Interned, InternedString, Labeled, Labels, NamespacedName, NodeAffinity, PodTemplate, Seconds, Surge};
use std::fmt;

/// The fields of a pod that planning reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    /// The namespace and name.
    pub key: NamespacedName,
    /// `metadata.uid`.
    pub uid: Box<str>,
    /// `spec.nodeName`, or `None` if the pod is not bound.
    pub node: Option<InternedString>,
    /// `metadata.creationTimestamp`.
    pub created: Seconds,
    /// `status.startTime`.
    pub started: Option<Seconds>,
    /// Whether `metadata.deletionTimestamp` is set.
    pub terminating: bool,
    /// The fields shared with the pod's replicas.
    pub template: Interned<PodTemplate>,
    /// The status without timestamps.
    pub status: Interned<Status>,
    /// The `lastTransitionTime` of each of `status.conditions`, or 0 if unset.
    pub transitions: Box<[Seconds]>,
    /// `None` if all of these fields are empty.
    pub instance: Option<Box<PodInstanceFields>>,
}

/// The fields that differ between replicas. Most pods have none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodInstanceFields {
    /// Labels that contain the pod's name or index.
    pub labels: Labels,
    /// The names of the pod's PersistentVolumeClaims.
    pub claims: Box<[Box<str>]>,
    /// `status.nominatedNodeName`.
    pub nominated_node: Option<InternedString>,
    /// The descheduler's scheduling gate.
    pub nomination_gate: Option<Box<crate::NominationGate>>,
    /// Overrides the template's node affinity: a DaemonSet pins each of its pods to one node.
    pub node_affinity: Option<Interned<NodeAffinity>>,
    /// Whether a background eviction is in progress.
    pub eviction_in_progress: bool,
    /// Set while the pod is released from its ReplicaSet.
    pub surge: Option<Box<Surge>>,
}

impl Pod {
    /// Returns the template's labels, followed by the pod's own.
    pub fn labels(&self) -> impl Iterator<Item = &(InternedString, InternedString)> {
        self.template.labels.iter().chain(self.instance.iter().flat_map(|instance| instance.labels.iter()))
    }

    /// Returns the names of the pod's PersistentVolumeClaims.
    pub fn claims(&self) -> &[Box<str>] {
        self.instance.as_ref().map_or(&[], |instance| &instance.claims)
    }

    /// Returns the pod's own node affinity, or else the template's.
    pub fn node_affinity(&self) -> &Interned<NodeAffinity> {
        self.instance
            .as_ref()
            .and_then(|instance| instance.node_affinity.as_ref())
            .unwrap_or(&self.template.common_node_affinity)
    }

    /// Returns the surge for which the pod is released, unless the pod is terminating.
    #[inline]
    pub fn surge(&self) -> Option<&Surge> {
        self.instance.as_ref()?.surge.as_deref().filter(|_| !self.terminating)
    }

    /// Returns the descheduler's scheduling gate, if the pod has one.
    pub fn nomination_gate(&self) -> Option<&crate::NominationGate> {
        self.instance.as_ref()?.nomination_gate.as_deref()
    }

    /// Returns `spec.priority`, or 0 if unset.
    pub fn priority(&self) -> i32 {
        self.template.priority.unwrap_or(0)
    }

    /// Whether the phase is Succeeded or Failed. Such a pod uses no resources on its node.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether the pod is neither finished nor terminating.
    pub fn is_active(&self) -> bool {
        !self.terminating && !self.is_finished()
    }

    /// Whether the pod serves traffic: Ready, and neither finished nor terminating.
    pub fn is_ready(&self) -> bool {
        self.is_active() && self.status.ready
    }

    /// Whether the pod has been Ready for `min_ready_seconds` at `now`.
    pub fn is_available(&self, min_ready_seconds: u32, now: Seconds) -> bool {
        let is_old_enough = |since: Seconds| now.saturating_sub(since) >= min_ready_seconds.into();
        self.is_ready() && (min_ready_seconds == 0 || self.get_ready_transition_time().is_none_or(is_old_enough))
    }

    /// Returns when the Ready condition last changed.
    pub fn get_ready_transition_time(&self) -> Option<Seconds> {
        self.conditions().find(|(condition, _)| condition.kind == "Ready")?.1
    }

    /// Whether a controller creates a replacement if the pod is evicted.
    pub fn will_be_replaced(&self) -> bool {
        self.is_active() && self.template.workload.is_some() && !self.template.flags.is_static
    }

    /// Whether the pod belongs to its node, and so is never rescheduled.
    pub fn is_daemon_set_or_static(&self) -> bool {
        self.template.flags.is_static || self.template.is_owned_by("DaemonSet")
    }

    /// Whether the pod is active and unbound, and the scheduler found no feasible node for it.
    pub fn is_unschedulable(&self) -> bool {
        self.node.is_none() && self.is_active() && self.status.is_unschedulable()
    }

    /// Returns each condition with its `lastTransitionTime`.
    pub fn conditions(&self) -> impl Iterator<Item = (&Condition, Option<Seconds>)> {
        self.status.conditions.iter().zip(self.transitions.iter().map(|&time| (time != 0).then_some(time)))
    }
}

impl Labeled for Pod {
    #[inline]
    fn label(&self, key: &InternedString) -> Option<&InternedString> {
        self.template.labels.label(key).or_else(|| self.instance.as_ref()?.labels.label(key))
    }
}

/// A pod's status without timestamps, so that healthy pods share one interned value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Status {
    /// `status.phase`.
    pub phase: Phase,
    /// `status.reason`.
    pub reason: Option<InternedString>,
    /// Whether the Ready condition is True.
    pub ready: bool,
    /// The quality of service class.
    pub qos: Qos,
    /// `status.conditions`.
    pub conditions: Box<[Condition]>,
    /// Only the containers that have restarted or are not running.
    pub containers: Box<[Container]>,
}

impl Status {
    /// Whether the PodScheduled condition has the reason `Unschedulable`.
    pub fn is_unschedulable(&self) -> bool {
        self.conditions.iter().any(|condition| {
            condition.kind == "PodScheduled"
                && condition.reason.as_ref().is_some_and(|reason| *reason == "Unschedulable")
        })
    }
}

/// A pod's `status.phase`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Phase {
    /// The status has no phase.
    #[default]
    Unset,
    /// The pod is not scheduled, or its containers have not started.
    Pending,
    /// The pod is bound and has started.
    Running,
    /// All containers exited successfully.
    Succeeded,
    /// The pod terminated unsuccessfully.
    Failed,
    /// The pod's state could not be determined.
    Unknown,
}

impl Phase {
    /// Returns the API's value, which is empty for [`Phase::Unset`].
    pub fn name(self) -> &'static str {
        match self {
            Self::Unset => "",
            Self::Pending => "Pending",
            Self::Running => "Running",
            Self::Succeeded => "Succeeded",
            Self::Failed => "Failed",
            Self::Unknown => "Unknown",
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A quality of service class, in eviction order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Qos {
    /// No CPU or memory requests or limits.
    #[default]
    BestEffort,
    /// Between the other two classes.
    Burstable,
    /// CPU and memory requests equal the limits.
    Guaranteed,
}

/// A pod condition without timestamps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    /// The condition's `type`.
    pub kind: InternedString,
    /// `True`, `False` or `Unknown`.
    pub status: InternedString,
    /// The machine-readable reason for the last transition.
    pub reason: Option<InternedString>,
}

/// The list of the pod's spec that declares a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ContainerRole {
    /// `spec.containers`.
    Main,
    /// `spec.initContainers`.
    Init,
    /// `spec.ephemeralContainers`.
    Ephemeral,
}

/// The status of one container.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Container {
    /// The list that declares the container.
    pub role: ContainerRole,
    /// `restartCount`.
    pub restarts: i32,
    /// `state.waiting.reason`.
    pub waiting_reason: Option<InternedString>,
    /// `state.terminated.reason`.
    pub exit_reason: Option<InternedString>,
    /// `state.terminated.exitCode`.
    pub exit_code: Option<i32>,
}
