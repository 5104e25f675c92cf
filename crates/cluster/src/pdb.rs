use crate::{NamespacedName, Selector};

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq)]
pub struct PodDisruptionBudget {
    /// The namespace and name.
    pub key: NamespacedName,
    /// `spec.selector`.
    pub selector: Selector,
    /// What the spec asks for.
    pub rule: PdbRule,
    /// `status.disruptionsAllowed`, or 0 while the status is older than the spec.
    pub allowed: u32,
    /// `status.currentHealthy`.
    pub healthy: u32,
    /// `status.desiredHealthy`.
    pub desired_healthy: u32,
    /// Whether `spec.unhealthyPodEvictionPolicy` is `AlwaysAllow`.
    pub always_allows_unhealthy: bool,
}

/// The form of a PodDisruptionBudget's spec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PdbRule {
    /// An integer `minAvailable`, which an additional pod can satisfy.
    MinAvailableCount,
    /// `maxUnavailable: 0` or `minAvailable: 100%`, which mean that no pod may ever be evicted.
    Never,
    /// Any other limit, which is relative to the workload's size.
    Relative,
}

impl PodDisruptionBudget {
    /// Whether the API server evicts a running pod that is not Ready without decrementing `disruptionsAllowed`.
    pub fn allows_unhealthy_eviction(&self) -> bool {
        self.always_allows_unhealthy || (self.desired_healthy > 0 && self.healthy >= self.desired_healthy)
    }
}
