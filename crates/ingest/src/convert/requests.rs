//! A pod's effective resource requests, computed as kube-scheduler computes them.

use super::{error::Invalid, values::parse_quantities};
use crate::wire::{
    meta::ResourceList,
    pod::{Container, PodSpec, PodStatus, ResourceRequests, ResourceRequirements},
};
use cluster::{ContainerRequests, Quantity, Resources};
use std::{collections::BTreeMap, mem::take};

/// The requests that the NodeResourcesFit score assumes for a container without a CPU or memory request.
const DEFAULT_SCORING_REQUESTS: [(&str, Quantity); 2] =
    [("cpu", Quantity::from_millis(100)), ("memory", Quantity::from_millis((200 << 20) * 1000))];

type Amounts<'a> = BTreeMap<&'a str, Quantity>;

/// Sets the requests in `spec` to the amounts that an in-place resize reserves, and clears them from `status`.
pub(super) fn apply_resizes(spec: &mut PodSpec, status: &mut PodStatus) -> Result<(), Invalid> {
    let infeasible = status
        .conditions
        .iter()
        .any(|condition| condition.kind == "PodResizePending" && condition.reason == "Infeasible");
    let resize = |requested: &mut ResourceList, actual: Option<ResourceRequests>, allocated: ResourceList| {
        let Some(actual) = actual else { return Ok(()) };
        if infeasible {
            requested.clear();
        }
        raise_to_floor(requested, actual.requests)?;
        raise_to_floor(requested, allocated)
    };

    for reported in status.container_statuses.iter_mut().chain(&mut status.init_container_statuses) {
        let (name, actual, allocated) =
            (take(&mut reported.name), reported.resources.take(), take(&mut reported.allocated_resources));
        let sidecars = spec.init_containers.iter_mut().filter(|container| container.is_sidecar());
        if let Some(container) = spec.containers.iter_mut().chain(sidecars).find(|container| container.name == name) {
            resize(&mut container.resources.requests, actual, allocated)?;
        }
    }
    let (actual, allocated) = (status.resources.take(), take(&mut status.allocated_resources));
    let pod_level: Vec<_> = spec.resources.requests.keys().cloned().collect();
    if !pod_level.is_empty() {
        resize(&mut spec.resources.requests, actual, allocated)?;
        spec.resources.requests.retain(|name, _| pod_level.contains(name));
    }
    Ok(())
}

/// Raises each quantity in `amounts` to at least its value in `floor`.
fn raise_to_floor(amounts: &mut ResourceList, floor: ResourceList) -> Result<(), Invalid> {
    if *amounts != floor {
        let (current, floors) = (parse_amounts(amounts)?, parse_amounts(&floor)?);
        let higher = floor.iter().filter(|(name, _)| floors.get(name.as_str()) > current.get(name.as_str()));
        let higher: Vec<_> = higher.map(|(name, quantity)| (name.clone(), quantity.clone())).collect();
        amounts.extend(higher);
    }
    Ok(())
}

/// Returns the pod's effective requests, and the CPU and memory that the NodeResourcesFit score uses.
pub(super) fn compute_requests(spec: &PodSpec) -> Result<(Resources, [i64; 2]), Invalid> {
    let compute = |defaults| -> Result<_, Invalid> {
        let mut peak = compute_peak(spec, |resources| &resources.requests, defaults)?;
        merge(&mut peak, &parse_amounts(&spec.overhead)?, |a, b| a + b);
        Ok(Resources::from_quantities(peak))
    };
    let (mut requests, scored) = (compute(&[])?, compute(&DEFAULT_SCORING_REQUESTS)?);
    requests.pods = 1;
    Ok((requests, [scored.cpu, scored.memory]))
}

