//! Finds a policy that helps a cluster, by simulating one more strategy at a time.

use crate::{
    Options, Simulation, Verdict,
    recommended_policy::{CandidateStrategy, NodeCost, build_consolidation, format_policy, list_other_strategies},
    simulate,
};
use cluster::{Cluster, Interned, Kind, Labeled, Node, Object, Pod, PodTemplate};
use planner::{BlockReason, Input, KeptNode};
use policy::Diagnostics;
use std::{collections::BTreeMap, sync::Arc};

/// Of these, the lowest with the largest gain is chosen.
const CONSOLIDATION_THRESHOLDS: [u32; 3] = [30, 50, 70];
/// The first of these labels that a node has names its pool.
const POOL_LABELS: [&str; 5] = [
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "node.kubernetes.io/instance-type",
];

/// Nodes of one pool.
#[derive(Default)]
pub struct NodePool {
    /// How many nodes it has.
    pub node_count: usize,
    /// The sums of the nodes' requested percentages of CPU and memory.
    pub percent_sums: [f64; 2],
    /// How many of the nodes the recommended policy empties.
    pub freed_count: usize,
}

/// The result of `recommend`.
pub struct Recommendation {
    /// The policy, as commented YAML.
    pub policy_text: String,
    /// The name and the purpose of each of its strategies. Empty if there is nothing to do.
    pub strategies: Vec<(&'static str, String)>,
    /// The policy's simulation, with `Options::DEFAULT`.
    pub simulation: Simulation,
    /// By the selector of their label. The nodes without one have an empty key.
    pub pools: BTreeMap<String, NodePool>,
    /// How many more nodes would be emptied if the pods of `blocked_nodes` could move.
    pub blocked_node_count: usize,
    /// The nodes that would then be emptied, with the pods that keep them.
    pub blocked_nodes: Vec<KeptNode>,
}

/// The policy of `input` is ignored. An error means that one of `costs` is invalid.
pub fn recommend(input: Input, costs: &[NodeCost]) -> Result<Recommendation, Diagnostics> {
    let run = |cluster: &Cluster, strategies: &[CandidateStrategy]| {
        let policy = policy::parse("the recommended policy", &format_policy(strategies, costs))?.policy;
        Ok(simulate(Input { cluster, policy: &policy, ..input }, Options::DEFAULT))
    };
    let build_consolidation = |percent| build_consolidation(percent, input.cluster.nodes.iter().len());
    let (mut chosen, mut best) = (Vec::new(), run(input.cluster, &[])?);
    let mut kept_nodes = Vec::new();
    for strategy in CONSOLIDATION_THRESHOLDS.map(build_consolidation).into_iter().chain(list_other_strategies()) {
        let others = chosen.iter().filter(|other: &&CandidateStrategy| other.name != strategy.name);
        let trial: Vec<_> = others.chain([&strategy]).cloned().collect();
        let simulation = run(input.cluster, &trial)?;
        if !simulation.kept_nodes.is_empty() && trial.len() == 1 {
            kept_nodes = simulation.kept_nodes.clone();
        }
        if simulation.list_moves().any(|pod_move| pod_move.eviction.origin.strategy == strategy.name)
            && !matches!(simulation.verdict, Verdict::NeverConverges(_))
            && (strategy.improves)(&best, &simulation)
            && (trial.len() == 1 || simulation.savings.nodes.len() >= best.savings.nodes.len())
        {
            (chosen, best) = (trial, simulation);
        }
    }

    let mut blocked_node_count = 0;
    kept_nodes.retain(|kept| {
        !kept.blockers.is_empty() && kept.blockers.iter().all(|(_, reason)| reason.describe_remedy().is_some())
    });
    if !kept_nodes.is_empty() {
        let consolidation = CONSOLIDATION_THRESHOLDS.last().copied().map(build_consolidation);
        let freed = run(&build_unblocked_cluster(input.cluster, &kept_nodes), consolidation.as_slice())?.savings.nodes;
        kept_nodes.retain(|kept| freed.contains(&kept.node));
        blocked_node_count = freed.len().saturating_sub(best.savings.nodes.len()).min(kept_nodes.len());
    }
    kept_nodes.sort_by_key(|kept| kept.blockers.len());
    kept_nodes.truncate(if blocked_node_count > 0 { usize::MAX } else { 0 });

    Ok(Recommendation {
        policy_text: format_policy(&chosen, costs),
        strategies: chosen.into_iter().map(|strategy| (strategy.name, strategy.purpose)).collect(),
        pools: collect_pools(input.cluster, &best),
        simulation: best,
        blocked_node_count,
        blocked_nodes: kept_nodes,
    })
}

/// Returns a copy in which the blockers have the evict annotation, and their PodDisruptionBudgets are deleted.
fn build_unblocked_cluster(cluster: &Cluster, kept_nodes: &[KeptNode]) -> Cluster {
    let mut copy = cluster.clone();
    for (pod, reason) in kept_nodes.iter().flat_map(|kept| &kept.blockers) {
        let mut template = PodTemplate::clone(&pod.template);
        template.flags.evict_annotation = true;
        if let Some(pod) = cluster.pods.get(&pod.key) {
            copy.apply(Object::Pod(Arc::new(Pod { template: Interned::new(template), ..Pod::clone(pod) })));
        }
        let reason = if let BlockReason::CannotSurge(reason, _) = reason { reason } else { reason };
        if let BlockReason::PodDisruptionBudget(pdb) = reason {
            copy.remove(Kind::PodDisruptionBudget, &pdb.key);
        }
    }
    copy
}

fn collect_pools(cluster: &Cluster, simulation: &Simulation) -> BTreeMap<String, NodePool> {
    let find_pool =
        |node: &Node| POOL_LABELS.iter().find_map(|&key| Some(format!("{key}={}", node.label(&key.into())?)));
    let mut pools: BTreeMap<_, NodePool> = BTreeMap::new();
    for (node, usage) in cluster.nodes.iter().zip(&simulation.before.nodes) {
        let pool = pools.entry(find_pool(node).unwrap_or_default()).or_default();
        pool.node_count += 1;
        pool.percent_sums = [pool.percent_sums[0] + usage.cpu, pool.percent_sums[1] + usage.memory];
        pool.freed_count += usize::from(simulation.savings.nodes.binary_search(&node.name).is_ok());
    }
    pools
}
