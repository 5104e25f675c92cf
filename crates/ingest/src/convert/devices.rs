//! Converts the objects of Dynamic Resource Allocation.

use super::{
    error::Invalid,
    rules,
    values::{intern_non_empty, parse_quantity},
};
use crate::wire::{self, devices::*, field::Text};
use cluster::{AttributeValue, Effect, Interned, InternedString, NamespacedName, Taint};

fn intern(text: &Text) -> InternedString {
    text.as_str().into()
}

fn convert_selectors(selectors: &[DeviceSelector]) -> Box<[InternedString]> {
    selectors.iter().map(|selector| intern(&selector.cel.expression)).collect()
}

/// Returns None for an effect that prevents no allocation, such as `None`.
fn convert_taint(taint: &wire::node::Taint) -> Option<Taint> {
    let effect = Effect::from_name(&taint.effect).filter(|&effect| effect != Effect::PreferNoSchedule)?;
    Some(Taint { key: intern(&taint.key), value: intern(&taint.value), effect })
}

pub(super) fn convert_class(
    key: NamespacedName,
    DeviceClass { spec, .. }: DeviceClass,
) -> Result<cluster::DeviceClass, Invalid> {
    let extended_resource = intern_non_empty(&spec.extended_resource_name);
    Ok(cluster::DeviceClass { key, selectors: convert_selectors(&spec.selectors), extended_resource })
}

pub(super) fn convert_slice(
    key: NamespacedName,
    ResourceSlice { spec, .. }: ResourceSlice,
) -> Result<cluster::ResourceSlice, Invalid> {
    Ok(cluster::ResourceSlice {
        key,
        driver: intern(&spec.driver),
        pool: intern(&spec.pool.name),
        generation: spec.pool.generation,
        slice_count: spec.pool.resource_slice_count.max(0) as usize,
        node: intern_non_empty(&spec.node_name),
        devices: spec.devices.iter().map(convert_device).collect::<Result<_, _>>()?,
    })
}

fn convert_device(device: &Device) -> Result<cluster::Device, Invalid> {
    // A list is omitted, so a selector that reads it fails, and its pod is held.
    let convert_attribute = |(name, value): (&Text, &DeviceAttribute)| {
        let value = (value.int.map(AttributeValue::Int))
            .or(value.bool.map(AttributeValue::Bool))
            .or_else(|| value.string.as_ref().map(intern).map(AttributeValue::String))
            .or_else(|| value.version.as_ref().map(intern).map(AttributeValue::Version))?;
        Some((intern(name), value))
    };
    let capacities =
        device.capacity.iter().map(|(name, capacity)| Ok((intern(name), parse_quantity(name, &capacity.value)?)));
    Ok(cluster::Device {
        name: intern(&device.name),
        attributes: device.attributes.iter().filter_map(convert_attribute).collect(),
        capacities: capacities.collect::<Result<_, Invalid>>()?,
        taints: device.taints.iter().filter_map(convert_taint).collect(),
        is_shared: device.allow_multiple_allocations || !device.consumes_counters.is_empty(),
    })
}

pub(super) fn convert_taint_rule(
    key: NamespacedName,
    DeviceTaintRule { spec, .. }: DeviceTaintRule,
) -> Result<cluster::DeviceTaintRule, Invalid> {
    let taint = spec.device_selector.as_ref().and_then(|_| convert_taint(&spec.taint));
    let DeviceReference { driver, pool, device } = spec.device_selector.unwrap_or_default();
    Ok(cluster::DeviceTaintRule { key, selector: [driver, pool, device].map(|name| intern_non_empty(&name)), taint })
}

pub(super) fn convert_claim_template(
    key: NamespacedName,
    template: ResourceClaimTemplate,
) -> Result<cluster::ResourceClaimTemplate, Invalid> {
    Ok(cluster::ResourceClaimTemplate { key, spec: convert_claim_spec(template.spec.spec.devices)? })
}

pub(super) fn convert_claim(
    key: NamespacedName,
    ResourceClaim { metadata, spec, status }: ResourceClaim,
) -> Result<cluster::ResourceClaim, Invalid> {
    let list_devices = |allocation: &AllocationResult| {
        let exclusive = allocation.devices.results.iter().filter(|result| !result.admin_access);
        exclusive.map(|result| [&result.driver, &result.pool, &result.device].map(intern)).collect()
    };
    let node_selector = status.allocation.as_ref().and_then(|allocation| allocation.node_selector.as_ref());
    Ok(cluster::ResourceClaim {
        key,
        spec: convert_claim_spec(spec.devices)?,
        allocated_devices: status.allocation.as_ref().map(list_devices),
        node_terms: rules::convert_node_terms(node_selector)?,
        only_consumer: match &status.reserved_for[..] {
            [consumer] if consumer.resource == "pods" => Some(consumer.name.as_str().into()),
            _ => None,
        },
        being_deleted: metadata.deletion_timestamp.is_some(),
    })
}

fn convert_claim_spec(claim: DeviceClaim) -> Result<Interned<cluster::DeviceClaim>, Invalid> {
    let (mut requests, mut unmodelled_field) = (Vec::new(), None);
    let mut check_fields = |fields: &[(bool, &'static str)]| {
        unmodelled_field = unmodelled_field.or(fields.iter().find_map(|&(is_set, name)| is_set.then_some(name)));
    };
    for request in claim.requests {
        let mut alternatives = Vec::new();
        for exact in request.exactly.into_iter().chain(request.first_available.into_iter().map(build_exact_request)) {
            check_fields(&[
                (exact.admin_access, "adminAccess"),
                (exact.capacity.is_some(), "capacity"),
                (!exact.derived_attributes.is_empty(), "derivedAttributes"),
                (!matches!(exact.allocation_mode.as_str(), "" | "ExactCount" | "All"), "allocationMode"),
            ]);
            alternatives.push(Interned::new(cluster::DeviceRequest {
                class: intern(&exact.device_class_name),
                selectors: convert_selectors(&exact.selectors),
                count: (exact.allocation_mode != "All").then(|| exact.count.clamp(1, u32::MAX.into()) as u32),
                tolerations: rules::convert_tolerations(&exact.tolerations)?,
            }));
        }
        check_fields(&[(alternatives.is_empty(), "a request of an earlier API version")]);
        requests.push((intern(&request.name), alternatives.into()));
    }
    let convert_constraint = |DeviceConstraint { requests, match_attribute }: &DeviceConstraint| {
        check_fields(&[
            (match_attribute.is_empty(), "distinctAttribute"),
            (requests.iter().any(|name| name.contains('/')), "a constraint on a subrequest"),
        ]);
        (intern(match_attribute), requests.iter().map(intern).collect())
    };
    let matched_attributes = claim.constraints.iter().map(convert_constraint).collect();
    Ok(Interned::new(cluster::DeviceClaim { requests: requests.into(), matched_attributes, unmodelled_field }))
}

fn build_exact_request(request: DeviceSubRequest) -> ExactDeviceRequest {
    let DeviceSubRequest {
        device_class_name,
        selectors,
        allocation_mode,
        count,
        tolerations,
        capacity,
        derived_attributes,
    } = request;
    ExactDeviceRequest {
        device_class_name,
        selectors,
        allocation_mode,
        count,
        admin_access: false,
        tolerations,
        capacity,
        derived_attributes,
    }
}
