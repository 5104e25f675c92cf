//! ImageLocality: scores by the size of the pod's images that a node has cached.

use crate::{
    cycle_state::CycleState,
    equivalence_classes::NodeEquivalenceClasses,
    node_score::{MAX_NODE_SCORE, ScoreFunction},
};

/// A node with at most this many bytes cached scores 0.
const MIN_BYTES: i64 = 23 << 20;
/// A node with this many bytes cached for each container has the maximum score.
const MAX_BYTES_PER_CONTAINER: i64 = 1000 << 20;

pub(crate) fn build_score_function(state: &CycleState, classes: &mut NodeEquivalenceClasses) -> Option<ScoreFunction> {
    let image_ids = state.template.images.iter().chain(&state.template.init_images);
    let max_bytes = MAX_BYTES_PER_CONTAINER * image_ids.clone().count() as i64;
    let scale_image = |&id| {
        let image = state.cache.get_image_state(id)?;
        // Scaling by the fraction of nodes that have the image keeps a few nodes from attracting all of its pods.
        let fraction = image.nodes.count_ones(..) as f64 / state.snapshot.node_count() as f64;
        let scaled_bytes = ((image.size_bytes as f64 * fraction) as i64).min(max_bytes);
        Some((scaled_bytes, image))
    };
    let images: Vec<_> = image_ids.filter_map(scale_image).collect();

    let normalize =
        move |bytes: i64| MAX_NODE_SCORE * (bytes.clamp(MIN_BYTES, max_bytes) - MIN_BYTES) / (max_bytes - MIN_BYTES);
    if images.is_empty() || normalize(images.iter().map(|(bytes, _)| bytes).sum()) == 0 {
        return None;
    }
    for (_, image) in &images {
        classes.split(&image.nodes);
    }
    Some(Box::new(move |node| {
        normalize(images.iter().filter(|(_, image)| image.nodes.contains(node)).map(|(bytes, _)| bytes).sum())
    }))
}
