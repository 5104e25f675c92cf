//! The strategies that compare the utilization of nodes.

pub(super) mod capacity;
pub(super) mod classes;
mod consolidate;
mod drain_order;
pub(super) mod high;
pub(super) mod low;
mod node_minimums;
mod packing;
mod packing_problem;
mod packing_search;
pub(super) mod usage_provider;
