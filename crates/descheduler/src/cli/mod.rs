//! Commands and flags.

mod drain;
mod inspect;
mod run;

pub(crate) use drain::DrainArgs;
pub(crate) use inspect::{ExplainArgs, PlanArgs, RecommendArgs, SimulateArgs, SnapshotArgs, SourceArgs, ViewArgs};
pub(crate) use run::{RunArgs, ServingArgs, TracingArgs};

use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};
use std::path::{Path, PathBuf};

/// Flags of kubernetes-sigs/descheduler that are safe to ignore, and whether each is boolean.
const IGNORED_FLAGS: [(&str, bool); 11] = [
    ("disable-http2-serving", true),
    ("enable-http2", true),
    ("http2-max-streams-per-connection", false),
    ("log-flush-frequency", false),
    ("log-json-info-buffer-size", false),
    ("log-json-split-stream", true),
    ("log-text-info-buffer-size", false),
    ("log-text-split-stream", true),
    ("permit-address-sharing", true),
    ("permit-port-sharing", true),
    ("vmodule", false),
];

/// Evicts Kubernetes pods, but only when that will help.
///
/// With no command, it runs the policy against the cluster: once, or repeatedly with --descheduling-interval.
#[derive(Parser)]
#[command(name = "descheduler", version, args_override_self = true, subcommand_negates_reqs = true)]
#[command(args_conflicts_with_subcommands = true, arg_required_else_help = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    #[command(flatten)]
    pub(crate) run: RunArgs,
    #[command(flatten)]
    pub(crate) logging: LoggingArgs,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Simulates candidate policies, and shows what the best one would gain.
    Recommend(RecommendArgs),
    /// Shows which pods a policy would evict, which evictions are blocked, and why.
    Plan(PlanArgs),
    /// Shows each strategy's decision for one pod, or what blocks draining one node.
    Explain(ExplainArgs),
    /// Simulates cycles, scheduling the replacements as kube-scheduler would, until the cluster converges.
    Simulate(SimulateArgs),
    /// Prints only the objects and fields that a plan needs, as a Kubernetes List.
    Snapshot(SnapshotArgs),
    /// Cordons nodes and moves their pods, starting a replacement first where an eviction would cause downtime.
    Drain(DrainArgs),
    /// Removes the descheduler's taints and scheduling gates, and reverts its surges, for example after an uninstall.
    Cleanup {
        /// Include the unexpired taints and surges of drains, and of installations with another --state-configmap.
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Validates a policy and reports every error.
    Validate {
        /// The DeschedulerPolicy to validate.
        #[arg(long, value_name = "FILE")]
        policy_config_file: PathBuf,
    },
    /// Converts a policy, or prints the policy schema.
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Prints a shell completion script.
    Completions {
        /// The shell to generate the script for.
        shell: clap_complete::Shell,
    },
    /// Prints the version.
    Version,
}

#[derive(Subcommand)]
pub(crate) enum PolicyCommand {
    /// Prints a v1alpha1 policy as v1alpha2.
    Convert(PolicyFile),
    /// Prints the JSON Schema of the policy, for editors.
    Schema,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct PolicyFile {
    /// The v1alpha1 policy.
    file: Option<PathBuf>,
    /// The v1alpha1 policy, as an alternative to the positional argument.
    #[arg(long, value_name = "FILE")]
    policy_config_file: Option<PathBuf>,
}

impl PolicyFile {
    pub(crate) fn path(self) -> PathBuf {
        self.file.or(self.policy_config_file).unwrap_or_default()
    }
}

#[derive(Args)]
pub(crate) struct ClusterArgs {
    /// The kubeconfig file. Defaults to KUBECONFIG, then ~/.kube/config, then the pod's service account.
    #[arg(
        long,
        value_name = "FILE",
        alias = "client-connection-kubeconfig",
        default_value = "",
        hide_default_value = true
    )]
    pub(crate) kubeconfig: String,
    /// The kubeconfig context to use.
    #[arg(long, value_name = "NAME")]
    pub(crate) context: Option<String>,
    /// The ConfigMap that stores backoffs and the node rotation. The namespace defaults to the client's.
    #[arg(long, value_name = "[NAMESPACE/]NAME", default_value = "descheduler-state", value_parser = parse_object_name)]
    pub(crate) state_configmap: String,
}

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub(crate) struct LoggingArgs {
    /// The log verbosity. At 4 and above, each blocked eviction is logged.
    #[arg(short, long, value_name = "LEVEL", default_value_t = 0, global = true)]
    pub(crate) v: u32,
    /// The format of the log, which goes to standard error.
    #[arg(long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    logging_format: String,
}

impl LoggingArgs {
    pub(crate) fn is_json(&self) -> bool {
        self.logging_format == "json"
    }
}

impl Cli {
    pub(crate) fn build_command() -> clap::Command {
        let action = |is_boolean| if is_boolean { ArgAction::SetTrue } else { ArgAction::Set };
        let ignored =
            IGNORED_FLAGS.map(|(name, is_boolean)| Arg::new(name).long(name).hide(true).action(action(is_boolean)));
        let command = Self::command().args(ignored).mut_args(allow_boolean_value);
        command.mut_subcommand("drain", |drain| drain.mut_args(allow_boolean_value))
    }

    /// Parses the command line, and also returns the ignored flags that were set. Exits on a usage error.
    pub(crate) fn parse_or_exit() -> (Self, Vec<&'static str>) {
        let program = std::env::args_os().next().unwrap_or_default();
        let is_plugin = Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-descheduler");
        let mut command = Self::build_command().bin_name(if is_plugin { "kubectl descheduler" } else { "descheduler" });
        let matches = command.get_matches_mut();
        let cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        if let Some(Err(message)) = cli.run.election.election().map(|election| election.check()) {
            command.error(ErrorKind::ValueValidation, message).exit();
        }
        let is_set = |name: &&str| matches.value_source(name) == Some(clap::parser::ValueSource::CommandLine);
        (cli, IGNORED_FLAGS.into_iter().map(|(name, _)| name).filter(is_set).collect())
    }
}

/// Lets a boolean flag be written `--flag=false`, as in Go.
fn allow_boolean_value(arg: Arg) -> Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    let arg =
        arg.action(ArgAction::Set).value_parser(parse_go_bool).value_name("BOOL").num_args(0..=1).require_equals(true);
    arg.default_value("false").hide_default_value(true).default_missing_value("true")
}

fn parse_go_bool(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("write true or false"),
    }
}

fn parse_object_name(text: &str) -> Result<String, &'static str> {
    let is_name = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    };
    text.splitn(2, '/').all(is_name).then(|| text.to_owned()).ok_or("use lower-case letters, digits, '-' and '.'")
}
