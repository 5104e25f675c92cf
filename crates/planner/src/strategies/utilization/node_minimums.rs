//! The nodes and the capacity that a consolidation must keep.

use crate::context::PlanningContext;
use cluster::{Labeled, NodeId, NodeSet, Resource, Resources, TaintPurpose, ZONE_KEYS};
use policy::args;
use std::{collections::BTreeMap, sync::Arc};

/// Draining one of `members` takes its amount from `surplus`, which must not become negative.
struct Minimum {
    description: Arc<str>,
    members: NodeSet,
    /// By node.
    amounts: Vec<i64>,
    surplus: i64,
}

pub(super) struct NodeMinimums(Vec<Minimum>);

impl NodeMinimums {
    /// `nodes_in_use` are the nodes in scope that stay unless they are drained.
    pub(super) fn new(context: &PlanningContext, args: &args::Consolidation, nodes_in_use: &NodeSet) -> Self {
        let (snapshot, mut minimums) = (context.snapshot, Vec::new());
        let mut add_minimum = |description: String, members: NodeSet, amounts: Vec<i64>, required: i64| {
            let surplus = members.ones().map(|node| amounts[node]).fold(required.saturating_neg(), i64::saturating_add);
            minimums.push(Minimum { description: description.into(), members, amounts, surplus });
        };
        let ones = || vec![1; snapshot.node_count()];
        for group in &context.input.cluster.node_groups {
            let is_member = |&id: &NodeId| {
                let (node, is_drained) =
                    (snapshot.node(id), context.overlay().get_taint(id) == Some(TaintPurpose::Drain));
                !node.being_removed && !is_drained && group.contains(node)
            };
            let members = snapshot.build_node_set((0..snapshot.node_count()).filter(is_member));
            add_minimum(
                format!("the minimum size of the node group {}", group.name),
                members,
                ones(),
                group.min_size as i64,
            );
        }

        let mut zones = BTreeMap::new();
        for node in nodes_in_use.ones().filter(|_| args.min_nodes_per_zone > 0 || args.survive_zone_loss) {
            zones
                .entry(snapshot.node(node).labels.label(&ZONE_KEYS[0]))
                .or_insert_with(|| snapshot.build_node_set([]))
                .insert(node);
        }
        // A DaemonSet's pod is lost with its node, and is not replaced.
        let get_movable_requests = |node| {
            let pods =
                context.list_reschedulable_pods(node).chain(context.overlay().get_assumed_pods(node).iter().copied());
            let mut sum = Resources::default();
            pods.for_each(|pod| sum.add(&context.pod(pod).template.requests, 1));
            sum
        };
        let loads: Vec<_> =
            (0..snapshot.node_count()).filter(|_| args.survive_zone_loss).map(get_movable_requests).collect();
        let mut demand = Resources::default();
        nodes_in_use.ones().filter_map(|node| loads.get(node)).for_each(|load| demand.add(load, 1));
        let list_capacities = |resource: &Resource| {
            let get_free = |node| {
                snapshot
                    .node(node)
                    .allocatable
                    .get(resource)
                    .saturating_sub(context.overlay().get_final_requests(node).get(resource))
            };
            loads.iter().enumerate().map(|(node, load)| get_free(node).saturating_add(load.get(resource))).collect()
        };
        for (zone, members) in zones {
            let zone = zone.map_or("without a name", |zone| zone);
            for (resource, amount) in demand.iter().filter(|&(_, amount)| amount > 0) {
                let description = format!("surviveZoneLoss, as {resource} for the loss of the zone {zone}");
                add_minimum(
                    description,
                    snapshot.build_node_set(nodes_in_use.difference(&members)),
                    list_capacities(&resource),
                    amount,
                );
            }
            add_minimum(format!("minNodesPerZone in the zone {zone}"), members, ones(), args.min_nodes_per_zone.into());
        }
        Self(minimums)
    }

    /// Returns the minimum that draining `node` in addition to `drained` would violate.
    pub(super) fn find_violation(&self, drained: &NodeSet, node: NodeId) -> Option<&Arc<str>> {
        let is_violated = |Minimum { members, amounts, surplus, .. }: &&Minimum| {
            let sum_amounts =
                || drained.intersection(members).map(|other| amounts[other]).fold(amounts[node], i64::saturating_add);
            members.contains(node) && amounts[node] > 0 && sum_amounts() > *surplus
        };
        self.0.iter().find(is_violated).map(|minimum| &minimum.description)
    }
}
