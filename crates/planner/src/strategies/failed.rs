//! RemoveFailedPods.

use super::filters::{FilterResult, describe_match, list_containers, match_selectors, require};
use crate::{
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::{EvictionIntent, Warning},
    strategy::{PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{NodeId, Phase, Pod, PodId};
use policy::args;

struct Failed<'s>(&'s args::FailedPods);

impl StrategyFactory for args::FailedPods {
    fn create<'s>(&'s self, _: &StrategyScope, _: &PlanningContext, _: &mut Vec<Warning>) -> Box<dyn Strategy + 's> {
        Box::new(Failed(self))
    }
}

impl Strategy for Failed<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        let context = builder.context();
        for (id, _) in
            scope.profile.list_pods_by_node(context, |pod, _| self.filter_pod(context, context.pod(pod)).is_ok())
        {
            let cause = builder.context().pod(id).status.reason.as_ref();
            let format_reason = || cause.map_or("has failed".to_owned(), |cause| format!("has failed ({cause})"));
            _ = builder.try_eviction(scope, &EvictionCandidate::new(EvictionIntent::Restart, id, format_reason));
        }
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        self.filter_pod(context, context.pod(planned.pod)).ok().map(|()| planned.build_candidate())
    }

    fn explain_skip(&self, _: &StrategyScope, context: &PlanningContext, pod: PodId, _: NodeId) -> SkipReason {
        self.filter_pod(context, context.pod(pod)).map(describe_match)
    }
}

impl Failed<'_> {
    fn filter_pod(&self, context: &PlanningContext, pod: &Pod) -> FilterResult {
        let args = self.0;
        let containers = list_containers(pod, args.including_init_containers);
        let of_containers =
            containers.clone().flat_map(|container| [&container.waiting_reason, &container.exit_reason]);
        let mut reasons = of_containers.chain([&pod.status.reason]).flatten();
        let mut exit_codes = containers.filter_map(|container| container.exit_code);
        require(pod.status.phase == Phase::Failed, "it has not failed")?;
        match_selectors(&args.namespaces, &args.label_selector, pod)?;
        require(context.get_age(pod.created) >= args.min_age_seconds(), "it is younger than minPodLifetimeSeconds")?;
        require(!pod.template.is_owned_by_any(&args.exclude_owner_kinds), "excludeOwnerKinds lists its owner")?;
        let has_reason = reasons.any(|reason| args.reasons.iter().any(|listed| *reason == **listed));
        require(args.reasons.is_empty() || has_reason, "it failed for none of the listed reasons")?;
        let has_code = exit_codes.any(|code| args.exit_codes.contains(&code));
        require(args.exit_codes.is_empty() || has_code, "it has none of the listed exit codes")
    }
}
