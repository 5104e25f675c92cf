//! The arguments of DefaultEvictor, which decides which pods are protected from eviction.

use crate::{
    diagnostic::{Cursor, Validate},
    values::{GoDuration, LabelSelector, SelectorText, collapse_variants_to_enum},
};
use schemars::JsonSchema;
use serde::Deserialize;

/// The priority of the `system-cluster-critical` PriorityClass.
pub const SYSTEM_CRITICAL_PRIORITY: i32 = 2_000_000_000;

block! {
    /// Decides which pods the profile's strategies may evict.
    pub struct Evictor {
        /// Which kinds of pod are never evicted.
        pub pod_protections: PodProtections,
        /// Only pods that match are evicted.
        pub label_selector: LabelSelector,
        /// Only pods in namespaces that match are evicted. Balancing strategies still count the others.
        pub namespace_label_selector: LabelSelector,
        /// Only pods of a lower priority are evicted. Ignored if the SystemCriticalPods protection is disabled.
        pub priority_threshold: PriorityThreshold,
        /// Only pods whose owner has at least this many active pods are evicted.
        pub min_replicas: u64,
        /// Only pods that started at least this long ago are evicted.
        pub min_pod_age: Option<GoDuration>,
        /// With Mandatory, the `prefer-no-eviction` annotation protects a pod. Otherwise such a pod is evicted last.
        pub no_eviction_policy: NoEvictionPolicy,
        /// Only pods that fit on some other node are evicted.
        pub node_fit: bool,
        /// The nodes that `nodeFit` considers.
        pub node_selector: SelectorText,
        /// Legacy equivalent of listing PodsWithLocalStorage in `podProtections.defaultDisabled`.
        pub evict_local_storage_pods: bool,
        /// Legacy equivalent of listing DaemonSetPods in `podProtections.defaultDisabled`.
        pub evict_daemon_set_pods: bool,
        /// Legacy equivalent of listing SystemCriticalPods in `podProtections.defaultDisabled`.
        pub evict_system_critical_pods: bool,
        /// Legacy equivalent of listing FailedBarePods in `podProtections.defaultDisabled`.
        pub evict_failed_bare_pods: bool,
        /// Legacy equivalent of listing PodsWithPVC in `podProtections.extraEnabled`.
        pub ignore_pvc_pods: bool,
        /// Legacy equivalent of listing PodsWithoutPDB in `podProtections.extraEnabled`.
        #[serde(rename = "ignorePodsWithoutPDB")]
        pub ignore_pods_without_pdb: bool,
    }

    pub struct PodProtections {
        /// Default protections to disable.
        #[schemars(extend("items" = build_enum_schema(&Protection::DEFAULT)))]
        default_disabled: Vec<Protection>,
        /// Additional protections to enable.
        #[schemars(extend("items" = build_enum_schema(&Protection::EXTRA)))]
        extra_enabled: Vec<Protection>,
        config: ProtectionsConfig,
    }

    struct ProtectionsConfig {
        #[serde(rename = "PodsWithPVC")]
        pods_with_pvc: PodsWithPvcConfig,
    }

    struct PodsWithPvcConfig {
        /// Limits PodsWithPVC to PersistentVolumeClaims of these StorageClasses, or of an unknown class.
        protected_storage_classes: Vec<StorageClass>,
    }

    struct StorageClass {
        name: String,
    }

    /// The priority at or above which pods are protected. Set at most one key.
    pub struct PriorityThreshold {
        /// A numeric priority.
        #[schemars(range(max = SYSTEM_CRITICAL_PRIORITY))]
        pub value: Option<i32>,
        /// The name of a PriorityClass.
        pub name: String,
    }
}

/// How the `prefer-no-eviction` annotation is treated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(transform = collapse_variants_to_enum, extend("enum" = ["Preferred", "Mandatory", ""]))]
pub enum NoEvictionPolicy {
    /// An annotated pod is evicted last.
    #[default]
    #[serde(alias = "")]
    Preferred,
    /// An annotated pod is never evicted.
    Mandatory,
}

/// A category of pods that is not evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(transform = collapse_variants_to_enum)]
pub enum Protection {
    /// Pods with an `emptyDir` or `hostPath` volume.
    PodsWithLocalStorage,
    /// Pods that a DaemonSet owns.
    DaemonSetPods,
    /// Pods at or above the system-critical priority or `priorityThreshold`.
    SystemCriticalPods,
    /// Failed pods without an owner.
    FailedBarePods,
    /// Pods with an autoscaler's `do-not-disrupt` or `safe-to-evict: "false"` annotation.
    DoNotDisruptPods,
    /// Pods with a PersistentVolumeClaim.
    PodsWithPVC,
    /// Pods that no PodDisruptionBudget selects.
    PodsWithoutPDB,
    /// Pods with a ResourceClaim.
    PodsWithResourceClaims,
}

