//! NodeResourcesFit: filters by free resources, and scores by the utilization that a node would have.

use crate::{
    FilterResult, UnschedulableReason,
    cycle_state::CycleState,
    node_score::MAX_NODE_SCORE,
    overlay::{Load, TerminationStage},
    query_cache::ResourceFitKey,
};
use cluster::{NodeId, NodeSet, Resource, Resources, scheduler::FitScoring};
use std::{collections::BTreeMap, rc::Rc};

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    filter_ignoring_nominated_pods(state, result);

    let loads = state.get_node_loads();
    let mut requests_with_nominated: BTreeMap<NodeId, Resources> = BTreeMap::new();
    for (node, _, pod) in state.list_nominated_pods() {
        requests_with_nominated
            .entry(node)
            .or_insert_with(|| loads.get(node).requests.clone())
            .add(&pod.template.requests, 1);
    }
    if requests_with_nominated.is_empty() {
        return;
    }
    for (resource, requested) in list_checked_requests(state) {
        let insufficient_nodes = requests_with_nominated
            .iter()
            .filter(|&(&node, used)| !has_capacity_for(state, node, used, &resource, requested))
            .map(|(&node, _)| node);
        result.reject_nodes(UnschedulableReason::InsufficientResource(resource.clone()), insufficient_nodes);
    }
}

/// Treats the capacity that is reserved for nominated pods as free.
pub(crate) fn filter_ignoring_nominated_pods(state: &CycleState, result: &mut FilterResult) {
    let CycleState { cache, overlay, stage, .. } = *state;
    let without_predecessor = state.get_load_without_predecessor();
    for (resource, requested) in list_checked_requests(state) {
        let has_capacity =
            |node: NodeId, load: &Load| has_capacity_for(state, node, &load.requests, &resource, requested);
        let mut nodes = cache.nodes_with_capacity.get(
            ResourceFitKey {
                resource: resource.clone(),
                requested,
                evicted_pods_deleted: stage == TerminationStage::AllDeleted,
            },
            overlay.changes(stage),
            || NodeSet::with_capacity(state.snapshot.node_count()),
            |nodes, node| nodes.set(node, has_capacity(node, overlay.load(node, stage))),
        );
        if let Some((node, load)) = &without_predecessor
            && !nodes.contains(*node)
            && has_capacity(*node, load)
        {
            Rc::make_mut(&mut nodes).insert(*node);
        }
        result.retain_set(UnschedulableReason::InsufficientResource(resource), &nodes);
    }
}

/// Where a node does not advertise an extended resource that a DeviceClass provides, DynamicResources decides.
#[inline]
fn has_capacity_for(state: &CycleState, node: NodeId, used: &Resources, resource: &Resource, requested: i64) -> bool {
    let allocatable = state.cache.allocatable[node].get(resource);
    requested <= allocatable - used.get(resource)
        || (allocatable == 0 && state.snapshot.cluster.find_backing_class(resource).is_some())
}

/// Whether the pod's requests fit `node` beside `used`.
pub(crate) fn fits_beside(state: &CycleState, node: NodeId, used: &Resources) -> bool {
    list_checked_requests(state).all(|(resource, requested)| has_capacity_for(state, node, used, &resource, requested))
}

/// Returns the pod's requests, without the extended resources that the profile ignores.
fn list_checked_requests(state: &CycleState) -> impl Iterator<Item = (Resource, i64)> {
    let is_ignored = |name: &str| {
        let Some((domain, _)) = name.split_once('/') else { return false };
        state.profile.ignored_resources.iter().any(|ignored| ignored == name || ignored == domain)
    };
    state.template.requests.iter().filter(move |(resource, _)| !is_ignored(resource.name()))
}

struct WeightedRequest<'a> {
    resource: &'a Resource,
    weight: i64,
    requested: i64,
}

pub(crate) struct NodeResourcesFitScorer<'a> {
    strategy: &'a FitScoring,
    requests: Vec<WeightedRequest<'a>>,
}

impl<'a> NodeResourcesFitScorer<'a> {
    pub(crate) fn new(CycleState { profile, template, .. }: &'a CycleState) -> Self {
        let requests = (profile.fit_resources.iter())
            .map(|(resource, weight)| WeightedRequest {
                resource,
                weight: *weight,
                requested: get_scored_amount(resource, &template.requests, template.scored_requests),
            })
            .filter(|request| is_scored_resource(request.resource, request.requested))
            .collect();
        Self { strategy: &profile.fit_scoring, requests }
    }

    #[inline]
    pub(crate) fn score(&self, allocatable: &Resources, load: &Load) -> i64 {
        let (mut weighted_sum, mut total_weight) = (0, 0);
        for &WeightedRequest { resource, weight, requested } in &self.requests {
            let capacity = allocatable.get(resource);
            if capacity <= 0 {
                continue;
            }
            let used = get_scored_amount(resource, &load.requests, load.scored_requests)
                .saturating_add(requested)
                .min(capacity);
            let score = match self.strategy {
                FitScoring::LeastAllocated => (capacity - used).saturating_mul(MAX_NODE_SCORE) / capacity,
                FitScoring::MostAllocated => used.saturating_mul(MAX_NODE_SCORE) / capacity,
                FitScoring::RequestedToCapacityRatio(points) => {
                    match interpolate_score(points, used.saturating_mul(100) / capacity) {
                        0 => continue,
                        score => score,
                    }
                }
            };
            weighted_sum += score * weight;
            total_weight += weight;
        }
        let rounds_to_nearest = matches!(self.strategy, FitScoring::RequestedToCapacityRatio(_));
        (weighted_sum + if rounds_to_nearest { total_weight / 2 } else { 0 }) / total_weight.max(1)
    }
}

/// An extended resource is scored only for pods that request it.
pub(super) fn is_scored_resource(resource: &Resource, requested: i64) -> bool {
    match resource {
        Resource::Cpu | Resource::Memory => true,
        Resource::Pods => false,
        Resource::Other(name) => requested > 0 || *name == "ephemeral-storage",
    }
}

#[inline]
fn get_scored_amount(resource: &Resource, requests: &Resources, [cpu, memory]: [i64; 2]) -> i64 {
    match resource {
        Resource::Cpu => cpu,
        Resource::Memory => memory,
        other => requests.get(other),
    }
}

/// Evaluates the piecewise linear function through `points` at `utilization`, a percentage.
fn interpolate_score(points: &[(i64, i64)], utilization: i64) -> i64 {
    match points.iter().position(|&(x, _)| utilization <= x) {
        Some(0) => points[0].1,
        Some(next) => {
            let ((x0, y0), (x1, y1)) = (points[next - 1], points[next]);
            y0 + (y1 - y0) * (utilization - x0) / (x1 - x0)
        }
        None => points.last().map_or(0, |&(_, y)| y),
    }
}
