//! `cargo xtask`: the benchmarks. They read `/proc`, so they need Linux.

mod churn;
mod live;
mod measurement;
mod offline;
mod policies;

use anyhow::ensure;
use clap::{Args, Parser, Subcommand};
use fixtures::fleet::Scenario;
use std::{
    path::{Path, PathBuf},
    process::Command,
};

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    task: Task,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
    /// The size of the generated cluster, which has 30 pods for each node.
    #[arg(long, global = true, default_value_t = 1000)]
    nodes: usize,
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
    /// The number of runs, of which the median is reported.
    #[arg(long, global = true, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// The executable to measure. Defaults to a new release build.
    #[arg(long, global = true)]
    binary: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Task {
    /// Prints the generated cluster, as `kubectl get -o json` would.
    Fleet {
        #[arg(long, alias = "temper", default_value = "Usual", value_parser = parse_scenario)]
        scenario: Scenario,
    },
    /// Times each command and each strategy on a snapshot.
    Offline,
    /// Times `plan` on worst-case clusters.
    #[command(alias = "unkind")]
    WorstCase,
    /// Times `plan` on a cluster and on one ten times its size.
    Growth,
    /// Times complete runs against a real API server, relative to downloading the pods and nodes.
    Cluster {
        /// Another descheduler to compare with. Both then send evictions, with no landing check.
        #[arg(long)]
        peer: Option<PathBuf>,
    },
    /// Reports memory in Deployment mode while every pod is replaced repeatedly.
    Churn {
        #[arg(long, default_value_t = 20)]
        minutes: u64,
    },
}

fn parse_scenario(name: &str) -> Result<Scenario, String> {
    Scenario::ALL
        .into_iter()
        .find(|scenario| format!("{scenario:?}") == name)
        .ok_or(format!("use one of {:?}", Scenario::ALL))
}

fn build_release_binary() -> anyhow::Result<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let status = Command::new(env!("CARGO"))
        .current_dir(&root)
        .args(["build", "--quiet", "--release", "--package", "descheduler"])
        .status()?;
    ensure!(status.success(), "the build failed");
    // This program is `tools/examples/xtask` in the target directory.
    Ok(std::env::current_exe()?.with_file_name("../../release/descheduler"))
}

fn main() -> anyhow::Result<()> {
    let Cli { task, options } = Cli::parse();
    let binary = || options.binary.clone().map_or_else(build_release_binary, Ok);
    match task {
        Task::Fleet { scenario } => Ok(offline::write_json(
            fixtures::fleet::objects(options.nodes, options.seed, scenario),
            std::io::stdout().lock(),
        )?),
        Task::Offline => offline::measure_commands(&options, &binary()?),
        Task::WorstCase => offline::measure_worst_cases(&options, &binary()?),
        Task::Growth => offline::measure_growth(&options, &binary()?),
        Task::Cluster { peer } => live::run(&options, &binary()?, peer.as_deref()),
        Task::Churn { minutes } => churn::run(&options, &binary()?, minutes),
    }
}
