//! Searches for the most valuable set of nodes that can be drained together: greedily in several orders, and then by
//! exchanging a few nodes at a time.
//!
//! The search is bounded by a count of steps and has a fixed seed, so the same input gives the same result.

use super::packing::{Bin, DIMENSION_COUNT, Packing, Problem, sum};
use cluster::{NodeId, NodeSet};
use fastrand::Rng;

/// The limit for one search. The first order is always completed.
pub(super) const MAX_STEP_COUNT: usize = 12_000_000;
/// The search ends after this many exchanges without a gain, for each candidate.
const MAX_FAILED_EXCHANGES_PER_NODE: usize = 20;
const MAX_ORDER_COUNT: usize = 30;
/// How many nodes one exchange tries to drain.
const TRIALS_PER_EXCHANGE: usize = 6;

/// Whether a node may be drained in addition to a set.
pub(super) type DrainPredicate<'a> = &'a dyn Fn(&NodeSet, NodeId) -> bool;

struct Search<'p> {
    problem: &'p Problem,
    may_drain: DrainPredicate<'p>,
    rng: Rng,
}

pub(super) fn search_packing<'p>(problem: &'p Problem, may_drain: DrainPredicate<'p>) -> Packing<'p> {
    let mut search = Search { problem, may_drain, rng: Rng::with_seed(0) };

    let mut best = search.drain_greedily(0);
    let mut step_count = best.step_count;
    for index in 1..MAX_ORDER_COUNT {
        if step_count >= MAX_STEP_COUNT / 2 {
            break;
        }
        let packing = search.drain_greedily(index);
        step_count += packing.step_count;
        if search.get_gain(&packing) > search.get_gain(&best) {
            best = packing;
        }
    }
    best.step_count = step_count;
    let mut failure_count = 0;
    while best.step_count < MAX_STEP_COUNT && failure_count < MAX_FAILED_EXCHANGES_PER_NODE * problem.candidates.len() {
        failure_count = if search.exchange_nodes(&mut best) { 0 } else { failure_count + 1 };
    }
    best
}

impl<'p> Search<'p> {
    fn get_gain(&self, packing: &Packing) -> f64 {
        packing.drained.ones().map(|node| self.problem.get_net_value(node)).sum()
    }

    /// Drains first the nodes with the most value for the capacity that they take from the cluster. The first order prices
    /// each resource by its scarcity, and the others vary those prices.
    fn drain_greedily(&mut self, order_index: usize) -> Packing<'p> {
        let problem = self.problem;
        let (load, free) = (sum(problem.candidates.iter().map(|&node| problem.bins[node].load)), problem.sum_free());
        let mut vary = || if order_index == 0 { 1.0 } else { (4.0 * self.rng.f64() - 2.0).exp2() };
        let prices: [f64; DIMENSION_COUNT] = std::array::from_fn(|index| {
            let capacity = (load[index] as f64 + free[index] as f64).max(1.0);
            (load[index] as f64 / capacity).powi(2) / capacity * vary()
        });
        let load_weight = 1.0 + 0.5 * vary();
        let get_density = |node: NodeId| {
            let Bin { load, free, .. } = problem.bins[node];
            let get_cost = |index: usize| prices[index] * (load_weight * load[index] as f64 + free[index] as f64);
            self.problem.get_net_value(node) / (0..DIMENSION_COUNT).map(get_cost).sum::<f64>()
        };
        let mut order: Vec<_> = problem.candidates.iter().map(|&node| (get_density(node), node)).collect();
        order.sort_by(|left, right| right.0.total_cmp(&left.0));

        let mut packing = Packing::new(problem);
        for (_, node) in order {
            self.try_drain(&mut packing, node);
            packing.commit();
        }
        packing
    }

    fn try_drain(&self, packing: &mut Packing, node: NodeId) {
        _ = (self.may_drain)(&packing.drained, node) && packing.try_drain(node);
    }

    /// Restores up to three drained nodes and drains others, unless that loses. Returns whether it gains.
    fn exchange_nodes(&mut self, packing: &mut Packing) -> bool {
        let (mut drained, mut kept): (Vec<NodeId>, Vec<NodeId>) =
            self.problem.candidates.iter().partition(|&&node| packing.drained.contains(node));
        if drained.is_empty() || kept.is_empty() {
            return false;
        }
        let previous_gain = self.get_gain(packing);
        self.rng.shuffle(&mut drained);
        self.rng.shuffle(&mut kept);
        drained.truncate(self.rng.usize(1..=3));
        drained.iter().for_each(|&node| packing.restore(node));
        for &node in kept.iter().take(TRIALS_PER_EXCHANGE).chain(&drained) {
            self.try_drain(packing, node);
        }
        packing.step_count += 8 * self.problem.candidates.len();
        let gain = self.get_gain(packing);
        if gain >= previous_gain {
            packing.commit()
        } else {
            packing.rollback()
        }
        gain > previous_gain + 1e-9 * previous_gain.abs()
    }
}
