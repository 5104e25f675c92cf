use cluster::{InternedString, Resource};
use std::fmt;

/// Why a filter rejected a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum UnschedulableReason {
    /// The node is cordoned.
    Cordoned,
    /// The node has an untolerated taint.
    Taint,
    /// The node has the descheduler's NoSchedule taint.
    ManagedTaint,
    /// The node fails the node selector or the required node affinity.
    NodeAffinity,
    /// A requested host port is in use.
    HostPort,
    /// The node has too little of this resource free.
    InsufficientResource(Resource),
    /// A ReadWriteOncePod PersistentVolumeClaim is in use.
    ClaimInUse,
    /// A PersistentVolumeClaim is being deleted.
    ClaimBeingDeleted,
    /// The pod's volumes would exceed a CSI driver's attach limit.
    AttachLimit,
    /// The attach limit is unknown, and the volume count would exceed a conservative estimate.
    UnknownAttachLimit,
    /// The node fails a PersistentVolume's node affinity, or its zone or region labels.
    VolumeNodeConflict,
    /// A volume's topology is unknown, and the node is outside the pod's current zone.
    UnknownVolume,
    /// The node would violate the constraint with this topology key, or lacks the key.
    TopologySpreadConstraint(InternedString),
    /// The node fails the pod's required pod affinity.
    PodAffinity,
    /// The node fails the pod's required pod anti-affinity.
    PodAntiAffinity,
    /// The node fails the required anti-affinity of an existing pod.
    OthersAntiAffinity,
    /// The controller's template names another node.
    NodeName,
    /// The kubelet does not declare this feature.
    UndeclaredFeature(&'static str),
    /// A PersistentVolumeClaim has lost its volume.
    ClaimLost,
    /// An ephemeral volume's StorageClass excludes the node.
    StorageTopology,
    /// The node has too little storage for an ephemeral volume.
    InsufficientStorage,
    /// An ephemeral volume is created by hand, or before its pod has a node.
    UnpredictableVolume,
    /// The node has too few free devices that match.
    InsufficientDevices,
    /// A ResourceClaim stays allocated to devices elsewhere.
    AllocatedDevices,
    /// The pod's ResourceClaims, or the devices, could not be read.
    UnreadableDevices,
    /// A ResourceClaim involves this, which is not modelled.
    UnmodelledDevices(&'static str),
}

impl UnschedulableReason {
    /// Formats the reason as a verb phrase whose subject is one node, or several if `is_plural`.
    pub fn format_predicate(&self, is_plural: bool) -> String {
        let (is, has, s) = if is_plural { ("are", "have", "") } else { ("is", "has", "s") };
        match self {
            Self::Cordoned => format!("{is} cordoned"),
            Self::Taint => format!("{has} an untolerated taint"),
            Self::ManagedTaint => format!("{has} the descheduler's taint"),
            Self::NodeAffinity => format!("fail{s} its node selector or affinity"),
            Self::HostPort => format!("{has} its host port in use"),
            Self::InsufficientResource(Resource::Pods) => format!("{has} too many pods"),
            Self::InsufficientResource(resource) => format!("{has} Insufficient {resource}"),
            Self::ClaimInUse => "cannot mount a ReadWriteOncePod PersistentVolumeClaim that is in use".to_owned(),
            Self::ClaimBeingDeleted => "cannot mount a PersistentVolumeClaim that is being deleted".to_owned(),
            Self::AttachLimit => "can attach no more volumes".to_owned(),
            Self::UnknownAttachLimit => format!("{has} an unknown volume limit and many volumes"),
            Self::VolumeNodeConflict => "cannot reach its volume".to_owned(),
            Self::UnknownVolume => format!("{is} outside the zone of a volume that could not be read"),
            Self::TopologySpreadConstraint(key) => format!("would break its spread over {key}"),
            Self::PodAffinity => format!("fail{s} its pod affinity"),
            Self::PodAntiAffinity => format!("fail{s} its pod anti-affinity"),
            Self::OthersAntiAffinity => format!("{is} excluded by another pod's anti-affinity"),
            Self::NodeName => format!("{is} not the nodeName of its controller's template"),
            Self::UndeclaredFeature(name) => format!("lack{s} the declared feature {name}"),
            Self::ClaimLost => "cannot mount a PersistentVolumeClaim that is Lost".to_owned(),
            Self::StorageTopology => format!("{is} outside the allowedTopologies of its StorageClass"),
            Self::InsufficientStorage => format!("{has} too little storage capacity"),
            Self::UnpredictableVolume => {
                "may not reach a new ephemeral volume, which is not provisioned for its node".to_owned()
            }
            Self::InsufficientDevices => format!("{has} too few free devices"),
            Self::AllocatedDevices => "cannot reach the devices of its allocated ResourceClaim".to_owned(),
            Self::UnreadableDevices => "may lack a device of its ResourceClaim, which could not be read".to_owned(),
            Self::UnmodelledDevices(cause) => format!("cannot be judged, because its ResourceClaim involves {cause}"),
        }
    }
}

/// The number of nodes rejected for each reason. A node counts once, for the first filter that it fails.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct UnschedulableReasons(pub Vec<(UnschedulableReason, usize)>);

impl UnschedulableReasons {
    /// Whether any other pod of the same size would be rejected too.
    pub fn are_only_about_capacity(&self) -> bool {
        use UnschedulableReason::{Cordoned, InsufficientResource, ManagedTaint};
        self.0.iter().all(|(reason, _)| matches!(reason, InsufficientResource(_) | ManagedTaint | Cordoned))
    }

    /// Formats each reason with its count, most frequent first, such as `12 have Insufficient cpu`.
    pub fn format_counts(&self) -> Vec<String> {
        let mut reasons: Vec<_> = self.0.iter().collect();
        reasons.sort_by_key(|&&(_, count)| std::cmp::Reverse(count));
        let format_count =
            |(reason, count): &(UnschedulableReason, usize)| format!("{count} {}", reason.format_predicate(*count > 1));
        reasons.into_iter().map(format_count).collect()
    }
}

impl fmt::Display for UnschedulableReasons {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.format_counts().join(", "))
    }
}
