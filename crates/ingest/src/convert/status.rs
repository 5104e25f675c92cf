//! Converts pod statuses.

use super::{error::Invalid, values::intern_non_empty};
use crate::wire::pod as wire;
use cluster::{Condition, Container, ContainerRole, Phase, Qos, Status};

/// Removes the statuses of running containers without restarts, so that healthy pods share one interned status.
pub(super) fn strip_healthy_containers(mut status: wire::PodStatus) -> wire::PodStatus {
    for containers in
        [&mut status.container_statuses, &mut status.init_container_statuses, &mut status.ephemeral_container_statuses]
    {
        containers
            .retain(|container| container.restart_count > 0 || container.state != wire::ContainerState::default());
    }
    status
}

pub(super) fn convert(status: &wire::PodStatus) -> Result<Status, Invalid> {
    let phases = [Phase::Unset, Phase::Pending, Phase::Running, Phase::Succeeded, Phase::Failed, Phase::Unknown];
    let containers = [
        (ContainerRole::Main, &status.container_statuses),
        (ContainerRole::Init, &status.init_container_statuses),
        (ContainerRole::Ephemeral, &status.ephemeral_container_statuses),
    ];
    Ok(Status {
        phase: (phases.into_iter().find(|phase| phase.name() == status.phase))
            .ok_or_else(|| Invalid::unknown("pod phase", &status.phase))?,
        reason: intern_non_empty(&status.reason),
        ready: status.conditions.iter().any(|condition| condition.kind == "Ready" && condition.status == "True"),
        qos: match status.qos_class.as_str() {
            "BestEffort" => Qos::BestEffort,
            "Burstable" => Qos::Burstable,
            "Guaranteed" => Qos::Guaranteed,
            other => return Err(Invalid::unknown("QoS class", other)),
        },
        conditions: status.conditions.iter().map(convert_condition).collect(),
        containers: (containers.into_iter())
            .flat_map(|(role, statuses)| statuses.iter().map(move |status| convert_container(role, status)))
            .collect(),
    })
}

fn convert_condition(wire: &wire::PodCondition) -> Condition {
    Condition { kind: (*wire.kind).into(), status: (*wire.status).into(), reason: intern_non_empty(&wire.reason) }
}

fn convert_container(role: ContainerRole, status: &wire::ContainerStatus) -> Container {
    let wire::ContainerState { waiting, terminated } = &status.state;
    Container {
        role,
        restarts: status.restart_count,
        waiting_reason: waiting.as_ref().and_then(|waiting| intern_non_empty(&waiting.reason)),
        exit_reason: terminated.as_ref().and_then(|terminated| intern_non_empty(&terminated.reason)),
        exit_code: terminated.as_ref().map(|terminated| terminated.exit_code),
    }
}
