//! The input from which a `PodTemplate` is built.

use crate::wire::{
    field::Text,
    meta::{OwnerReference, StringMap},
    pod as wire,
};
use cluster::InternedString;

/// The fields that determine a `PodTemplate`. Pods with equal sources share one template.
#[derive(PartialEq)]
pub(super) struct TemplateSource {
    pub(super) namespace: InternedString,
    pub(super) labels: StringMap,
    /// The per-pod labels, if the spec may name them in `matchLabelKeys`.
    pub(super) keyed_labels: StringMap,
    pub(super) annotations: StringMap,
    pub(super) owners: Vec<OwnerReference>,
    pub(super) spec: wire::PodSpec,
    /// Whether the spec has changed since the pod was created, as by a resize.
    pub(super) is_updated: bool,
}

impl TemplateSource {
    pub(super) fn get_label(&self, key: &str) -> Option<&Text> {
        self.labels.get(key).or_else(|| self.keyed_labels.get(key))
    }
}