impl Protection {
    /// The protections that are enabled by default.
    pub const DEFAULT: [Self; 5] = [
        Self::PodsWithLocalStorage,
        Self::DaemonSetPods,
        Self::SystemCriticalPods,
        Self::FailedBarePods,
        Self::DoNotDisruptPods,
    ];
    const EXTRA: [Self; 3] = [Self::PodsWithPVC, Self::PodsWithoutPDB, Self::PodsWithResourceClaims];
}

fn build_enum_schema(protections: &[Protection]) -> serde_json::Value {
    let names: Vec<_> = protections.iter().map(|protection| format!("{protection:?}")).collect();
    serde_json::json!({ "type": "string", "enum": names })
}

impl Evictor {
    /// Returns true if `protection` is enabled, by default, by `podProtections` or by a legacy key.
    pub fn protects(&self, protection: Protection) -> bool {
        let PodProtections { default_disabled, extra_enabled, .. } = &self.pod_protections;
        let is_overridden = default_disabled.contains(&protection)
            || extra_enabled.contains(&protection)
            || self.list_legacy_keys().iter().any(|&(_, is_set, affected)| is_set && affected == protection);
        Protection::DEFAULT.contains(&protection) != is_overridden
    }

    /// Returns the StorageClass names that PodsWithPVC is limited to. If there are none, it applies to all.
    pub fn protected_storage_classes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.pod_protections.config.pods_with_pvc.protected_storage_classes.iter().map(|class| class.name.as_str())
    }

    fn list_legacy_keys(&self) -> [(&'static str, bool, Protection); 6] {
        [
            ("evictLocalStoragePods", self.evict_local_storage_pods, Protection::PodsWithLocalStorage),
            ("evictDaemonSetPods", self.evict_daemon_set_pods, Protection::DaemonSetPods),
            ("evictSystemCriticalPods", self.evict_system_critical_pods, Protection::SystemCriticalPods),
            ("evictFailedBarePods", self.evict_failed_bare_pods, Protection::FailedBarePods),
            ("ignorePvcPods", self.ignore_pvc_pods, Protection::PodsWithPVC),
            ("ignorePodsWithoutPDB", self.ignore_pods_without_pdb, Protection::PodsWithoutPDB),
        ]
    }
}

impl Validate for Evictor {
    fn validate(&self, args: &mut Cursor) {
        let PriorityThreshold { value, name } = &self.priority_threshold;
        args.key("priorityThreshold").forbid_both(("value", value.is_some()), ("name", !name.is_empty()));
        if (value.is_some() || !name.is_empty()) && !self.protects(Protection::SystemCriticalPods) {
            args.key("priorityThreshold").warn("ignored, because the SystemCriticalPods protection is disabled");
        }

        let PodProtections { default_disabled, extra_enabled, .. } = &self.pod_protections;
        // DoNotDisruptPods has no legacy key, so disabling it must not conflict with the legacy keys of other
        // protections.
        let uses_lists =
            default_disabled.iter().chain(extra_enabled).any(|&listed| listed != Protection::DoNotDisruptPods);
        for (key, _, protection) in self.list_legacy_keys().into_iter().filter(|&(_, is_set, _)| is_set && uses_lists) {
            let list = if Protection::DEFAULT.contains(&protection) { "defaultDisabled" } else { "extraEnabled" };
            args.key(key).error(format!("this cannot be used with `podProtections`: list {protection:?} in `{list}`"));
        }

        let mut protections = args.key("podProtections");
        for (key, list) in [("defaultDisabled", default_disabled), ("extraEnabled", extra_enabled)] {
            for index in (0..list.len()).filter(|&index| list[..index].contains(&list[index])) {
                protections.key(key).item(index).error(format!("{:?} is listed twice", list[index]));
            }
        }
        let mut config = protections.key("config");
        let mut pvc_config = config.key("PodsWithPVC");
        if self.protects(Protection::PodsWithPVC) {
            for (index, _) in self.protected_storage_classes().enumerate().filter(|(_, name)| name.is_empty()) {
                pvc_config
                    .key("protectedStorageClasses")
                    .item(index)
                    .report_missing("set the `name` of a StorageClass");
            }
        } else if self.protected_storage_classes().len() > 0 {
            pvc_config.warn("ignored, because `extraEnabled` does not list PodsWithPVC");
        }
    }
}
