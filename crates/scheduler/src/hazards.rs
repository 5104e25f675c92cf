//! What can go wrong although a replacement is schedulable: the order in which pods are scheduled, preemption, and nodes
//! on which it cannot start.

use crate::{
    cycle_state::CycleState,
    filter,
    overlay::TerminationStage,
    plugins::{inter_pod_affinity::has_anti_affinity_with, node_resources_fit::fits_beside},
    pod_volumes::{list_provisioners, list_volumes},
};
use cluster::{InternedString, NamespacedName, NodeId, NodeSet, PodId, Resources, scheduler::Plugin};
use std::fmt;

/// A harm that a move could do.
#[derive(Clone, Debug, PartialEq)]
pub enum Hazard {
    /// The replacement could be bound to this node, which is not Ready.
    NodeNotReady(InternedString),
    /// The replacement could be bound to this node, which lacks this CSI driver.
    MissingCsiDriver(InternedString, InternedString),
    /// The replacement would preempt pods of a lower priority, as on this node.
    Preemption(InternedString),
    /// This pending pod would take the capacity that the replacement needs.
    PendingPod(NamespacedName),
    /// The replacement could take the only node for the later replacement of this pod.
    Displacement(NamespacedName),
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NodeNotReady(node) => {
                write!(f, "could land on {node}, which is not ready, because it tolerates its taints")
            }
            Self::MissingCsiDriver(node, driver) => {
                write!(f, "could land on {node}, which lacks the CSI driver {driver}")
            }
            Self::Preemption(node) => write!(f, "would preempt pods of a lower priority, such as on {node}"),
            Self::PendingPod(pod) => write!(f, "the pending pod {pod} would take its capacity first"),
            Self::Displacement(pod) => {
                write!(f, "could take the only node for the replacement of {pod}, which comes later")
            }
        }
    }
}

/// The filters that depend on which other pods a node has.
const LOAD_FILTERS: [Plugin; 4] =
    [Plugin::NodeResourcesFit, Plugin::NodePorts, Plugin::InterPodAffinity, Plugin::DynamicResources];

fn passes_filters(state: &CycleState, node: NodeId, skipped: &[Plugin]) -> bool {
    !filter::run_filters_except(skipped, state, state.snapshot.build_single_node_set(node)).nodes.is_clear()
}

/// Whether the pod and `other` cannot share `node`, whatever its capacity.
fn conflicts_with(state: &CycleState, other: PodId, node: NodeId) -> bool {
    let other_ports = &state.snapshot.pod(other).template.host_ports;
    state.template.host_ports.iter().any(|port| other_ports.iter().any(|used| port.conflicts_with(used)))
        || has_anti_affinity_with(state, other, node)
}

fn add_requests(load: &Resources, requests: &Resources, times: i64) -> Resources {
    let mut sum = load.clone();
    sum.add(requests, times);
    sum
}

/// Returns why the replacement could not start on one of `nodes`, which the scheduler does not check.
pub(crate) fn find_start_failure(state: &CycleState, mut nodes: impl Iterator<Item = NodeId>) -> Option<Hazard> {
    let (snapshot, cluster) = (state.snapshot, state.snapshot.cluster);
    let has_driver = |node, driver| {
        cluster.csi_nodes.get(&snapshot.node(node).key).is_some_and(|csi| csi.find_driver(driver).is_some())
    };
    let drivers = list_volumes(cluster, state.pod)
        .map(|volume| volume?.driver.as_ref())
        .chain(list_provisioners(cluster, state.pod));
    // A driver that not even the pod's own node lists is not one that nodes register.
    let drivers: Vec<_> = drivers
        .flatten()
        .filter(|driver| snapshot.get_pod_node(state.pod_id).is_some_and(|node| has_driver(node, driver)))
        .collect();
    nodes.find_map(|node| {
        let name = || snapshot.node(node).name.clone();
        if !state.cache.ready.contains(node) {
            return Some(Hazard::NodeNotReady(name()));
        }
        drivers
            .iter()
            .find(|driver| !has_driver(node, driver))
            .map(|&driver| Hazard::MissingCsiDriver(name(), driver.clone()))
    })
}

