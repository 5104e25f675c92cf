//! The flags of the read-only commands.

use super::ClusterArgs;
use clap::{Args, ValueEnum};
use cluster::{Effect, Pod, Taint, duration};
use report::Format;
use simulation::{NodeCost, Options, WhatIf};
use std::{path::PathBuf, time::Duration};

const MAX_ADDED_NODES: u32 = 10_000;

#[derive(Args)]
pub(crate) struct SourceArgs {
    /// Output of `descheduler snapshot` or of `kubectl get -o json` or `-o yaml`: a file, a directory, or - for
    /// standard input. Repeatable. By default, the live cluster is read.
    #[arg(long, value_name = "FILE|DIR|-", conflicts_with_all = ["kubeconfig", "context"])]
    pub(crate) snapshot: Vec<PathBuf>,
    /// Use a built-in sample cluster.
    #[arg(long, conflicts_with_all = ["snapshot", "kubeconfig", "context"])]
    pub(crate) demo: bool,
    /// Compute ages at this time, such as 2030-01-02T15:04:05Z. Defaults to now, or to when `descheduler snapshot` ran.
    #[arg(long, value_name = "RFC3339")]
    pub(crate) now: Option<jiff::Timestamp>,
    #[command(flatten)]
    pub(crate) cluster: ClusterArgs,
}

#[derive(Args)]
pub(crate) struct ViewArgs {
    /// The output format.
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub(crate) output: OutputFormat,
    /// Show only the pods of this namespace. The plan still covers all namespaces.
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
}

impl ViewArgs {
    pub(crate) fn includes(&self, pod: &Pod) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| pod.key.namespace == **namespace)
    }
}

#[derive(Args)]
pub(crate) struct RecommendArgs {
    #[command(flatten)]
    pub(crate) source: SourceArgs,
    /// The hourly price of the nodes that match, or of all. Repeatable, and the first match applies.
    #[arg(long, value_name = "[SELECTOR:]PRICE", value_parser = parse_node_cost)]
    pub(crate) node_cost: Vec<NodeCost>,
    /// Write the recommended policy to this file.
    #[arg(long, value_name = "FILE")]
    pub(crate) write_policy: Option<PathBuf>,
    /// The output format.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output: ExplainFormat,
}

#[derive(Args)]
pub(crate) struct PlanArgs {
    /// The DeschedulerPolicy. Defaults to the Helm chart's default policy.
    #[arg(long, value_name = "FILE")]
    pub(crate) policy_config_file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) source: SourceArgs,
    #[command(flatten)]
    pub(crate) view: ViewArgs,
    /// Exit with code 3 if any pod would be evicted.
    #[arg(long)]
    pub(crate) detailed_exitcode: bool,
}

#[derive(Args)]
pub(crate) struct ExplainArgs {
    /// The pod or node to explain.
    #[arg(value_name = "NAMESPACE/POD|node/NAME")]
    pub(crate) subject: String,
    /// The DeschedulerPolicy. Defaults to the Helm chart's default policy.
    #[arg(long, value_name = "FILE")]
    pub(crate) policy_config_file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) source: SourceArgs,
    /// The output format.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output: ExplainFormat,
    /// The pod's namespace, if the argument does not include one.
    #[arg(short, long, value_name = "NAME")]
    pub(crate) namespace: Option<String>,
}

#[derive(Args)]
pub(crate) struct SimulateArgs {
    /// The DeschedulerPolicy. Defaults to the Helm chart's default policy. Repeat it to compare two policies.
    #[arg(long, value_name = "FILE")]
    pub(crate) policy_config_file: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) source: SourceArgs,
    #[command(flatten)]
    pub(crate) view: ViewArgs,
    /// The maximum number of cycles.
    #[arg(long, value_name = "N", default_value_t = Options::DEFAULT.cycles, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub(crate) cycles: u32,
    /// The random seed for the scheduler's choice between nodes.
    #[arg(long, value_name = "S", default_value_t = Options::DEFAULT.seed)]
    pub(crate) seed: u64,
    /// The simulated time between cycles.
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse)]
    pub(crate) descheduling_interval: Duration,
    /// Add empty copies of this node before the simulation. Repeatable.
    #[arg(long, value_name = "NODE[:COUNT]", value_parser = parse_added_nodes)]
    pub(crate) add_node: Vec<WhatIf>,
    /// Taint this node before the simulation. Repeatable.
    #[arg(long, value_name = "NODE:KEY[=VALUE]:EFFECT", value_parser = parse_node_taint)]
    pub(crate) taint_node: Vec<WhatIf>,
    /// Remove this node and reschedule its pods before the simulation. Repeatable.
    #[arg(long, value_name = "NODE", value_parser = |name: &str| Ok::<_, &str>(WhatIf::Remove(name.to_owned())))]
    pub(crate) remove_node: Vec<WhatIf>,
}

#[derive(Args)]
pub(crate) struct SnapshotArgs {
    /// The snapshot works with any policy, but includes usage metrics only if this policy reads them.
    #[arg(long, value_name = "FILE")]
    pub(crate) policy_config_file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) source: SourceArgs,
}

fn parse_node_cost(text: &str) -> Result<NodeCost, String> {
    let (selector, price) = text.rsplit_once(':').unwrap_or(("", text));
    selector.parse::<cluster::Selector>().map_err(|error| error.to_string())?;
    let hourly = price.parse().ok().filter(|hourly: &f64| hourly.is_finite() && *hourly >= 0.0);
    Ok(NodeCost {
        node_selector: selector.to_owned(),
        hourly: hourly.ok_or("the price must be a number such as 0.19")?,
    })
}

fn parse_added_nodes(text: &str) -> Result<WhatIf, String> {
    let (like, count) = text.split_once(':').unwrap_or((text, "1"));
    let count = count.parse().ok().filter(|count| (1..=MAX_ADDED_NODES).contains(count));
    Ok(WhatIf::Add { like: like.to_owned(), count: count.ok_or(format!("the count must be 1 to {MAX_ADDED_NODES}"))? })
}

fn parse_node_taint(text: &str) -> Result<WhatIf, &'static str> {
    const USAGE: &str = "write it like node-1:team=web:NoSchedule, with NoSchedule, PreferNoSchedule or NoExecute";
    let [node, label, effect] = text.split(':').collect::<Vec<_>>()[..] else { return Err(USAGE) };
    let ((key, value), effect) =
        (label.split_once('=').unwrap_or((label, "")), Effect::from_name(effect).ok_or(USAGE)?);
    Ok(WhatIf::Taint(node.to_owned(), Taint { key: key.into(), value: value.into(), effect }))
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum OutputFormat {
    Table,
    Json,
    Yaml,
    Html,
}

impl OutputFormat {
    /// Returns `None` for HTML.
    pub(crate) fn format(self) -> Option<Format> {
        match self {
            Self::Table => Some(Format::Text),
            Self::Json => Some(Format::Json),
            Self::Yaml => Some(Format::Yaml),
            Self::Html => None,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ExplainFormat {
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
}

impl From<ExplainFormat> for Format {
    fn from(output: ExplainFormat) -> Self {
        match output {
            ExplainFormat::Text => Self::Text,
            ExplainFormat::Json => Self::Json,
            ExplainFormat::Yaml => Self::Yaml,
        }
    }
}
