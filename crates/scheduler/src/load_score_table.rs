//! A bit-sliced table of load scores, in which the maximum over a set of nodes takes one intersection per bit.

use cluster::{NodeId, NodeSet};

const BLOCK_BITS: usize = usize::BITS as usize;

#[derive(Clone)]
pub(crate) struct LoadScoreTable {
    /// The highest score that was ever stored.
    pub(crate) upper_bound: i64,
    /// For each bit of a score, least significant first, the nodes whose score has that bit set.
    bit_slices: Vec<NodeSet>,
}

impl LoadScoreTable {
    pub(crate) fn new(node_count: usize, score_bits: u32) -> Self {
        Self { upper_bound: 0, bit_slices: vec![NodeSet::with_capacity(node_count); score_bits as usize] }
    }

    #[inline]
    pub(crate) fn set(&mut self, node: NodeId, score: i64) {
        self.upper_bound = self.upper_bound.max(score);
        let offset = node % BLOCK_BITS;
        for (bit, nodes) in self.bit_slices.iter_mut().enumerate() {
            // Branchless, because the bits of a score are unpredictable.
            let block = &mut nodes.as_mut_slice()[node / BLOCK_BITS];
            *block = *block & !(1 << offset) | (score as usize >> bit & 1) << offset;
        }
    }

    #[inline]
    pub(crate) fn get(&self, node: NodeId) -> i64 {
        self.bit_slices.iter().rfold(0, |score, nodes| score << 1 | i64::from(nodes.contains(node)))
    }

    /// Returns the highest score among `candidates`, and the candidates that have it.
    pub(crate) fn find_max(&self, candidates: &NodeSet) -> Option<(i64, NodeSet)> {
        if candidates.is_clear() {
            return None;
        }
        let (mut score, mut top_nodes) = (0, candidates.clone());
        for (bit, nodes) in self.bit_slices.iter().enumerate().rev() {
            if !top_nodes.is_disjoint(nodes) {
                top_nodes.intersect_with(nodes);
                score |= 1 << bit;
            }
        }
        Some((score, top_nodes))
    }
}
