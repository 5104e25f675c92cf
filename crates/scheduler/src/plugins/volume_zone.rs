//! VolumeZone: filters by the zone and region labels of the pod's PersistentVolumes.

use crate::{FilterResult, UnschedulableReason, cycle_state::CycleState, pod_volumes::list_volumes};
use cluster::{InternedString, Labeled, Node, REGION_KEYS, ZONE_KEYS};

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    for (key, values) in
        list_volumes(state.snapshot.cluster, state.pod).flatten().flat_map(|volume| &volume.topology_labels)
    {
        result.retain(UnschedulableReason::VolumeNodeConflict, |node| {
            matches_topology_label(state.snapshot.node(node), key, values)
        });
    }
}

fn matches_topology_label(node: &Node, key: &InternedString, values: &[InternedString]) -> bool {
    let key_pairs = [&*ZONE_KEYS, &*REGION_KEYS];
    let stable_key = key_pairs.iter().find(|[_, deprecated]| deprecated == key).map(|[stable, _]| stable);
    match node.label(key).or_else(|| node.label(stable_key?)) {
        Some(value) => values.contains(value),
        // A node without any zone or region label is assumed to be in a single-zone cluster.
        None => key_pairs.into_iter().flatten().all(|key| node.label(key).is_none()),
    }
}
