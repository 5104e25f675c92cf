//! The set of nodes that the filter plugins narrow.

use crate::{UnschedulableReason, UnschedulableReasons};
use cluster::{NodeId, NodeSet, Topology};

/// The feasible nodes for a pod, and why the other candidates were rejected.
#[derive(Debug)]
pub struct FilterResult {
    /// The candidates that passed every filter.
    pub nodes: NodeSet,
    /// The number of rejected candidates for each reason.
    pub unschedulable_reasons: UnschedulableReasons,
}

impl FilterResult {
    pub(crate) fn new(candidates: NodeSet) -> Self {
        Self { nodes: candidates, unschedulable_reasons: UnschedulableReasons::default() }
    }

    /// Rejects the nodes that are not in `passing_nodes`.
    pub(crate) fn retain_set(&mut self, reason: UnschedulableReason, passing_nodes: &NodeSet) {
        if !self.nodes.is_subset(passing_nodes) {
            self.record_rejections(reason, self.nodes.difference_count(passing_nodes));
            self.nodes.intersect_with(passing_nodes);
        }
    }

    /// Rejects the nodes that fail `predicate`.
    #[inline]
    pub(crate) fn retain(&mut self, reason: UnschedulableReason, mut predicate: impl FnMut(NodeId) -> bool) {
        let mut rejected_count = 0;
        for (block_index, block) in self.nodes.as_mut_slice().iter_mut().enumerate() {
            let mut untested = *block;
            while untested != 0 {
                let bit = untested.trailing_zeros() as usize;
                untested &= untested - 1;
                let rejected = usize::from(!predicate(block_index * usize::BITS as usize + bit));
                *block ^= rejected << bit;
                rejected_count += rejected;
            }
        }
        self.record_rejections(reason, rejected_count);
    }

    /// `nodes` may contain duplicates, and nodes that were already rejected.
    pub(crate) fn reject_nodes(&mut self, reason: UnschedulableReason, nodes: impl Iterator<Item = NodeId>) {
        let mut rejected_count = 0;
        // Internal iteration, because callers pass `flat_map` and `chain` adapters.
        nodes.for_each(|node| {
            if self.nodes.contains(node) {
                self.nodes.remove(node);
                rejected_count += 1;
            }
        });
        self.record_rejections(reason, rejected_count);
    }

    pub(crate) fn reject_domains(
        &mut self,
        reason: UnschedulableReason,
        topology: &Topology,
        domains: impl Iterator<Item = usize>,
    ) {
        let mut passing_nodes = self.nodes.clone();
        for domain in domains {
            topology.remove_domain(domain, &mut passing_nodes);
        }
        self.retain_set(reason, &passing_nodes);
    }

    pub(crate) fn reject_all(&mut self, reason: UnschedulableReason) {
        self.retain(reason, |_| false);
    }

    fn record_rejections(&mut self, reason: UnschedulableReason, node_count: usize) {
        match self.unschedulable_reasons.0.iter_mut().find(|(recorded, _)| *recorded == reason) {
            Some((_, count)) => *count += node_count,
            None if node_count > 0 => self.unschedulable_reasons.0.push((reason, node_count)),
            None => {}
        }
    }
}
