//! `descheduler plan`

use crate::{
    cli::PlanArgs,
    simulate::filter_by_namespace,
    source::{collect_notices, get_policy_name, load_policy},
    terminal::{print, with_progress},
};
use report::{PlanReport, Report, SimulationReport};
use std::process::ExitCode;

const WOULD_EVICT_EXIT_CODE: u8 = 3;

pub(crate) fn run(
    PlanArgs { policy_config_file, source, view, detailed_exitcode }: PlanArgs,
) -> anyhow::Result<ExitCode> {
    let loaded = load_policy(policy_config_file.as_deref())?;
    let observation = source.read(&loaded.policy)?;
    let (input, notices) = (observation.input(&loaded.policy), collect_notices(&loaded, observation));
    let mut plan = with_progress("Planning".to_owned(), || planner::build_plan(input));
    for warning in plan.warnings.iter().filter(|warning| warning.is_error()) {
        tracing::error!("{warning}");
    }
    let would_evict = plan.evictions().any(|eviction| view.includes(&eviction.pod));

    match view.output.format() {
        Some(format) => {
            let savings = simulation::Savings::from_plan(&plan, input.cluster, input.policy);
            plan.retain_pods(|pod| view.includes(pod));
            print(|out| PlanReport::new(&plan, input.cluster, &savings, &notices).write(format, out))?
        }
        None => {
            let runs = [(
                get_policy_name(policy_config_file.as_deref()),
                filter_by_namespace(simulation::simulate_plan(input, plan), &view),
                notices,
            )];
            print(|out| SimulationReport::new(&source.name(), &runs).write_html(out))?
        }
    };
    Ok(if detailed_exitcode && would_evict { ExitCode::from(WOULD_EVICT_EXIT_CODE) } else { ExitCode::SUCCESS })
}
