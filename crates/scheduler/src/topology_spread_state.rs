//! The distribution of the pods that one topology spread constraint selects.

use crate::{MatchingPods, cycle_state::CycleState};
use cluster::{NodeId, NodeSet, Topology, TopologySpreadConstraint};
use std::rc::Rc;

/// The number of matching pods in each domain of one constraint.
pub struct TopologySpreadState {
    /// The constraint.
    pub spread: TopologySpreadConstraint,
    /// The domains of the constraint's topology key.
    pub topology: Rc<Topology>,
    /// The eligible nodes, whose pods are counted.
    pub counted: NodeSet,
    /// The pods that the constraint selects.
    pub members: Rc<MatchingPods>,
    /// The pod count of each domain, or `None` for a domain without an eligible node.
    pub counts: Vec<Option<i64>>,
    /// How many more domains `minDomains` requires. Each counts as empty.
    pub missing: usize,
}

impl TopologySpreadState {
    pub(crate) fn new(state: &CycleState, constraint: &TopologySpreadConstraint, eligible_nodes: NodeSet) -> Self {
        let topology = state.snapshot.get_topology(&constraint.topology_key);
        let mut counts: Vec<_> = (0..topology.values.len())
            .map(|domain| topology.has_node_in_domain(&eligible_nodes, domain).then_some(0))
            .collect();
        let members = state.cache.get_selected_pods(&state.pod.key.namespace, &constraint.selector);
        let missing = constraint.min_domains.saturating_sub(counts.iter().flatten().count()).min(members.len());
        members.visit_final_counts(state.overlay, |node, pod_count| {
            if eligible_nodes.contains(node)
                && let Some(domain) = topology.get_domain(node)
                && let Some(count) = &mut counts[domain]
            {
                *count += i64::from(pod_count);
            }
        });
        Self { spread: constraint.clone(), topology, counted: eligible_nodes, members, counts, missing }
    }

    /// Returns the domain of `node`, or `None` if the node is not eligible.
    pub fn get_domain(&self, node: NodeId) -> Option<usize> {
        self.topology.get_domain(node).filter(|_| self.counted.contains(node))
    }

    /// Returns the pod count in the domain of `node`, or `None` if the node is not eligible.
    pub fn get_count_at(&self, node: NodeId) -> Option<i64> {
        self.counts[self.get_domain(node)?]
    }

    /// Returns the lowest pod count of any domain, which is 0 while domains are missing.
    pub fn min_count(&self) -> i64 {
        if self.missing > 0 { 0 } else { self.counts.iter().flatten().copied().min().unwrap_or(0) }
    }

    /// Returns the highest pod count of any domain.
    pub fn max_count(&self) -> i64 {
        self.counts.iter().flatten().copied().max().unwrap_or(0)
    }

    /// Returns the difference between the highest and the lowest pod count.
    pub fn skew(&self) -> i64 {
        self.max_count() - self.min_count()
    }

    /// Returns the mean pod count, including missing domains.
    pub fn mean_count(&self) -> f64 {
        self.counts.iter().flatten().sum::<i64>() as f64 / (self.counts.iter().flatten().count() + self.missing) as f64
    }

    /// Counts one more pod on `node`. A pod without an eligible node is counted in the domain with the fewest pods.
    pub fn add_pod(&mut self, node: Option<NodeId>) {
        let count = match node.and_then(|node| self.get_domain(node)) {
            Some(domain) => self.counts[domain].as_mut(),
            None if self.missing > 0 => {
                self.missing -= 1;
                self.counts.push(Some(0));
                self.counts.iter_mut().flatten().last()
            }
            None => self.counts.iter_mut().flatten().min(),
        };
        if let Some(count) = count {
            *count += 1;
        }
    }

    /// Returns a predicate that is true for a node if moving a pod there from `source` would violate `maxSkew`, or
    /// increase an existing violation.
    pub fn into_skew_predicate(self, source: NodeId) -> impl Fn(NodeId) -> bool {
        let (min_count, max_count, source_count) = (self.min_count(), self.max_count(), self.get_count_at(source));
        move |node| match (source_count, self.get_count_at(node)) {
            (Some(source_count), Some(target_count))
                if self.get_domain(node) != self.get_domain(source) && target_count >= source_count =>
            {
                max_count.max(target_count + 1) - min_count.min(source_count - 1) > self.spread.max_skew
            }
            (None, Some(target_count)) => target_count + 1 - min_count > self.spread.max_skew,
            _ => false,
        }
    }
}
