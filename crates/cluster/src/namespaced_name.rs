use crate::InternedString;
use std::{cmp::Ordering, fmt};

/// The key of an object within its kind, ordered by namespace and then by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NamespacedName {
    /// Empty for cluster-scoped kinds.
    pub namespace: InternedString,
    /// `metadata.name`.
    pub name: Box<str>,
}

impl NamespacedName {
    /// Returns the key of a namespaced object.
    pub fn new(namespace: &InternedString, name: &str) -> Self {
        Self { namespace: namespace.clone(), name: name.into() }
    }

    /// Returns the key of a cluster-scoped object.
    pub fn cluster_scoped(name: &str) -> Self {
        Self { namespace: InternedString::default(), name: name.into() }
    }
}

impl Ord for NamespacedName {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.namespace == other.namespace {
            self.name.cmp(&other.name)
        } else {
            self.namespace.cmp(&other.namespace)
        }
    }
}

impl PartialOrd for NamespacedName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}
