//! The executor on an injected clock, against a fake API server.

mod fake_cluster;
mod fault_injection;
mod scenarios;
mod surges;
