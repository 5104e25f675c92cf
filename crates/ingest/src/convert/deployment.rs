//! Converts Deployments.

use super::error::Invalid;
use crate::wire::{deployment as wire, meta::IntOrString};
use cluster::{Deployment, DeploymentState, NamespacedName};

pub(super) fn convert(
    key: NamespacedName,
    wire::Deployment { metadata, spec, status }: wire::Deployment,
) -> Result<Deployment, Invalid> {
    let state = if metadata.deletion_timestamp.is_some() {
        DeploymentState::BeingDeleted
    } else if !matches!(spec.strategy.kind.as_str(), "" | "RollingUpdate") {
        DeploymentState::Recreate
    } else if spec.strategy.rolling_update.max_surge.as_ref().is_some_and(IntOrString::is_zero) {
        DeploymentState::ZeroMaxSurge
    } else if spec.paused {
        DeploymentState::Paused
    } else if status.observed_generation < metadata.generation || status.updated_replicas < status.replicas {
        DeploymentState::RollingOut
    } else {
        DeploymentState::AllowsSurge
    };
    let progress_deadline_seconds = spec.progress_deadline_seconds.max(0) as u32;
    Ok(Deployment { key, uid: metadata.uid.into(), state, progress_deadline_seconds })
}
