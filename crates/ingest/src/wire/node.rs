//! The Node type.

use super::field::Text;
use super::meta::{ObjectMeta, ResourceList};

wire! {
    struct Node {
        1 => metadata: ObjectMeta,
        2 => spec: NodeSpec,
        3 => status: NodeStatus,
    }

    struct NodeSpec {
        4 => unschedulable: bool,
        5 => taints: Vec<Taint>,
    }

    struct Taint {
        1 => key: Text,
        2 => value: Text,
        3 => effect: Text,
    }

    struct NodeStatus {
        1 => capacity: ResourceList,
        2 => allocatable: ResourceList,
        4 => conditions: Vec<NodeCondition>,
        7 => node_info: NodeSystemInfo,
        8 => images: Vec<ContainerImage>,
        14 => declared_features: Vec<Text>,
    }

    struct NodeSystemInfo {
        7 => kubelet_version: Text,
    }

    struct NodeCondition {
        1 => #[serde(rename = "type")] kind: Text,
        2 => status: Text,
    }

    struct ContainerImage {
        1 => names: Vec<Text>,
        2 => size_bytes: i64,
    }
}
