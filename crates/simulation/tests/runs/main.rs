//! Whole simulations.

mod cycles;
mod quality;

use descheduler_simulation::{Options, Simulation, Verdict, WhatIf, simulate};
use fixtures::{ClusterBuilder, NOW, build_policy_text, cpu, on};
use planner::{Input, PersistedState, Samples};

fn run_simulation(cluster: &ClusterBuilder, policy: &str, changes: &[WhatIf], cycles: u32) -> Simulation {
    let (cluster, policy) = (cluster.build(), policy::parse("a test", policy).unwrap().policy);
    let input = Input {
        cluster: &cluster,
        policy: &policy,
        history: &PersistedState::default(),
        samples: &Samples::new(),
        now: NOW,
    };
    let changed = WhatIf::apply(changes, input, 1).unwrap();
    simulate(Input { cluster: &changed, ..input }, Options { cycles, seed: 1, interval: 120 })
}
