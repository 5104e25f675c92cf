//! A compact model of a Kubernetes cluster.
//!
//! A [`Pod`] is a small struct that references an interned [`PodTemplate`], which its replicas share. Interned values
//! are reference counted, so they are freed with their last reference. They hash by address, so no result may depend on
//! the iteration order of a hash map.

#![warn(missing_docs)]

mod devices;
pub mod duration;
mod ids;
mod interned;
mod labels;
mod managed_taint;
mod namespaced_name;
mod network_policy;
mod node;
mod node_group;
mod nomination;
mod owners;
mod pdb;
mod pod;
mod pod_security;
mod quantity;
mod quota;
pub mod replacement;
mod resources;
pub mod scheduler;
mod scheduling_constraints;
mod selector;
mod selector_parser;
mod snapshot;
mod storage;
mod store;
mod surge;
mod taint;
mod template;
mod time;
mod topology;

pub use devices::{
    AttributeValue, ClaimSource, Device, DeviceClaim, DeviceClass, DeviceRequest, DeviceTaintRule, ResourceClaim,
    ResourceClaimTemplate, ResourceSlice,
};
pub use ids::{NodeId, NodeSet, PodId};
pub use interned::{Interned, InternedString};
pub use labels::{HOSTNAME, Labeled, Labels, REGION_KEYS, ZONE_KEYS};
pub use managed_taint::{MANAGED_TAINT_KEY, ManagedTaint, TaintPurpose};
pub use namespaced_name::NamespacedName;
pub use network_policy::NetworkPolicy;
pub use node::{ImageId, Node};
pub use node_group::NodeGroup;
pub use nomination::NominationGate;
pub use owners::{
    ContainerRequests, ControllerTemplate, Deployment, DeploymentState, Job, JobDisruption, Owner, ReplicaController,
    Service, StatefulSetRules, Workload,
};
pub use pdb::{PdbRule, PodDisruptionBudget};
pub use pod::{Condition, Container, ContainerRole, Phase, Pod, PodInstanceFields, Qos, Status};
pub use pod_security::{SecurityLevel, SecurityViolation};
pub use quantity::{Quantity, QuantityError};
pub use quota::{QuotaEntry, QuotaScope, ResourceQuota};
pub use resources::{Resource, Resources};
pub use scheduling_constraints::{
    HostPort, NodeAffinity, NodeTerm, PodAffinityEffect, PodAffinityTerm, Toleration, Tolerations,
    TopologySpreadConstraint, ValueTest,
};
pub use selector::{Operator, Requirement, Selector, SelectorError};
pub use snapshot::ClusterSnapshot;
pub use storage::{
    CsiDriver, CsiNode, CsiNodeDriver, CsiStorageCapacity, EphemeralVolume, PersistentVolume, PersistentVolumeClaim,
    StorageClass,
};
pub use store::{Cluster, Keyed, Kind, Namespace, Object, PriorityClass, Store, Usage};
pub use surge::{POD_TEMPLATE_HASH, ReleasedLabels, SURGE_ANNOTATION, Surge, SurgeDestination};
pub use taint::{Effect, Taint};
pub use template::{AdmissionFields, DoNotDisrupt, PodFlags, PodTemplate, SafeToEvict};
pub use time::Seconds;
pub use topology::Topology;
