//! NodeVolumeLimits: filters by the number of volumes that each CSI driver can attach to a node.

use crate::{
    FilterResult, UnschedulableReason,
    cycle_state::CycleState,
    pod_volumes::{count_claims, list_provisioners, list_volumes},
};
use cluster::{InternedString, NamespacedName, NodeId, PersistentVolume};
use std::collections::BTreeSet;

/// The attach limit of the smallest machine types of the major cloud providers.
const MIN_ATTACH_LIMIT: usize = 4;

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    let claim_count = count_claims(state.pod);
    if claim_count == 0 {
        return;
    }
    let cluster = state.snapshot.cluster;
    let loads = state.get_node_loads();
    let get_max_attachments = |node| loads.get(node).claims as usize + claim_count;
    let volumes: Option<Vec<&PersistentVolume>> = list_volumes(cluster, state.pod).collect();
    if cluster.csi_nodes.has_synced()
        && let Some(volumes) = volumes
        && list_provisioners(cluster, state.pod).all(|provisioner| provisioner.is_some())
    {
        result.retain(UnschedulableReason::AttachLimit, |node| {
            let Some(csi_node) = cluster.csi_nodes.get(&state.snapshot.node(node).key) else { return true };
            csi_node.drivers.iter().all(|driver| {
                driver.attach_limit.is_none_or(|limit| {
                    get_max_attachments(node) <= limit || can_attach(state, node, &volumes, &driver.name, limit)
                })
            })
        });
    } else {
        // The limit is unknown, so assume the highest count that some node already has.
        let assumed_limit = state.cache.max_claims_per_node.max(MIN_ATTACH_LIMIT);
        result.retain(UnschedulableReason::UnknownAttachLimit, |node| get_max_attachments(node) <= assumed_limit);
    }
}

fn can_attach(
    state: &CycleState,
    node: NodeId,
    volumes: &[&PersistentVolume],
    driver: &InternedString,
    limit: usize,
) -> bool {
    let snapshot = state.snapshot;
    let uses_driver = |volume: &&PersistentVolume| volume.driver.as_ref() == Some(driver);
    let existing_volumes =
        state.list_pods_on_node(node).flat_map(|pod| list_volumes(snapshot.cluster, snapshot.pod(pod))).flatten();
    let mut attached: BTreeSet<&NamespacedName> =
        existing_volumes.filter(uses_driver).map(|volume| &volume.key).collect();
    let existing_count = attached.len();
    attached.extend(volumes.iter().copied().filter(uses_driver).map(|volume| &volume.key));
    // No two pods share an ephemeral volume.
    let count_ephemeral =
        |pod| list_provisioners(snapshot.cluster, snapshot.pod(pod)).filter(|&name| name == Some(driver)).count();
    let new_count = attached.len() - existing_count + count_ephemeral(state.pod_id);
    new_count == 0
        || existing_count + state.list_pods_on_node(node).map(count_ephemeral).sum::<usize>() + new_count <= limit
}
