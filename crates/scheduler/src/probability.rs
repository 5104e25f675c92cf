//! Converts scores to the probability that kube-scheduler selects each node.

use crate::node_score::NodeScore;
use cluster::{NodeId, scheduler::Profile};

/// kube-scheduler scores every feasible node of a cluster up to this size.
const MIN_SAMPLE_SIZE: usize = 100;

/// The nodes that a prediction omits have at most this total probability.
const NEGLIGIBLE_PROBABILITY: f64 = 0.002;

/// Returns how many feasible nodes kube-scheduler finds before it stops filtering.
pub(crate) fn compute_sample_size(node_count: usize, profile: &Profile) -> usize {
    let percentage = match profile.percentage_of_nodes_to_score {
        0 => 50usize.saturating_sub(node_count / 125).max(5),
        configured => configured as usize,
    };
    (node_count * percentage / 100).max(MIN_SAMPLE_SIZE)
}

/// Returns the probability that the sample excludes the node at `rank`, given that it excludes all better nodes.
fn compute_miss_probability(rank: usize, feasible_count: usize, sample_size: usize) -> f64 {
    let remaining_count = feasible_count - rank;
    remaining_count.saturating_sub(sample_size) as f64 / remaining_count as f64
}

/// Returns how many of the top nodes have a non-negligible probability, and at least 1.
pub(crate) fn count_candidates(feasible_count: usize, sample_size: usize) -> usize {
    let (mut remaining_probability, mut count) = (1.0, 0);
    while count < feasible_count && remaining_probability > NEGLIGIBLE_PROBABILITY {
        remaining_probability *= compute_miss_probability(count, feasible_count, sample_size);
        count += 1;
    }
    count.max(1)
}

/// A node is selected if the sample includes it and no better node. Tied nodes share that probability equally.
pub(crate) fn compute_selection_probabilities(
    top_nodes: &[NodeScore],
    feasible_count: usize,
    sample_size: usize,
) -> Vec<(NodeId, f64)> {
    let mut probabilities = Vec::with_capacity(top_nodes.len());
    let mut remaining_probability = 1.0;
    for tied_nodes in top_nodes.chunk_by(|left, right| left.score == right.score) {
        let previous_probability = remaining_probability;
        for rank in probabilities.len()..probabilities.len() + tied_nodes.len() {
            remaining_probability *= compute_miss_probability(rank, feasible_count, sample_size);
        }
        let probability = (previous_probability - remaining_probability) / tied_nodes.len() as f64;
        probabilities.extend(tied_nodes.iter().map(|entry| (entry.node, probability)));
    }
    probabilities
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sampled_percentage_decreases_with_node_count() {
        let sizes = [50, 100, 300, 1000, 5000, 15_000].map(|count| compute_sample_size(count, &Profile::default()));
        assert_eq!(sizes, [100, 100, 144, 420, 500, 750]);
    }

    #[test]
    fn tied_top_nodes_of_a_small_cluster_are_equally_likely() {
        let top_nodes = [4, 6].map(|node| NodeScore { node, score: 9 });
        assert_eq!(compute_selection_probabilities(&top_nodes, 3, 100), [(4, 0.5), (6, 0.5)]);
    }

    #[test]
    fn lower_scoring_node_is_selected_when_the_sample_excludes_better_nodes() {
        let top_nodes = [0, 1, 2, 3].map(|node| NodeScore { node, score: 4 - node as i64 });
        let probabilities = compute_selection_probabilities(&top_nodes[..count_candidates(4, 2)], 4, 2);
        let sixths: Vec<_> =
            probabilities.iter().map(|&(node, probability)| (node, (probability * 6.0).round())).collect();
        assert_eq!(sixths, [(0, 3.0), (1, 2.0), (2, 1.0)]);
    }
}
