//! Pod Security admission.

use crate::{Labeled, Labels};
use std::ops::Range;

/// A level of the Pod Security Standards that restricts pods. `Restricted` includes `Baseline`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SecurityLevel {
    /// It prevents known privilege escalations.
    Baseline,
    /// It also requires hardening.
    Restricted,
}

/// A control of the Pod Security Standards that a pod fails.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SecurityViolation {
    /// The field that is at fault.
    pub field: &'static str,
    /// The lowest level that has the control.
    pub level: SecurityLevel,
    /// The minor versions of the standards in which the pod fails it.
    pub versions: Range<u32>,
}

impl SecurityViolation {
    /// Whether a namespace with `labels` refuses the pod. An unknown `server_version` counts as the latest.
    pub fn is_enforced(&self, labels: &Labels, server_version: Option<u32>) -> bool {
        let level = match labels.label(&"pod-security.kubernetes.io/enforce".into()).map(|level| &**level) {
            None | Some("privileged") => return false,
            Some("baseline") => SecurityLevel::Baseline,
            Some(_) => SecurityLevel::Restricted,
        };
        let pinned_version = labels.label(&"pod-security.kubernetes.io/enforce-version".into());
        let pinned_version = pinned_version.and_then(|version| version.strip_prefix("v1.")?.parse().ok());
        let version = pinned_version.into_iter().chain(server_version).min().unwrap_or(u32::MAX - 1);
        self.level <= level && self.versions.contains(&version)
    }
}
