//! One simulated eviction.

use cluster::InternedString;
use planner::{Eviction, EvictionIntent};

/// An eviction and its result.
pub struct Move {
    /// The eviction.
    pub eviction: Eviction,
    /// What became of the replacement.
    pub result: MoveResult,
}

/// What became of a replacement.
#[derive(Clone, Debug, PartialEq)]
pub enum MoveResult {
    /// It runs on this node.
    Placed(InternedString),
    /// It is unschedulable.
    Stranded,
    /// None was created.
    NotReplaced,
    /// It was deleted, and the released pod was restored.
    Reverted,
}

impl Move {
    /// The pod was to leave its node, and its replacement returned or is unschedulable.
    pub fn is_futile(&self) -> bool {
        match &self.result {
            MoveResult::Placed(node) => {
                self.eviction.intent != EvictionIntent::Restart && self.eviction.pod.node.as_ref() == Some(node)
            }
            MoveResult::Stranded | MoveResult::Reverted => true,
            MoveResult::NotReplaced => false,
        }
    }
}
