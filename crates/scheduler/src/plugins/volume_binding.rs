//! VolumeBinding: filters by the node affinity of the pod's PersistentVolumes, and by where its ephemeral volumes can
//! be provisioned.
//!
//! A volume of unknown topology conservatively restricts the pod to its current zone.

use crate::{
    FilterResult, UnschedulableReason,
    cycle_state::CycleState,
    pod_volumes::{find_storage_class, list_claims, list_volumes},
};
use cluster::{Kind, NamespacedName, StorageClass};

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    let cluster = state.snapshot.cluster;
    for claim in list_claims(cluster, state.pod).flatten() {
        if claim.being_deleted {
            result.reject_all(UnschedulableReason::ClaimBeingDeleted);
        } else if claim.is_lost {
            result.reject_all(UnschedulableReason::ClaimLost);
        }
    }
    let mut has_unknown_volume = state.template.flags.opaque_volume;
    for volume in list_volumes(cluster, state.pod) {
        has_unknown_volume |= volume.is_none();
        if let Some(terms) = volume.and_then(|volume| volume.node_terms.as_ref()) {
            result.retain_set(UnschedulableReason::VolumeNodeConflict, &state.cache.get_nodes_matching_any(terms));
        }
    }
    for volume in &state.template.ephemeral_volumes {
        let class = find_storage_class(cluster, volume);
        has_unknown_volume |=
            class.is_none() || cluster.is_any_unreadable(&[Kind::CSIDriver, Kind::CSIStorageCapacity]);
        if let Some(class) = class {
            filter_by_provisioning(state, result, class, volume.size);
        }
    }
    if has_unknown_volume && let Some(node) = state.snapshot.get_pod_node(state.pod_id) {
        result.retain_set(UnschedulableReason::UnknownVolume, &state.cache.get_nodes_in_same_zone(node));
    }
}

fn filter_by_provisioning(state: &CycleState, result: &mut FilterResult, class: &StorageClass, size: i64) {
    let cluster = state.snapshot.cluster;
    let Some(provisioner) = &class.provisioner else {
        return result.reject_all(UnschedulableReason::UnpredictableVolume);
    };
    if !class.waits_for_consumer {
        // The provisioner chooses the volume's topology, if it has one, and the pod must follow.
        let mut drivers = cluster.csi_nodes.iter().filter_map(|node| node.find_driver(provisioner));
        if !class.allowed_topologies.is_empty() || drivers.any(|driver| driver.has_topology) {
            result.reject_all(UnschedulableReason::UnpredictableVolume);
        }
        return;
    }
    if !class.allowed_topologies.is_empty() {
        result.retain_set(
            UnschedulableReason::StorageTopology,
            &state.cache.get_nodes_matching_any(&class.allowed_topologies),
        );
    }
    let driver = cluster.csi_drivers.get(&NamespacedName::cluster_scoped(provisioner));
    if size > 0 && driver.is_some_and(|driver| driver.tracks_capacity) {
        result.retain_set(
            UnschedulableReason::InsufficientStorage,
            &state.cache.get_nodes_with_storage(&class.key.name, size),
        );
    }
}
