//! Builds the `PodTemplate` that a pod shares with its replicas.

use super::{
    admission, error::Invalid, gang, requests, rules, storage, template_source::TemplateSource,
    values::intern_non_empty,
};
use crate::{
    annotations::{DO_NOT_DISRUPT, EVICT, MIRROR, PREFER_NO_EVICTION, REQUEST_EVICT_ONLY, SAFE_TO_EVICT, SOURCE},
    wire::{
        field::Text,
        meta::{OwnerReference, StringMap},
        pod as wire,
    },
};
use cluster::{
    ClaimSource, DoNotDisrupt, HostPort, ImageId, Interned, Labels, Owner, PodFlags, PodTemplate, SafeToEvict,
    Workload, duration, scheduler,
};

/// Returns true if `spec` has `matchLabelKeys` or `mismatchLabelKeys`, which may name a per-pod label.
pub(super) fn uses_label_keys(spec: &wire::PodSpec) -> bool {
    spec.topology_spread_constraints.iter().any(|constraint| !constraint.match_label_keys.is_empty())
        || rules::list_pod_affinity_terms(&spec.affinity)
            .any(|(_, term)| !term.match_label_keys.is_empty() || !term.mismatch_label_keys.is_empty())
}

pub(super) fn convert(template: &TemplateSource) -> Result<PodTemplate, Invalid> {
    let spec = &template.spec;
    let labels: Labels = template.labels.iter().collect();
    let mut owners: Vec<_> = template.owners.iter().collect();
    owners.sort_by_key(|owner| owner.controller != Some(true));
    let images = |containers: &[wire::Container]| {
        let mut images: Box<[_]> =
            containers.iter().map(|container| ImageId::from_container_image(&container.image)).collect();
        images.sort_unstable();
        images
    };
    let owner = |owner: &&OwnerReference| Owner {
        kind: (*owner.kind).into(),
        name: (*owner.name).into(),
        uid: (*owner.uid).into(),
        is_foreign: get_foreign_group(owner).is_some(),
    };
    let (requests, scored_requests) = requests::compute_requests(spec)?;
    let workload = owners.first().map(|owner| {
        let kind =
            get_foreign_group(owner).map_or_else(|| owner.kind.to_string(), |group| format!("{}.{group}", owner.kind));
        Workload::from_controller(template.namespace.clone(), &kind, &owner.name, &labels)
    });
    // The template of a Deployment's ReplicaSet never changes, and a StatefulSet's changes with the revision.
    let has_editable_template = workload
        .as_ref()
        .is_some_and(|workload| workload.kind == "ReplicaSet" || workload.kind == "ReplicationController");
    let container_requests = if template.is_updated || has_editable_template {
        let running =
            spec.containers.iter().chain(spec.init_containers.iter().filter(|container| container.is_sidecar()));
        requests::list_container_requests(
            running.map(|container| (container.name.as_str(), &container.resources)),
            &spec.resources,
        )?
    } else {
        Box::default()
    };

    Ok(PodTemplate {
        workload,
        owners: owners.iter().map(owner).collect(),
        labels,
        priority: spec.priority,
        scheduler: if spec.scheduler_name.is_empty() { scheduler::DEFAULT_NAME } else { &spec.scheduler_name }.into(),
        requests,
        scored_requests,
        container_requests,
        ephemeral_volumes: storage::list_ephemeral_volumes(spec)?,
        resource_claims: spec.resource_claims.iter().map(convert_claim_source).collect(),
        required_features: list_required_features(spec),
        images: images(&spec.containers),
        init_images: images(&spec.init_containers),
        host_ports: list_host_ports(spec),
        tolerations: Interned::new(rules::convert_tolerations(&spec.tolerations)?),
        common_node_affinity: Interned::new(rules::convert_node_affinity(spec)?),
        affinity_terms: rules::convert_affinity_terms(template)?,
        spread: rules::convert_spread_constraints(template)?,
        admission: Interned::new(admission::convert(template)?),
        do_not_disrupt: parse_do_not_disrupt(&template.annotations),
        flags: compute_flags(template),
    })
}

/// Returns the API group of a custom resource that has the kind of a built-in replica controller.
fn get_foreign_group(owner: &OwnerReference) -> Option<&str> {
    let (group, _) = owner.api_version.split_once('/')?;
    let has_built_in_kind = matches!(owner.kind.as_str(), "ReplicaSet" | "StatefulSet" | "ReplicationController");
    (has_built_in_kind && !matches!(group, "apps" | "extensions")).then_some(group)
}

fn convert_claim_source(claim: &wire::PodResourceClaim) -> ClaimSource {
    (intern_non_empty(&claim.resource_claim_template_name).map(ClaimSource::Template))
        .or_else(|| intern_non_empty(&claim.resource_claim_name).map(ClaimSource::Claim))
        .unwrap_or(ClaimSource::Unknown)
}

