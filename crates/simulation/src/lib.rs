//! Runs the executor against a simulated cluster, cycle after cycle, until nothing moves.
//!
//! A replacement keeps its predecessor's name, and is available as soon as it has a node.

#![warn(missing_docs)]

mod driver;
mod figures;
mod moves;
mod recommendation;
mod recommended_policy;
mod savings;
mod simulated_cluster;
mod surges;
mod verdict;
mod what_if;

pub use figures::{Figures, NodeUse, State};
pub use moves::{Move, MoveResult};
pub use recommendation::{NodePool, Recommendation, recommend};
pub use recommended_policy::NodeCost;
pub use savings::Savings;
pub use verdict::Verdict;
pub use what_if::WhatIf;

use cluster::Seconds;
use driver::CycleDriver;
use planner::{Hold, Input, KeptNode, Plan, Warning};
use simulated_cluster::SimulatedCluster;

/// How a simulation runs.
#[derive(Clone, Copy)]
pub struct Options {
    /// The maximum number of cycles.
    pub cycles: u32,
    /// For the scheduler's random choices.
    pub seed: u64,
    /// The time between cycles.
    pub interval: Seconds,
}

impl Options {
    /// The defaults of `descheduler simulate`.
    pub const DEFAULT: Self = Self { cycles: 10, seed: 1, interval: 120 };
}

/// The result of a simulation.
pub struct Simulation {
    /// Before the first cycle.
    pub before: State,
    /// Those in which something moved.
    pub cycles: Vec<Cycle>,
    /// After the last cycle.
    pub after: State,
    /// What the last plan held.
    pub held: Vec<Hold>,
    /// The nodes that the last plan's consolidation left in use.
    pub kept_nodes: Vec<KeptNode>,
    /// What the emptied nodes are worth.
    pub savings: Savings,
    /// The distinct warnings of all plans.
    pub warnings: Vec<Warning>,
    /// Whether it converges.
    pub verdict: Verdict,
}

impl Simulation {
    /// Returns the moves of all cycles, in order.
    pub fn list_moves(&self) -> impl Iterator<Item = &Move> {
        self.cycles.iter().flat_map(|cycle| &cycle.moves)
    }
}

/// One simulated cycle.
pub struct Cycle {
    /// In sending order.
    pub moves: Vec<Move>,
    /// How many proposed pods stayed.
    pub held: usize,
    /// At its end.
    pub figures: Figures,
}

/// Runs cycles until a plan is empty, or `options.cycles` have run.
pub fn simulate(input: Input, options: Options) -> Simulation {
    let (mut simulated, mut history) = (SimulatedCluster::new(input, options.seed), input.history.clone());
    let before = State::measure(&simulated.cluster, input.policy);
    let (mut cycles, mut warnings, mut after) = (Vec::new(), Vec::new(), before.clone());
    let mut surges = surges::OpenSurges::default();
    loop {
        let mut backoff_time_left = None;
        let accepts_plan = |plan: &Plan| {
            for warning in &plan.warnings {
                if !warnings.contains(warning) {
                    warnings.push(warning.clone());
                }
            }
            if plan.evictions().next().is_some() || !plan.taint_removals.is_empty() {
                return cycles.len() < options.cycles as usize;
            }
            backoff_time_left = plan.held.iter().filter_map(|hold| hold.reason.get_backoff_time_left()).max();
            backoff_time_left.is_some()
        };
        let result = match CycleDriver::new(input, &mut simulated, &mut history, &mut surges).run(accepts_plan) {
            Ok(result) => result,
            Err(plan) => {
                let verdict = Verdict::new(cycles.iter().map(|cycle: &Cycle| &cycle.moves[..]), &plan);
                let savings = Savings::from_clusters(input.cluster, &simulated.cluster, input.policy);
                let Plan { held, kept_nodes, .. } = *plan;
                return Simulation { before, cycles, after, held, kept_nodes, savings, warnings, verdict };
            }
        };
        // A backoff only delays moves, so the idle cycles until it ends are skipped.
        simulated.advance_time(backoff_time_left.unwrap_or(0).max(options.interval));
        if backoff_time_left.is_none() {
            after = State::measure(&simulated.cluster, input.policy);
            cycles.push(Cycle { moves: result.moves, held: result.held_count, figures: after.figures });
        }
    }
}

/// One plan, with each replacement on its most probable node.
pub fn simulate_plan(input: Input, plan: Plan) -> Simulation {
    let mut simulated = SimulatedCluster::new(input, 0);
    let moves = simulated.apply_plan(&plan);
    let (before, after) =
        (State::measure(input.cluster, input.policy), State::measure(&simulated.cluster, input.policy));
    let cycles = vec![Cycle { moves, held: plan.held.len(), figures: after.figures }];
    let savings = Savings::from_clusters(input.cluster, &simulated.cluster, input.policy);
    let Plan { held, kept_nodes, warnings, .. } = plan;
    Simulation { before, cycles, after, held, kept_nodes, savings, warnings, verdict: Verdict::OneCycle }
}
