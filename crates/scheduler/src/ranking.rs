//! A prediction with its per-plugin scores, for display.

use crate::{UnschedulableReasons, cycle_state::CycleState, scorer::Scorer};
use cluster::{InternedString, NodeId, NodeSet, scheduler::Plugin};
use std::cmp::Reverse;

const MAX_RANKED_NODES: usize = 5;

/// The top nodes for a pod's replacement, and why other nodes were rejected.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranking {
    /// The number of feasible nodes.
    pub feasible: usize,
    /// The top few feasible nodes, highest score first.
    pub best: Vec<Rank>,
    /// The number of rejected Ready nodes for each reason.
    pub unschedulable_reasons: UnschedulableReasons,
}

/// One node of a [`Ranking`].
#[derive(Clone, Debug, PartialEq)]
pub struct Rank {
    /// The node's name.
    pub node: InternedString,
    /// The probability that the node is selected. `None` if the pod's scheduler uses a score plugin that is not
    /// modelled.
    pub probability: Option<f64>,
    /// The weighted score of each plugin that scores the pod.
    pub scores: Vec<(Plugin, i64)>,
}

impl Ranking {
    /// Scores every node in `feasible`, unless `probabilities` is `None`.
    pub(crate) fn new(
        state: &CycleState,
        feasible: &NodeSet,
        probabilities: Option<&[(NodeId, f64)]>,
        reasons: UnschedulableReasons,
    ) -> Self {
        let (scorer, loads) = (Scorer::new(state, feasible, state.get_sample_size()), state.get_node_loads());
        let plugins = if probabilities.is_some() { &state.profile.scores[..] } else { &[] };
        let get_score = |plugin, node| Some((plugin, scorer.get_plugin_score(plugin, node, loads.get(node))?));
        let list_scores = |node| plugins.iter().filter_map(move |&(plugin, _)| get_score(plugin, node));
        let mut nodes: Vec<NodeId> = feasible.ones().collect();
        nodes.sort_by_cached_key(|&node| Reverse(list_scores(node).map(|(_, score)| score).sum::<i64>()));
        let build_rank = |&node: &NodeId| Rank {
            node: state.snapshot.node(node).name.clone(),
            probability: probabilities.map(|entries| {
                entries.iter().find(|&&(other, _)| other == node).map_or(0.0, |&(_, probability)| probability)
            }),
            scores: list_scores(node).collect(),
        };
        let best = nodes.iter().take(MAX_RANKED_NODES).map(build_rank).collect();
        Self { feasible: nodes.len(), best, unschedulable_reasons: reasons }
    }
}