fn list_required_features(spec: &wire::PodSpec) -> Box<[&'static str]> {
    let mut containers = spec.containers.iter().chain(&spec.init_containers);
    let mut restart_rules = containers.clone().flat_map(|container| &container.restart_policy_rules);
    let features = [
        ("RestartAllContainersOnContainerExits", restart_rules.any(|rule| rule.action == "RestartAllContainers")),
        ("UserNamespacesHostNetworkSupport", spec.host_network && spec.host_users == Some(false)),
        ("VolumeBindMountOptions", containers.any(|container| container.volume_mounts.0.get().is_some())),
    ];
    features.into_iter().filter_map(|(name, is_required)| is_required.then_some(name)).collect()
}

fn list_host_ports(spec: &wire::PodSpec) -> Box<[HostPort]> {
    let running = spec.init_containers.iter().filter(|container| container.is_sidecar()).chain(&spec.containers);
    let host_port = |wire: &wire::ContainerPort| {
        let port = if spec.host_network { wire.container_port } else { wire.host_port };
        (port > 0).then(|| HostPort {
            port,
            protocol: if wire.protocol.is_empty() { "TCP" } else { &wire.protocol }.into(),
            address: intern_non_empty(&wire.host_ip).filter(|address| *address != "0.0.0.0"),
        })
    };
    running.flat_map(|container| &container.ports).filter_map(host_port).collect()
}

fn is_false(value: &str) -> bool {
    value.trim().eq_ignore_ascii_case("false")
}

fn parse_do_not_disrupt(annotations: &StringMap) -> Option<DoNotDisrupt> {
    if annotations.get(SAFE_TO_EVICT).is_some_and(|value| is_false(value)) {
        return Some(DoNotDisrupt::Ever);
    }
    match annotations.get(DO_NOT_DISRUPT)?.as_str() {
        value if value.eq_ignore_ascii_case("true") => Some(DoNotDisrupt::Ever),
        value => Some(DoNotDisrupt::For(duration::parse(value).ok()?.as_secs() as i64)),
    }
}

/// Snapshots of format 1 and handwritten ones may omit `controller`, and have no `apiVersion` in an owner reference.
fn is_controller(owner: &OwnerReference) -> bool {
    // These adopt every matching pod that has no controller.
    const ADOPTING_KINDS: [&str; 4] = ["ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController"];
    owner.controller.unwrap_or_else(|| owner.api_version.is_empty() || ADOPTING_KINDS.contains(&owner.kind.as_str()))
}

fn compute_flags(template: &TemplateSource) -> PodFlags {
    let TemplateSource { annotations, owners, spec, .. } = template;
    let has_volume =
        |predicate: fn(&wire::VolumeSource) -> bool| spec.volumes.iter().any(|volume| predicate(&volume.source));
    PodFlags {
        is_static: annotations.contains_key(MIRROR) || annotations.get(SOURCE).is_some_and(|source| source != "api"),
        evict_annotation: annotations.get(EVICT).is_some_and(|value| !is_false(value)),
        prefers_no_eviction: annotations.contains_key(PREFER_NO_EVICTION),
        evicts_in_background: annotations.contains_key(REQUEST_EVICT_ONLY),
        // Snapshots of format 1 have no `restartPolicy`.
        runs_to_completion: match spec.restart_policy.as_str() {
            "" => owners.iter().any(|owner| owner.kind == "Job"),
            policy => policy != "Always",
        },
        safe_to_evict: match annotations.get(SAFE_TO_EVICT).map(Text::as_str) {
            Some("true") => Some(SafeToEvict::Always),
            Some("on-completion") => Some(SafeToEvict::OnCompletion),
            _ => None,
        },
        is_gang_member: gang::is_gang_member(template),
        lacks_controller: !owners.is_empty() && !owners.iter().any(is_controller),
        local_storage: has_volume(|source| source.host_path.is_some() || source.empty_dir.is_some()),
        has_empty_dir: has_volume(|source| source.empty_dir.is_some()),
        opaque_volume: has_volume(|source| {
            let wire::VolumeSource { gce_persistent_disk, aws_elastic_block_store, azure_disk, iscsi, rbd, .. } =
                source;
            [gce_persistent_disk, aws_elastic_block_store, azure_disk, iscsi, rbd].iter().any(|disk| disk.is_some())
                // Snapshots of format 1 have no claim template.
                || source.ephemeral.as_ref().is_some_and(|volume| volume.volume_claim_template.get().is_none())
        }),
        never_preempts: spec.preemption_policy == "Never",
        has_zero_grace_period: spec.termination_grace_period_seconds == Some(0),
        unreadable: false,
    }
}
