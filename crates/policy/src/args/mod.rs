//! The arguments of each plugin.

mod capacity;
mod evictor;
mod lifecycle;
mod placement;
mod utilization;

pub use capacity::{Consolidation, MakeRoom};
pub use evictor::{Evictor, NoEvictionPolicy, PriorityThreshold, Protection, SYSTEM_CRITICAL_PRIORITY};
pub use lifecycle::{ConditionFilter, FailedPods, Lifetime, Restarts};
pub use placement::{
    AffinityType, AntiAffinity, Duplicates, NodeAffinity, NodeTaints, TopologySpread, WhenUnsatisfiable,
};
pub use utilization::{HighUtilization, LowUtilization, METRIC_RESOURCE, Thresholds, UsageSource};
