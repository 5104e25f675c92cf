//! Pod filters and sort keys that several strategies share.

use crate::context::PlanningContext;
use cluster::{Container, ContainerRole, NodeId, Pod, PodId, Selector};
use foldhash::HashMap;
use policy::Namespaces;
use std::cmp::Reverse;

/// The error describes the first predicate that the pod fails.
pub(super) type FilterResult = Result<(), &'static str>;

pub(super) fn require(condition: bool, failure: &'static str) -> FilterResult {
    if condition { Ok(()) } else { Err(failure) }
}

/// The skip reason of a pod that passes every filter.
pub(super) fn describe_match<T>(_: T) -> String {
    "it qualifies".to_owned()
}

pub(super) fn match_selectors(namespaces: &Namespaces, labels: &Selector, pod: &Pod) -> FilterResult {
    require(namespaces.contains(&pod.key.namespace), "the strategy excludes its namespace")?;
    require(labels.matches(pod), "it does not match the strategy's labelSelector")
}

pub(super) fn match_unfinished(namespaces: &Namespaces, labels: &Selector, pod: &Pod) -> FilterResult {
    require(!pod.is_finished(), "it has finished").and_then(|()| match_selectors(namespaces, labels, pod))
}

/// Returns the statuses of the pod's main containers and, with `includes_init`, of its init containers.
pub(super) fn list_containers(pod: &Pod, includes_init: bool) -> impl Iterator<Item = &Container> + Clone {
    pod.status.containers.iter().filter(move |container| {
        container.role == ContainerRole::Main || (container.role == ContainerRole::Init && includes_init)
    })
}

/// Returns a sort key that takes a workload's pods round-robin from its nodes, the most loaded first. A node that lost
/// all of its replicas first would attract the later replacements.
pub(super) fn build_round_robin_key<'c>(
    context: &PlanningContext<'c>,
) -> impl FnMut(PodId, NodeId) -> Reverse<usize> + use<'c> {
    let (snapshot, mut counts) = (context.snapshot, HashMap::default());
    move |pod, node| {
        Reverse(
            *counts.entry((node, &snapshot.pod(pod).template.workload)).and_modify(|count| *count += 1).or_default(),
        )
    }
}
