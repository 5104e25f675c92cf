//! The reference counts only the replicas that it could evict.

use super::variant::UpstreamVariant;
use crate::{
    builder::PlanBuilder,
    candidate::StrategyScope,
    context::PlanningContext,
    prediction::check_upstream_node_fit,
    protection::evaluate_protections,
    strategies::duplicates::{Duplicates, ReplicaGroup},
    strategy::PlannedMove,
};
use cluster::PodId;

impl UpstreamVariant for Duplicates<'_> {
    fn propose_upstream_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        for group in self.list_groups(builder.context()) {
            let context = builder.context();
            let is_evictable = |&pod: &PodId| {
                !evaluate_protections(context, scope.profile, pod).exclude_from_balancing()
                    && check_upstream_node_fit(context, scope.profile, pod).is_ok()
            };
            if group.has_duplicates(context) {
                ReplicaGroup::new(group.members.iter().copied().filter(is_evictable).collect())
                    .evict_surplus(scope, builder);
            }
        }
    }

    fn is_move_valid(&self, _: &StrategyScope, context: &PlanningContext, planned: PlannedMove) -> bool {
        let Some(group) = self.find_group(context, planned.pod) else { return false };
        let is_duplicate =
            |pod| pod != planned.pod && self.find_group(context, pod).is_some_and(|other| std::ptr::eq(other, group));
        context.list_staying_pods(planned.node).any(is_duplicate)
    }
}
