//! The devices of a snapshot, with their holders and the requests that they match.

use super::selector::{DeviceSelector, SelectorEnvironment, split_name};
use cluster::{
    AttributeValue, ClusterSnapshot, Device, DeviceRequest, Interned, InternedString, NamespacedName, NodeId, PodId,
    ResourceSlice,
};
use foldhash::HashMap;
use std::{cell::RefCell, rc::Rc};

/// An index into the inventory.
pub(crate) type DeviceId = usize;

pub(crate) struct DeviceEntry<'c> {
    slice: &'c ResourceSlice,
    device: &'c Device,
    pub(crate) holder: Holder,
}

/// What keeps a device allocated.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holder {
    None,
    /// It is free once this pod is deleted.
    Pod(PodId),
    Other,
}

/// How one device relates to a request.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DeviceMatch {
    No,
    Yes,
    /// It matches, but has an untolerated taint.
    Tainted,
}

/// For each device, its match. The error names what is not modelled or is missing.
pub(crate) type Matches = Result<Rc<[DeviceMatch]>, &'static str>;

pub(crate) struct DeviceInventory<'c> {
    snapshot: &'c ClusterSnapshot<'c>,
    pub(crate) devices: Vec<DeviceEntry<'c>>,
    devices_by_node: Vec<Vec<DeviceId>>,
    environment: SelectorEnvironment,
    selectors: RefCell<HashMap<InternedString, Option<Rc<DeviceSelector>>>>,
    matches: RefCell<HashMap<Interned<DeviceRequest>, Matches>>,
}

impl<'c> DeviceInventory<'c> {
    pub(crate) fn new(snapshot: &'c ClusterSnapshot<'c>) -> Self {
        let mut holders = HashMap::default();
        for claim in snapshot.cluster.resource_claims.iter() {
            let consumer = claim.only_consumer.as_ref().map(|name| NamespacedName::new(&claim.key.namespace, name));
            let holder = consumer.and_then(|key| snapshot.find_pod(&key)).map_or(Holder::Other, Holder::Pod);
            holders.extend(claim.allocated_devices.iter().flatten().map(|names| (names.each_ref(), holder)));
        }
        let (mut devices, mut devices_by_node) = (Vec::new(), vec![Vec::new(); snapshot.node_count()]);
        for slice in list_valid_slices(snapshot) {
            for device in &slice.devices {
                if let Some(node) = slice.node.as_ref().and_then(|name| snapshot.find_node(name)) {
                    devices_by_node[node].push(devices.len());
                }
                let holder = holders.get(&[&slice.driver, &slice.pool, &device.name]).copied().unwrap_or(Holder::None);
                devices.push(DeviceEntry { slice, device, holder });
            }
        }
        let (selectors, matches) = Default::default();
        Self { snapshot, devices, devices_by_node, environment: SelectorEnvironment::new(), selectors, matches }
    }

    pub(crate) fn get_node_devices(&self, node: NodeId) -> &[DeviceId] {
        &self.devices_by_node[node]
    }

    pub(crate) fn get_attribute(&self, id: DeviceId, name: &str) -> Option<&'c AttributeValue> {
        let DeviceEntry { slice, device, .. } = self.devices[id];
        let is_named = |other: &InternedString| split_name(other, &slice.driver) == split_name(name, &slice.driver);
        device.attributes.iter().find(|(other, _)| is_named(other)).map(|(_, value)| value)
    }

    pub(crate) fn get_matches(&self, request: &Interned<DeviceRequest>) -> Matches {
        self.matches.borrow_mut().entry(request.clone()).or_insert_with(|| self.match_devices(request)).clone()
    }

    fn match_devices(&self, request: &DeviceRequest) -> Matches {
        const UNKNOWN_SELECTOR: &str = "a selector that cannot be evaluated";
        let cluster = self.snapshot.cluster;
        let class = cluster
            .device_classes
            .get(&NamespacedName::cluster_scoped(&request.class))
            .ok_or("a missing DeviceClass")?;
        let compile = |expression: &InternedString| {
            let mut selectors = self.selectors.borrow_mut();
            selectors
                .entry(expression.clone())
                .or_insert_with(|| self.environment.compile(expression).map(Rc::new))
                .clone()
        };
        let selectors: Vec<_> = class
            .selectors
            .iter()
            .chain(&request.selectors)
            .map(compile)
            .collect::<Option<_>>()
            .ok_or(UNKNOWN_SELECTOR)?;
        let match_device = |&DeviceEntry { slice, device, .. }: &DeviceEntry| {
            // A later selector may rely on an earlier one, such as the class's test of the driver.
            for selector in &selectors {
                if !self.environment.evaluate(selector, &slice.driver, device).ok_or(UNKNOWN_SELECTOR)? {
                    return Ok(DeviceMatch::No);
                }
            }
            if slice.node.is_none() {
                return Err("a device that is not local to one node");
            } else if device.is_shared {
                return Err("a partitionable or shareable device");
            }
            let names = [&slice.driver, &slice.pool, &device.name];
            let rules = cluster.device_taint_rules.iter().filter(|rule| {
                rule.selector
                    .iter()
                    .zip(names)
                    .all(|(selected, name)| selected.as_ref().is_none_or(|selected| selected == name))
            });
            let mut taints = device.taints.iter().chain(rules.filter_map(|rule| rule.taint.as_ref()));
            Ok(if taints.all(|taint| request.tolerations.tolerate(taint)) {
                DeviceMatch::Yes
            } else {
                DeviceMatch::Tainted
            })
        };
        self.devices.iter().map(match_device).collect()
    }
}

/// Returns the slices of each pool's highest generation, if that is complete.
fn list_valid_slices<'c>(snapshot: &ClusterSnapshot<'c>) -> Vec<&'c ResourceSlice> {
    let mut slices: Vec<&ResourceSlice> = snapshot.cluster.resource_slices.iter().map(|slice| &**slice).collect();
    slices.sort_by_key(|slice| (&slice.driver, &slice.pool, std::cmp::Reverse(slice.generation)));
    let pools = slices.chunk_by(|left, right| (&left.driver, &left.pool) == (&right.driver, &right.pool));
    let newest = pools.map(|pool| &pool[..pool.partition_point(|slice| slice.generation == pool[0].generation)]);
    newest.filter(|slices| slices.len() >= slices[0].slice_count).flatten().copied().collect()
}
