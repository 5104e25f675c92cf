//! Converts Pods, separating the per-pod fields from the template that replicas share.

use super::{
    error::Invalid, requests, rules, status, template, template_source::TemplateSource, values::intern_non_empty,
};
use crate::{
    annotations::EVICTION_IN_PROGRESS,
    wire::{
        meta::{ObjectMeta, OwnerReference, StringMap},
        pod as wire,
    },
};
use cluster::{
    Interned, NamespacedName, POD_TEMPLATE_HASH, Pod, PodInstanceFields, PodTemplate, SURGE_ANNOTATION, Status, Surge,
};
use std::mem::take;

/// Labels that controllers give a different value on each replica.
const INSTANCE_LABELS: [&str; 3] =
    ["apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index", "statefulset.kubernetes.io/pod-name"];

#[derive(Default)]
pub(super) struct Converter {
    last_template: Option<(TemplateSource, Interned<PodTemplate>)>,
    last_status: Option<(wire::PodStatus, Interned<Status>)>,
}

impl Converter {
    pub(super) fn convert(&mut self, key: NamespacedName, pod: wire::Pod) -> Result<Pod, Invalid> {
        let wire::Pod { mut metadata, mut spec, mut status } = pod;
        requests::apply_resizes(&mut spec, &mut status)?;
        if status.qos_class.is_empty() {
            status.qos_class = requests::compute_qos_class(&spec)?.into();
        }

        let mut instance_labels = StringMap::new();
        for key in INSTANCE_LABELS {
            if let Some((key, value)) = metadata.labels.remove_entry(key) {
                instance_labels.insert(key, value);
            }
        }
        // The DaemonSet controller pins each pod to its node with a required affinity, which is not shared.
        let is_pinned_to_node = spec.affinity.node_affinity.required.is_some()
            && !spec.node_name.is_empty()
            && metadata.owner_references.iter().any(|owner| owner.kind == "DaemonSet");
        let node_affinity =
            is_pinned_to_node.then(|| rules::convert_node_affinity(&spec)).transpose()?.map(Interned::new);
        if is_pinned_to_node {
            spec.affinity.node_affinity.required = None;
        }
        let surge = take_surge(&mut metadata);
        let claims = spec.volumes.iter_mut().filter_map(|volume| volume.source.persistent_volume_claim.as_mut());
        let instance = PodInstanceFields {
            labels: instance_labels.iter().collect(),
            claims: claims.map(|claim| take(&mut claim.claim_name).into()).collect(),
            nominated_node: intern_non_empty(&take(&mut status.nominated_node_name)),
            nomination_gate: (take(&mut spec.scheduling_gates).iter())
                .find_map(|gate| cluster::NominationGate::from_name(&gate.name).map(Box::new)),
            node_affinity,
            eviction_in_progress: metadata.annotations.0.remove(EVICTION_IN_PROGRESS).is_some(),
            surge,
        };
        let node = intern_non_empty(&take(&mut spec.node_name));
        let started = status.start_time.take().map(|time| time.seconds);
        let transitions =
            status.conditions.iter_mut().map(|condition| take(&mut condition.last_transition_time.seconds)).collect();

        let template = TemplateSource {
            namespace: key.namespace.clone(),
            keyed_labels: if template::uses_label_keys(&spec) { instance_labels } else { StringMap::new() },
            labels: metadata.labels,
            annotations: metadata.annotations.0,
            owners: metadata.owner_references,
            spec,
            is_updated: metadata.generation > 1,
        };
        Ok(Pod {
            key,
            uid: metadata.uid.into(),
            node,
            created: metadata.creation_timestamp.seconds,
            started,
            terminating: metadata.deletion_timestamp.is_some(),
            template: convert_cached(&mut self.last_template, template, template::convert)?,
            status: convert_cached(&mut self.last_status, status::strip_healthy_containers(status), status::convert)?,
            transitions,
            instance: (instance != PodInstanceFields::default()).then(|| Box::new(instance)),
        })
    }
}

/// Returns the surge of a released pod, and makes the Deployment its only owner. The ReplicaSet controller removes its
/// own reference a moment after the release.
fn take_surge(metadata: &mut ObjectMeta) -> Option<Box<Surge>> {
    let surge: Box<Surge> = serde_json::from_str(&metadata.annotations.0.remove(SURGE_ANNOTATION)?).ok()?;
    if surge.pod_uid != metadata.uid || metadata.labels.contains_key(&**POD_TEMPLATE_HASH) {
        return None;
    }
    let (kind, name) = ("Deployment".into(), surge.deployment.as_str().into());
    metadata.owner_references = vec![OwnerReference { kind, name, controller: Some(false), ..Default::default() }];
    Some(surge)
}

/// Converts and interns `input`, or returns the cached output if `input` equals the one in `last`.
fn convert_cached<Input: PartialEq, Output: Eq + std::hash::Hash + Send + Sync>(
    last: &mut Option<(Input, Interned<Output>)>,
    input: Input,
    convert: fn(&Input) -> Result<Output, Invalid>,
) -> Result<Interned<Output>, Invalid> {
    if let Some((cached_input, output)) = last
        && *cached_input == input
    {
        return Ok(output.clone());
    }
    let output = Interned::new(convert(&input)?);
    *last = Some((input, output.clone()));
    Ok(output)
}
