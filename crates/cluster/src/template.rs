//! The pod fields that the replicas of a workload share.

use crate::{
    ClaimSource, ContainerRequests, EphemeralVolume, HostPort, ImageId, Interned, InternedString, Labels, NodeAffinity,
    Owner, PodAffinityTerm, Resource, Resources, Seconds, SecurityViolation, Tolerations, TopologySpreadConstraint,
    Workload,
};

/// The fields that replicas share. A field that differs between replicas would give each pod its own copy, and belongs
/// in [`PodInstanceFields`](crate::PodInstanceFields).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodTemplate {
    /// The labels, without those that contain the pod's name or index.
    pub labels: Labels,
    /// `metadata.ownerReferences`, with the controller first if there is one.
    pub owners: Box<[Owner]>,
    /// The workload of the pod's controller.
    pub workload: Option<Workload>,
    /// `spec.priority`.
    pub priority: Option<i32>,
    /// `spec.schedulerName`.
    pub scheduler: InternedString,
    /// The effective requests, including one `pods`.
    pub requests: Resources,
    /// CPU and memory as the NodeResourcesFit score counts them, with a default for each missing request.
    pub scored_requests: [i64; 2],
    /// The requests by container. Empty unless they may differ from the controller's template, as after a resize.
    pub container_requests: Box<[ContainerRequests]>,
    /// The generic ephemeral volumes, which are provisioned anew for each pod.
    pub ephemeral_volumes: Box<[EphemeralVolume]>,
    /// `spec.resourceClaims`.
    pub resource_claims: Box<[ClaimSource]>,
    /// The features that a node must declare.
    pub required_features: Box<[&'static str]>,
    /// The images of the regular containers, ordered by id.
    pub images: Box<[ImageId]>,
    /// The images of the init containers.
    pub init_images: Box<[ImageId]>,
    /// The host ports of the containers.
    pub host_ports: Box<[HostPort]>,
    /// `spec.tolerations`.
    pub tolerations: Interned<Tolerations>,
    /// Applies unless the pod overrides it: see [`Pod::node_affinity`](crate::Pod::node_affinity).
    pub common_node_affinity: Interned<NodeAffinity>,
    /// All pod affinity and anti-affinity terms, required and preferred.
    pub affinity_terms: Box<[PodAffinityTerm]>,
    /// `spec.topologySpreadConstraints`.
    pub spread: Box<[TopologySpreadConstraint]>,
    /// The fields that only admission reads.
    pub admission: Interned<AdmissionFields>,
    /// Set if an annotation forbids disruption.
    pub do_not_disrupt: Option<DoNotDisrupt>,
    /// Properties that affect whether the pod may be evicted.
    pub flags: PodFlags,
}

impl PodTemplate {
    /// Whether any owner is of `kind`.
    pub fn is_owned_by(&self, kind: &str) -> bool {
        self.owners.iter().any(|owner| owner.kind == kind)
    }

    /// Whether any owner is of one of `kinds`.
    pub fn is_owned_by_any(&self, kinds: &[String]) -> bool {
        kinds.iter().any(|kind| self.is_owned_by(kind))
    }
}

/// The fields that decide whether the API server admits a new pod, apart from its requests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AdmissionFields {
    /// The effective limits.
    pub limits: Resources,
    /// Those of CPU and memory for which some container has no request.
    pub unspecified_requests: Box<[Resource]>,
    /// Those of CPU and memory for which some container has no limit.
    pub unspecified_limits: Box<[Resource]>,
    /// `spec.priorityClassName`.
    pub priority_class: Option<InternedString>,
    /// The controls of the Pod Security Standards that the pod fails.
    pub security_violations: Box<[SecurityViolation]>,
    /// Whether `spec.activeDeadlineSeconds` is set.
    pub has_deadline: bool,
    /// Whether a pod affinity or anti-affinity term has `namespaces` or a `namespaceSelector`.
    pub has_cross_namespace_affinity: bool,
}

/// How long an autoscaler's annotation forbids disrupting a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DoNotDisrupt {
    /// Indefinitely.
    Ever,
    /// For this many seconds after the pod started.
    For(Seconds),
}

/// When `cluster-autoscaler.kubernetes.io/safe-to-evict` permits an eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SafeToEvict {
    /// At any time.
    Always,
    /// Only after the pod has completed.
    OnCompletion,
}

/// Properties derived from a pod's metadata and spec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodFlags {
    /// The kubelet runs the pod from a manifest; the API object is a mirror pod.
    pub is_static: bool,
    /// The pod has the descheduler's `evict` annotation.
    pub evict_annotation: bool,
    /// The pod has the descheduler's `prefer-no-eviction` annotation.
    pub prefers_no_eviction: bool,
    /// The pod requests background eviction, in which a rejected eviction starts a migration.
    pub evicts_in_background: bool,
    /// The `restartPolicy` is not Always, so an eviction discards the pod's work.
    pub runs_to_completion: bool,
    /// The value of the Cluster Autoscaler's `safe-to-evict` annotation, unless that is `false`.
    pub safe_to_evict: Option<SafeToEvict>,
    /// The pod is scheduled and restarted together with other pods.
    pub is_gang_member: bool,
    /// The pod has owners, but none is its controller.
    pub lacks_controller: bool,
    /// The pod has an `emptyDir` or `hostPath` volume.
    pub local_storage: bool,
    /// The pod has an `emptyDir` volume.
    pub has_empty_dir: bool,
    /// The pod has a volume of unknown topology: an inline disk, or an ephemeral volume without its template.
    pub opaque_volume: bool,
    /// `spec.preemptionPolicy` is Never.
    pub never_preempts: bool,
    /// The termination grace period is zero, so the pod is deleted immediately.
    pub has_zero_grace_period: bool,
    /// The pod failed to decode, so the rest of its template is empty.
    pub unreadable: bool,
}
