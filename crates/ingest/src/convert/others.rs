//! Converts Namespaces, PriorityClasses, PodDisruptionBudgets, Services and metrics.

use super::{
    error::Invalid,
    rules,
    values::{clamp_to_u32, parse_resources},
};
use crate::wire::{meta::IntOrString, others as wire};
use cluster::{Namespace, NamespacedName, PdbRule, PodDisruptionBudget, PriorityClass, Resources, Service, Usage};

pub(super) fn convert_namespace(key: NamespacedName, wire: wire::Namespace) -> Result<Namespace, Invalid> {
    let mut labels = wire.metadata.labels;
    labels.insert("kubernetes.io/metadata.name".into(), wire.metadata.name);
    Ok(Namespace { key, labels: labels.iter().collect() })
}

pub(super) fn convert_priority_class(key: NamespacedName, wire: wire::PriorityClass) -> Result<PriorityClass, Invalid> {
    Ok(PriorityClass { key, value: wire.value })
}

pub(super) fn convert_pdb(
    key: NamespacedName,
    wire::PodDisruptionBudget { metadata, spec, status }: wire::PodDisruptionBudget,
) -> Result<PodDisruptionBudget, Invalid> {
    let rule = match spec.min_available.as_ref().map(IntOrString::get_percentage) {
        Some(None) => PdbRule::MinAvailableCount,
        Some(Some(100..)) => PdbRule::Never,
        _ if spec.max_unavailable.as_ref().is_some_and(IntOrString::is_zero) => PdbRule::Never,
        _ => PdbRule::Relative,
    };
    Ok(PodDisruptionBudget {
        key,
        rule,
        selector: rules::convert_selector(spec.selector.as_ref())?,
        allowed: if status.observed_generation < metadata.generation {
            0
        } else {
            clamp_to_u32(status.disruptions_allowed)
        },
        healthy: clamp_to_u32(status.current_healthy),
        desired_healthy: clamp_to_u32(status.desired_healthy),
        always_allows_unhealthy: spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
    })
}

pub(super) fn convert_service(key: NamespacedName, wire: wire::Service) -> Result<Service, Invalid> {
    Ok(Service { key, selector: rules::convert_match_labels(&wire.spec.selector) })
}

pub(super) fn convert_node_metrics(key: NamespacedName, wire: wire::NodeMetrics) -> Result<Usage, Invalid> {
    let is_complete = ["cpu", "memory"].iter().all(|&name| wire.usage.contains_key(name));
    let used = parse_resources(&wire.usage).ok().filter(|_| is_complete);
    Ok(Usage { key, used, measured: wire.timestamp.map(|time| time.seconds) })
}

pub(super) fn convert_pod_metrics(key: NamespacedName, wire: wire::PodMetrics) -> Result<Usage, Invalid> {
    let used = wire.containers.iter().try_fold(Resources::default(), |mut used, container| {
        used.add(&parse_resources(&container.usage).ok()?, 1);
        Some(used)
    });
    Ok(Usage { key, used, measured: wire.timestamp.map(|time| time.seconds) })
}
