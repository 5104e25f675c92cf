//! Partitions nodes into a few classes, within which every score except the load score is constant.

use crate::domain_counts::DomainCounts;
use cluster::{NodeId, NodeSet};
use std::cmp::Reverse;

/// Above this many classes, it is cheaper to score the nodes of the smaller ones individually.
const MAX_CLASSES: usize = 64;

pub(crate) struct NodeEquivalenceClasses {
    pub(crate) sets: Vec<NodeSet>,
    /// The nodes that are in no class, and are scored individually.
    pub(crate) unclassified: NodeSet,
}

/// An inclusive range of raw scores.
pub(crate) struct ScoreRange {
    pub(crate) min: i64,
    pub(crate) max: i64,
}

impl NodeEquivalenceClasses {
    /// Starts with all of `nodes` in one class.
    pub(crate) fn new(nodes: &NodeSet) -> Self {
        Self { sets: vec![nodes.clone()], unclassified: NodeSet::with_capacity(nodes.len()) }
    }

    /// Splits each class into the nodes inside and outside `subset`.
    pub(crate) fn split(&mut self, subset: &NodeSet) {
        for index in 0..self.sets.len() {
            let class = &mut self.sets[index];
            if !class.is_subset(subset) && !class.is_disjoint(subset) {
                let intersection = &*class & subset;
                class.difference_with(subset);
                self.sets.push(intersection);
            }
        }
        if self.sets.len() > MAX_CLASSES {
            self.sets.sort_by_cached_key(|class| Reverse(class.count_ones(..)));
            for class in self.sets.drain(MAX_CLASSES / 2..) {
                self.unclassified.union_with(&class);
            }
        }
    }

    /// Separates the nodes for which `counts` may differ.
    pub(crate) fn split_by_counts(&mut self, counts: &DomainCounts) {
        let topology = &counts.topology;
        self.split(&topology.labelled);
        if let Some(domain_sets) = topology.get_domain_sets() {
            for (domain, _) in counts.iter_nonzero() {
                self.split(&domain_sets[domain]);
            }
        } else if counts.iter_nonzero().len() > 0 {
            let mut nonzero_nodes = NodeSet::with_capacity(self.unclassified.len());
            for (domain, _) in counts.iter_nonzero() {
                nonzero_nodes.extend(topology.get_nodes_in_domain(domain));
            }
            for class in &mut self.sets {
                self.unclassified.union_with(&(&*class & &nonzero_nodes));
                class.difference_with(&nonzero_nodes);
            }
        }
    }

    /// Returns the range of `get_score` over all nodes. It must be constant within each class.
    pub(crate) fn get_score_range(&self, get_score: impl Fn(NodeId) -> Option<i64>) -> Option<ScoreRange> {
        let representatives = self.unclassified.ones().chain(self.sets.iter().filter_map(NodeSet::minimum));
        representatives
            .filter_map(get_score)
            .map(|score| ScoreRange { min: score, max: score })
            .reduce(|left, right| ScoreRange { min: left.min.min(right.min), max: left.max.max(right.max) })
    }
}
