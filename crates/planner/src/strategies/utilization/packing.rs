//! Vector bin packing: assigns the pods of drained nodes to the free capacity of the others.
//!
//! It knows only sizes and sets of nodes, so it is fast, and its result must be checked by the real filters.

use cluster::{NodeId, NodeSet};
use std::{array, ops::Range, rc::Rc};

pub(super) const DIMENSION_COUNT: usize = 5;
/// An amount of each of the resources that are packed.
pub(super) type Vector = [i64; DIMENSION_COUNT];

/// How often one drain may take assigned items off a node to make space for another.
const MAX_EJECTION_COUNT: usize = 12;

/// A node.
pub(super) struct Bin {
    pub(super) free: Vector,
    /// What draining it gains.
    pub(super) value: f64,
    /// The items that a drain has to move.
    pub(super) items: Range<usize>,
    /// The sum of their sizes.
    pub(super) load: Vector,
}

/// A pod.
pub(super) struct Item {
    pub(super) size: Vector,
    pub(super) feasible_nodes: Rc<NodeSet>,
    /// Two items of one group cannot share a node.
    pub(super) exclusive_group: Option<usize>,
}

pub(super) struct Problem {
    /// By node.
    pub(super) bins: Vec<Bin>,
    pub(super) items: Vec<Item>,
    /// The nodes that may be drained.
    pub(super) candidates: Vec<NodeId>,
    pub(super) destinations: NodeSet,
    /// What one move costs, in the unit of the nodes' values.
    pub(super) move_cost: f64,
    /// Makes the amounts of different resources comparable.
    pub(super) scales: [f64; DIMENSION_COUNT],
}

impl Problem {
    pub(super) fn get_weight(&self, item: usize) -> f64 {
        (self.items[item].size.iter().zip(self.scales)).map(|(&amount, scale)| amount as f64 * scale).sum()
    }

    pub(super) fn get_net_value(&self, node: NodeId) -> f64 {
        self.bins[node].value - self.move_cost * self.bins[node].items.len() as f64
    }

    /// Returns the free capacity of all destinations, before any drain.
    pub(super) fn sum_free(&self) -> Vector {
        sum(self.destinations.ones().map(|node| self.bins[node].free))
    }
}

fn add(left: Vector, right: Vector, times: i64) -> Vector {
    array::from_fn(|index| left[index].saturating_add(right[index].saturating_mul(times)))
}

pub(super) fn sum(vectors: impl Iterator<Item = Vector>) -> Vector {
    vectors.fold([0; DIMENSION_COUNT], |total, vector| add(total, vector, 1))
}

fn fits(size: &Vector, free: &Vector) -> bool {
    size.iter().zip(free).all(|(size, free)| size <= free)
}

enum UndoEntry {
    Assignment { item: usize, previous: Option<NodeId> },
    Toggle(NodeId),
}

/// A set of drained nodes, and a node for each of their items.
pub(super) struct Packing<'p> {
    problem: &'p Problem,
    pub(super) drained: NodeSet,
    /// By item.
    pub(super) assignments: Vec<Option<NodeId>>,
    /// How many times an item was compared with a node.
    pub(super) step_count: usize,
    open: NodeSet,
    free: Vec<Vector>,
    /// The sum of `free` over `open`.
    total_free: Vector,
    assigned_items: Vec<Vec<usize>>,
    undo_log: Vec<UndoEntry>,
}

impl<'p> Packing<'p> {
    pub(super) fn new(problem: &'p Problem) -> Self {
        let free: Vec<_> = problem.bins.iter().map(|bin| bin.free).collect();
        Self {
            problem,
            drained: NodeSet::with_capacity(free.len()),
            assignments: vec![None; problem.items.len()],
            step_count: 0,
            open: problem.destinations.clone(),
            total_free: problem.sum_free(),
            assigned_items: vec![Vec::new(); free.len()],
            free,
            undo_log: Vec::new(),
        }
    }

    /// Drains `node`, or changes nothing.
    pub(super) fn try_drain(&mut self, node: NodeId) -> bool {
        let (problem, bin) = (self.problem, &self.problem.bins[node]);
        self.step_count += bin.items.len();
        if !fits(&add(bin.load, bin.free, 1), &self.total_free) {
            return false;
        }
        let checkpoint = self.undo_log.len();
        let mut unassigned = self.assigned_items[node].clone();
        unassigned.iter().for_each(|&item| self.assign(item, None));
        unassigned.extend(bin.items.clone());
        self.toggle(node);
        // The items that have ejected others. They are not ejected in turn, which would cycle.
        let mut pinned = Vec::new();
        let sort =
            |items: &mut Vec<usize>| items.sort_by(|&a, &b| problem.get_weight(a).total_cmp(&problem.get_weight(b)));
        sort(&mut unassigned);
        while let Some(item) = unassigned.pop() {
            if let Some(destination) = self.find_best_fit(item) {
                self.assign(item, Some(destination));
            } else if pinned.len() < MAX_EJECTION_COUNT
                && let Some((destination, ejected)) = self.find_ejection(item, &pinned)
            {
                ejected.iter().for_each(|&other| self.assign(other, None));
                self.assign(item, Some(destination));
                pinned.push(item);
                unassigned.extend(ejected);
                sort(&mut unassigned);
            } else {
                self.rollback_to(checkpoint);
                return false;
            }
        }
        true
    }

