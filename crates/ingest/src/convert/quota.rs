//! Converts ResourceQuotas.

use super::{error::Invalid, values::parse_quantities};
use crate::wire::{field::Text, quota as wire};
use cluster::{NamespacedName, Quantity, QuotaEntry, QuotaScope, Requirement, Resource, ResourceQuota};
use std::collections::BTreeMap;

pub(super) fn convert(
    key: NamespacedName,
    wire::ResourceQuota { spec, status, .. }: wire::ResourceQuota,
) -> Result<ResourceQuota, Invalid> {
    let selected = spec.scope_selector.match_expressions.iter();
    let scopes = (spec.scopes.iter().map(|name| convert_scope(name, "Exists", &[])))
        .chain(selected.map(|scope| convert_scope(&scope.scope_name, &scope.operator, &scope.values)))
        .collect::<Result<_, _>>()?;
    let used: BTreeMap<_, _> = parse_quantities(&status.used).collect::<Result<_, _>>()?;
    let mut entries = Vec::new();
    for hard in parse_quantities(&status.hard) {
        let (name, hard) = hard?;
        let Some((resource, sums_limits)) = parse_pod_resource(name) else { continue };
        let get_amount = if resource == Resource::Cpu { Quantity::millis } else { Quantity::units };
        // Admission refuses every pod until the usage is known.
        let remaining = used.get(name).map_or(-1, |&used| get_amount(hard).saturating_sub(get_amount(used)));
        entries.push(QuotaEntry { name: name.into(), resource, sums_limits, remaining });
    }
    Ok(ResourceQuota { key, scopes, entries: entries.into() })
}

fn convert_scope(name: &str, operator: &str, values: &[Text]) -> Result<QuotaScope, Invalid> {
    Ok(match name {
        "Terminating" | "NotTerminating" => QuotaScope::Terminating(name == "Terminating"),
        "BestEffort" | "NotBestEffort" => QuotaScope::BestEffort(name == "BestEffort"),
        "PriorityClass" => QuotaScope::PriorityClass(Requirement::new(name, operator, values)?.test),
        "CrossNamespacePodAffinity" => QuotaScope::CrossNamespacePodAffinity,
        _ => QuotaScope::Other,
    })
}

/// Returns the pod resource that a quota key sums, and whether it sums limits. None if it counts other objects.
fn parse_pod_resource(name: &str) -> Option<(Resource, bool)> {
    let is_compute = |name: &str| matches!(name, "cpu" | "memory" | "ephemeral-storage");
    let is_requested = |name: &str| is_compute(name) || name.starts_with("hugepages-");
    let (resource, sums_limits) = match name.split_once('.') {
        _ if matches!(name, "pods" | "count/pods") => ("pods", false),
        Some(("limits", resource)) if is_compute(resource) => (resource, true),
        Some(("requests", resource)) if is_requested(resource) || resource.contains('/') => (resource, false),
        _ if is_requested(name) => (name, false),
        _ => return None,
    };
    Some((Resource::from_name(resource), sums_limits))
}
