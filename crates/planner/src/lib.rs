//! Decides which pods to evict. No I/O and no clock: the same input gives the same plan.
//!
//! [`build_plan`] runs each strategy, which proposes commands to a `PlanBuilder`. The builder checks every move against
//! the constraints and the scheduler's prediction, and keeps a typed reason for each that it rejects.
//! [`validate_commands`] repeats those checks on a later state of the cluster, just before execution.

#![warn(missing_docs)]

mod availability;
mod backoff;
mod block_reason;
mod builder;
mod candidate;
mod circuit_breaker;
mod constraints;
mod context;
mod drain;
mod explain;
mod input;
mod move_method;
mod persisted_state;
mod plan;
mod planning;
mod prediction;
mod profile;
mod protection;
mod protection_kind;
mod reservations;
mod steering;
mod strategies;
mod strategy;
mod surge_eligibility;
mod surge_obstacle;
mod taint_removal;

pub use backoff::Backoff;
pub use block_reason::{BlockReason, Limit};
pub use circuit_breaker::CircuitBreaker;
pub use drain::{DrainPlan, plan_drain};
pub use explain::{NodeExplanation, PodExplanation, Verdict, explain_node, explain_pod};
pub use input::{Disruptions, Input, Samples};
pub use persisted_state::{PendingMove, PersistedState, RecordedSize, Rotation};
pub use plan::{
    Atomicity, Command, Destination, Eviction, EvictionIntent, Expectation, Hold, KeptNode, MoveMethod, NodeClasses,
    Plan, Probabilities, RemovalCause, StrategyRef, TaintAddition, TaintRemoval, Warning,
};
pub use planning::{build_observed_plan, build_plan, list_due_taints, validate_commands};
pub use protection_kind::{PodProtection, PodProtections};
pub use surge_obstacle::SurgeObstacle;
