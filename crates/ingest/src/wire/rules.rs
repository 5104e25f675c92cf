//! Scheduling constraints: affinity, tolerations and topology spread.

use super::field::Text;
use super::meta::{LabelSelector, SelectorRequirement};

wire! {
    struct Affinity {
        1 => node_affinity: NodeAffinity,
        2 => pod_affinity: PodAffinity,
        3 => pod_anti_affinity: PodAffinity,
    }

    struct NodeAffinity {
        1 => #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector>,
        2 => #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PreferredSchedulingTerm>,
    }

    struct NodeSelector {
        1 => node_selector_terms: Vec<NodeSelectorTerm>,
    }

    struct NodeSelectorTerm {
        1 => match_expressions: Vec<SelectorRequirement>,
        2 => match_fields: Vec<SelectorRequirement>,
    }

    struct PreferredSchedulingTerm {
        1 => weight: i32,
        2 => preference: NodeSelectorTerm,
    }

    struct PodAffinity {
        1 => #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodAffinityTerm>,
        2 => #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<WeightedPodAffinityTerm>,
    }

    struct PodAffinityTerm {
        1 => label_selector: Option<LabelSelector>,
        2 => namespaces: Vec<Text>,
        3 => topology_key: Text,
        4 => namespace_selector: Option<LabelSelector>,
        5 => match_label_keys: Vec<Text>,
        6 => mismatch_label_keys: Vec<Text>,
    }

    struct WeightedPodAffinityTerm {
        1 => weight: i32,
        2 => pod_affinity_term: PodAffinityTerm,
    }

    struct Toleration {
        1 => key: Text,
        2 => operator: Text,
        3 => value: Text,
        4 => effect: Text,
    }

    struct TopologySpreadConstraint {
        1 => max_skew: i32,
        2 => topology_key: Text,
        3 => when_unsatisfiable: Text,
        4 => label_selector: Option<LabelSelector>,
        5 => min_domains: i32,
        6 => node_affinity_policy: Text,
        7 => node_taints_policy: Text,
        8 => match_label_keys: Vec<Text>,
    }
}
