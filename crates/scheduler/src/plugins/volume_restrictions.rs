//! VolumeRestrictions: rejects every node while a ReadWriteOncePod PersistentVolumeClaim of the pod is in use.

use crate::{FilterResult, UnschedulableReason, cycle_state::CycleState, pod_volumes::list_claims};

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    let snapshot = state.snapshot;
    for claim in list_claims(snapshot.cluster, state.pod).flatten().filter(|claim| claim.single_pod) {
        let pods_using_claim: Vec<_> = snapshot
            .get_pods_in_namespace(&claim.key.namespace)
            .filter(|&pod| snapshot.pod(pod).claims().contains(&claim.key.name))
            .collect();
        if state.list_occupied_nodes(&pods_using_claim).next().is_some() {
            result.reject_all(UnschedulableReason::ClaimInUse);
        }
    }
}
