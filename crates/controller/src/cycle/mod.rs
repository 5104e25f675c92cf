//! One cycle: performs the executor's requests against the API server.

mod context;
mod driver;
mod evictions;
mod log;
mod persistence;

pub(crate) use context::CycleContext;
pub(crate) use driver::{run, run_dry};
pub(crate) use log::log_totals;
