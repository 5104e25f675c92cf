//! Adapts a set of nodes to drain, and their order, to the scheduler's own choices.
//!
//! A packing chooses destinations freely. Without nomination the scheduler does, and by default it fills the emptiest
//! node first. So this search replays whole sequences of drains with the real prediction, and keeps the best.

use super::packing_search::DrainPredicate;
use crate::context::PlanningContext;
use cluster::{NodeId, PodId, TaintPurpose};
use fastrand::Rng;

/// The limit for one search, in predictions times nodes.
const MAX_WORK: usize = 1_500_000;
/// The fixed cost of a prediction, in nodes.
const PREDICTION_OVERHEAD: usize = 30;
/// With less work than for this many replays, the search is skipped.
const MIN_REPLAY_COUNT: usize = 5;
/// The search ends after this many replays without a gain, for each candidate.
const MAX_FAILED_REPLAYS_PER_NODE: usize = 20;

pub(super) struct OrderSearch<'a> {
    pub(super) candidates: &'a [NodeId],
    pub(super) may_drain: DrainPredicate<'a>,
    pub(super) get_value: &'a dyn Fn(NodeId) -> f64,
    pub(super) is_acceptable: &'a dyn Fn(&PlanningContext, NodeId, PodId) -> bool,
}

impl OrderSearch<'_> {
    pub(super) fn improve_order(&self, context: &mut PlanningContext, order: Vec<NodeId>) -> Vec<NodeId> {
        let pod_count: usize = order.iter().map(|&node| context.list_reschedulable_pods(node).count()).sum();
        let replay_count = MAX_WORK / (context.snapshot.node_count() + PREDICTION_OVERHEAD) / pod_count.max(1);
        if replay_count < MIN_REPLAY_COUNT || order.is_empty() {
            return order;
        }
        let sum_values = |order: &[NodeId]| order.iter().map(|&node| (self.get_value)(node)).sum::<f64>();
        // The packing's value is an estimate of the most that can be reached.
        let (max_value, mut rng, mut failure_count) = (sum_values(&order), Rng::with_seed(0), 0);
        let mut best = self.replay_drains(context, &order);
        for _ in 0..replay_count {
            let best_value = sum_values(&best);
            if best_value >= max_value * (1.0 - 1e-9)
                || failure_count > MAX_FAILED_REPLAYS_PER_NODE * self.candidates.len()
            {
                break;
            }
            let mut trial = best.clone();
            for _ in 0..rng.usize(..3).min(trial.len()) {
                trial.remove(rng.usize(..trial.len()));
            }
            for _ in 0..best.len() - trial.len() + rng.usize(..2) {
                let pool = if rng.bool() { &order } else { self.candidates };
                let absent: Vec<_> = pool.iter().filter(|node| !trial.contains(node)).collect();
                if let Some(&node) = rng.choice(absent) {
                    trial.insert(rng.usize(..=trial.len()), node);
                }
            }
            let drained = self.replay_drains(context, &trial);
            failure_count = if sum_values(&drained) > best_value { 0 } else { failure_count + 1 };
            if sum_values(&drained) >= best_value {
                best = drained;
            }
        }
        best
    }

    /// Returns the nodes of `order` that are drained, and changes nothing.
    fn replay_drains(&self, context: &mut PlanningContext, order: &[NodeId]) -> Vec<NodeId> {
        let (start, mut drained) = (context.overlay().checkpoint(), context.snapshot.build_node_set([]));
        for &node in order {
            if context.can_avoid(node) {
                context.scheduler.overlay.set_taint(node, Some(TaintPurpose::Avoid));
            }
        }
        for &node in order {
            let checkpoint = context.overlay().checkpoint();
            if (self.may_drain)(&drained, node) && self.replay_drain(context, node) {
                drained.insert(node);
            } else {
                context.scheduler.overlay.rollback_to(checkpoint);
                context.scheduler.overlay.set_taint(node, None);
            }
        }
        context.scheduler.overlay.rollback_to(start);
        order.iter().copied().filter(|&node| drained.contains(node)).collect()
    }

    fn replay_drain(&self, context: &mut PlanningContext, node: NodeId) -> bool {
        let mut pods: Vec<_> = context.list_reschedulable_pods(node).collect();
        context.sort_largest_first(&mut pods);
        context.scheduler.overlay.set_taint(node, Some(TaintPurpose::Drain));
        context.overlay().get_assumed_pods(node).is_empty()
            && pods.into_iter().all(|pod| {
                let prediction = context.scheduler.predict_scheduling(pod);
                let top_node =
                    prediction.likely.map_or(prediction.feasible.minimum(), |likely| Some(likely.first()?.0));
                let destination = top_node.filter(|&other| (self.is_acceptable)(context, other, pod));
                context.scheduler.overlay.evict(pod, destination);
                destination.is_some()
            })
    }
}
