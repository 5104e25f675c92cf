//! The reference evicts pod by pod while the other nodes have capacity in total, even if a node is not drained.

use super::variant::UpstreamVariant;
use crate::{
    block_reason::BlockReason,
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    plan::EvictionIntent,
    strategies::utilization::{capacity::AvailableCapacity, high::High},
};

impl UpstreamVariant for High<'_> {
    fn propose_upstream_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        let Some((sources, destinations)) = self.select_nodes(scope, builder) else { return };
        let mut capacity =
            AvailableCapacity::below_thresholds(&self.full, &self.usage_provider, builder.context(), &destinations);
        self.visit_sources(
            scope,
            builder,
            &sources,
            |_, _| true,
            |builder, pods, reason| {
                let mut has_evicted = false;
                for pod in pods {
                    if capacity.is_exhausted() {
                        break;
                    }
                    let context = builder.context();
                    let usage = capacity
                        .check_taints(context, pod)
                        .and_then(|()| self.usage_provider.get_pod_usage(context, pod).ok_or(BlockReason::NoUsage));
                    let Ok(usage) = usage.map_err(|reason| builder.hold(scope, pod, reason)) else { continue };
                    if builder
                        .try_eviction(scope, &EvictionCandidate::new(EvictionIntent::Move, pod, || reason.to_owned()))
                        .is_ok()
                    {
                        capacity.subtract(&usage);
                        has_evicted = true;
                    }
                }
                has_evicted
            },
        );
    }
}
