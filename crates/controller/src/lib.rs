//! Watches a cluster and carries out plans.
//!
//! Watches and cycles share one thread, so the cache does not change during a plan. The HTTPS server and the renewal
//! of the Lease have their own threads, so that a long plan blocks neither.

#![warn(missing_docs)]

mod api;
mod background;
mod cache;
mod cleanup;
mod connection;
mod cycle;
mod drain;
mod election;
mod error;
mod event_marker;
mod eviction_counts;
mod evictor;
mod health;
mod informers;
mod json_patch;
mod metrics;
mod needs;
mod node_groups;
mod nomination;
mod observation;
mod progress;
mod prometheus;
mod redaction;
mod reflector;
mod run;
mod runtime;
mod serve;
mod state;
mod surges;
mod taints;
mod tls;
mod traces;
mod usage;

pub use api::Api;
pub use cleanup::{CleanupCounts, clean_up};
pub use connection::Connection;
pub use drain::{DrainOptions, DrainResult, drain_nodes};
pub use election::Election;
pub use error::Error;
pub use health::Monitor;
pub use observation::Observation;
pub use progress::Progress;
pub use run::{Options, run};
pub use runtime::runtime;
pub use serve::Server;
pub use tls::Tls;

fn now() -> cluster::Seconds {
    jiff::Timestamp::now().as_second()
}
