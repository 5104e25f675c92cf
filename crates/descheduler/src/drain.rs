//! `descheduler drain`

use crate::{cli::DrainArgs, run::run_until_signal, terminal::print};
use anyhow::{anyhow, bail};
use controller::{Api, DrainOptions, DrainResult, Progress};
use executor::{Conclusion, Outcome};
use planner::{Input, MoveMethod, PersistedState};
use policy::Policy;
use report::{DrainReport, Report, replace_control_characters};
use std::{
    io::{self, Write},
    num::NonZeroU32,
    process::ExitCode,
    time::{Duration, Instant},
};

const DRAIN_QPS: f64 = 50.0;
/// A progress line names at most this many pods.
const MAX_NAMED_POD_COUNT: usize = 3;

pub(crate) fn run(args: DrainArgs) -> anyhow::Result<ExitCode> {
    if args.is_dry_run() {
        return run_dry(&args);
    } else if !args.source.is_live() {
        bail!("--snapshot and --demo require --dry-run");
    }
    let options = DrainOptions {
        allows_partial: args.allow_partial,
        timeout: Some(args.timeout).filter(|timeout| !timeout.is_zero()),
        deletion_timeout: Some(Duration::from_secs(args.skip_wait_for_delete_timeout))
            .filter(|timeout| !timeout.is_zero()),
    };
    let started_at = Instant::now();
    // A closed standard output must not interrupt a surge.
    let report_progress = |progress: Progress| _ = print(|out| write_progress(progress, started_at.elapsed(), out));
    let result = run_until_signal(async |stop| {
        let api = Api::connect(&args.source.cluster.build_connection(DRAIN_QPS, NonZeroU32::MIN)).await?;
        controller::drain_nodes(&api, args.build_drain(), &options, &stop, &report_progress).await
    })?;
    match result {
        DrainResult::Drained => print(|out| writeln!(out, "Drained in {}s.", started_at.elapsed().as_secs())),
        DrainResult::Refused => bail!("nothing was changed; --allow-partial would move the pods that can move"),
        DrainResult::Incomplete { pods, held } => {
            print(|out| DrainReport::write_held_pods(&held, out))?;
            bail!("the nodes stay cordoned, and still have {}", format_pods(&pods))
        }
    }
}

fn run_dry(args: &DrainArgs) -> anyhow::Result<ExitCode> {
    let mut drain = args.build_drain();
    let observation = args.source.read(&Policy::for_drain(&drain))?;
    drain.resolve_nodes(&observation.cluster).map_err(|message| anyhow!("cannot drain: {message}"))?;
    // An installation's backoffs do not apply to a drain.
    let (policy, history) = (Policy::for_drain(&drain), PersistedState::default());
    let plan = planner::plan_drain(Input { history: &history, ..observation.input(&policy) }, &drain);
    print(|out| DrainReport::new(&plan, &observation.notices).write(args.output.into(), out))?;
    Ok(if plan.plan.held.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn write_progress(progress: Progress, elapsed: Duration, out: &mut dyn Write) -> io::Result<()> {
    let line = match progress {
        Progress::Planned(plan, notice) => return DrainReport::new(plan, notice.as_slice()).write_text(out),
        Progress::Cordoned(node) => format!("{node} cordoned"),
        Progress::Released(eviction) => format!("{} keeps running while its replacement starts", eviction.pod.key),
        Progress::Evicted(eviction) => format!("{} evicted", eviction.pod.key),
        Progress::Concluded(conclusion) => format_conclusion(conclusion),
        Progress::Waiting(pods) => format!("waiting for {}", format_pods(pods)),
    };
    writeln!(out, "{:>4}s  {}", elapsed.as_secs(), replace_control_characters(&line))
}

fn format_conclusion(Conclusion { record, method, outcome, node, .. }: &Conclusion) -> String {
    let pod = format!("{}/{}", record.workload.namespace, record.pod_name);
    match (outcome, method) {
        (Outcome::Succeeded, _) => format!("{pod} replaced on {}", node.as_deref().unwrap_or("another node")),
        (Outcome::Failed(failure), MoveMethod::Surge) => format!("{pod} stays, because {failure}"),
        (Outcome::Failed(failure), MoveMethod::Evict) => format!("{pod} is not replaced: {failure}"),
        (Outcome::TimedOut, _) => format!("{pod} has no available replacement yet"),
        (Outcome::Superseded, _) => format!("{pod}: its workload changed during the move"),
    }
}

fn format_pods(pods: &[std::sync::Arc<cluster::Pod>]) -> String {
    let names: Vec<_> = pods.iter().take(MAX_NAMED_POD_COUNT).map(|pod| pod.key.to_string()).collect();
    match pods.len() - names.len() {
        0 => names.join(", "),
        other_count => format!("{} and {other_count} more", names.join(", ")),
    }
}
