//! Finds the highest-scoring nodes of a large cluster with bit set operations.
//!
//! Load scores are cached in one [`LoadScoreTable`] for each distinct pod request. All other scores are constant within
//! an equivalence class, so the top nodes of a class are those with the highest load score.

use crate::{
    cycle_state::CycleState, load_score_table::LoadScoreTable, node_score::NodeScore, overlay::TerminationStage,
    query_cache::LoadScoreKey, scorer::Scorer,
};
use cluster::NodeSet;
use std::{cmp::Reverse, rc::Rc};

/// Up to this many feasible nodes, a table costs more than it saves.
const MAX_NODES_FOR_LINEAR_SCAN: usize = 100;
/// Only unrealistic plugin weights yield wider load scores.
const MAX_SCORE_BITS: u32 = 16;

/// Yields the nodes of one equivalence class in descending order of score.
struct ClassCursor {
    class_score: i64,
    remaining: NodeSet,
    /// No remaining node has a higher total score. `None` once the class is exhausted.
    upper_bound: Option<i64>,
    /// The nodes whose total score equals `upper_bound`, computed on demand.
    top_nodes: Option<NodeSet>,
}

/// Returns the top `count` of `nodes` and any that tie with the last of them, highest score first.
pub(crate) fn find_top_nodes(state: &CycleState, scorer: &Scorer, nodes: &NodeSet, count: usize) -> Vec<NodeScore> {
    let loads = state.get_node_loads();
    let score_uncached =
        |node| NodeScore { node, score: scorer.get_load_score(node, loads.get(node)) + scorer.get_class_score(node) };
    let score_bits = i64::BITS - scorer.get_max_load_score().leading_zeros();
    if nodes.ones().nth(MAX_NODES_FOR_LINEAR_SCAN).is_none() || score_bits > MAX_SCORE_BITS {
        return select_top_scores(nodes.ones().map(score_uncached).collect(), count);
    }

    let table = get_load_score_table(state, scorer, score_bits);
    // The table includes the predecessor's load even if the predecessor is deleted at this stage.
    let source_node = state.snapshot.get_pod_node(state.pod_id).filter(|&node| nodes.contains(node));
    let mut individual_scores: Vec<_> = (scorer.classes.unclassified.ones())
        .filter(|&node| Some(node) != source_node)
        .map(|node| NodeScore { node, score: table.get(node) + scorer.get_class_score(node) })
        .chain(source_node.map(score_uncached))
        .collect();
    let build_cursor = |class: &NodeSet| {
        let class_score = scorer.get_class_score(class.minimum()?);
        let mut remaining = class.clone();
        if let Some(node) = source_node {
            remaining.remove(node);
        }
        Some(ClassCursor {
            class_score,
            remaining,
            upper_bound: Some(class_score + table.upper_bound),
            top_nodes: None,
        })
    };
    let mut cursors: Vec<_> = scorer.classes.sets.iter().filter_map(build_cursor).collect();

    let mut top_scores = Vec::with_capacity(2 * count);
    while top_scores.len() < count {
        let upper_bounds = cursors.iter().filter_map(|cursor| cursor.upper_bound);
        let Some(score) = upper_bounds.chain(individual_scores.iter().map(|entry| entry.score)).max() else { break };
        let mut tied_nodes = NodeSet::with_capacity(state.snapshot.node_count());
        for cursor in &mut cursors {
            cursor.take_nodes_with_score(score, &table, &mut tied_nodes);
        }
        tied_nodes.extend(individual_scores.extract_if(.., |entry| entry.score == score).map(|entry| entry.node));
        top_scores.extend(tied_nodes.ones().map(|node| NodeScore { node, score }));
    }
    top_scores
}

impl ClassCursor {
    /// Moves the nodes whose total score is `score` to `output`. No remaining node may have a higher score.
    fn take_nodes_with_score(&mut self, score: i64, table: &LoadScoreTable, output: &mut NodeSet) {
        if self.upper_bound == Some(score) && self.top_nodes.is_none() {
            (self.upper_bound, self.top_nodes) = table
                .find_max(&self.remaining)
                .map(|(load_score, nodes)| (self.class_score + load_score, nodes))
                .unzip();
        }
        if self.upper_bound == Some(score)
            && let Some(top_nodes) = self.top_nodes.take()
        {
            output.union_with(&top_nodes);
            self.remaining.difference_with(&top_nodes);
            self.upper_bound = Some(score - 1);
        }
    }
}

fn select_top_scores(mut scores: Vec<NodeScore>, count: usize) -> Vec<NodeScore> {
    scores.sort_unstable_by_key(|entry| (Reverse(entry.score), entry.node));
    if let Some(&NodeScore { score: cutoff, .. }) = scores.get(count - 1) {
        scores.retain(|entry| entry.score >= cutoff);
    }
    scores
}

fn get_load_score_table(state: &CycleState, scorer: &Scorer, score_bits: u32) -> Rc<LoadScoreTable> {
    let CycleState { template, overlay, stage, snapshot, .. } = *state;
    let key = LoadScoreKey {
        requests: template.requests.clone(),
        scored_requests: template.scored_requests,
        profile_name: state.profile.name.clone(),
        evicted_pods_deleted: stage == TerminationStage::AllDeleted,
    };
    state.cache.load_scores.get(
        key,
        overlay.changes(stage),
        || LoadScoreTable::new(snapshot.node_count(), score_bits),
        |table, node| table.set(node, scorer.get_load_score(node, overlay.load(node, stage)).max(0)),
    )
}
