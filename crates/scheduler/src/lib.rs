//! Predicts where kube-scheduler would bind a pod's replacement.
//!
//! An [`Overlay`] records simulated evictions and assumed pods on top of a cluster snapshot. A [`SchedulerSimulator`]
//! runs the filter and score plugins against it. Feasibility is exact. The selected node is a probability
//! distribution, because kube-scheduler breaks ties at random and scores only a sample of a large cluster.

#![warn(missing_docs)]

mod change_log;
mod cycle_state;
mod devices;
mod domain_counts;
mod equivalence_classes;
mod filter;
mod filter_result;
mod hazards;
mod incremental_cache;
mod load_score_table;
mod matching_pods;
mod node_score;
mod node_search;
mod node_values;
mod overlay;
mod plugins;
mod pod_volumes;
mod probability;
mod query_cache;
mod ranking;
mod scorer;
mod simulator;
mod topology_spread_state;
mod unschedulable_reason;

pub use filter_result::FilterResult;
pub use hazards::Hazard;
pub use matching_pods::MatchingPods;
pub use overlay::{Checkpoint, Overlay};
pub use query_cache::QueryCache;
pub use ranking::{Rank, Ranking};
pub use simulator::{SchedulerSimulator, SchedulingPrediction};
pub use topology_spread_state::TopologySpreadState;
pub use unschedulable_reason::{UnschedulableReason, UnschedulableReasons};
