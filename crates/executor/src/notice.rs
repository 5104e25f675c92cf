//! What the executor reports for logs and metrics.

use crate::outcome::Outcome;
use cluster::{InternedString, NamespacedName, Seconds, Workload};
use planner::{MoveMethod, PendingMove, StrategyRef};
use std::time::Duration;

/// Something that an operator may want to know. It needs no answer.
#[derive(Debug)]
pub enum Notice {
    /// A planned pod is left for a later cycle, for the given reason.
    Deferred(NamespacedName, StrategyRef, String),
    /// A move has an outcome.
    Concluded(Box<Conclusion>),
    /// The workload's pods are not moved for this long.
    BackoffStarted(Workload, Seconds),
    /// No Ready pod is evicted for this long.
    CircuitBreakerOpened(Option<Seconds>),
    /// Too many predictions were wrong.
    MovesPaused {
        /// How many were wrong.
        failure_count: usize,
        /// How many were judged.
        move_count: usize,
        /// How long the pause lasts.
        duration: Option<Seconds>,
        /// Wrong destinations alone exceed the threshold, which suggests a different scheduler configuration.
        is_misconfigured: bool,
    },
    /// The next eviction waits this long.
    Throttled(Duration),
}

/// The end of one move.
#[derive(Debug)]
pub struct Conclusion {
    /// The move.
    pub record: PendingMove,
    /// How it was carried out.
    pub method: MoveMethod,
    /// How it ended.
    pub outcome: Outcome,
    /// An earlier cycle sent the eviction.
    pub is_restored: bool,
    /// The replacement's node.
    pub node: Option<InternedString>,
    /// The plan's destination.
    pub predicted_node: Option<InternedString>,
}
