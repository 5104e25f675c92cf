//! The total free capacity of the destinations, which is the reference's only check that a move can work.

use super::{classes::ResourceThresholds, usage_provider::UsageProvider};
use crate::{block_reason::BlockReason, context::PlanningContext};
use cluster::{NodeSet, PodId, Resource, Resources};
use scheduler::{UnschedulableReason, UnschedulableReasons};

pub(crate) struct AvailableCapacity<'a> {
    nodes: &'a NodeSet,
    remaining: Vec<(Resource, i64)>,
}

impl<'a> AvailableCapacity<'a> {
    /// Up to `thresholds`, and up to capacity in the basic resources that they omit.
    pub(crate) fn below_thresholds(
        thresholds: &ResourceThresholds,
        usage_provider: &UsageProvider,
        context: &PlanningContext,
        nodes: &'a NodeSet,
    ) -> Self {
        let basic =
            [Resource::Cpu, Resource::Memory, Resource::Pods].into_iter().filter(|_| usage_provider.has_pod_usage());
        let unlisted = basic.filter(|resource| thresholds.0.iter().all(|(listed, _)| listed != resource));
        let remaining = (thresholds.0.iter().cloned().chain(unlisted.map(|resource| (resource, 100.0)))).map(
            |(resource, percent)| {
                let get_free_amount = |node| {
                    let usage = usage_provider.get_node_usage(context, node);
                    let limit = (usage.capacity.get(&resource) as f64 * percent / 100.0) as i64;
                    limit.saturating_sub(usage.used.get(&resource))
                };
                let total = nodes.ones().map(get_free_amount).fold(0, i64::saturating_add);
                (resource, total)
            },
        );
        Self { nodes, remaining: remaining.collect() }
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.remaining.iter().any(|&(_, remaining)| remaining <= 0)
    }

    pub(crate) fn subtract(&mut self, usage: &Resources) {
        self.remaining
            .iter_mut()
            .for_each(|(resource, remaining)| *remaining = remaining.saturating_sub(usage.get(resource)));
    }

    pub(crate) fn check_taints(&self, context: &PlanningContext, pod: PodId) -> Result<(), BlockReason> {
        if context.scheduler.cache.get_tolerated_nodes(&context.pod(pod).template.tolerations).is_disjoint(self.nodes) {
            return Err(BlockReason::FitsNoHelpfulNode(UnschedulableReasons(vec![(
                UnschedulableReason::Taint,
                self.nodes.count_ones(..),
            )])));
        }
        Ok(())
    }
}
