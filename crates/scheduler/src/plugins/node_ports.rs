//! NodePorts: rejects nodes on which a bound, assumed or nominated pod has a conflicting host port.

use crate::{FilterResult, UnschedulableReason, cycle_state::CycleState};
use cluster::Pod;

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    let requested_ports = &state.template.host_ports;
    if requested_ports.is_empty() {
        return;
    }
    let has_conflict = |pod: &Pod| {
        pod.template.host_ports.iter().any(|used| requested_ports.iter().any(|port| port.conflicts_with(used)))
    };
    let mut conflicting_pods = state.cache.pods_with_host_ports.clone();
    conflicting_pods.retain(|&pod| has_conflict(state.snapshot.pod(pod)));
    let nominated_nodes = state.list_nominated_pods().filter(|(.., pod)| has_conflict(pod)).map(|(node, ..)| node);
    result.reject_nodes(
        UnschedulableReason::HostPort,
        state.list_occupied_nodes(&conflicting_pods).chain(nominated_nodes),
    );
}
