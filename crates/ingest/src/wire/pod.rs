//! The Pod type.

use super::{
    field::Text,
    sparse::{FirstSet, Sparse},
};
use super::{
    meta::{ObjectMeta, OpaqueMessage, ResourceList, StringMap, Time},
    rules::{Affinity, Toleration, TopologySpreadConstraint},
    security::{Lifecycle, NamedEntry, PodSecurityContext, Probe, SecurityContext},
    storage::PersistentVolumeClaimSpec,
};

wire! {
    struct Pod {
        1 => metadata: ObjectMeta,
        2 => spec: PodSpec,
        3 => status: PodStatus,
    }

    struct PodSpec {
        1 => volumes: Vec<Volume>,
        2 => containers: Vec<Container>,
        3 => restart_policy: Text,
        4 => termination_grace_period_seconds: Option<i64>,
        5 => active_deadline_seconds: Option<i64>,
        7 => node_selector: StringMap,
        10 => node_name: Text,
        11 => host_network: bool,
        12 => #[serde(rename = "hostPID")] host_pid: bool,
        13 => #[serde(rename = "hostIPC")] host_ipc: bool,
        14 => security_context: PodSecurityContext,
        18 => affinity: Affinity,
        19 => scheduler_name: Text,
        20 => init_containers: Vec<Container>,
        22 => tolerations: Vec<Toleration>,
        24 => priority_class_name: Text,
        25 => priority: Option<i32>,
        31 => preemption_policy: Text,
        32 => overhead: ResourceList,
        33 => topology_spread_constraints: Vec<TopologySpreadConstraint>,
        36 => os: NamedEntry,
        37 => host_users: Option<bool>,
        38 => scheduling_gates: Vec<NamedEntry>,
        39 => resource_claims: Vec<PodResourceClaim>,
        40 => resources: ResourceRequirements,
        43 => scheduling_group: Option<OpaqueMessage>,
    }

    struct Container {
        1 => name: Text,
        2 => image: Text,
        6 => ports: Vec<ContainerPort>,
        8 => resources: ResourceRequirements,
        9 => volume_mounts: FirstSet<VolumeMount>,
        10 => liveness_probe: Sparse<Probe>,
        11 => readiness_probe: Sparse<Probe>,
        12 => lifecycle: Sparse<Lifecycle>,
        15 => security_context: Sparse<SecurityContext>,
        22 => startup_probe: Sparse<Probe>,
        24 => restart_policy: Text,
        25 => restart_policy_rules: Vec<ContainerRestartRule>,
    }

    struct VolumeMount {
        8 => bind_mount_options: Vec<Text>,
    }

    struct ContainerRestartRule {
        1 => action: Text,
    }

    struct PodResourceClaim {
        3 => resource_claim_name: Text,
        4 => resource_claim_template_name: Text,
    }

    struct EphemeralVolumeSource {
        1 => volume_claim_template: Sparse<PersistentVolumeClaimTemplate>,
    }

    struct PersistentVolumeClaimTemplate {
        2 => spec: PersistentVolumeClaimSpec,
    }

    struct ContainerPort {
        2 => host_port: i32,
        3 => container_port: i32,
        4 => protocol: Text,
        5 => #[serde(rename = "hostIP")] host_ip: Text,
    }

    struct ResourceRequirements {
        1 => limits: ResourceList,
        2 => requests: ResourceList,
    }

    struct VolumeSource {
        1 => host_path: Option<OpaqueMessage>,
        2 => empty_dir: Option<OpaqueMessage>,
        3 => gce_persistent_disk: Option<OpaqueMessage>,
        4 => aws_elastic_block_store: Option<OpaqueMessage>,
        8 => iscsi: Option<OpaqueMessage>,
        10 => persistent_volume_claim: Option<PersistentVolumeClaimVolumeSource>,
        11 => rbd: Option<OpaqueMessage>,
        22 => azure_disk: Option<OpaqueMessage>,
        29 => ephemeral: Option<EphemeralVolumeSource>,
        // Only Pod Security admission reads these.
        5 => git_repo: Option<OpaqueMessage>,
        7 => nfs: Option<OpaqueMessage>,
        9 => glusterfs: Option<OpaqueMessage>,
        12 => flex_volume: Option<OpaqueMessage>,
        13 => cinder: Option<OpaqueMessage>,
        14 => cephfs: Option<OpaqueMessage>,
        15 => flocker: Option<OpaqueMessage>,
        17 => fc: Option<OpaqueMessage>,
        18 => azure_file: Option<OpaqueMessage>,
        20 => vsphere_volume: Option<OpaqueMessage>,
        21 => quobyte: Option<OpaqueMessage>,
        23 => photon_persistent_disk: Option<OpaqueMessage>,
        24 => portworx_volume: Option<OpaqueMessage>,
        25 => #[serde(rename = "scaleIO")] scale_io: Option<OpaqueMessage>,
        27 => storageos: Option<OpaqueMessage>,
    }

    struct PersistentVolumeClaimVolumeSource {
        1 => claim_name: Text,
    }

    struct PodStatus {
        1 => phase: Text,
        2 => conditions: Vec<PodCondition>,
        4 => reason: Text,
        7 => start_time: Option<Time>,
        8 => container_statuses: Vec<ContainerStatus>,
        9 => qos_class: Text,
        10 => init_container_statuses: Vec<ContainerStatus>,
        11 => nominated_node_name: Text,
        13 => ephemeral_container_statuses: Vec<ContainerStatus>,
        19 => allocated_resources: ResourceList,
        20 => resources: Option<ResourceRequests>,
    }

    struct PodCondition {
        1 => #[serde(rename = "type")] kind: Text,
        2 => status: Text,
        4 => last_transition_time: Time,
        5 => reason: Text,
    }

    struct ContainerStatus {
        1 => name: Text,
        2 => state: ContainerState,
        5 => restart_count: i32,
        10 => allocated_resources: ResourceList,
        11 => resources: Option<ResourceRequests>,
    }

    struct ResourceRequests {
        2 => requests: ResourceList,
    }

    struct ContainerState {
        1 => waiting: Option<ContainerStateWaiting>,
        3 => terminated: Option<ContainerStateTerminated>,
    }

    struct ContainerStateWaiting {
        1 => reason: Text,
    }

    struct ContainerStateTerminated {
        1 => exit_code: i32,
        3 => reason: Text,
    }
}

/// Protobuf nests `source` as a message, whereas JSON inlines its fields.
#[derive(Clone, PartialEq, Default, serde::Deserialize, serde::Serialize)]
#[serde(transparent)]
pub(crate) struct Volume {
    pub(crate) source: VolumeSource,
}

impl_protobuf_fields!(Volume { 2 => source, });

impl Container {
    /// Returns true if this init container keeps running alongside the main containers.
    pub(crate) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}
