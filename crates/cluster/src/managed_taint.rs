//! The taint that the descheduler sets to keep pods off a node while it evicts others.

use crate::{Effect, InternedString, Seconds, Taint};

/// The key of the descheduler's taint.
///
/// Without this prefix, the Cluster Autoscaler would copy the taint into the node group's template, and conclude that
/// no pod can be scheduled on a new node.
pub const MANAGED_TAINT_KEY: &str = "status-taint.cluster-autoscaler.kubernetes.io/descheduler-fence";

/// The key that release 0.1.0 wrote. Such taints are still read and removed.
const LEGACY_TAINT_KEY: &str = "descheduler.io/fence";

/// The descheduler's taint. All state is in its value, `purpose_until_owner`, so one write adds or removes it.
#[derive(Clone, Debug, PartialEq)]
pub struct ManagedTaint {
    /// Why the node is tainted.
    pub purpose: TaintPurpose,
    /// The expiry time.
    pub until: Seconds,
    /// The descheduler that set the taint, as encoded by [`ManagedTaint::encode_owner`].
    pub owner: InternedString,
    /// The taint's raw value, and its index in the node's `spec.taints`.
    pub raw: (InternedString, usize),
}

/// Why the descheduler tainted a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TaintPurpose {
    /// The node is being drained, or has been.
    Drain,
    /// Capacity is being freed on the node for a pending pod.
    ReserveCapacity,
    /// The node will be drained later, so the scheduler should prefer other nodes.
    Avoid,
}

impl TaintPurpose {
    /// Returns the name that is stored in the taint's value.
    pub fn name(self) -> &'static str {
        match self {
            Self::Drain => "empty",
            Self::ReserveCapacity => "room",
            Self::Avoid => "avoid",
        }
    }

    /// Returns the effect of a taint with this purpose.
    pub fn effect(self) -> Effect {
        if self == Self::Avoid { Effect::PreferNoSchedule } else { Effect::NoSchedule }
    }
}

impl ManagedTaint {
    /// Sanitizes and truncates `name` to fit in a taint value.
    pub fn encode_owner(name: &str) -> InternedString {
        const MAX_OWNER_LENGTH: usize = 45;
        let name: String =
            name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(MAX_OWNER_LENGTH).collect();
        name.trim_end_matches('-').into()
    }

    /// Whether `key` is the descheduler's current or legacy taint key.
    pub fn is_managed_key(key: &str) -> bool {
        key == MANAGED_TAINT_KEY || key == LEGACY_TAINT_KEY
    }

    /// Builds a taint that expires at `until`. `owner` must already be encoded.
    pub fn build_taint(purpose: TaintPurpose, until: Seconds, owner: &str) -> Taint {
        let value = format!("{}_{until}_{owner}", purpose.name()).into();
        Taint { key: MANAGED_TAINT_KEY.into(), value, effect: purpose.effect() }
    }

    /// Parses the taint at index `position` of a node. Returns `None` for another key, or for a value or effect that
    /// the descheduler does not write.
    pub fn parse(taint: &Taint, position: usize) -> Option<Self> {
        if !Self::is_managed_key(&taint.key) {
            return None;
        }
        let mut parts = taint.value.splitn(3, '_');
        let (name, until, owner) = (parts.next()?, parts.next()?.parse().ok()?, parts.next()?.into());
        let mut purposes = [TaintPurpose::Drain, TaintPurpose::ReserveCapacity, TaintPurpose::Avoid].into_iter();
        let purpose = purposes.find(|purpose| purpose.name() == name && purpose.effect() == taint.effect)?;
        Some(Self { purpose, until, owner, raw: (taint.value.clone(), position) })
    }
}
