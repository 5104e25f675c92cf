//! The candidate policies of `descheduler recommend`, as commented YAML.

use crate::Simulation;
use std::fmt::Write;

/// An entry of `nodeCosts`.
#[derive(Clone)]
pub struct NodeCost {
    /// The text of a valid selector.
    pub node_selector: String,
    /// The price for an hour.
    pub hourly: f64,
}

/// A strategy with its arguments.
#[derive(Clone)]
pub(crate) struct CandidateStrategy {
    pub(crate) name: &'static str,
    is_balancing: bool,
    pub(crate) purpose: String,
    args: String,
    /// Whether the second simulation, which has this strategy, is better than the first.
    pub(crate) improves: fn(&Simulation, &Simulation) -> bool,
}

/// LowNodeUtilization must narrow the utilization spread by this many points.
const MIN_SPREAD_GAIN: f64 = 10.0;

/// A consolidation is to end within this many cycles, which `simulate` runs by default.
const CONSOLIDATION_CYCLE_COUNT: usize = 8;

/// `percent` is the threshold below which a node is drained.
pub(crate) fn build_consolidation(percent: u32, node_count: usize) -> CandidateStrategy {
    let node_limit = node_count.div_ceil(CONSOLIDATION_CYCLE_COUNT).max(1);
    CandidateStrategy {
        name: "ConsolidateNodes",
        is_balancing: true,
        purpose: format!("Drains nodes that are at most {percent}% requested, and fills no node above 90%."),
        args: format!(
            "thresholds: {{cpu: {percent}, memory: {percent}}}, targetThresholds: {{cpu: 90, memory: 90}}, maxNodesToProcess: {node_limit}"
        ),
        // Capacity stands in for missing prices.
        improves: |old, new| {
            let get_value = |run: &Simulation| run.savings.monthly_cost.unwrap_or(run.savings.cores);
            get_value(new) > get_value(old)
        },
    }
}

/// Returns the strategies that are tried after the consolidation, in order.
pub(crate) fn list_other_strategies() -> [CandidateStrategy; 7] {
    let build = |name, is_balancing, purpose: &str, args: &str, improves| CandidateStrategy {
        name,
        is_balancing,
        purpose: purpose.to_owned(),
        args: args.to_owned(),
        improves,
    };
    // Each move of these strategies corrects a violation.
    let accept: fn(&Simulation, &Simulation) -> bool = |_, _| true;
    let required_affinity = "nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]";
    let thresholds = "thresholds: {cpu: 30, memory: 30}, targetThresholds: {cpu: 70, memory: 70}";
    [
        build("MakeRoomForPendingPods", true, "Frees capacity for unschedulable pods.", "", |old, new| {
            new.after.figures.pods_without_node < old.after.figures.pods_without_node
        }),
        build(
            "RemovePodsViolatingNodeTaints",
            false,
            "Moves pods off nodes whose taints they do not tolerate.",
            "",
            accept,
        ),
        build(
            "RemovePodsViolatingNodeAffinity",
            false,
            "Moves pods off nodes that fail their node affinity.",
            required_affinity,
            accept,
        ),
        build(
            "RemovePodsViolatingInterPodAntiAffinity",
            false,
            "Separates pods that violate their anti-affinity.",
            "",
            accept,
        ),
        build("RemovePodsViolatingTopologySpreadConstraint", true, "Restores topology spread constraints.", "", accept),
        build("RemoveDuplicates", true, "Spreads replicas that share a node.", "", |old, new| {
            new.after.figures.duplicates < old.after.figures.duplicates
        }),
        build(
            "LowNodeUtilization",
            true,
            "Moves pods from nodes above 70% to nodes below 30%.",
            thresholds,
            |old, new| {
                old.savings.nodes.is_empty()
                    && new.after.figures.utilization_spread + MIN_SPREAD_GAIN <= old.after.figures.utilization_spread
            },
        ),
    ]
}

pub(crate) fn format_policy(strategies: &[CandidateStrategy], costs: &[NodeCost]) -> String {
    let mut text = "# Written by `descheduler recommend`. Try it with `descheduler simulate --policy-config-file`.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
"
    .to_owned();
    for (index, NodeCost { node_selector, hourly }) in costs.iter().enumerate() {
        let header =
            if index == 0 { "# The price of a node for an hour. The first match applies.\nnodeCosts:\n" } else { "" };
        _ = writeln!(text, "{header}  - {{nodeSelector: {node_selector:?}, hourly: {hourly}}}");
    }
    text += "profiles:\n  - name: recommended\n    plugins:\n";
    for (extension_point, is_balancing) in [("deschedule", false), ("balance", true)] {
        let enabled = strategies.iter().filter(|strategy| strategy.is_balancing == is_balancing);
        let names: Vec<_> = enabled.map(|strategy| strategy.name).collect();
        _ = writeln!(text, "      {extension_point}:\n        enabled: [{}]", names.join(", "));
    }
    text += "    pluginConfig:
      # Pods with a PersistentVolumeClaim or with local storage stay.
      - name: DefaultEvictor
        args: {podProtections: {extraEnabled: [PodsWithPVC]}}
";
    for CandidateStrategy { name, purpose, args, .. } in strategies {
        _ = writeln!(text, "      # {purpose}\n      - name: {name}\n        args: {{{args}}}");
    }
    text
}
