//! The types of `resource.k8s.io/v1`. Opaque configuration is omitted, since it may hold secrets.

use super::{
    field::Text,
    meta::{ObjectMeta, OpaqueMessage, Quantity},
    node::Taint,
    rules::{NodeSelector, Toleration},
};
use std::collections::BTreeMap;

wire! {
    struct DeviceClass {
        1 => metadata: ObjectMeta,
        2 => spec: DeviceClassSpec,
    }

    struct DeviceClassSpec {
        1 => selectors: Vec<DeviceSelector>,
        4 => extended_resource_name: Text,
    }

    struct DeviceSelector {
        1 => cel: CelDeviceSelector,
    }

    struct CelDeviceSelector {
        1 => expression: Text,
    }

    struct ResourceSlice {
        1 => metadata: ObjectMeta,
        2 => spec: ResourceSliceSpec,
    }

    struct ResourceSliceSpec {
        1 => driver: Text,
        2 => pool: ResourcePool,
        3 => node_name: Text,
        6 => devices: Vec<Device>,
    }

    struct ResourcePool {
        1 => name: Text,
        2 => generation: i64,
        3 => resource_slice_count: i64,
    }

    struct Device {
        1 => name: Text,
        2 => attributes: BTreeMap<Text, DeviceAttribute>,
        3 => capacity: BTreeMap<Text, DeviceCapacity>,
        4 => consumes_counters: Vec<OpaqueMessage>,
        8 => taints: Vec<Taint>,
        12 => allow_multiple_allocations: bool,
    }

    struct DeviceAttribute {
        2 => int: Option<i64>,
        3 => bool: Option<bool>,
        4 => string: Option<Text>,
        5 => version: Option<Text>,
    }

    struct DeviceCapacity {
        1 => value: Quantity,
    }

    struct DeviceTaintRule {
        1 => metadata: ObjectMeta,
        2 => spec: DeviceTaintRuleSpec,
    }

    struct DeviceTaintRuleSpec {
        1 => device_selector: Option<DeviceReference>,
        2 => taint: Taint,
    }

    struct DeviceReference {
        2 => driver: Text,
        3 => pool: Text,
        4 => device: Text,
    }

    struct ResourceClaimTemplate {
        1 => metadata: ObjectMeta,
        2 => spec: ResourceClaimTemplateSpec,
    }

    struct ResourceClaimTemplateSpec {
        2 => spec: ResourceClaimSpec,
    }

    struct ResourceClaim {
        1 => metadata: ObjectMeta,
        2 => spec: ResourceClaimSpec,
        3 => status: ResourceClaimStatus,
    }

    struct ResourceClaimSpec {
        1 => devices: DeviceClaim,
    }

    struct DeviceClaim {
        1 => requests: Vec<DeviceRequest>,
        2 => constraints: Vec<DeviceConstraint>,
    }

    struct DeviceRequest {
        1 => name: Text,
        2 => exactly: Option<ExactDeviceRequest>,
        3 => first_available: Vec<DeviceSubRequest>,
    }

    struct ExactDeviceRequest {
        1 => device_class_name: Text,
        2 => selectors: Vec<DeviceSelector>,
        3 => allocation_mode: Text,
        4 => count: i64,
        5 => admin_access: bool,
        6 => tolerations: Vec<Toleration>,
        7 => capacity: Option<OpaqueMessage>,
        8 => derived_attributes: Vec<OpaqueMessage>,
    }

    struct DeviceSubRequest {
        2 => device_class_name: Text,
        3 => selectors: Vec<DeviceSelector>,
        4 => allocation_mode: Text,
        5 => count: i64,
        6 => tolerations: Vec<Toleration>,
        7 => capacity: Option<OpaqueMessage>,
        8 => derived_attributes: Vec<OpaqueMessage>,
    }

    struct DeviceConstraint {
        1 => requests: Vec<Text>,
        2 => match_attribute: Text,
    }

    struct ResourceClaimStatus {
        1 => allocation: Option<AllocationResult>,
        2 => reserved_for: Vec<ResourceClaimConsumerReference>,
    }

    struct AllocationResult {
        1 => devices: DeviceAllocationResult,
        3 => node_selector: Option<NodeSelector>,
    }

    struct DeviceAllocationResult {
        1 => results: Vec<DeviceRequestAllocationResult>,
    }

    struct DeviceRequestAllocationResult {
        2 => driver: Text,
        3 => pool: Text,
        4 => device: Text,
        5 => admin_access: bool,
    }

    struct ResourceClaimConsumerReference {
        3 => resource: Text,
        4 => name: Text,
    }
}
