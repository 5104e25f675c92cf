//! The protections of DefaultEvictor, with their descriptions.

use std::fmt;

macro_rules! protections {
    ($($name:ident: $what:literal, $lifted_by:expr;)*) => {
        /// One reason for which DefaultEvictor keeps a pod.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum PodProtection { $(#[doc = $what] $name,)* }

        impl PodProtection {
            const ALL: &[Self] = &[$(Self::$name,)*];

            /// The reason, for people.
            pub fn description(self) -> &'static str {
                match self { $(Self::$name => $what,)* }
            }

            /// The change to DefaultEvictor's arguments that lifts it.
            pub fn lifted_by(self) -> Option<&'static str> {
                match self { $(Self::$name => $lifted_by,)* }
            }
        }
    };
}

protections! {
    Unreadable: "it could not be read", None;
    Static: "it is a static pod", None;
    NoOwner: "it has no owner to replace it", None;
    FailedWithNoOwner: "it has failed and has no owner", Some("list FailedBarePods in podProtections.defaultDisabled");
    DaemonSet: "it belongs to a DaemonSet", Some("list DaemonSetPods in podProtections.defaultDisabled");
    Critical: "it is system-critical", Some("list SystemCriticalPods in podProtections.defaultDisabled");
    Priority: "its priority is not below priorityThreshold", Some("raise priorityThreshold");
    LocalStorage: "it has local storage", Some("list PodsWithLocalStorage in podProtections.defaultDisabled");
    DoNotDisrupt: "it is marked do-not-disrupt", Some("list DoNotDisruptPods in podProtections.defaultDisabled");
    PrefersNoEviction: "it is marked prefer-no-eviction", Some("set noEvictionPolicy to Preferred");
    PersistentVolumeClaim: "it has a PersistentVolumeClaim", Some("remove PodsWithPVC from podProtections.extraEnabled");
    NoBudget: "no PodDisruptionBudget covers it", Some("remove PodsWithoutPDB from podProtections.extraEnabled");
    DeviceClaim: "it has a ResourceClaim", Some("remove PodsWithResourceClaims from podProtections.extraEnabled");
    Labels: "it does not match labelSelector", Some("widen labelSelector");
    NamespaceLabels: "its namespace does not match namespaceLabelSelector", Some("widen namespaceLabelSelector");
    FewReplicas: "its owner has fewer pods than minReplicas", Some("lower minReplicas");
    Young: "it is younger than minPodAge", Some("lower minPodAge");
}

/// Every protection that applies to a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PodProtections(u32);

impl PodProtections {
    /// Whether no protection applies.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The protections that apply.
    pub fn iter(self) -> impl Iterator<Item = PodProtection> {
        PodProtection::ALL.iter().copied().filter(move |&protection| self.0 & (1 << protection as u32) != 0)
    }

    /// Whether a balancing strategy leaves the pod out of its sums, as the reference does.
    pub(crate) fn exclude_from_balancing(self) -> bool {
        self.0 & !(1 << PodProtection::NamespaceLabels as u32) != 0
    }

    #[inline]
    pub(crate) fn add(&mut self, protection: PodProtection, applies: bool) {
        self.0 |= u32::from(applies) << protection as u32;
    }
}

impl fmt::Display for PodProtections {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.iter().map(PodProtection::description).collect::<Vec<_>>().join("; "))
    }
}
