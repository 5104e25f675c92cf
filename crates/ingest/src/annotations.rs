//! The annotation keys that the model reads. The decoders discard all others.

pub(crate) const EVICT: &str = "descheduler.alpha.kubernetes.io/evict";
pub(crate) const PREFER_NO_EVICTION: &str = "descheduler.alpha.kubernetes.io/prefer-no-eviction";
pub(crate) const REQUEST_EVICT_ONLY: &str = "descheduler.alpha.kubernetes.io/request-evict-only";
pub(crate) const MIRROR: &str = "kubernetes.io/config.mirror";
pub(crate) const SOURCE: &str = "kubernetes.io/config.source";
pub(crate) const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub(crate) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub(crate) const EVICTION_IN_PROGRESS: &str = "descheduler.alpha.kubernetes.io/eviction-in-progress";

pub(crate) const VOLCANO_GROUP: &str = "scheduling.volcano.sh/group-name";
pub(crate) const KUBE_BATCH_GROUP: &str = "scheduling.k8s.io/group-name";
pub(crate) const KUEUE_GROUP_SIZE: &str = "kueue.x-k8s.io/pod-group-total-count";
pub(crate) const LEADER_WORKER_SET_SIZE: &str = "leaderworkerset.sigs.k8s.io/size";

pub(crate) const DEFAULT_STORAGE_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
/// It is followed by a container's name.
pub(crate) const APP_ARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";

/// Node annotations that, when `"true"`, stop an autoscaler from removing the node.
pub(crate) const SCALE_DOWN_DISABLED: [&str; 3] = [
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
    "karpenter.sh/do-not-consolidate",
];

const POD_KEYS: [&str; 9] = [
    cluster::SURGE_ANNOTATION,
    EVICT,
    PREFER_NO_EVICTION,
    REQUEST_EVICT_ONLY,
    MIRROR,
    SOURCE,
    DO_NOT_DISRUPT,
    SAFE_TO_EVICT,
    EVICTION_IN_PROGRESS,
];
const GANG_KEYS: [&str; 4] = [VOLCANO_GROUP, KUBE_BATCH_GROUP, KUEUE_GROUP_SIZE, LEADER_WORKER_SET_SIZE];

/// Returns true if the decoders keep the annotation `key`.
pub(crate) fn is_retained(key: &str) -> bool {
    POD_KEYS.contains(&key)
        || GANG_KEYS.contains(&key)
        || SCALE_DOWN_DISABLED.contains(&key)
        || key == DEFAULT_STORAGE_CLASS
        || key.starts_with(APP_ARMOR_PREFIX)
}
