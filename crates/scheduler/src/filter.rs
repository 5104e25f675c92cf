//! Runs the filter plugins. Each removes nodes from a [`FilterResult`] and records the reason.

use crate::{
    FilterResult, UnschedulableReason,
    cycle_state::CycleState,
    plugins::{
        dynamic_resources, inter_pod_affinity, node_affinity, node_declared_features, node_name, node_ports,
        node_resources_fit, node_unschedulable, node_volume_limits, pod_topology_spread, taint_toleration,
        volume_binding, volume_restrictions, volume_zone,
    },
};
use cluster::{NodeSet, scheduler::Plugin};

pub(crate) fn run_filters(state: &CycleState, candidates: NodeSet) -> FilterResult {
    run_filters_except(&[], state, candidates)
}

pub(crate) fn run_filters_except(skipped: &[Plugin], state: &CycleState, candidates: NodeSet) -> FilterResult {
    let mut result = FilterResult::new(candidates);
    node_name::filter(state, &mut result);
    for plugin in Plugin::FILTERS {
        if skipped.contains(&plugin) || state.profile.disabled_filters.contains(&plugin) {
            continue;
        }
        if result.nodes.is_clear() {
            break;
        }
        match plugin {
            Plugin::NodeUnschedulable => node_unschedulable::filter(state, &mut result),
            Plugin::TaintToleration => taint_toleration::filter(state, &mut result),
            Plugin::NodeAffinity => node_affinity::filter(state, &mut result),
            Plugin::NodePorts => node_ports::filter(state, &mut result),
            Plugin::NodeResourcesFit => node_resources_fit::filter(state, &mut result),
            Plugin::VolumeRestrictions => volume_restrictions::filter(state, &mut result),
            Plugin::NodeVolumeLimits => node_volume_limits::filter(state, &mut result),
            Plugin::VolumeBinding => volume_binding::filter(state, &mut result),
            Plugin::VolumeZone => volume_zone::filter(state, &mut result),
            Plugin::PodTopologySpread => pod_topology_spread::filter(state, &mut result),
            Plugin::InterPodAffinity => inter_pod_affinity::filter(state, &mut result),
            Plugin::NodeDeclaredFeatures => node_declared_features::filter(state, &mut result),
            Plugin::DynamicResources => dynamic_resources::filter(state, &mut result),
            Plugin::NodeResourcesBalancedAllocation | Plugin::ImageLocality => {}
        }
    }
    result
}

/// Runs only the checks of the upstream descheduler.
pub(crate) fn run_upstream_filters(state: &CycleState, candidates: NodeSet) -> FilterResult {
    let mut result = FilterResult::new(candidates);
    result.retain_set(UnschedulableReason::Cordoned, &state.cache.uncordoned_nodes);
    taint_toleration::filter(state, &mut result);
    node_affinity::filter(state, &mut result);
    node_resources_fit::filter_ignoring_nominated_pods(state, &mut result);
    inter_pod_affinity::filter_same_node_anti_affinity(state, &mut result);
    result
}
