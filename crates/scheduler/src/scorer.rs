//! Runs the score plugins and applies their weights.

use crate::{
    cycle_state::CycleState,
    equivalence_classes::NodeEquivalenceClasses,
    node_score::{MAX_NODE_SCORE, ScoreFunction},
    overlay::Load,
    plugins::{
        image_locality, inter_pod_affinity, node_affinity,
        node_resources_balanced_allocation::BalancedAllocationScorer, node_resources_fit::NodeResourcesFitScorer,
        pod_topology_spread, taint_toleration,
    },
};
use cluster::{NodeId, NodeSet, Resources, scheduler::Plugin};

struct Weighted<T> {
    weight: i64,
    scorer: T,
}

/// The weighted scores for one pod, normalized over its feasible nodes.
///
/// The load score is the sum of the two resource plugins. It depends only on a node's allocatable and requested
/// resources, so it can be cached across evictions. The class score is the sum of the other plugins, and is constant
/// within each equivalence class.
pub(crate) struct Scorer<'a> {
    resources_fit: Option<Weighted<NodeResourcesFitScorer<'a>>>,
    balanced_allocation: Option<Weighted<BalancedAllocationScorer<'a>>>,
    allocatable: &'a [Resources],
    class_scorers: Vec<(Plugin, Weighted<ScoreFunction>)>,
    pub(crate) classes: NodeEquivalenceClasses,
}

impl<'a> Scorer<'a> {
    /// `sample_size` is how many of the `feasible` nodes kube-scheduler scores in one cycle.
    pub(crate) fn new(state: &'a CycleState, feasible: &NodeSet, sample_size: usize) -> Self {
        let (mut resources_fit, mut balanced_allocation) = (None, None);
        let mut class_scorers = Vec::new();
        let mut classes = NodeEquivalenceClasses::new(feasible);
        for &(plugin, weight) in &state.profile.scores {
            let score_function = match plugin {
                Plugin::NodeResourcesFit => {
                    resources_fit = Some(Weighted { weight, scorer: NodeResourcesFitScorer::new(state) });
                    continue;
                }
                Plugin::NodeResourcesBalancedAllocation => {
                    balanced_allocation =
                        BalancedAllocationScorer::new(state).map(|scorer| Weighted { weight, scorer });
                    continue;
                }
                Plugin::TaintToleration => taint_toleration::build_score_function(state, feasible, &mut classes),
                Plugin::NodeAffinity => node_affinity::build_score_function(state, feasible, &mut classes),
                Plugin::PodTopologySpread => {
                    pod_topology_spread::build_score_function(state, feasible, sample_size, &mut classes)
                }
                Plugin::InterPodAffinity => inter_pod_affinity::build_score_function(state, &mut classes),
                Plugin::ImageLocality => image_locality::build_score_function(state, &mut classes),
                _ => None,
            };
            if let Some(scorer) = score_function {
                class_scorers.push((plugin, Weighted { weight, scorer }));
            }
        }
        Self { resources_fit, balanced_allocation, allocatable: &state.cache.allocatable, class_scorers, classes }
    }

    /// Returns `None` if `plugin` does not score this pod.
    pub(crate) fn get_plugin_score(&self, plugin: Plugin, node: NodeId, load: &Load) -> Option<i64> {
        match plugin {
            Plugin::NodeResourcesFit => self.get_resources_fit_score(node, load),
            Plugin::NodeResourcesBalancedAllocation => self.get_balanced_allocation_score(node, load),
            _ => {
                let (_, Weighted { weight, scorer }) = self.class_scorers.iter().find(|(other, _)| *other == plugin)?;
                Some(weight * scorer(node))
            }
        }
    }

    #[inline]
    fn get_resources_fit_score(&self, node: NodeId, load: &Load) -> Option<i64> {
        let Weighted { weight, scorer } = self.resources_fit.as_ref()?;
        Some(weight * scorer.score(&self.allocatable[node], load))
    }

    #[inline]
    fn get_balanced_allocation_score(&self, node: NodeId, load: &Load) -> Option<i64> {
        let Weighted { weight, scorer } = self.balanced_allocation.as_ref()?;
        Some(weight * scorer.score(&self.allocatable[node], load))
    }

    #[inline]
    pub(crate) fn get_load_score(&self, node: NodeId, load: &Load) -> i64 {
        self.get_resources_fit_score(node, load).unwrap_or(0)
            + self.get_balanced_allocation_score(node, load).unwrap_or(0)
    }

    #[inline]
    pub(crate) fn get_class_score(&self, node: NodeId) -> i64 {
        self.class_scorers.iter().map(|(_, Weighted { weight, scorer })| weight * scorer(node)).sum()
    }

    /// Returns the scores that follow from the pod's own spec. The default spread constraints do not.
    /// None if the pod has no preferences.
    pub(crate) fn get_preference_score(&self, node: NodeId, counts_spread: bool) -> Option<i64> {
        let is_counted =
            |plugin| plugin != Plugin::ImageLocality && (counts_spread || plugin != Plugin::PodTopologySpread);
        let scorers = self.class_scorers.iter().filter(|&&(plugin, _)| is_counted(plugin));
        scorers.map(|(_, Weighted { weight, scorer })| weight * scorer(node)).reduce(i64::saturating_add)
    }

    pub(crate) fn get_max_load_score(&self) -> i64 {
        let fit_weight = self.resources_fit.as_ref().map_or(0, |plugin| plugin.weight);
        let balance_weight = self.balanced_allocation.as_ref().map_or(0, |plugin| plugin.weight);
        MAX_NODE_SCORE * (fit_weight + balance_weight)
    }
}
