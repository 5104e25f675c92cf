//! The reference evicts a pod if it fits any node, whether or not that node is better.

use super::variant::UpstreamVariant;
use crate::{
    block_reason::BlockReason, builder::PlanBuilder, candidate::StrategyScope, context::PlanningContext,
    plan::EvictionIntent, strategies::node_affinity::NodeAffinityStrategy,
};
use cluster::PodId;

impl UpstreamVariant for NodeAffinityStrategy<'_> {
    fn propose_upstream_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        self.visit_candidates(scope, builder, |builder, candidate| {
            let (context, pod) = (builder.context(), candidate.pod);
            let result = context.scheduler.filter_nodes_upstream(pod, scope.profile.nodes.clone());
            if !result.nodes.is_clear() || (candidate.intent == EvictionIntent::Move && fits_own_node(context, pod)) {
                _ = builder.try_eviction(scope, &candidate);
            } else {
                builder.hold(scope, pod, BlockReason::FitsNoOtherNode(result.unschedulable_reasons));
            }
        });
    }
}

/// The reference does not check the resources of the pod's own node.
fn fits_own_node(context: &PlanningContext, id: PodId) -> bool {
    let pod = context.pod(id);
    context.snapshot.get_pod_node(id).is_some_and(|node| {
        !context.snapshot.node(node).cordoned
            && pod.node_affinity().matches_required(context.snapshot.node(node))
            && context.scheduler.cache.get_tolerated_nodes(&pod.template.tolerations).contains(node)
    })
}
