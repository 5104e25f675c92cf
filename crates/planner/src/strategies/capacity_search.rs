//! The search for moves that let one pending pod fit: every set of one move, then of two, and so on, within a budget.

use crate::{
    block_reason::BlockReason,
    builder::{PlanBuilder, Rejection},
    candidate::{CapacityReservation, CommandProposal, EvictionCandidate, StrategyScope, TaintRequest},
    context::PlanningContext,
    steering::CYCLE_TAINT_DURATION,
};
use cluster::{NodeId, NodeSet, PodId, Resource, Resources, TaintPurpose};
use foldhash::{HashMap, HashSet};
use std::cmp::Reverse;

/// How many sets of moves are simulated.
const MAX_TRIAL_COUNT: usize = 100;
/// How many sets of moves are enumerated.
const MAX_STEP_COUNT: usize = 1_000_000;
/// What running the filters for one pod costs, in steps.
const FILTER_STEP_COUNT: usize = 100;

/// A node that the pending pod would fit if some of its pods were moved.
struct CandidateNode {
    node: NodeId,
    deficits: Vec<i64>,
    /// The pods that request a resource in deficit, smallest first, each with its request for each deficit.
    pods: Vec<(PodId, Vec<i64>)>,
}

impl CandidateNode {
    fn new(context: &PlanningContext, pending: PodId, node: NodeId) -> Self {
        let (allocatable, requested) =
            (&context.snapshot.node(node).allocatable, context.overlay().get_final_requests(node));
        let get_deficit = |(resource, request): (Resource, i64)| {
            let deficit = request - (allocatable.get(&resource) - requested.get(&resource));
            (deficit > 0 && !context.scheduler.is_backed_by_devices(node, &resource)).then_some((resource, deficit))
        };
        let (resources, mut deficits): (Vec<_>, Vec<_>) =
            context.pod(pending).template.requests.iter().filter_map(get_deficit).unzip();
        // The missing devices count as one more resource.
        let shortage = context.scheduler.count_device_shortage(pending, node);
        deficits.extend(shortage.as_ref().map(|&(count, _)| count));
        let list_requests = |pod| {
            let device_count =
                shortage.as_ref().map(|(_, holders)| holders.iter().filter(|&&holder| holder == pod).count() as i64);
            let requests = resources.iter().map(|resource| context.pod(pod).template.requests.get(resource));
            requests.chain(device_count).collect::<Vec<_>>()
        };
        let pods = context.list_reschedulable_pods(node).map(|pod| (pod, list_requests(pod)));
        let mut pods: Vec<_> = pods.filter(|(_, requests)| requests.iter().any(|&request| request > 0)).collect();
        let get_size = |pod| (context.pod(pod).template.requests.cpu, context.pod(pod).template.requests.memory);
        pods.sort_by(|a, b| (&a.1, get_size(a.0)).cmp(&(&b.1, get_size(b.0))));
        Self { node, deficits, pods }
    }

    /// Returns a lower bound on the number of moves. None if moving every pod would not be enough.
    fn get_min_move_count(&self) -> Option<usize> {
        self.deficits.iter().enumerate().try_fold(1, |min_count: usize, (index, &deficit)| {
            let mut amounts: Vec<_> = self.pods.iter().map(|(_, requests)| requests[index]).collect();
            amounts.sort_unstable_by_key(|&amount| Reverse(amount));
            let mut freed = 0;
            let last = amounts.iter().position(|amount| {
                freed += amount;
                freed >= deficit
            })?;
            Some(min_count.max(last + 1))
        })
    }
}

/// Why each pod cannot move. The searches of a cycle share it, since planned moves only use capacity up.
pub(super) type BlockedPods = HashMap<PodId, BlockReason>;

pub(super) struct CapacitySearch<'a> {
    scope: &'a StrategyScope<'a>,
    pending: PodId,
    trial_count: usize,
    step_count: usize,
    blocked_pods: &'a mut BlockedPods,
    movable_pods: HashSet<PodId>,
    /// The requests of the pods that fit another node. Other pods of these sizes are not filtered before their trial.
    fitting_sizes: HashSet<Resources>,
    /// The pods that have failed a trial for another reason than their size.
    rejected_pods: HashSet<PodId>,
    /// The requests of each set of pods that did not fit the other nodes.
    failed_sizes: HashSet<Vec<Resources>>,
    first_blocker: Option<(PodId, BlockReason)>,
}

impl<'a> CapacitySearch<'a> {
    pub(super) fn new(scope: &'a StrategyScope, pending: PodId, blocked_pods: &'a mut BlockedPods) -> Self {
        Self {
            scope,
            pending,
            trial_count: 0,
            step_count: 0,
            blocked_pods,
            movable_pods: HashSet::default(),
            fitting_sizes: HashSet::default(),
            rejected_pods: HashSet::default(),
            failed_sizes: HashSet::default(),
            first_blocker: None,
        }
    }

    fn is_exhausted(&self) -> bool {
        self.trial_count >= MAX_TRIAL_COUNT || self.step_count >= MAX_STEP_COUNT
    }

