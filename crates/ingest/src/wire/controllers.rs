//! ReplicaSets, StatefulSets, ReplicationControllers and Jobs.

use super::{
    field::Text,
    meta::{LabelSelector, ObjectMeta, StringMap},
    pod::ResourceRequirements,
};

wire! {
    struct ReplicaSet {
        1 => metadata: ObjectMeta,
        2 => spec: ReplicaSetSpec,
        3 => status: ReplicaStatus,
    }

    struct ReplicaSetSpec {
        1 => replicas: Option<i32>,
        2 => selector: LabelSelector,
        3 => template: PodTemplateSpec,
        4 => min_ready_seconds: i32,
    }

    struct StatefulSet {
        1 => metadata: ObjectMeta,
        2 => spec: StatefulSetSpec,
        3 => status: StatefulSetStatus,
    }

    struct StatefulSetSpec {
        1 => replicas: Option<i32>,
        2 => selector: LabelSelector,
        3 => template: PodTemplateSpec,
        6 => pod_management_policy: Text,
        7 => update_strategy: StatefulSetUpdateStrategy,
        9 => min_ready_seconds: i32,
        11 => ordinals: StatefulSetOrdinals,
    }

    struct StatefulSetUpdateStrategy {
        1 => #[serde(rename = "type")] kind: Text,
        2 => rolling_update: Option<RollingUpdateStatefulSetStrategy>,
    }

    struct RollingUpdateStatefulSetStrategy {
        1 => partition: i32,
    }

    struct StatefulSetOrdinals {
        1 => start: i32,
    }

    struct StatefulSetStatus {
        1 => observed_generation: i64,
        4 => current_replicas: i32,
        6 => current_revision: Text,
        7 => update_revision: Text,
    }

    struct ReplicationController {
        1 => metadata: ObjectMeta,
        2 => spec: ReplicationControllerSpec,
        3 => status: ReplicaStatus,
    }

    struct ReplicationControllerSpec {
        1 => replicas: Option<i32>,
        2 => selector: StringMap,
        3 => template: PodTemplateSpec,
        4 => min_ready_seconds: i32,
    }

    struct Job {
        1 => metadata: ObjectMeta,
        2 => spec: JobSpec,
        3 => status: JobStatus,
    }

    struct JobSpec {
        2 => completions: Option<i32>,
        3 => active_deadline_seconds: Option<i64>,
        6 => template: PodTemplateSpec,
        7 => backoff_limit: Option<i32>,
        11 => pod_failure_policy: Option<PodFailurePolicy>,
        12 => backoff_limit_per_index: Option<i32>,
        14 => pod_replacement_policy: Text,
    }

    struct PodFailurePolicy {
        1 => rules: Vec<PodFailurePolicyRule>,
    }

    struct PodFailurePolicyRule {
        1 => action: Text,
        2 => on_exit_codes: Option<OnExitCodesRequirement>,
        3 => on_pod_conditions: Vec<OnPodConditionsPattern>,
    }

    struct OnExitCodesRequirement {
        2 => operator: Text,
        3 => values: Vec<i32>,
    }

    struct OnPodConditionsPattern {
        1 => #[serde(rename = "type")] kind: Text,
        2 => status: Text,
    }

    struct JobStatus {
        5 => succeeded: i32,
        6 => failed: i32,
        8 => uncounted_terminated_pods: UncountedTerminatedPods,
        11 => terminating: i32,
    }

    struct UncountedTerminatedPods {
        1 => succeeded: Vec<Text>,
        2 => failed: Vec<Text>,
    }

    /// The status of a ReplicaSet or a ReplicationController.
    struct ReplicaStatus {
        6 => conditions: Vec<ReplicaCondition>,
    }

    struct ReplicaCondition {
        1 => #[serde(rename = "type")] kind: Text,
        2 => status: Text,
        4 => reason: Text,
    }

    struct PodTemplateSpec {
        2 => spec: TemplatePodSpec,
    }

    struct TemplatePodSpec {
        2 => containers: Vec<TemplateContainer>,
        10 => node_name: Text,
        20 => init_containers: Vec<TemplateContainer>,
        40 => resources: ResourceRequirements,
    }

    struct TemplateContainer {
        1 => name: Text,
        8 => resources: ResourceRequirements,
    }
}