    /// Gives a drained node its items back.
    pub(super) fn restore(&mut self, node: NodeId) {
        self.problem.bins[node].items.clone().for_each(|item| self.assign(item, None));
        self.toggle(node);
    }

    pub(super) fn commit(&mut self) {
        self.undo_log.clear();
    }

    /// Reverts every change since `commit`.
    pub(super) fn rollback(&mut self) {
        self.rollback_to(0);
    }

    fn rollback_to(&mut self, checkpoint: usize) {
        for entry in self.undo_log.split_off(checkpoint).into_iter().rev() {
            match entry {
                UndoEntry::Assignment { item, previous } => self.assign(item, previous),
                UndoEntry::Toggle(node) => self.toggle(node),
            }
        }
        self.undo_log.truncate(checkpoint);
    }

    fn toggle(&mut self, node: NodeId) {
        self.drained.toggle(node);
        self.open.toggle(node);
        self.total_free = add(self.total_free, self.free[node], if self.open.contains(node) { 1 } else { -1 });
        self.undo_log.push(UndoEntry::Toggle(node));
    }

    fn assign(&mut self, item: usize, node: Option<NodeId>) {
        let (previous, size) = (std::mem::replace(&mut self.assignments[item], node), self.problem.items[item].size);
        if let Some(previous) = previous {
            self.assigned_items[previous].retain(|&other| other != item);
            (self.free[previous], self.total_free) = (add(self.free[previous], size, 1), add(self.total_free, size, 1));
        }
        if let Some(node) = node {
            self.assigned_items[node].push(item);
            (self.free[node], self.total_free) = (add(self.free[node], size, -1), add(self.total_free, size, -1));
        }
        self.undo_log.push(UndoEntry::Assignment { item, previous });
    }

    fn has_conflict(&self, item: &Item, node: NodeId) -> bool {
        let is_in_group = |&other: &usize| self.problem.items[other].exclusive_group == item.exclusive_group;
        item.exclusive_group.is_some() && self.assigned_items[node].iter().any(is_in_group)
    }

    fn measure_remainder(&self, free: Vector, item: &Item) -> f64 {
        let remainder = add(free, item.size, -1);
        remainder.iter().zip(self.problem.scales).map(|(&amount, scale)| (amount as f64 * scale).powi(2)).sum()
    }

    fn find_best_fit(&mut self, item: usize) -> Option<NodeId> {
        let item = &self.problem.items[item];
        self.step_count += self.open.intersection_count(&item.feasible_nodes) + 1;
        let mut best = (f64::INFINITY, None);
        for node in self.open.intersection(&item.feasible_nodes).filter(|&node| fits(&item.size, &self.free[node])) {
            let remainder = self.measure_remainder(self.free[node], item);
            if remainder < best.0 && !self.has_conflict(item, node) {
                best = (remainder, Some(node));
            }
        }
        best.1
    }

    /// Returns the node on which the smallest items have to give way to `item`, and those items.
    fn find_ejection(&mut self, item: usize, pinned: &[usize]) -> Option<(NodeId, Vec<usize>)> {
        let (problem, item) = (self.problem, &self.problem.items[item]);
        let (mut min_cost, mut best, mut ejected) = (f64::INFINITY, None, Vec::new());
        for node in self.open.intersection(&item.feasible_nodes) {
            self.step_count += 1 + 2 * self.assigned_items[node].len();
            let (mut free, mut cost) = (self.free[node], 0.0);
            ejected.clear();
            // Later items are smaller, since each drain assigns its largest first.
            for &other in self.assigned_items[node].iter().rev().filter(|other| !pinned.contains(other)) {
                let size = problem.items[other].size;
                if (0..DIMENSION_COUNT).any(|index| free[index] < item.size[index] && size[index] > 0) {
                    (free, cost) = (add(free, size, 1), cost + problem.get_weight(other).powi(2));
                    ejected.push(other);
                }
            }
            if cost < min_cost && fits(&item.size, &free) && !self.has_conflict(item, node) {
                (min_cost, best) = (cost, Some((node, ejected.clone())));
            }
        }
        best
    }
}
