//! `descheduler simulate`

use crate::{
    cli::{SimulateArgs, ViewArgs},
    explain::build_node_not_found_error,
    source::{collect_notices, get_policy_name, load_policy},
    terminal::{print, with_progress},
};
use policy::{Policy, args::UsageSource};
use report::{Report, SimulationReport};
use simulation::{Options, Simulation, WhatIf};
use std::process::ExitCode;

pub(crate) fn run(args: SimulateArgs) -> anyhow::Result<ExitCode> {
    let mut paths: Vec<_> = args.policy_config_file.iter().map(|path| Some(path.as_path())).collect();
    paths.resize(paths.len().max(1), None);
    let policies = paths.iter().map(|&path| load_policy(path)).collect::<Result<Vec<_>, _>>()?;
    // The cluster is read once, with everything that any of the policies needs.
    let profiles = policies.iter().flat_map(|loaded| loaded.policy.profiles.clone()).collect();
    let prometheus = policies.iter().find_map(|loaded| loaded.policy.prometheus.clone());
    let merged_policy = Policy { profiles, prometheus, ..load_policy(None)?.policy };
    let observation = args.source.read(&merged_policy)?;

    let changes: Vec<_> = [args.add_node, args.taint_node, args.remove_node].into_iter().flatten().collect();
    if !changes.is_empty() {
        let changed = WhatIf::apply(&changes, observation.input(&policies[0].policy), args.seed);
        observation.cluster = changed.map_err(|name| build_node_not_found_error(&observation.cluster, &name))?;
    }
    if merged_policy
        .strategies()
        .any(|strategy| matches!(strategy.usage_source(), Some(UsageSource::Prometheus { .. })))
    {
        observation.notices.push("the samples of Prometheus stay as they are, whatever moves".to_owned());
    }
    let options =
        Options { cycles: args.cycles, seed: args.seed, interval: args.descheduling_interval.as_secs() as i64 };
    let run = |(&path, loaded): (_, &policy::Loaded)| {
        let name = get_policy_name(path);
        let simulation = with_progress(format!("Simulating {name}"), || {
            simulation::simulate(observation.input(&loaded.policy), options)
        });
        (name, filter_by_namespace(simulation, &args.view), collect_notices(loaded, observation))
    };
    let (runs, source): (Vec<_>, _) = (paths.iter().zip(&policies).map(run).collect(), args.source.name());
    let report = SimulationReport::new(&source, &runs);
    print(|out| match args.view.output.format() {
        Some(format) => report.write(format, out),
        None => report.write_html(out),
    })
}

pub(crate) fn filter_by_namespace(mut simulation: Simulation, view: &ViewArgs) -> Simulation {
    for cycle in &mut simulation.cycles {
        cycle.moves.retain(|pod_move| view.includes(&pod_move.eviction.pod));
    }
    simulation.held.retain(|hold| view.includes(&hold.pod));
    simulation
}
