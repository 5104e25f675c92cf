//! `landingCheck: false`: the strategies as the reference runs them, with no prediction of the scheduler's choice.
//!
//! A strategy that is not listed here behaves the same either way.

mod duplicates;
mod high;
mod node_affinity;
mod spread;
mod variant;

use super::{
    anti_affinity::{AntiAffinity, ConflictRules},
    duplicates::Duplicates,
    node_affinity::NodeAffinityStrategy,
    spread::TopologySpread,
    utilization::{
        high::High,
        low::{BalanceRules, Low},
    },
};
use crate::{candidate::StrategyScope, context::PlanningContext, plan::Warning, strategy::Strategy};
use policy::StrategyConfig;
use variant::Upstream;

const CONFLICT_RULES: ConflictRules =
    ConflictRules { includes_unlabelled_nodes: true, includes_terminating_pods: true };
const BALANCE_RULES: BalanceRules = BalanceRules {
    includes_inapplicable_nodes: true,
    includes_idle_pods: true,
    requires_toleration: true,
    ignores_pod_size: true,
};

pub(super) fn create_strategy<'s>(
    config: &'s StrategyConfig,
    scope: &StrategyScope,
    context: &PlanningContext,
    warnings: &mut Vec<Warning>,
) -> Option<Box<dyn Strategy + 's>> {
    Some(match config {
        StrategyConfig::RemovePodsViolatingInterPodAntiAffinity(args) => {
            Box::new(AntiAffinity { args, rules: CONFLICT_RULES })
        }
        StrategyConfig::RemovePodsViolatingNodeAffinity(args) => Box::new(Upstream(NodeAffinityStrategy(args))),
        StrategyConfig::RemovePodsViolatingTopologySpreadConstraint(args) => Box::new(Upstream(TopologySpread(args))),
        StrategyConfig::RemoveDuplicates(args) => Box::new(Upstream(Duplicates::new(args))),
        StrategyConfig::LowNodeUtilization(args) => Box::new(Low::new(args, BALANCE_RULES, scope, context, warnings)),
        StrategyConfig::HighNodeUtilization(args) => {
            let mut strategy = High::new(args, scope, context, warnings);
            // A node that has none of the resources in `thresholds` counts as empty.
            strategy.eligible_nodes = strategy.usage_provider.nodes.clone();
            Box::new(Upstream(strategy))
        }
        _ => return None,
    })
}
