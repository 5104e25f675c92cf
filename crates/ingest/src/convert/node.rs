//! Converts Nodes.

use super::{error::Invalid, rules, values::parse_resources};
use crate::{annotations::SCALE_DOWN_DISABLED, wire::node as wire};
use cluster::{ImageId, Interned, ManagedTaint, NamespacedName, Node, Taint};

/// The taints that cluster-autoscaler and Karpenter add to a node before they remove it.
const REMOVAL_TAINTS: [&str; 4] = [
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
];

pub(super) fn convert(key: NamespacedName, wire::Node { metadata, spec, status }: wire::Node) -> Result<Node, Invalid> {
    let convert_taint = |taint: &wire::Taint| {
        Ok(Taint {
            key: (*taint.key).into(),
            value: (*taint.value).into(),
            effect: rules::parse_effect(&taint.effect)?,
        })
    };
    let list_image_sizes = |image: &'_ wire::ContainerImage| {
        image.names.iter().map(|name| (ImageId::from_node_image(name), image.size_bytes)).collect::<Vec<_>>()
    };
    let mut images: Vec<_> = status.images.iter().flat_map(list_image_sizes).collect();
    images.sort_by_key(|&(id, _)| id);
    images.dedup_by_key(|&mut (id, _)| id);
    let allocatable = if status.allocatable.is_empty() { &status.capacity } else { &status.allocatable };

    let mut taints: Vec<Taint> = spec.taints.iter().map(convert_taint).collect::<Result<_, Invalid>>()?;
    let managed_taint = taints.iter().enumerate().find_map(|(index, taint)| ManagedTaint::parse(taint, index));
    if let Some(managed_taint) = &managed_taint {
        taints.remove(managed_taint.raw.1);
    }

    Ok(Node {
        name: (*key.name).into(),
        key,
        labels: metadata.labels.iter().collect(),
        taints: taints.into(),
        managed_taint: managed_taint.map(Box::new),
        created: metadata.creation_timestamp.seconds,
        is_scale_down_disabled: SCALE_DOWN_DISABLED
            .iter()
            .any(|&key| metadata.annotations.0.get(key).is_some_and(|value| value == "true")),
        allocatable: Interned::new(parse_resources(allocatable)?),
        images: images.into(),
        ready: status.conditions.iter().all(|condition| condition.kind != "Ready" || condition.status == "True"),
        minor_version: status.node_info.kubelet_version.split('.').nth(1).and_then(|minor| minor.parse().ok()),
        declared_features: status.declared_features.iter().map(|name| name.as_str().into()).collect(),
        cordoned: spec.unschedulable,
        being_removed: metadata.deletion_timestamp.is_some()
            || spec.taints.iter().any(|taint| REMOVAL_TAINTS.contains(&&*taint.key)),
    })
}
