//! The Deployment type.

use super::{
    field::Text,
    meta::{IntOrString, ObjectMeta},
};

wire! {
    struct Deployment {
        1 => metadata: ObjectMeta,
        2 => spec: DeploymentSpec,
        3 => status: DeploymentStatus,
    }

    struct DeploymentSpec {
        4 => strategy: DeploymentStrategy,
        7 => paused: bool,
        9 => progress_deadline_seconds: i32,
    }

    struct DeploymentStrategy {
        1 => #[serde(rename = "type")] kind: Text,
        2 => rolling_update: RollingUpdateDeployment,
    }

    struct RollingUpdateDeployment {
        2 => max_surge: Option<IntOrString>,
    }

    struct DeploymentStatus {
        1 => observed_generation: i64,
        2 => replicas: i32,
        3 => updated_replicas: i32,
    }
}
