use crate::{
    Interned, InternedString, Labeled, Labels, ManagedTaint, NamespacedName, Resources, Seconds, Taint, TaintPurpose,
};
use std::hash::BuildHasher;

/// The fields of a node that planning reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// The cluster-scoped name.
    pub key: NamespacedName,
    /// The name, interned for comparison with [`Pod::node`](crate::Pod::node).
    pub name: InternedString,
    /// `metadata.labels`.
    pub labels: Labels,
    /// `spec.taints`, without the descheduler's taint.
    pub taints: Box<[Taint]>,
    /// The descheduler's taint.
    pub managed_taint: Option<Box<ManagedTaint>>,
    /// `metadata.creationTimestamp`.
    pub created: Seconds,
    /// `status.allocatable`.
    pub allocatable: Interned<Resources>,
    /// Cached images and their sizes in bytes, ordered by id.
    pub images: Box<[(ImageId, i64)]>,
    /// False only when the Ready condition is present and not True.
    pub ready: bool,
    /// The kubelet's minor version: the `x` of 1.x.
    pub minor_version: Option<u32>,
    /// `status.declaredFeatures`.
    pub declared_features: Box<[InternedString]>,
    /// `spec.unschedulable`.
    pub cordoned: bool,
    /// Whether the node is being deleted, or an autoscaler is removing it.
    pub being_removed: bool,
    /// Whether an annotation forbids an autoscaler to remove the node.
    pub is_scale_down_disabled: bool,
}

impl Node {
    /// Whether a plan may choose the node as a pod's destination.
    pub fn is_destination(&self) -> bool {
        self.get_unavailable_reason().is_none()
    }

    /// Returns why the node cannot be a destination, as text for users.
    pub fn get_unavailable_reason(&self) -> Option<&'static str> {
        let has_no_schedule_taint =
            self.managed_taint.as_ref().is_some_and(|taint| taint.purpose != TaintPurpose::Avoid);
        let reasons = [
            (!self.ready, "not ready"),
            (self.being_removed, "being removed"),
            (self.cordoned, "cordoned"),
            (has_no_schedule_taint, "fenced off"),
        ];
        reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }

    /// Compares all fields except `images`, which changes constantly and does not decide whether a pod is evicted or
    /// fits.
    pub fn equals_ignoring_images(&self, other: &Self) -> bool {
        *self == Self { images: self.images.clone(), ..other.clone() }
    }
}

impl Labeled for Node {
    #[inline]
    fn label(&self, key: &InternedString) -> Option<&InternedString> {
        self.labels.label(key)
    }
}

/// The hash of an image name. Names are only compared for equality, and nodes list hundreds of thousands of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ImageId(u64);

impl ImageId {
    /// Hashes a name from a node's `status.images`.
    pub fn from_node_image(name: &str) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(name))
    }

    /// Hashes a container's `image`, whose tag defaults to `latest`.
    pub fn from_container_image(name: &str) -> Self {
        if name.rfind(':') > name.rfind('/') {
            Self::from_node_image(name)
        } else {
            Self::from_node_image(&format!("{name}:latest"))
        }
    }
}
