//! A non-negative integer for each node, stored as one node set for each distinct value.

use cluster::{ClusterSnapshot, Node, NodeId, NodeSet};
use std::collections::BTreeMap;

/// The nodes with each positive value, highest value first. All other nodes have the value 0.
pub(crate) struct NodeValues(Vec<(i64, NodeSet)>);

impl NodeValues {
    pub(crate) fn new(snapshot: &ClusterSnapshot, get_value: impl Fn(&Node) -> i64) -> Self {
        let mut nodes_by_value = BTreeMap::new();
        for node in 0..snapshot.node_count() {
            let value = get_value(snapshot.node(node));
            if value > 0 {
                nodes_by_value.entry(value).or_insert_with(|| snapshot.build_single_node_set(node)).insert(node);
            }
        }
        Self(nodes_by_value.into_iter().rev().collect())
    }

    #[inline]
    pub(crate) fn get(&self, node: NodeId) -> i64 {
        self.0.iter().find(|(_, nodes)| nodes.contains(node)).map_or(0, |&(value, _)| value)
    }

    pub(crate) fn iter_sets(&self) -> impl Iterator<Item = &NodeSet> {
        self.0.iter().map(|(_, nodes)| nodes)
    }

    pub(crate) fn get_max(&self, candidates: &NodeSet) -> i64 {
        self.0.iter().find(|(_, nodes)| !nodes.is_disjoint(candidates)).map_or(0, |&(value, _)| value)
    }
}
