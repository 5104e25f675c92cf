//! Tests of the binary against a real control plane.

mod admission;
mod availability;
mod basics;
mod batches;
mod chart;
mod claim_controller;
mod closed_loop;
mod connection;
mod differential;
mod drain;
mod election;
mod faults;
mod harness;
mod nomination;
mod permissions;
mod process;
mod redaction;
mod release;
mod simulation_accuracy;
mod staleness;
mod state;
mod surge;
mod surge_cluster;
mod taints;
mod usage;
