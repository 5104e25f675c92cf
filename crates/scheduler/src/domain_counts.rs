//! A sum for each topology domain. Most sums are zero, and iteration skips them.

use cluster::{NodeId, Topology};
use std::rc::Rc;

pub(crate) struct DomainCounts {
    pub(crate) topology: Rc<Topology>,
    sums: Vec<i32>,
    nonzero_domains: Vec<u32>,
}

impl DomainCounts {
    pub(crate) fn new(topology: Rc<Topology>) -> Self {
        Self { sums: vec![0; topology.values.len()], topology, nonzero_domains: Vec::new() }
    }

    /// Adds `amount` to the domain of `node`.
    #[inline]
    pub(crate) fn add(&mut self, node: NodeId, amount: i32) {
        if amount == 0 {
            return;
        }
        let Some(domain) = self.topology.get_domain(node) else { return };
        let previous = self.sums[domain];
        self.sums[domain] = previous.saturating_add(amount);
        if previous == 0 {
            self.nonzero_domains.push(domain as u32);
        } else if self.sums[domain] == 0 {
            self.nonzero_domains.retain(|&other| other as usize != domain);
        }
    }

    /// Returns the sum for the domain of `node`, or `None` if the node lacks the topology key.
    #[inline]
    pub(crate) fn get(&self, node: NodeId) -> Option<i64> {
        self.topology.get_domain(node).map(|domain| self.sums[domain].into())
    }

    /// Returns each domain with a nonzero sum, and that sum.
    pub(crate) fn iter_nonzero(&self) -> impl ExactSizeIterator<Item = (usize, i64)> {
        self.nonzero_domains.iter().map(|&domain| (domain as usize, self.sums[domain as usize].into()))
    }
}
