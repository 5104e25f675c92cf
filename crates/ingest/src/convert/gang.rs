//! Detects pods that are scheduled and restarted as a group.

use super::template_source::TemplateSource;
use crate::annotations::{KUBE_BATCH_GROUP, KUEUE_GROUP_SIZE, LEADER_WORKER_SET_SIZE, VOLCANO_GROUP};

/// Labels of coscheduling, in its three spellings, and of JobSet.
const GROUP_LABELS: [&str; 4] = [
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    "jobset.sigs.k8s.io/jobset-name",
];

/// Group labels, each with the annotation that holds the size of the group.
const SIZED_GROUP_LABELS: [(&str, &str); 2] =
    [("kueue.x-k8s.io/pod-group-name", KUEUE_GROUP_SIZE), ("leaderworkerset.sigs.k8s.io/name", LEADER_WORKER_SET_SIZE)];

/// A group of unknown size counts as a gang.
pub(super) fn is_gang_member(TemplateSource { labels, annotations, spec, .. }: &TemplateSource) -> bool {
    let has_peers = |size_key: &str| annotations.get(size_key).is_none_or(|size| size != "1");
    spec.scheduling_group.is_some()
        || GROUP_LABELS.iter().any(|&key| labels.contains_key(key))
        || SIZED_GROUP_LABELS.iter().any(|&(key, size_key)| labels.contains_key(key) && has_peers(size_key))
        || [VOLCANO_GROUP, KUBE_BATCH_GROUP].iter().any(|&key| annotations.contains_key(key))
        || (annotations.contains_key(KUEUE_GROUP_SIZE) && has_peers(KUEUE_GROUP_SIZE))
}