/// For a replacement that no node fits at the stage of `state`. Devices are never freed by preemption.
pub(crate) fn find_preemption(state: &CycleState) -> Option<Hazard> {
    let (snapshot, priority) = (state.snapshot, state.pod.priority());
    if state.template.flags.never_preempts || priority <= state.cache.min_priority {
        return None;
    }
    let skipped = [Plugin::NodeResourcesFit, Plugin::NodePorts, Plugin::InterPodAffinity];
    let (nodes, loads) =
        (filter::run_filters_except(&skipped, state, state.cache.candidates.clone()).nodes, state.get_node_loads());
    let has_victims = |&node: &NodeId| {
        let (mut remaining, mut has_victim) = (loads.get(node).requests.clone(), false);
        for other in state.list_pods_on_node(node) {
            if snapshot.pod(other).priority() < priority {
                remaining.add(&snapshot.pod(other).template.requests, -1);
                has_victim = true;
            } else if conflicts_with(state, other, node) {
                return false;
            }
        }
        has_victim && fits_beside(state, node, &remaining)
    };
    nodes.ones().find(has_victims).map(|node| Hazard::Preemption(snapshot.node(node).name.clone()))
}

/// Removes the nodes on which a pending pod would take the capacity that a deletion frees. Returns one such pod.
pub(crate) fn remove_contested_nodes<'a, 'c: 'a>(
    state: &CycleState<'a, 'c>,
    feasible: &mut NodeSet,
    build_state: impl Fn(PodId) -> CycleState<'a, 'c>,
) -> Option<PodId> {
    let (snapshot, overlay, loads) = (state.snapshot, state.overlay, state.get_node_loads());
    // The replacement would preempt a pod of a lower priority.
    let competes = |&&other: &&PodId| {
        other != state.pod_id
            && !overlay.is_evicted(other)
            && (snapshot.pod(other).priority() >= state.pod.priority() || state.template.flags.never_preempts)
    };
    let rivals: Vec<_> = state.cache.pending_pods.iter().filter(competes).map(|&pod| build_state(pod)).collect();
    if rivals.is_empty() {
        return None;
    }
    let mut nodes = feasible.clone();
    if state.stage != TerminationStage::AllDeleted {
        nodes.intersect_with(&snapshot.build_node_set(snapshot.get_pod_node(state.pod_id)));
    }
    let mut winner = None;
    for node in nodes.ones() {
        let (before, after) =
            (&overlay.load(node, TerminationStage::AllTerminating).requests, &loads.get(node).requests);
        let takes_capacity = |rival: &&CycleState| {
            !fits_beside(rival, node, before)
                && fits_beside(rival, node, after)
                && !fits_beside(state, node, &add_requests(after, &rival.template.requests, 1))
                && passes_filters(rival, node, &[Plugin::NodeResourcesFit])
        };
        if let Some(rival) = rivals.iter().find(takes_capacity) {
            feasible.remove(node);
            winner = Some(rival.pod_id);
        }
    }
    winner
}

/// For a replacement that is scheduled at once, and so before the late ones that the overlay already has on their nodes.
pub(crate) fn find_displacement<'a, 'c: 'a>(
    state: &CycleState<'a, 'c>,
    feasible: &NodeSet,
    build_state: impl Fn(PodId) -> CycleState<'a, 'c>,
) -> Option<Hazard> {
    let (snapshot, overlay) = (state.snapshot, state.overlay);
    let is_displaced = |&&(other, node): &&(PodId, NodeId)| {
        let fits_first = || {
            let requests = &snapshot.get_replacement_template(other).requests;
            fits_beside(state, node, &add_requests(&overlay.load(node, state.stage).requests, requests, -1))
        };
        let leaves_no_capacity = || {
            let competes_for_devices =
                ![state.pod, snapshot.pod(other)].iter().any(|pod| pod.template.resource_claims.is_empty());
            !fits_beside(state, node, &overlay.load(node, TerminationStage::AllDeleted).requests)
                || competes_for_devices
                || conflicts_with(state, other, node)
        };
        let has_other_node = || {
            let mut others = overlay.destinations().clone();
            others.remove(node);
            !filter::run_filters(&build_state(other), others).nodes.is_clear()
        };
        !feasible.contains(node)
            && leaves_no_capacity()
            && fits_first()
            && passes_filters(state, node, &LOAD_FILTERS)
            && !has_other_node()
    };
    overlay
        .late_replacements
        .iter()
        .find(is_displaced)
        .map(|&(other, _)| Hazard::Displacement(snapshot.pod(other).key.clone()))
}