    /// Plans the first set of moves from one of `nodes` that works, or else returns why there is none.
    pub(super) fn run(mut self, builder: &mut PlanBuilder, nodes: &NodeSet, max_moves: usize) -> Result<(), String> {
        let context = builder.context();
        let nodes = nodes.ones().filter(|&node| context.overlay().get_assumed_pods(node).is_empty());
        let mut nodes: Vec<_> = nodes
            .map(|node| CandidateNode::new(context, self.pending, node))
            .filter_map(|node| Some((node.get_min_move_count().filter(|&count| count <= max_moves)?, node)))
            .collect();

        for move_count in 1..=max_moves {
            for (_, candidate) in nodes.iter_mut().filter(|(min_count, _)| *min_count <= move_count) {
                if self.is_exhausted() {
                    break;
                }
                candidate.pods.retain(|&(pod, _)| {
                    !self.rejected_pods.contains(&pod) && self.check_movable(builder, pod, candidate.node)
                });
                if candidate.get_min_move_count().is_some_and(|count| count <= move_count)
                    && self.try_combinations(builder, candidate, &mut Vec::new(), (0, move_count), &candidate.deficits)
                {
                    return Ok(());
                }
            }
        }
        let example = self
            .first_blocker
            .as_ref()
            .map(|(pod, reason)| format!(" ({}: {reason})", builder.context().pod(*pod).key));
        let outcome = if self.is_exhausted() { "was found within the search limit" } else { "would do" };
        Err(format!("no set of up to {max_moves} moves {outcome}{}", example.unwrap_or_default()))
    }

    fn check_movable(&mut self, builder: &PlanBuilder, pod: PodId, node: NodeId) -> bool {
        if !self.blocked_pods.contains_key(&pod) && self.movable_pods.insert(pod) {
            let result = builder.check_movable(self.scope, pod).and_then(|()| {
                let requests = &builder.context().pod(pod).template.requests;
                if !self.fitting_sizes.contains(requests) {
                    self.step_count += FILTER_STEP_COUNT;
                    let mut others = builder.context().destinations().clone();
                    others.remove(node);
                    let result = builder.context().scheduler.filter_nodes(pod, others);
                    if result.nodes.is_clear() {
                        return Err(BlockReason::FitsNoOtherNode(result.unschedulable_reasons));
                    }
                    self.fitting_sizes.insert(requests.clone());
                }
                Ok(())
            });
            self.blocked_pods.extend(result.err().map(|reason| (pod, reason)));
        }
        let reason = self.blocked_pods.get(&pod);
        reason.map(|reason| self.first_blocker.get_or_insert_with(|| (pod, reason.clone()))).is_none()
    }

    /// Tries each way of adding `count` pods to `chosen`, from index `start` on, that covers `deficits`.
    fn try_combinations(
        &mut self,
        builder: &mut PlanBuilder,
        candidate: &CandidateNode,
        chosen: &mut Vec<PodId>,
        (start, count): (usize, usize),
        deficits: &[i64],
    ) -> bool {
        if count == 0 {
            return deficits.iter().all(|&deficit| deficit <= 0) && self.try_moves(builder, candidate.node, chosen);
        }
        let pods = &candidate.pods[start..];
        let get_max_request = |index: usize| pods.iter().map(|(_, requests)| requests[index]).max().unwrap_or(0);
        if deficits
            .iter()
            .enumerate()
            .any(|(index, &deficit)| get_max_request(index).saturating_mul(count as i64) < deficit)
        {
            return false;
        }
        let mut previous = None;
        for (index, (pod, requests)) in pods.iter().enumerate() {
            self.step_count += 1;
            // Pods of one size are interchangeable, until one of them fails for another reason.
            let size = (requests, &builder.context().pod(*pod).template.requests);
            if self.is_exhausted() || self.rejected_pods.contains(pod) || previous == Some(size) {
                continue;
            }
            let remaining: Vec<_> = deficits.iter().zip(requests).map(|(deficit, request)| deficit - request).collect();
            chosen.push(*pod);
            if self.try_combinations(builder, candidate, chosen, (start + index + 1, count - 1), &remaining) {
                return true;
            }
            chosen.pop();
            if chosen.iter().any(|pod| self.rejected_pods.contains(pod)) {
                break;
            }
            previous = (!self.rejected_pods.contains(pod)).then_some(size);
        }
        false
    }

    fn try_moves(&mut self, builder: &mut PlanBuilder, node: NodeId, pods: &[PodId]) -> bool {
        let sizes: Vec<_> = pods.iter().map(|&pod| builder.context().pod(pod).template.requests.clone()).collect();
        if self.failed_sizes.contains(&sizes) {
            return false;
        }
        self.trial_count += 1;
        let pending = builder.context().pod(self.pending);
        let format_reason = || format!("frees capacity for {}", pending.key);
        let proposal = CommandProposal {
            candidates: pods
                .iter()
                .rev()
                .map(|&pod| EvictionCandidate::new_predicted_move(pod, format_reason))
                .collect(),
            taints: vec![TaintRequest { node, purpose: TaintPurpose::ReserveCapacity, duration: CYCLE_TAINT_DURATION }],
            reservation: Some(CapacityReservation { pod: self.pending, node }),
        };
        let result = builder.try_command(self.scope, proposal);
        if let Err(Rejection::Blocked(pod, reason)) = &result {
            self.first_blocker.get_or_insert_with(|| (*pod, reason.clone()));
            if matches!(reason, BlockReason::FitsNoOtherNode(reasons) if reasons.are_only_about_capacity()) {
                self.failed_sizes.insert(sizes);
            } else {
                self.rejected_pods.insert(*pod);
            }
        }
        result.is_ok()
    }
}
