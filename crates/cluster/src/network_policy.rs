use crate::{NamespacedName, Selector};

/// A NetworkPolicy, reduced to the pod selectors that name `pod-template-hash`. Only those can lose a released pod.
#[derive(Clone, Debug, PartialEq)]
pub struct NetworkPolicy {
    /// The namespace and name.
    pub key: NamespacedName,
    /// The selectors for pods in the policy's namespace.
    pub local_selectors: Box<[Selector]>,
    /// The selectors of peers with a `namespaceSelector`.
    pub cross_namespace_selectors: Box<[Selector]>,
}
