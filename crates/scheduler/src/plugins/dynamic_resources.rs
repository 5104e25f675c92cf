//! DynamicResources: filters by the devices that a pod's ResourceClaims and extended resources need.
//!
//! The devices of the assumed pods are not stored, but allocated again in order, so a rollback frees them.

use crate::{
    FilterResult, UnschedulableReason,
    cycle_state::CycleState,
    devices::{
        allocator::{ResolvedRequest, allocate, resolve_claim},
        inventory::{DeviceId, DeviceMatch, Holder},
    },
};
use cluster::{ClaimSource, DeviceClaim, DeviceRequest, Interned, Kind, NamespacedName, NodeId, NodeTerm, PodId};

const DEVICE_KINDS: [Kind; 4] =
    [Kind::DeviceClass, Kind::ResourceSlice, Kind::ResourceClaim, Kind::ResourceClaimTemplate];

/// What one pod needs.
#[derive(Default)]
struct DeviceNeeds<'c> {
    requests: Vec<ResolvedRequest>,
    /// For each claim that stays allocated, the terms of which a node must match one.
    node_terms: Vec<&'c [NodeTerm]>,
    /// The claim for each extended resource, for the nodes that do not advertise it.
    extended_claims: Vec<(cluster::Resource, Interned<DeviceClaim>)>,
}

impl<'c> DeviceNeeds<'c> {
    fn new(state: &CycleState<'_, 'c>, pod: PodId) -> Result<Self, UnschedulableReason> {
        let (snapshot, cluster, mut needs) = (state.snapshot, state.snapshot.cluster, Self::default());
        let (key, template) = (&snapshot.pod(pod).key, &snapshot.pod(pod).template);
        for (resource, amount) in template.requests.iter() {
            if let Some(class) = snapshot.cluster.find_backing_class(&resource) {
                let count = Some(amount.try_into().unwrap_or(u32::MAX));
                let request =
                    Interned::new(DeviceRequest { class: (*class.key.name).into(), count, ..DeviceRequest::default() });
                let requests = Box::new([(Default::default(), Box::from([request]))]);
                needs
                    .extended_claims
                    .push((resource, Interned::new(DeviceClaim { requests, ..DeviceClaim::default() })));
            }
        }
        let is_unreadable = cluster.is_any_unreadable(&DEVICE_KINDS)
            || !cluster.resource_claims.has_synced() && !cluster.resource_slices.has_synced();
        for source in &template.resource_claims {
            let spec = match source {
                _ if is_unreadable => return Err(UnschedulableReason::UnreadableDevices),
                ClaimSource::Unknown => return Err(UnschedulableReason::UnreadableDevices),
                ClaimSource::Template(name) => {
                    let template = cluster.resource_claim_templates.get(&NamespacedName::new(&key.namespace, name));
                    &template.ok_or(UnschedulableReason::UnmodelledDevices("a missing ResourceClaimTemplate"))?.spec
                }
                ClaimSource::Claim(name) => {
                    let claim = cluster.resource_claims.get(&NamespacedName::new(&key.namespace, name));
                    let claim = claim
                        .filter(|claim| !claim.being_deleted)
                        .ok_or(UnschedulableReason::UnmodelledDevices("a missing ResourceClaim"))?;
                    let is_deallocated = claim.only_consumer.as_ref() == Some(&key.name) && state.is_deleted(pod);
                    if claim.allocated_devices.is_some() && !is_deallocated {
                        needs.node_terms.extend(claim.node_terms.as_deref());
                        continue;
                    }
                    &claim.spec
                }
            };
            resolve_claim(state.cache.get_device_inventory(), spec, &mut needs.requests)
                .map_err(UnschedulableReason::UnmodelledDevices)?;
        }
        Ok(needs)
    }

