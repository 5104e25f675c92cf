//! The NetworkPolicy type.

use super::meta::{LabelSelector, ObjectMeta, OpaqueMessage};

wire! {
    struct NetworkPolicy {
        1 => metadata: ObjectMeta,
        2 => spec: NetworkPolicySpec,
    }

    struct NetworkPolicySpec {
        1 => pod_selector: LabelSelector,
        2 => ingress: Vec<NetworkPolicyIngressRule>,
        3 => egress: Vec<NetworkPolicyEgressRule>,
    }

    struct NetworkPolicyIngressRule {
        2 => from: Vec<NetworkPolicyPeer>,
    }

    struct NetworkPolicyEgressRule {
        2 => to: Vec<NetworkPolicyPeer>,
    }

    struct NetworkPolicyPeer {
        1 => pod_selector: LabelSelector,
        2 => namespace_selector: Option<OpaqueMessage>,
    }
}
