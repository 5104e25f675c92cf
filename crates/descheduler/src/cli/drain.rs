//! The flags of `descheduler drain`. Those that `kubectl drain` has too mean the same.

use super::{SourceArgs, inspect::ExplainFormat};
use clap::Args;
use cluster::{Selector, duration};
use policy::Drain;
use std::time::Duration;

#[derive(Args)]
pub(crate) struct DrainArgs {
    /// The nodes to drain.
    #[arg(value_name = "NODE", required_unless_present = "selector", conflicts_with = "selector")]
    nodes: Vec<String>,
    /// Drain the nodes that match this label selector.
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = parse_node_selector)]
    selector: Option<Selector>,
    /// Move only the pods that match this label selector.
    #[arg(long, value_name = "SELECTOR")]
    pod_selector: Option<Selector>,
    /// Print the plan, and change nothing. It is required with --snapshot and --demo.
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    #[arg(value_parser = ["client", "server", "none"])]
    dry_run: Option<String>,
    /// The format of a dry run's plan.
    #[arg(short, long, value_name = "FORMAT", default_value = "text", requires = "dry_run")]
    pub(crate) output: ExplainFormat,
    /// Give up after this long, and revert the unfinished surges. 0s means never.
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::parse)]
    pub(crate) timeout: Duration,
    /// Cordon the nodes and move the other pods, even if some pod cannot move.
    #[arg(long)]
    pub(crate) allow_partial: bool,
    /// Evict a workload's last available pod if it cannot move by surge.
    #[arg(long)]
    allow_downtime: bool,
    /// Wait for run-to-completion pods to finish.
    #[arg(long, conflicts_with = "allow_lost_work")]
    wait_for_completion: bool,
    /// Evict run-to-completion pods, unless that could fail their Job, and the members of gangs.
    #[arg(long)]
    allow_lost_work: bool,
    /// Evict pods that no controller would replace.
    #[arg(long)]
    force: bool,
    /// Move pods with an emptyDir volume, whose data is deleted.
    #[arg(long)]
    delete_emptydir_data: bool,
    /// Accepted for compatibility with kubectl. DaemonSet pods always stay.
    #[arg(long)]
    ignore_daemonsets: bool,
    /// The termination grace period of each pod. If negative, the pod's own applies.
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true)]
    grace_period: i64,
    /// Stop waiting for terminating pods this long after the last eviction. 0 means never.
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    pub(crate) skip_wait_for_delete_timeout: u64,
    #[command(flatten)]
    pub(crate) source: SourceArgs,
}

/// An empty selector, as from an unset shell variable, would drain every node.
fn parse_node_selector(text: &str) -> Result<Selector, String> {
    let selector = text.parse::<Selector>().map_err(|error| error.to_string())?;
    if selector.is_empty() { Err("the selector must not be empty".to_owned()) } else { Ok(selector) }
}

impl DrainArgs {
    pub(crate) fn is_dry_run(&self) -> bool {
        self.dry_run.as_ref().is_some_and(|mode| mode != "none")
    }

    pub(crate) fn build_drain(&self) -> Drain {
        Drain {
            nodes: self.nodes.iter().map(|name| name.strip_prefix("node/").unwrap_or(name).to_owned()).collect(),
            node_selector: self.selector.clone(),
            pod_selector: self.pod_selector.clone().unwrap_or_default(),
            evicts_unmanaged_pods: self.force,
            deletes_empty_dir_data: self.delete_emptydir_data,
            allows_lost_work: self.allow_lost_work,
            waits_for_completion: self.wait_for_completion,
            allows_downtime: self.allow_downtime,
            grace_period_seconds: Some(self.grace_period).filter(|&seconds| seconds >= 0),
        }
    }
}
