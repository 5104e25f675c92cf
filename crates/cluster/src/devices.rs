//! Dynamic Resource Allocation: devices, and the claims for them.

use crate::{Interned, InternedString, NamespacedName, NodeTerm, Quantity, Taint, Tolerations};

/// A DeviceClass.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClass {
    /// The cluster-scoped name.
    pub key: NamespacedName,
    /// The CEL expressions that a device must satisfy.
    pub selectors: Box<[InternedString]>,
    /// `spec.extendedResourceName`.
    pub extended_resource: Option<InternedString>,
}

/// A ResourceSlice.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceSlice {
    /// The cluster-scoped name.
    pub key: NamespacedName,
    /// `spec.driver`.
    pub driver: InternedString,
    /// `spec.pool.name`.
    pub pool: InternedString,
    /// `spec.pool.generation`. Only the slices of a pool's highest generation are valid.
    pub generation: i64,
    /// `spec.pool.resourceSliceCount`.
    pub slice_count: usize,
    /// `spec.nodeName`, or `None` for devices that are attached over a network.
    pub node: Option<InternedString>,
    /// `spec.devices`.
    pub devices: Box<[Device]>,
}

/// One device of a [`ResourceSlice`].
#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    /// Its name within the pool.
    pub name: InternedString,
    /// The attributes, by their name with or without a domain.
    pub attributes: Box<[(InternedString, AttributeValue)]>,
    /// The capacities, named like the attributes.
    pub capacities: Box<[(InternedString, Quantity)]>,
    /// The taints that prevent an allocation.
    pub taints: Box<[Taint]>,
    /// Whether it is a partition, or can be allocated several times. Neither is modelled.
    pub is_shared: bool,
}

/// The value of a device's attribute.
#[derive(Clone, Debug, PartialEq)]
pub enum AttributeValue {
    /// An integer.
    Int(i64),
    /// A boolean.
    Bool(bool),
    /// A string.
    String(InternedString),
    /// A semantic version.
    Version(InternedString),
}

/// A DeviceTaintRule.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceTaintRule {
    /// The cluster-scoped name.
    pub key: NamespacedName,
    /// The driver, the pool and the device that it is limited to.
    pub selector: [Option<InternedString>; 3],
    /// None if it selects no device, or its effect prevents no allocation.
    pub taint: Option<Taint>,
}

type Alternatives = Box<[Interned<DeviceRequest>]>;

/// What a ResourceClaim asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceClaim {
    /// Each request's name, and its alternatives in order of preference.
    pub requests: Box<[(InternedString, Alternatives)]>,
    /// Each `matchAttribute`, with the names of the requests that it is limited to.
    pub matched_attributes: Box<[(InternedString, Box<[InternedString]>)]>,
    /// The name of a field that is set and not modelled.
    pub unmodelled_field: Option<&'static str>,
}

/// One way to satisfy a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceRequest {
    /// The name of the DeviceClass.
    pub class: InternedString,
    /// Further CEL expressions that a device must satisfy.
    pub selectors: Box<[InternedString]>,
    /// The number of devices, or `None` for all that match on the node.
    pub count: Option<u32>,
    /// The tolerated device taints.
    pub tolerations: Tolerations,
}

/// A ResourceClaim.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceClaim {
    /// The namespace and name.
    pub key: NamespacedName,
    /// `spec.devices`.
    pub spec: Interned<DeviceClaim>,
    /// The driver, the pool and the name of each device that it holds exclusively. None if it is not allocated.
    pub allocated_devices: Option<Box<[[InternedString; 3]]>>,
    /// The nodes from which the allocated devices are usable, or `None` for all.
    pub node_terms: Option<Box<[NodeTerm]>>,
    /// The name of the pod that `status.reservedFor` lists, if that is its only entry.
    pub only_consumer: Option<Box<str>>,
    /// Whether `metadata.deletionTimestamp` is set.
    pub being_deleted: bool,
}

/// A ResourceClaimTemplate.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceClaimTemplate {
    /// The namespace and name.
    pub key: NamespacedName,
    /// `spec.spec.devices`.
    pub spec: Interned<DeviceClaim>,
}

/// An entry of a pod's `spec.resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimSource {
    /// Each pod gets a new ResourceClaim from the template with this name.
    Template(InternedString),
    /// The ResourceClaim with this name, which pods may share.
    Claim(InternedString),
    /// The snapshot has no name for it.
    Unknown,
}