    /// Returns None if an extended resource cannot be modelled.
    fn list_requests(&self, state: &CycleState, node: NodeId) -> Option<Vec<ResolvedRequest>> {
        let mut requests = self.requests.clone();
        for (_, claim) in
            self.extended_claims.iter().filter(|(resource, _)| state.cache.allocatable[node].get(resource) == 0)
        {
            let is_readable = !state.snapshot.cluster.is_any_unreadable(&DEVICE_KINDS);
            resolve_claim(state.cache.get_device_inventory(), claim, &mut requests).ok().filter(|()| is_readable)?;
        }
        Some(requests)
    }
}

fn may_need_devices(state: &CycleState, pod: PodId) -> bool {
    let template = &state.snapshot.pod(pod).template;
    !template.resource_claims.is_empty()
        || template.requests.iter().any(|(resource, _)| state.snapshot.cluster.find_backing_class(&resource).is_some())
}

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    if !may_need_devices(state, state.pod_id) {
        return;
    }
    let needs = match DeviceNeeds::new(state, state.pod_id) {
        Ok(needs) => needs,
        Err(reason) => return result.reject_all(reason),
    };
    for terms in &needs.node_terms {
        result.retain_set(UnschedulableReason::AllocatedDevices, &state.cache.get_nodes_matching_any(terms));
    }
    let inventory = state.cache.get_device_inventory();
    result.retain(UnschedulableReason::InsufficientDevices, |node| {
        let devices = inventory.get_node_devices(node);
        // Most nodes of a cluster have no devices.
        if devices.is_empty() && !needs.requests.is_empty() {
            return false;
        }
        needs
            .list_requests(state, node)
            .is_some_and(|requests| allocate(inventory, &requests, devices, &mut list_free_devices(state, node)))
    });
}

fn list_free_devices(state: &CycleState, node: NodeId) -> Vec<DeviceId> {
    let inventory = state.cache.get_device_inventory();
    let is_free = |&&id: &&DeviceId| match inventory.devices[id].holder {
        Holder::None => true,
        Holder::Pod(pod) => state.is_deleted(pod),
        Holder::Other => false,
    };
    let devices = inventory.get_node_devices(node);
    let mut free: Vec<_> = devices.iter().filter(is_free).copied().collect();
    let in_flight = state.snapshot.get_pods_on_node(node).iter().filter(|&&pod| state.snapshot.is_assumed(pod));
    for &pod in in_flight.chain(state.overlay.get_assumed_pods(node)).filter(|&&pod| may_need_devices(state, pod)) {
        let requests = DeviceNeeds::new(state, pod).ok().and_then(|needs| needs.list_requests(state, node));
        // It waits for devices that are not free yet, and may take any that are.
        if !requests.is_some_and(|requests| allocate(inventory, &requests, devices, &mut free)) {
            return Vec::new();
        }
    }
    free
}

/// Returns how many more devices the pod needs on `node` than are free, and the holder of each that could serve.
pub(crate) fn count_shortage(state: &CycleState, node: NodeId) -> Option<(i64, Vec<PodId>)> {
    let needs = may_need_devices(state, state.pod_id).then(|| DeviceNeeds::new(state, state.pod_id).ok())??;
    let (inventory, requests) = (state.cache.get_device_inventory(), needs.list_requests(state, node)?);
    let matches_any = |&&id: &&DeviceId| {
        requests.iter().flat_map(|request| &request.alternatives).any(|(matches, _)| matches[id] == DeviceMatch::Yes)
    };
    let mut free = list_free_devices(state, node);
    let free_count = free.iter().filter(matches_any).count() as i64;
    let devices = inventory.get_node_devices(node);
    if allocate(inventory, &requests, devices, &mut free) {
        return None;
    }
    let get_min_count =
        |request: &ResolvedRequest| request.alternatives.iter().map(|(_, count)| count.unwrap_or(1)).min();
    let needed_count: i64 = requests.iter().filter_map(get_min_count).map(i64::from).sum();
    let get_holder =
        |&id: &DeviceId| if let Holder::Pod(pod) = inventory.devices[id].holder { Some(pod) } else { None };
    Some(((needed_count - free_count).max(1), devices.iter().filter(matches_any).filter_map(get_holder).collect()))
}