/// Returns the CPU and memory requests of each container, and of the pod level. A missing request defaults to the limit.
pub(super) fn list_container_requests<'a>(
    containers: impl Iterator<Item = (&'a str, &'a ResourceRequirements)>,
    pod_level: &'a ResourceRequirements,
) -> Result<Box<[ContainerRequests]>, Invalid> {
    let convert = |(name, resources): (&str, &ResourceRequirements)| {
        let quantities = parse_quantities(&resources.limits).chain(parse_quantities(&resources.requests));
        let requests = Resources::from_quantities(quantities.collect::<Result<Vec<_>, _>>()?);
        Ok((name.into(), [requests.cpu, requests.memory]))
    };
    containers.chain((!pod_level.requests.is_empty()).then_some(("", pod_level))).map(convert).collect()
}

/// Returns the pod's effective limits. The overhead is added only to a resource that has a limit.
pub(super) fn compute_limits(spec: &PodSpec) -> Result<Resources, Invalid> {
    let (mut peak, mut overhead) =
        (compute_peak(spec, |resources| &resources.limits, &[])?, parse_amounts(&spec.overhead)?);
    overhead.retain(|name, _| peak.contains_key(name));
    merge(&mut peak, &overhead, |a, b| a + b);
    Ok(Resources::from_quantities(peak))
}

/// Returns the maximum of each amount over the init phase and the running phase. `defaults` apply to a container that
/// omits an amount.
fn compute_peak<'a>(
    spec: &'a PodSpec,
    get_amounts: fn(&ResourceRequirements) -> &ResourceList,
    defaults: &[(&'a str, Quantity)],
) -> Result<Amounts<'a>, Invalid> {
    let requests = |container: &'a Container| -> Result<Amounts<'a>, Invalid> {
        defaults.iter().copied().map(Ok).chain(parse_quantities(get_amounts(&container.resources))).collect()
    };
    let add = |sum: &mut Amounts<'a>, more: &Amounts<'a>| merge(sum, more, |a, b| a + b);

    let (mut peak, mut running) = (Amounts::new(), Amounts::new());
    for container in &spec.init_containers {
        let mut in_use = requests(container)?;
        add(&mut in_use, &running);
        merge(&mut peak, &in_use, Ord::max);
        if container.is_sidecar() {
            running = in_use;
        }
    }
    for container in &spec.containers {
        add(&mut running, &requests(container)?);
    }
    merge(&mut peak, &running, Ord::max);

    let at_pod_level = |name: &str| matches!(name, "cpu" | "memory") || name.starts_with("hugepages-");
    peak.extend(parse_amounts(get_amounts(&spec.resources))?.into_iter().filter(|(name, _)| at_pod_level(name)));
    Ok(peak)
}

fn merge<'a>(into: &mut Amounts<'a>, from: &Amounts<'a>, combine: fn(Quantity, Quantity) -> Quantity) {
    for (&name, &amount) in from {
        into.entry(name).and_modify(|current| *current = combine(*current, amount)).or_insert(amount);
    }
}

fn parse_amounts(wire: &ResourceList) -> Result<Amounts<'_>, Invalid> {
    parse_quantities(wire).collect()
}

/// Computes the QoS class of a pod whose status has none.
pub(super) fn compute_qos_class(spec: &PodSpec) -> Result<&'static str, Invalid> {
    let (mut has_resources, mut requests_equal_limits) = (false, true);
    for container in spec.containers.iter().chain(&spec.init_containers) {
        let (requests, limits) =
            (parse_amounts(&container.resources.requests)?, parse_amounts(&container.resources.limits)?);
        for name in ["cpu", "memory"] {
            let [request, limit] = [&requests, &limits].map(|amounts| amounts.get(name).copied().unwrap_or_default());
            has_resources |= request.max(limit) > Quantity::default();
            requests_equal_limits &= limit > Quantity::default() && request == limit;
        }
    }
    Ok(match (has_resources, requests_equal_limits) {
        (false, _) => "BestEffort",
        (true, false) => "Burstable",
        (true, true) => "Guaranteed",
    })
}
