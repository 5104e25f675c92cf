//! Translates the planning state into a packing problem.

use super::{
    classes::ResourceThresholds,
    packing::{Bin, DIMENSION_COUNT, Item, Problem, Vector, sum},
};
use crate::context::PlanningContext;
use cluster::{NodeId, NodeSet, PodAffinityEffect, PodId, Resource, Resources};
use foldhash::HashMap;
use std::{array, rc::Rc};

/// Moving the pods of an average node costs this share of its value.
const MOVE_COST_SHARE: f64 = 0.05;

/// Returns the problem, and the pod of each of its items.
pub(super) fn build_problem(
    context: &PlanningContext,
    candidates: Vec<NodeId>,
    destinations: &NodeSet,
    target: &ResourceThresholds,
) -> (Problem, Vec<PodId>) {
    let (snapshot, allocatable) = (context.snapshot, &context.scheduler.cache.allocatable);
    let pods: Vec<_> = candidates.iter().flat_map(|&node| context.list_reschedulable_pods(node)).collect();
    let resources = select_resources(context, &pods);
    let convert = |amounts: &Resources| -> Vector {
        array::from_fn(|index| resources.get(index).map_or(0, |resource| amounts.get(resource)))
    };
    let totals: [f64; DIMENSION_COUNT] =
        array::from_fn(|index| allocatable.iter().map(|amounts| convert(amounts)[index] as f64).sum());
    // The number of pods is a limit, and is worth nothing.
    let scales = array::from_fn(|index| match resources.get(index) {
        Some(resource) if *resource != Resource::Pods && totals[index] > 0.0 => 1.0 / totals[index],
        _ => 0.0,
    });

    let get_share = |node: NodeId| {
        convert(&allocatable[node]).iter().zip(scales).map(|(&amount, scale)| amount as f64 * scale).sum()
    };
    let values = list_node_values(context, get_share);
    let build_bin = |node: NodeId| {
        let mut limits = allocatable[node].clone();
        for (resource, percent) in &target.0 {
            limits.set(resource, (limits.get(resource) as f64 * percent / 100.0) as i64);
        }
        limits.add(context.overlay().get_final_requests(node), -1);
        let free = convert(&limits).map(|amount| amount.max(0));
        Bin { free, value: values[node], items: 0..0, load: Vector::default() }
    };
    let mut bins: Vec<_> = (0..snapshot.node_count()).map(build_bin).collect();

    let (mut feasible_sets, mut groups) = (HashMap::default(), HashMap::default());
    let build_item = |&id: &PodId| {
        let (pod, template) = (context.pod(id), &context.pod(id).template);
        let is_exclusive = !template.host_ports.is_empty()
            || template
                .affinity_terms
                .iter()
                .any(|term| term.effect == PodAffinityEffect::Forbids && snapshot.matches_term(term, id));
        // The filters run without the pod itself, which matters only to the constraints on other pods.
        let depends_on_node = is_exclusive || !template.spread.is_empty() || !template.affinity_terms.is_empty();
        let key = (template, pod.node_affinity(), pod.claims(), pod.node.as_ref().filter(|_| depends_on_node));
        let filter_nodes = || Rc::new(context.scheduler.filter_nodes(id, destinations.clone()).nodes);
        let group_count = groups.len();
        Item {
            size: convert(&snapshot.get_replacement_template(id).requests),
            feasible_nodes: feasible_sets.entry(key).or_insert_with(filter_nodes).clone(),
            exclusive_group: is_exclusive.then(|| *groups.entry(template).or_insert(group_count)),
        }
    };
    let items: Vec<_> = pods.iter().map(build_item).collect();
    let mut item_count = 0;
    for &node in &candidates {
        let range = item_count..item_count + context.list_reschedulable_pods(node).count();
        item_count = range.end;
        (bins[node].load, bins[node].items) = (sum(items[range.clone()].iter().map(|item| item.size)), range);
    }
    let move_cost =
        MOVE_COST_SHARE * candidates.iter().map(|&node| values[node]).sum::<f64>() / pods.len().max(1) as f64;
    (Problem { bins, items, candidates, move_cost, destinations: destinations.clone(), scales }, pods)
}

/// Returns the basic resources, and the first others that `pods` request and that nodes advertise.
fn select_resources(context: &PlanningContext, pods: &[PodId]) -> Vec<Resource> {
    let mut resources = vec![Resource::Cpu, Resource::Memory, Resource::Pods];
    for (resource, amount) in pods.iter().flat_map(|&pod| context.pod(pod).template.requests.iter()) {
        if amount > 0 && !resources.contains(&resource) && context.input.cluster.find_backing_class(&resource).is_none()
        {
            resources.push(resource);
        }
    }
    resources.truncate(DIMENSION_COUNT);
    resources
}

/// Returns each node's cost. A node without a price costs what the priced ones do for the same share of the capacity.
fn list_node_values(context: &PlanningContext, get_share: impl Fn(NodeId) -> f64) -> Vec<f64> {
    let nodes = 0..context.snapshot.node_count();
    let get_cost = |node| context.input.policy.get_hourly_cost(context.snapshot.node(node));
    let priced = nodes.clone().filter_map(|node| Some((get_cost(node)?, get_share(node))));
    let (cost, share) = priced.fold((0.0, 0.0), |sum, node| (sum.0 + node.0, sum.1 + node.1));
    let rate = if cost > 0.0 && share > 0.0 { cost / share } else { 1.0 };
    nodes.map(|node| get_cost(node).unwrap_or_else(|| rate * get_share(node))).collect()
}
