//! Why a pod cannot move by surge.

use cluster::{DeploymentState, InternedString, Kind, NamespacedName};
use std::fmt;

/// What prevents a surge. Each message says what to change, if anything can be.
#[derive(Clone, Debug, PartialEq)]
pub enum SurgeObstacle {
    /// The profile has `surge: Never`.
    Disabled,
    /// RBAC denies a request that a surge needs.
    PermissionDenied,
    /// The pod's controller is not a Deployment's ReplicaSet.
    NoDeployment,
    /// The Deployment is not in the cache or the snapshot.
    DeploymentUnknown,
    /// The Deployment allows no additional pod.
    Deployment(DeploymentState),
    /// This PersistentVolumeClaim is unreadable, or cannot be mounted on two nodes.
    Claim(NamespacedName),
    /// The pod has an inline disk.
    OpaqueVolume,
    /// This object's selector would treat the pod differently once it is released.
    Selector(Kind, NamespacedName),
    /// This ResourceQuota has too little left of this resource for an additional pod.
    Quota(NamespacedName, InternedString),
}

impl fmt::Display for SurgeObstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Disabled => write!(f, "set surge to WhenNeeded"),
            Self::PermissionDenied => write!(f, "grant the RBAC permissions for it, or take a new snapshot"),
            Self::NoDeployment => write!(f, "it must belong to a Deployment"),
            Self::DeploymentUnknown => write!(f, "its Deployment must be among the objects that were read"),
            Self::Deployment(DeploymentState::Recreate) => {
                write!(f, "change its Deployment's strategy to RollingUpdate")
            }
            Self::Deployment(DeploymentState::ZeroMaxSurge) => write!(f, "raise its Deployment's maxSurge above 0"),
            Self::Deployment(DeploymentState::Paused) => write!(f, "resume its paused Deployment"),
            Self::Deployment(DeploymentState::BeingDeleted) => write!(f, "its Deployment must not be terminating"),
            Self::Deployment(_) => write!(f, "wait until its Deployment has rolled out"),
            Self::Claim(claim) => {
                write!(f, "the PersistentVolumeClaim {claim} must be ReadWriteMany or ReadOnlyMany")
            }
            Self::OpaqueVolume => write!(f, "it must have no inline disk"),
            Self::Selector(kind @ (Kind::ReplicaSet | Kind::ReplicationController), key) => {
                write!(f, "narrow the selector of the {} {key}, which would adopt the pod", kind.name())
            }
            Self::Selector(kind, key) => {
                write!(f, "remove pod-template-hash from the selectors of the {} {key}", kind.name())
            }
            Self::Quota(quota, resource) => write!(f, "raise {resource} in the ResourceQuota {quota} by one pod"),
        }
    }
}
