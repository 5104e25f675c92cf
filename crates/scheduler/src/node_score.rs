//! The types that the score plugins share.

use cluster::NodeId;

/// Every plugin scores a node from 0 to this value.
pub(crate) const MAX_NODE_SCORE: i64 = 100;

/// A plugin's normalized score, which does not depend on the node's load.
///
/// The plugin that builds it splits the equivalence classes, so that the score is constant within each class. It
/// builds none if it cannot distinguish the nodes.
pub(crate) type ScoreFunction = Box<dyn Fn(NodeId) -> i64>;

/// A node with its total weighted score.
#[derive(Clone, Copy)]
pub(crate) struct NodeScore {
    pub(crate) node: NodeId,
    pub(crate) score: i64,
}
