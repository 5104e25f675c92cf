//! Surges, from the release of a pod until it is evicted or restored.
//!
//! Each step is one write, and the released pod holds the whole state, so any later run can take over after a crash.

mod record;
mod replicas;
mod step;
mod tracked_surge;
mod tracker;

pub(crate) use record::build_release;
pub use step::SurgeStep;
pub(crate) use tracker::{SurgeAction, SurgeTracker};
