//! RemovePodsHavingTooManyRestarts.

use super::filters::{describe_match, list_containers, match_selectors, require};
use crate::{
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::{EvictionIntent, Warning},
    strategy::{PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{Container, NodeId, Pod, PodId};
use policy::args;
use std::cmp::Reverse;

struct Restarts<'s>(&'s args::Restarts);

impl StrategyFactory for args::Restarts {
    fn create<'s>(&'s self, _: &StrategyScope, _: &PlanningContext, _: &mut Vec<Warning>) -> Box<dyn Strategy + 's> {
        Box::new(Restarts(self))
    }
}

impl Strategy for Restarts<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        let context = builder.context();
        let get_sort_key = |(pod, _)| Some((Reverse(self.filter_pod(context.pod(pod)).ok()?), pod));
        let mut pods: Vec<_> = scope.profile.list_pods(context).filter_map(get_sort_key).collect();
        pods.sort_unstable();
        for (Reverse(restarts), pod) in pods {
            let format_reason =
                || format!("has restarted {restarts} times, and the threshold is {}", self.0.pod_restart_threshold);
            _ = builder.try_eviction(scope, &EvictionCandidate::new(EvictionIntent::Restart, pod, format_reason));
        }
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        self.filter_pod(context.pod(planned.pod)).ok().map(|_| planned.build_candidate())
    }

    fn explain_skip(&self, _: &StrategyScope, context: &PlanningContext, pod: PodId, _: NodeId) -> SkipReason {
        self.filter_pod(context.pod(pod)).map(describe_match)
    }
}

impl Restarts<'_> {
    /// Returns the restart count of a pod that passes the filters.
    fn filter_pod(&self, pod: &Pod) -> Result<i64, &'static str> {
        let args = self.0;
        let mut containers = list_containers(pod, args.including_init_containers);
        let restarts = containers.clone().map(|container| i64::from(container.restarts)).sum();
        let is_listed = |state: &str| args.states.iter().any(|listed| listed == state);
        let is_waiting =
            |container: &Container| container.waiting_reason.as_ref().is_some_and(|reason| is_listed(reason));
        require(restarts >= i64::from(args.pod_restart_threshold), "its restarts are below podRestartThreshold")?;
        match_selectors(&args.namespaces, &args.label_selector, pod)?;
        let has_state = args.states.is_empty() || is_listed(pod.status.phase.name()) || containers.any(is_waiting);
        require(has_state, "it is in none of the listed states").map(|()| restarts)
    }
}
