//! Strategies that select pods by the node on which they run.

use crate::{
    diagnostic::{Cursor, Validate},
    suggest,
    values::{LabelSelector, Namespaces, collapse_variants_to_enum},
};
use schemars::JsonSchema;
use serde::Deserialize;

block! {
    /// Evicts pods that do not tolerate a NoSchedule taint of their node.
    pub struct NodeTaints {
        /// The namespaces whose pods may be evicted.
        pub namespaces: Namespaces,
        /// Only pods that match this selector are evicted.
        pub label_selector: LabelSelector,
        /// PreferNoSchedule taints count too.
        pub include_prefer_no_schedule: bool,
        /// Only these taints count, each given as `key` or `key=value`.
        pub included_taints: Option<Vec<String>>,
        /// These taints do not count, each given as `key` or `key=value`.
        pub excluded_taints: Vec<String>,
    }

    /// Evicts pods whose node affinity another node would meet better.
    pub struct NodeAffinity {
        /// The namespaces whose pods may be evicted.
        pub namespaces: Namespaces,
        /// Only pods that match this selector are evicted.
        pub label_selector: LabelSelector,
        /// Which affinities to enforce: requiredDuringSchedulingIgnoredDuringExecution,
        /// preferredDuringSchedulingIgnoredDuringExecution, or both. Required.
        node_affinity_type: Vec<String>,
    }

    /// Evicts pods that violate their required pod anti-affinity.
    pub struct AntiAffinity {
        /// Also move a pod when the scheduler would now meet its preferred anti-affinity better.
        pub include_preferred: bool,
        /// The namespaces whose pods may be evicted.
        pub namespaces: Namespaces,
        /// Only pods that match this selector are evicted.
        pub label_selector: LabelSelector,
    }

    /// Evens out the replicas of each owner over the nodes that they can use.
    pub struct Duplicates {
        /// The namespaces whose pods may be evicted.
        pub namespaces: Namespaces,
        /// Pods with an owner of one of these kinds are not evicted.
        pub exclude_owner_kinds: Vec<String>,
    }

    /// Evicts pods until each topology spread constraint is within its `maxSkew`.
    pub struct TopologySpread {
        /// The namespaces whose pods may be evicted.
        pub namespaces: Namespaces,
        /// Only pods that match are evicted. All are counted.
        pub label_selector: LabelSelector,
        /// Which constraints to enforce. Default: DoNotSchedule.
        pub constraints: Vec<WhenUnsatisfiable>,
        /// With false, a pod is evicted even if it will wait for a node, so that an autoscaler adds one. Default: true.
        pub topology_balance_node_fit: Option<bool>,
    }
}

/// An entry of `nodeAffinityType`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AffinityType {
    /// `requiredDuringSchedulingIgnoredDuringExecution`.
    Required,
    /// `preferredDuringSchedulingIgnoredDuringExecution`.
    Preferred,
}

impl AffinityType {
    const NAMES: [&str; 2] =
        ["requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution"];

    fn from_name(name: &str) -> Option<Self> {
        Self::NAMES
            .into_iter()
            .zip([Self::Required, Self::Preferred])
            .find_map(|(known_name, kind)| (known_name == name).then_some(kind))
    }
}

/// The `whenUnsatisfiable` value of a topology spread constraint.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(transform = collapse_variants_to_enum)]
pub enum WhenUnsatisfiable {
    /// A hard constraint, which kube-scheduler applies as a filter.
    DoNotSchedule,
    /// A soft constraint, which kube-scheduler applies as a score.
    ScheduleAnyway,
}

impl Validate for NodeTaints {
    fn validate(&self, args: &mut Cursor) {
        self.namespaces.validate(args);
        let includes = self.included_taints.as_ref().is_some_and(|taints| !taints.is_empty());
        args.forbid_both(("includedTaints", includes), ("excludedTaints", !self.excluded_taints.is_empty()));
        if self.included_taints.is_some() && !includes {
            args.key("includedTaints").warn("an empty list includes no taint: remove the key to include them all");
        }
    }
}

impl NodeAffinity {
    /// Returns the recognized entries of `nodeAffinityType`.
    pub fn types(&self) -> impl Iterator<Item = AffinityType> {
        self.node_affinity_type.iter().filter_map(|name| AffinityType::from_name(name))
    }
}

impl Validate for NodeAffinity {
    fn validate(&self, args: &mut Cursor) {
        self.namespaces.validate(args);
        let mut list = args.key("nodeAffinityType");
        if self.node_affinity_type.is_empty() {
            list.report_missing(format!("this is required: list {}, or both", AffinityType::NAMES.join(", ")));
        }
        // An unknown entry is only a warning, because kubernetes-sigs/descheduler accepts and skips it.
        for (index, name) in
            self.node_affinity_type.iter().enumerate().filter(|(_, name)| AffinityType::from_name(name).is_none())
        {
            list.item(index).warn(format!(
                "ignored, because {name:?} is unknown: {}",
                suggest::format_hint(name, &AffinityType::NAMES)
            ));
        }
    }
}

impl Validate for AntiAffinity {
    fn validate(&self, args: &mut Cursor) {
        self.namespaces.validate(args);
    }
}

impl Validate for Duplicates {
    fn validate(&self, args: &mut Cursor) {
        self.namespaces.validate(args);
    }
}

impl TopologySpread {
    /// Returns true if the strategy enforces DoNotSchedule constraints (`hard`) or ScheduleAnyway ones (not `hard`).
    pub fn enforces(&self, hard: bool) -> bool {
        let kind = if hard { WhenUnsatisfiable::DoNotSchedule } else { WhenUnsatisfiable::ScheduleAnyway };
        if self.constraints.is_empty() { hard } else { self.constraints.contains(&kind) }
    }

    /// Returns `topologyBalanceNodeFit` or its default.
    pub fn needs_fit(&self) -> bool {
        self.topology_balance_node_fit.unwrap_or(true)
    }
}

impl Validate for TopologySpread {
    fn validate(&self, args: &mut Cursor) {
        self.namespaces.validate(args);
    }
}
