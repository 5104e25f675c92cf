//! Namespaces, PriorityClasses, PodDisruptionBudgets, Services and metrics.

use super::field::Text;
use super::meta::{IntOrString, LabelSelector, ObjectMeta, ResourceList, StringMap, Time};

wire! {
    struct Namespace {
        1 => metadata: ObjectMeta,
    }

    struct PriorityClass {
        1 => metadata: ObjectMeta,
        2 => value: i32,
    }

    struct PodDisruptionBudget {
        1 => metadata: ObjectMeta,
        2 => spec: PodDisruptionBudgetSpec,
        3 => status: PodDisruptionBudgetStatus,
    }

    struct PodDisruptionBudgetSpec {
        1 => min_available: Option<IntOrString>,
        2 => selector: Option<LabelSelector>,
        3 => max_unavailable: Option<IntOrString>,
        4 => unhealthy_pod_eviction_policy: Text,
    }

    struct PodDisruptionBudgetStatus {
        1 => observed_generation: i64,
        3 => disruptions_allowed: i32,
        4 => current_healthy: i32,
        5 => desired_healthy: i32,
    }

    struct Service {
        1 => metadata: ObjectMeta,
        2 => spec: ServiceSpec,
    }

    struct ServiceSpec {
        2 => selector: StringMap,
    }

    struct NodeMetrics {
        1 => metadata: ObjectMeta,
        2 => timestamp: Option<Time>,
        4 => usage: ResourceList,
    }

    struct PodMetrics {
        1 => metadata: ObjectMeta,
        2 => timestamp: Option<Time>,
        4 => containers: Vec<ContainerMetrics>,
    }

    struct ContainerMetrics {
        2 => usage: ResourceList,
    }
}
