//! MakeRoomForPendingPods.

use super::{
    capacity_search::{BlockedPods, CapacitySearch},
    filters::{FilterResult, match_selectors, require},
};
use crate::{
    builder::PlanBuilder,
    candidate::{CapacityReservation, CommandProposal, EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::Warning,
    strategy::{PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{ClaimSource, NodeId, NodeSet, Pod, PodId, Resources, TaintPurpose};
use foldhash::HashSet;
use policy::args;
use std::cmp::Reverse;

/// A cycle ends after this many searches have failed. Pods that are equal share one.
const MAX_FAILURE_COUNT: usize = 40;
/// A cycle searches for at most this many pending pods.
const MAX_SEARCH_COUNT: usize = 200;

struct MakeRoom<'s>(&'s args::MakeRoom);

impl StrategyFactory for args::MakeRoom {
    fn create<'s>(&'s self, _: &StrategyScope, _: &PlanningContext, _: &mut Vec<Warning>) -> Box<dyn Strategy + 's> {
        Box::new(MakeRoom(self))
    }
}

impl Strategy for MakeRoom<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        // The capacity that a taint removal frees may be enough.
        if !builder.plan().taint_removals.is_empty() {
            return;
        }
        let context = builder.context();
        let mut pods: Vec<_> =
            context.snapshot.pod_ids().filter(|&pod| self.filter_pod(context, context.pod(pod)).is_ok()).collect();
        pods.sort_by_key(|&pod| (Reverse(context.pod(pod).priority()), context.pod(pod).created));
        let terminating: Vec<_> = context.snapshot.pod_ids().filter(|&pod| context.pod(pod).terminating).collect();
        let mut searches = Searches { scope, max_moves: self.0.max_moves(), terminating, state: Default::default() };
        for index in 0..pods.len() {
            let SearchState { failures, search_count, .. } = &searches.state;
            if failures.len() == MAX_FAILURE_COUNT || *search_count == MAX_SEARCH_COUNT {
                return builder.add_warning(Warning::PendingPodsNotSearched { count: pods.len() - index });
            }
            let failure_count = failures.len();
            searches.serve_pod(builder, pods[index]);
            // The pods that cannot be helped must not take the whole limit in every cycle.
            if failure_count < MAX_FAILURE_COUNT / 2 && searches.state.failures.len() == MAX_FAILURE_COUNT / 2 {
                fastrand::Rng::with_seed(builder.context().input.now as u64).shuffle(&mut pods[index + 1..]);
            }
        }
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        let beneficiary = context.snapshot.find_pod(planned.command.taints.first()?.beneficiary.as_ref()?)?;
        context.pod(beneficiary).is_unschedulable().then(|| planned.build_candidate())
    }

    fn explain_skip(&self, _: &StrategyScope, _: &PlanningContext, _: PodId, _: NodeId) -> SkipReason {
        Ok("no pending pod needs it to move".to_owned())
    }

    fn explain_pending_pod(&self, context: &PlanningContext, pod: PodId) -> &'static str {
        self.filter_pod(context, context.pod(pod)).err().unwrap_or("the strategy searches for capacity for it")
    }
}

/// The searches of one cycle.
struct Searches<'a> {
    scope: &'a StrategyScope<'a>,
    max_moves: usize,
    terminating: Vec<PodId>,
    state: SearchState,
}

#[derive(Default)]
struct SearchState {
    search_count: usize,
    /// The requests, device claims and candidate nodes of each search that has failed.
    failures: Vec<(Resources, Box<[ClaimSource]>, NodeSet)>,
    blocked_pods: BlockedPods,
    /// The distinct requests of the pods for which capacity is freed.
    served_requests: HashSet<Resources>,
    /// The highest priority of a pod that waits for a later cycle. No pod of a lower one may go before it.
    deferred_priority: Option<i32>,
}

impl Searches<'_> {
    fn serve_pod(&mut self, builder: &mut PlanBuilder, id: PodId) {
        let (scope, state, pod) = (self.scope, &mut self.state, builder.context().pod(id));
        let requests = &pod.template.requests;
        if builder.context().overlay().is_evicted(id) || state.deferred_priority > Some(pod.priority()) {
            return;
        }
        if let Some(node) = builder.simulate(|context| find_node_without_moves(context, id, &self.terminating)) {
            let reservation = Some(CapacityReservation { pod: id, node });
            _ = builder.try_command(scope, CommandProposal { reservation, ..CommandProposal::default() });
            return;
        }
        // A smaller pod that is ahead in the scheduler's queue could take this pod's capacity instead of its own.
        let is_smaller = |other: &Resources| {
            other != requests && other.iter().all(|(resource, amount)| amount <= requests.get(&resource))
        };
        if state.served_requests.iter().any(is_smaller) {
            state.deferred_priority = state.deferred_priority.max(Some(pod.priority()));
            return;
        }

        let context = builder.context();
        let nodes = scope.profile.nodes.intersection(context.destinations());
        let untainted =
            context.snapshot.build_node_set(nodes.filter(|&node| context.overlay().get_taint(node).is_none()));
        let filtered = context.scheduler.filter_nodes_ignoring_resources(id, untainted);
        let has_failed = |(other, claims, nodes): &(Resources, Box<[ClaimSource]>, NodeSet)| {
            (other, claims) == (requests, &pod.template.resource_claims) && filtered.nodes.is_subset(nodes)
        };
        if state.failures.iter().any(has_failed) {
            return;
        }
        state.search_count += 1;
        let result = match filtered.nodes.is_clear() {
            true => Err(format!("it is not capacity that it lacks: {}", filtered.unschedulable_reasons)),
            false => {
                CapacitySearch::new(scope, id, &mut state.blocked_pods).run(builder, &filtered.nodes, self.max_moves)
            }
        };
        match result {
            Ok(()) => _ = state.served_requests.insert(requests.clone()),
            Err(cause) => {
                state.failures.push((requests.clone(), pod.template.resource_claims.clone(), filtered.nodes));
                builder.add_warning(Warning::NoCapacityFor { pod: pod.key.clone(), cause });
            }
        }
    }
}

impl MakeRoom<'_> {
    fn filter_pod(&self, context: &PlanningContext, pod: &Pod) -> FilterResult {
        require(pod.is_unschedulable(), "the scheduler has not found it unschedulable")?;
        match_selectors(&self.0.namespaces, &self.0.label_selector, pod)?;
        let is_nominated = pod.instance.as_ref().is_some_and(|instance| instance.nominated_node.is_some());
        require(!is_nominated, "preemption is freeing capacity for it")?;
        let since = pod.conditions().find(|(condition, _)| condition.kind == "PodScheduled").and_then(|(_, time)| time);
        require(
            context.get_age(since.unwrap_or(pod.created)) >= self.0.min_pending_time() as u64,
            "it has waited less than minPendingTime",
        )
    }
}

/// Returns a node that the pod fits once the terminating pods and the managed taints are gone. It changes the overlay.
fn find_node_without_moves(context: &mut PlanningContext, pod: PodId, terminating: &[PodId]) -> Option<NodeId> {
    let overlay = &mut context.scheduler.overlay;
    for &other in terminating {
        overlay.evict(other, None);
    }
    for node in 0..context.snapshot.node_count() {
        if overlay.get_taint(node).is_some_and(|purpose| purpose != TaintPurpose::Avoid) {
            overlay.set_taint(node, None);
        }
    }
    context.scheduler.filter_nodes(pod, context.scheduler.cache.ready.clone()).nodes.minimum()
}
