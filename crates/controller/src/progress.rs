//! What a drain reports as it goes.

use cluster::Pod;
use executor::Conclusion;
use planner::{DrainPlan, Eviction};
use std::sync::Arc;

/// One step of a drain.
pub enum Progress<'a> {
    /// The whole drain is planned. The string is a notice about missing permissions.
    Planned(&'a DrainPlan, Option<String>),
    /// The named node is cordoned.
    Cordoned(&'a str),
    /// A surge has begun.
    Released(&'a Eviction),
    /// The API server has accepted an eviction.
    Evicted(&'a Eviction),
    /// A move has an outcome.
    Concluded(&'a Conclusion),
    /// These pods are still on the nodes.
    Waiting(&'a [Arc<Pod>]),
}
