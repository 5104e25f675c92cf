//! The one place where nodes are classified.

use super::usage_provider::UsageProvider;
use crate::{candidate::StrategyScope, context::PlanningContext, plan::NodeClasses};
use cluster::{NodeId, NodeSet, Resource, Resources};
use policy::args::Thresholds;

/// A percentage for each of some resources.
#[derive(Clone, Default)]
pub(crate) struct ResourceThresholds(pub(crate) Vec<(Resource, f64)>);

impl ResourceThresholds {
    pub(crate) fn from_absolute(thresholds: &Thresholds) -> Self {
        Self(thresholds.0.iter().map(|(name, &percent)| (Resource::from_name(name), percent)).collect())
    }

    /// Each threshold as a distance from the mean of the nodes: above it if `sign` is 1, below if -1.
    pub(crate) fn from_deviation(
        thresholds: &Thresholds,
        sign: f64,
        usage_provider: &UsageProvider,
        context: &PlanningContext,
    ) -> Self {
        let mut result = Self::from_absolute(thresholds);
        for (resource, percent) in &mut result.0 {
            let usages: Vec<f64> = usage_provider
                .nodes
                .ones()
                .filter_map(|node| usage_provider.get_node_usage(context, node).get_percent(resource))
                .collect();
            let mean = usages.iter().sum::<f64>() / usages.len().max(1) as f64;
            *percent = (mean + sign * *percent).clamp(0.0, 100.0);
        }
        result
    }

    /// Each resource in which a node exceeds its threshold, with the usage and the threshold.
    pub(crate) fn list_excesses<'a, 'w>(
        &'a self,
        usage_provider: &'w UsageProvider,
        context: &'w PlanningContext,
        node: NodeId,
    ) -> impl Iterator<Item = (&'a Resource, f64, f64)> {
        let node_usage = usage_provider.get_node_usage(context, node);
        self.0.iter().filter_map(move |(resource, threshold)| {
            node_usage.exceeds(resource, 0, *threshold).then_some((
                resource,
                node_usage.get_percent(resource)?,
                *threshold,
            ))
        })
    }

    /// With `extra` added.
    #[inline]
    pub(crate) fn is_exceeded(
        &self,
        usage_provider: &UsageProvider,
        context: &PlanningContext,
        node: NodeId,
        extra: &Resources,
    ) -> bool {
        let node_usage = usage_provider.get_node_usage(context, node);
        self.0.iter().any(|(resource, threshold)| node_usage.exceeds(resource, extra.get(resource), *threshold))
    }

    /// Whether the node has at least one of these resources.
    pub(crate) fn applies_to(&self, usage_provider: &UsageProvider, context: &PlanningContext, node: NodeId) -> bool {
        let node_usage = usage_provider.get_node_usage(context, node);
        self.0.iter().any(|(resource, _)| node_usage.get_percent(resource).is_some())
    }

    /// Returns those of `nodes` to which the thresholds apply.
    pub(crate) fn select_applicable_nodes(
        &self,
        usage_provider: &UsageProvider,
        context: &PlanningContext,
        nodes: &NodeSet,
    ) -> NodeSet {
        context.snapshot.build_node_set(
            nodes.intersection(&usage_provider.nodes).filter(|&node| self.applies_to(usage_provider, context, node)),
        )
    }

    /// How much a node uses of these resources, such as `12% of cpu, 30% of memory`.
    pub(crate) fn format_usage(
        &self,
        usage_provider: &UsageProvider,
        context: &PlanningContext,
        node: NodeId,
    ) -> String {
        let usage = |(resource, _): &(_, f64)| {
            Some(format!("{:.0}% of {resource}", usage_provider.get_node_usage(context, node).get_percent(resource)?))
        };
        let usages: Vec<_> = self.0.iter().filter_map(usage).collect();
        if usages.is_empty() { "no capacity of any resource in thresholds".to_owned() } else { usages.join(", ") }
    }

    /// Sorts nodes by the largest share that they use of any of these resources, lowest first.
    pub(crate) fn rank_nodes(
        &self,
        usage_provider: &UsageProvider,
        context: &PlanningContext,
        nodes: &NodeSet,
    ) -> Vec<NodeId> {
        let shares = |node| {
            let node_usage = usage_provider.get_node_usage(context, node);
            self.0.iter().filter_map(move |(resource, _)| node_usage.get_percent(resource))
        };
        let mut ranked: Vec<_> =
            nodes.ones().map(|node| (shares(node).fold(0.0, f64::max), shares(node).sum::<f64>(), node)).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        ranked.into_iter().map(|(.., node)| node).collect()
    }
}

pub(crate) struct Classes {
    pub(crate) under: NodeSet,
    pub(crate) over: NodeSet,
    measured: usize,
}

impl Classes {
    /// A node is underutilized if it is one of `eligible` and exceeds `low` in no resource. Otherwise it is
    /// overutilized if it exceeds `high` in any.
    pub(crate) fn new(
        context: &PlanningContext,
        usage_provider: &UsageProvider,
        eligible: &NodeSet,
        [low, high]: [&ResourceThresholds; 2],
    ) -> Self {
        let none = Resources::default();
        let mut under = NodeSet::with_capacity(context.snapshot.node_count());
        let mut over = under.clone();
        for node in usage_provider.nodes.ones() {
            if eligible.contains(node) && !low.is_exceeded(usage_provider, context, node, &none) {
                under.insert(node);
            } else if high.is_exceeded(usage_provider, context, node, &none) {
                over.insert(node);
            }
        }
        Self { under, over, measured: usage_provider.nodes.count_ones(..) }
    }

    /// Whether more than `number_of_nodes` are underutilized, and not all are.
    pub(crate) fn meets_node_threshold(&self, number_of_nodes: u32) -> bool {
        (number_of_nodes as usize + 1..self.measured).contains(&self.under.count_ones(..))
    }

    /// Why nothing happens on a node that is of the class which loses pods, if the classes alone tell.
    pub(crate) fn describe_inaction(&self, number_of_nodes: u32) -> Option<String> {
        let (under, all) = (self.under.count_ones(..), self.measured);
        let describe = || {
            format!("{under} of {all} nodes are underutilized, and it takes more than {number_of_nodes} but not all")
        };
        (!self.meets_node_threshold(number_of_nodes)).then(describe)
    }

    pub(crate) fn build_report(&self, scope: &StrategyScope, context: &PlanningContext) -> NodeClasses {
        let names =
            |nodes: &NodeSet| nodes.ones().map(|node| context.snapshot.node(node).name.clone()).collect::<Vec<_>>();
        let (underutilized, overutilized) = (names(&self.under), names(&self.over));
        let other_count = self.measured - underutilized.len() - overutilized.len();
        NodeClasses { origin: scope.origin.clone(), underutilized, overutilized, other_count }
    }
}
