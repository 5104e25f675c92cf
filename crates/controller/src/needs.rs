//! The kinds that the controller watches, and the messages about those that RBAC denies.

use cluster::Kind;
use policy::{CORE_KINDS, SURGE_KINDS};
use std::collections::BTreeMap;

pub(crate) use policy::Need;

/// Returns every kind that some policy watches. Only those that all policies need are required.
pub(crate) fn get_all_kinds() -> BTreeMap<Kind, Need> {
    let watched = Kind::ALL.iter().filter(|kind| !matches!(kind, Kind::NodeMetrics | Kind::PodMetrics));
    watched.map(|&kind| (kind, if CORE_KINDS.contains(&kind) { Need::Required } else { Need::Optional })).collect()
}

/// Returns the name of `kind` as it appears in an RBAC error, such as `jobs.batch`.
pub(crate) fn get_rbac_name(kind: Kind) -> String {
    match kind.api_version().split_once('/') {
        Some((group, _)) => format!("{}.{group}", kind.resource()),
        None => kind.resource(),
    }
}

/// Returns a notice that names the missing optional permissions and their fallbacks, or `None` if none is missing.
pub(crate) fn describe_denials(denied: &[Kind], is_patch_denied: bool) -> Option<String> {
    const NO_SURGE: &str = "no pod moves by surge";
    let describe_fallback = |kind: &Kind| match kind {
        Kind::PersistentVolume | Kind::PersistentVolumeClaim => "a pod with a volume stays in its zone",
        Kind::CSINode => "no node is given more volumes than some node already has",
        Kind::PriorityClass => "a deleted PriorityClass is not noticed",
        Kind::Job => "the pods of Jobs are not moved",
        Kind::Service => "the scheduler's default spread is guessed from labels",
        Kind::Deployment | Kind::NetworkPolicy => NO_SURGE,
        Kind::ResourceQuota => "a ResourceQuota may refuse a replacement",
        Kind::StorageClass | Kind::CSIDriver | Kind::CSIStorageCapacity => {
            "a pod with an ephemeral volume stays in its zone"
        }
        Kind::DeviceTaintRule => "a device's taint may not be noticed",
        Kind::DeviceClass | Kind::ResourceSlice | Kind::ResourceClaim | Kind::ResourceClaimTemplate => {
            "a pod with devices stays on its node"
        }
        _ => "a workload's size is counted from its pods, and minReadySeconds is assumed to be 30",
    };
    let mut fallbacks: Vec<_> = denied.iter().map(describe_fallback).collect();
    if (is_patch_denied || denied.iter().any(|kind| SURGE_KINDS.contains(kind))) && !fallbacks.contains(&NO_SURGE) {
        fallbacks.push(NO_SURGE);
    }
    fallbacks.dedup();
    let names: Vec<_> = denied.iter().map(|&kind| get_rbac_name(kind)).collect();
    let read_action = (!names.is_empty()).then(|| format!("list and watch {}", names.join(", ")));
    let actions: Vec<_> = read_action.into_iter().chain(is_patch_denied.then(|| "patch pods".to_owned())).collect();
    let (actions, fallbacks) = (actions.join(", and to "), fallbacks.join("; "));
    (!actions.is_empty()).then(|| format!("the RBAC permission to {actions} would help. Without it: {fallbacks}"))
}
