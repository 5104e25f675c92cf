//! Parses the command line, dispatches the command, and sets the exit code.

mod cli;
mod drain;
mod explain;
mod logging;
mod plan;
mod recommend;
mod run;
mod simulate;
mod source;
mod terminal;
mod traces;

use cli::{Cli, Command, PolicyCommand};
use std::{num::NonZeroU32, process::ExitCode};
use terminal::print;

const CLEANUP_QPS: f64 = 50.0;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let (cli, ignored_flags) = Cli::parse_or_exit();
    logging::init(&cli.logging, matches!(cli.command, Some(Command::Drain(_))));
    for flag in ignored_flags {
        tracing::warn!("The flag --{flag} has no meaning here, and is ignored");
    }
    let result = match cli.command {
        None => run::run(cli.run),
        Some(command) => run_subcommand(command),
    };
    result.unwrap_or_else(|error| {
        match error.downcast_ref::<policy::Diagnostics>() {
            _ if cli.logging.is_json() => tracing::error!(err = format!("{error:#}"), "Failed to run"),
            Some(diagnostics) => eprint!("{diagnostics}"),
            None => eprintln!("error: {error:#}"),
        }
        ExitCode::FAILURE
    })
}

fn run_subcommand(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Recommend(args) => recommend::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Snapshot(args) => source::export(args),
        Command::Drain(args) => drain::run(args),
        Command::Cleanup { all, cluster } => {
            let controller::CleanupCounts { node_count, surge_count } = block_on(async {
                let api = controller::Api::connect(&cluster.build_connection(CLEANUP_QPS, NonZeroU32::MIN)).await?;
                Ok(controller::clean_up(&api, &cluster.state_configmap, all).await?)
            })?;
            print(|out| {
                writeln!(out, "Nodes whose taints were removed: {node_count}\nSurges that were reverted: {surge_count}")
            })
        }
        Command::Validate { policy_config_file } => {
            print_warnings(&policy::load(&policy_config_file)?.warnings);
            print(|out| writeln!(out, "{} is valid.", policy_config_file.display()))
        }
        Command::Policy(PolicyCommand::Convert(file)) => {
            let (text, warnings) = policy::convert(&file.path())?;
            print_warnings(&warnings);
            print(|out| out.write_all(text.as_bytes()))
        }
        Command::Policy(PolicyCommand::Schema) => print(|out| writeln!(out, "{:#}", policy::schema())),
        Command::Completions { shell } => {
            let (mut command, mut script) = (Cli::build_command(), Vec::new());
            clap_complete::generate(shell, &mut command, "descheduler", &mut script);
            print(|out| out.write_all(&script))
        }
        Command::Version => print(|out| writeln!(out, "descheduler {}", env!("CARGO_PKG_VERSION"))),
    }
}

fn print_warnings(warnings: &[impl std::fmt::Display]) {
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
}

fn block_on<T>(future: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = controller::runtime()?;
    let result = runtime.block_on(future);
    // A hanging DNS lookup must not delay the exit.
    runtime.shutdown_background();
    result
}
