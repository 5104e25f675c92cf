//! ResourceQuotas, as admission applies them to a new pod.

use crate::{InternedString, NamespacedName, Operator, Pod, Qos, Resource};

/// A ResourceQuota, reduced to what it allows pods.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceQuota {
    /// The namespace and name.
    pub key: NamespacedName,
    /// The quota applies to the pods that match all of these.
    pub scopes: Box<[QuotaScope]>,
    /// The entries of `status.hard` that pods are charged for.
    pub entries: Box<[QuotaEntry]>,
}

/// One of `spec.scopes` or `spec.scopeSelector`.
#[derive(Clone, Debug, PartialEq)]
pub enum QuotaScope {
    /// `Terminating` if true, else `NotTerminating`.
    Terminating(bool),
    /// `BestEffort` if true, else `NotBestEffort`.
    BestEffort(bool),
    /// `PriorityClass`, with a test of the class's name.
    PriorityClass(Operator),
    /// `CrossNamespacePodAffinity`.
    CrossNamespacePodAffinity,
    /// A scope for another kind of object, which matches no pod.
    Other,
}

/// One limited resource of a quota.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaEntry {
    /// The key in `status.hard`, such as `limits.cpu`.
    pub name: InternedString,
    /// The resource that it sums.
    pub resource: Resource,
    /// Whether it sums limits, as opposed to requests.
    pub sums_limits: bool,
    /// `status.hard` minus `status.used`.
    pub remaining: i64,
}

impl ResourceQuota {
    /// Returns how many more pods like `pod` the quota admits, and the entry that limits that. The count is negative
    /// if not even the deletion of `pod` would admit one. None if the quota does not limit `pod`.
    pub fn count_admitted_pods(&self, pod: &Pod) -> Option<(i64, &QuotaEntry)> {
        let admission = &pod.template.admission;
        let matches_scope = |scope: &QuotaScope| match scope {
            QuotaScope::Terminating(expected) => admission.has_deadline == *expected,
            QuotaScope::BestEffort(expected) => (pod.status.qos == Qos::BestEffort) == *expected,
            QuotaScope::PriorityClass(operator) => operator.matches(admission.priority_class.as_ref()),
            QuotaScope::CrossNamespacePodAffinity => admission.has_cross_namespace_affinity,
            QuotaScope::Other => false,
        };
        let count_pods = |entry: &QuotaEntry| {
            let (amounts, unspecified) = match entry.sums_limits {
                true => (&admission.limits, &admission.unspecified_limits),
                false => (&pod.template.requests, &admission.unspecified_requests),
            };
            match amounts.get(&entry.resource) {
                _ if unspecified.contains(&entry.resource) => Some(-1),
                ..=0 => None,
                amount => Some(entry.remaining.div_euclid(amount)),
            }
        };
        let counts = self.entries.iter().filter_map(|entry| Some((count_pods(entry)?, entry)));
        self.scopes.iter().all(matches_scope).then(|| counts.min_by_key(|&(count, _)| count))?
    }
}
