//! The entry points: building a plan, and validating its commands.

use crate::{
    builder::PlanBuilder,
    candidate::{CommandProposal, EvictionCandidate},
    context::PlanningContext,
    input::{Disruptions, Input},
    plan::{Atomicity, Command, Eviction, EvictionIntent, Plan, StrategyRef, TaintRemoval, Warning},
    prediction::{MIN_SUCCESS_PROBABILITY, reaches_threshold},
    profile::ResolvedProfile,
    strategies::{StrategyInstance, StrategySet},
    strategy::PlannedMove,
    taint_removal::remove_due_taints,
};
use cluster::ClusterSnapshot;

/// Validation accepts independent moves in passes, by their probability of being final. Each eviction shifts the
/// scheduler's ties, so a move that waits is often certain when its turn comes.
const FINAL_PROBABILITY_THRESHOLDS: [f64; 3] = [0.95, MIN_SUCCESS_PROBABILITY, 0.0];

/// Builds the plan for a cluster in which no eviction is under way.
pub fn build_plan(input: Input) -> Plan {
    build_observed_plan(input, &Disruptions::default(), &mut |_| {})
}

/// Builds a plan, and calls `on_strategy_end` after each strategy.
pub fn build_observed_plan(
    input: Input,
    disruptions: &Disruptions,
    on_strategy_end: &mut dyn FnMut(&StrategyRef),
) -> Plan {
    let snapshot = ClusterSnapshot::new(input.cluster, &[]);
    run_strategies(PlanningContext::new(input, &snapshot, disruptions), |builder, instance| {
        instance.strategy.propose_commands(&instance.scope, builder);
        on_strategy_end(&instance.scope.origin);
    })
}

/// Returns the taints to remove at the end of a cycle, or between cycles.
pub fn list_due_taints(input: Input, disruptions: &Disruptions) -> Vec<TaintRemoval> {
    remove_due_taints(&mut PlanningContext::new(input, &ClusterSnapshot::new(input.cluster, &[]), disruptions))
}

/// Returns those evictions of `commands` that are still valid, with new waves and predictions, in sending order.
/// The commands' taints must already be on their nodes.
pub fn validate_commands(input: Input, disruptions: &Disruptions, commands: &[Command]) -> Vec<Eviction> {
    let snapshot = ClusterSnapshot::new(input.cluster, &disruptions.assumed_pods);
    let context = PlanningContext::new(input, &snapshot, disruptions);
    let plan = with_builder(context, Plan::default(), true, |builder, strategies| {
        let mut deferred = Vec::new();
        for command in commands {
            let Some(instance) = strategies.find(&command.origin) else { continue };
            match command.atomicity {
                Atomicity::AllOrNothing => validate_atomic_command(builder, instance, command),
                Atomicity::Independent => {
                    for eviction in &command.evictions {
                        if is_deferred_after_validation(
                            builder,
                            instance,
                            command,
                            eviction,
                            FINAL_PROBABILITY_THRESHOLDS[0],
                        ) {
                            deferred.push((instance, command, eviction));
                        }
                    }
                }
            }
        }
        for &threshold in &FINAL_PROBABILITY_THRESHOLDS[1..] {
            deferred.retain(|&(instance, command, eviction)| {
                is_deferred_after_validation(builder, instance, command, eviction, threshold)
            });
        }
    });
    plan.commands.into_iter().flat_map(|command| command.evictions).collect()
}

fn validate_atomic_command(builder: &mut PlanBuilder, instance: &StrategyInstance, command: &Command) {
    let context = builder.context();
    // A pod that has been deleted meanwhile no longer needs to move.
    let moves = command.evictions.iter().filter_map(|eviction| find_planned_move(context, command, eviction));
    let candidates: Option<Vec<_>> = moves.map(|planned| build_candidate(context, instance, planned)).collect();
    if let Some(candidates) = candidates {
        _ = builder.try_command(&instance.scope, CommandProposal { candidates, ..CommandProposal::default() });
    }
}

/// Accepts or drops the eviction, unless it is a move whose probability of being final is below `threshold`.
fn is_deferred_after_validation(
    builder: &mut PlanBuilder,
    instance: &StrategyInstance,
    command: &Command,
    eviction: &Eviction,
    threshold: f64,
) -> bool {
    let planned = find_planned_move(builder.context(), command, eviction);
    let Some(candidate) = planned.and_then(|planned| build_candidate(builder.context(), instance, planned)) else {
        return false;
    };
    let Ok(approval) = builder.check_candidate(&instance.scope, &candidate, false) else { return false };
    let is_deferred = candidate.intent == EvictionIntent::Move
        && approval
            .prediction
            .as_ref()
            .is_some_and(|prediction| !reaches_threshold(prediction.final_probability, threshold));
    if !is_deferred {
        builder.add_independent_eviction(&instance.scope, &candidate, approval);
    }
    is_deferred
}

fn find_planned_move<'a>(
    context: &PlanningContext,
    command: &'a Command,
    eviction: &'a Eviction,
) -> Option<PlannedMove<'a>> {
    let pod = context.snapshot.find_pod(&eviction.pod.key)?;
    let node = context.snapshot.get_pod_node(pod)?;
    (context.pod(pod).uid == eviction.pod.uid && context.is_candidate(pod)).then_some(PlannedMove {
        command,
        eviction,
        pod,
        node,
    })
}

fn build_candidate<'a, 'c: 'a>(
    context: &PlanningContext<'c>,
    StrategyInstance { scope, strategy }: &'a StrategyInstance,
    planned: PlannedMove<'a>,
) -> Option<EvictionCandidate<'a>> {
    let candidate =
        scope.profile.nodes.contains(planned.node).then(|| strategy.validate_move(scope, context, planned))??;
    let destination = planned.eviction.destination.as_ref();
    Some(candidate.with_planned_node(destination.and_then(|destination| context.snapshot.find_node(&destination.node))))
}

/// Removes the due taints, and then calls `run` for each enabled strategy in order.
pub(crate) fn run_strategies(
    mut context: PlanningContext,
    mut run: impl FnMut(&mut PlanBuilder, &StrategyInstance),
) -> Plan {
    // A drain leaves the managed taints to the installation that has set them.
    let is_drain = context.input.policy.profiles.iter().any(|profile| profile.drain.is_some());
    let taint_removals = if is_drain { Vec::new() } else { remove_due_taints(&mut context) };
    let warnings = Vec::from_iter(context.input.policy.assumes_most_allocated.then_some(Warning::AssumedMostAllocated));
    let plan = Plan { taint_removals, warnings, ..Plan::default() };
    with_builder(context, plan, false, |builder, strategies| {
        for instance in &strategies.0 {
            run(builder, instance);
        }
    })
}

fn with_builder(
    context: PlanningContext,
    mut plan: Plan,
    is_for_execution: bool,
    run: impl FnOnce(&mut PlanBuilder, &StrategySet),
) -> Plan {
    let configs = context.input.policy.profiles.iter();
    let profiles: Vec<_> =
        configs.filter_map(|config| ResolvedProfile::new(&context, config, &mut plan.warnings)).collect();
    let strategies = StrategySet::new(&context, &profiles, &mut plan.warnings);
    let mut builder = PlanBuilder::new(context, &strategies, plan, is_for_execution);
    run(&mut builder, &strategies);
    builder.finish()
}
