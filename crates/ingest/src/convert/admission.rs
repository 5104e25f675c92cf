//! The fields of a pod that admission reads.

use super::{error::Invalid, pod_security, requests, rules, template_source::TemplateSource, values::intern_non_empty};
use crate::wire::{meta::ResourceList, pod::ResourceRequirements};
use cluster::{AdmissionFields, Resource};

pub(super) fn convert(source: &TemplateSource) -> Result<AdmissionFields, Invalid> {
    let spec = &source.spec;
    let has_pod_level_resources = !spec.resources.requests.is_empty() || !spec.resources.limits.is_empty();
    let list_unspecified = |get_amounts: fn(&ResourceRequirements) -> &ResourceList| {
        let is_unspecified = |resource: &Resource| {
            let mut containers = spec.containers.iter().chain(&spec.init_containers);
            !has_pod_level_resources
                && containers.any(|container| !get_amounts(&container.resources).contains_key(resource.name()))
        };
        [Resource::Cpu, Resource::Memory].into_iter().filter(is_unspecified).collect()
    };
    Ok(AdmissionFields {
        limits: requests::compute_limits(spec)?,
        unspecified_requests: list_unspecified(|resources| &resources.requests),
        unspecified_limits: list_unspecified(|resources| &resources.limits),
        priority_class: intern_non_empty(&spec.priority_class_name),
        security_violations: pod_security::list_violations(source),
        has_deadline: spec.active_deadline_seconds.is_some(),
        has_cross_namespace_affinity: rules::list_pod_affinity_terms(&spec.affinity)
            .any(|(_, term)| !term.namespaces.is_empty() || term.namespace_selector.is_some()),
    })
}
