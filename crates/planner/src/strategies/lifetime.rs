//! PodLifeTime.

use super::filters::{FilterResult, describe_match, match_selectors, require};
use crate::{
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::{EvictionIntent, Warning},
    strategy::{PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{Container, ContainerRole, InternedString, NodeId, Pod, PodId, duration};
use policy::args::{self, ConditionFilter};

struct Lifetime<'s>(&'s args::Lifetime);

impl StrategyFactory for args::Lifetime {
    fn create<'s>(&'s self, _: &StrategyScope, _: &PlanningContext, _: &mut Vec<Warning>) -> Box<dyn Strategy + 's> {
        Box::new(Lifetime(self))
    }
}

impl Strategy for Lifetime<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        let context = builder.context();
        let pods = scope.profile.list_pods(context).map(|(pod, _)| pod);
        let mut pods: Vec<_> = pods.filter(|&pod| self.filter_pod(context, context.pod(pod)).is_ok()).collect();
        pods.sort_by_key(|&pod| (context.pod(pod).created, pod));
        for id in pods {
            let pod = builder.context().pod(id);
            let age = builder.context().get_age(pod.created);
            _ = builder.try_eviction(
                scope,
                &EvictionCandidate::new(EvictionIntent::Restart, id, || self.format_reason(pod, age)),
            );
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

impl Lifetime<'_> {
    fn filter_pod(&self, context: &PlanningContext, pod: &Pod) -> FilterResult {
        let args = self.0;
        let kinds = &args.owner_kinds;
        let is_old = args.max_pod_life_time_seconds.is_none_or(|max_age| context.get_age(pod.created) > max_age);
        require(is_old, "it is no older than maxPodLifeTimeSeconds")?;
        match_selectors(&args.namespaces, &args.label_selector, pod)?;
        let is_included = kinds.include.is_empty() || pod.template.is_owned_by_any(&kinds.include);
        require(is_included && !pod.template.is_owned_by_any(&kinds.exclude), "ownerKinds excludes its owner")?;
        require(args.states.is_empty() || self.find_state(pod).is_some(), "it is in none of the listed states")?;
        require(
            args.exit_codes.is_empty() || self.find_exit_code(pod).is_some(),
            "it has none of the listed exit codes",
        )?;
        let has_condition =
            args.conditions.is_empty() || args.conditions.iter().any(|filter| matches_condition(context, pod, filter));
        require(has_condition, "it has none of the listed conditions")
    }

    fn list_containers<'p>(&self, pod: &'p Pod) -> impl Iterator<Item = &'p Container> {
        pod.status.containers.iter().filter(|container| match container.role {
            ContainerRole::Main => true,
            ContainerRole::Init => self.0.including_init_containers,
            ContainerRole::Ephemeral => self.0.including_ephemeral_containers,
        })
    }

    fn find_state<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        let of_containers =
            self.list_containers(pod).flat_map(|container| [&container.waiting_reason, &container.exit_reason]);
        let reasons =
            [&pod.status.reason].into_iter().chain(of_containers).flatten().map(|reason: &InternedString| &**reason);
        [pod.status.phase.name()]
            .into_iter()
            .chain(reasons)
            .find(|state| self.0.states.iter().any(|listed| listed == state))
    }

    fn find_exit_code(&self, pod: &Pod) -> Option<i32> {
        let containers = self.list_containers(pod).filter(|container| container.role != ContainerRole::Ephemeral);
        containers.filter_map(|container| container.exit_code).find(|code| self.0.exit_codes.contains(code))
    }

    fn format_reason(&self, pod: &Pod, age: u64) -> String {
        let format = |seconds: u64| duration::format_rounded(seconds as i64);
        let parts = [
            self.0
                .max_pod_life_time_seconds
                .map(|max_age| format!("is {} old, and the limit is {}", format(age), format(max_age))),
            self.find_state(pod).map(|state| format!("is in state {state}")),
            self.find_exit_code(pod).map(|code| format!("has exit code {code}")),
            (!self.0.conditions.is_empty()).then(|| "has a listed condition".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

fn matches_condition(context: &PlanningContext, pod: &Pod, filter: &ConditionFilter) -> bool {
    let matches = |expected: &str, actual: Option<&InternedString>| {
        expected.is_empty() || actual.is_some_and(|actual| *actual == expected)
    };
    pod.conditions().any(|(condition, changed)| {
        matches(&filter.kind, Some(&condition.kind))
            && matches(&filter.status, Some(&condition.status))
            && matches(&filter.reason, condition.reason.as_ref())
            && (filter.min_time_since_last_transition_seconds)
                .is_none_or(|min_age| changed.is_some_and(|changed| context.get_age(changed) >= min_age))
    })
}
