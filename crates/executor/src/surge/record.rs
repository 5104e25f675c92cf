//! The state with which a surge begins.

use super::{replicas::list_owned_pods, step::SurgeStep};
use cluster::{Cluster, DeploymentState, Labeled, NamespacedName, POD_TEMPLATE_HASH, Seconds, Surge, SurgeDestination};
use planner::{Eviction, EvictionIntent};

/// A surge lasts for its Deployment's `progressDeadlineSeconds` within these bounds, plus `minReadySeconds`.
const MIN_SURGE_DURATION: Seconds = 30 * 60;
const MAX_SURGE_DURATION: Seconds = 6 * 60 * 60;

/// Returns the first step of a planned surge. None if its Deployment no longer allows one.
pub(crate) fn build_release(cluster: &Cluster, eviction: Eviction, owner: &str, now: Seconds) -> Option<SurgeStep> {
    let pod = &eviction.pod;
    let (workload, replica_set) = (pod.template.workload.as_ref()?, pod.template.owners.first()?);
    let deployment = cluster.deployments.get(&NamespacedName::new(&workload.namespace, &workload.name));
    let deployment = deployment.filter(|deployment| deployment.state == DeploymentState::AllowsSurge)?;
    let min_ready_seconds = cluster.get_min_ready_seconds(pod);
    let replicas = list_owned_pods(cluster, &workload.namespace, &workload.name, &replica_set.name);
    let duration = Seconds::from(deployment.progress_deadline_seconds).clamp(MIN_SURGE_DURATION, MAX_SURGE_DURATION);
    let surge = Surge {
        pod_uid: pod.uid.to_string(),
        deployment: workload.name.to_string(),
        template_hash: pod.label(&POD_TEMPLATE_HASH)?.to_string(),
        replica_set_uid: replica_set.uid.to_string(),
        replicas: eviction.workload_size,
        available_count: replicas.filter(|replica| replica.is_available(min_ready_seconds, now)).count() as u32,
        destination: select_destination(cluster, &eviction),
        may_stay_pending: eviction.may_stay_pending,
        owner: owner.to_owned(),
        profile: eviction.origin.profile.to_string(),
        strategy: eviction.origin.strategy.to_owned(),
        started_at: now,
        expires_at: now + duration + Seconds::from(min_ready_seconds),
    };
    Some(SurgeStep::Release { deployment_uid: deployment.uid.clone(), surge, eviction: Box::new(eviction) })
}

/// A list of acceptable nodes could be too long to store, so the predicted node stands for it until one is chosen.
fn select_destination(cluster: &Cluster, eviction: &Eviction) -> SurgeDestination {
    if eviction.intent == EvictionIntent::Restart {
        return SurgeDestination::AnyNode;
    }
    let Some(destination) = &eviction.destination else { return SurgeDestination::OtherNode };
    let mut others =
        cluster.nodes.iter().filter(|node| node.is_destination() && eviction.pod.node.as_ref() != Some(&node.name));
    match &destination.expectation {
        Some(expectation) if others.all(|node| expectation.is_acceptable(&node.name)) => SurgeDestination::OtherNode,
        _ => SurgeDestination::Node(destination.node.to_string()),
    }
}
