//! The parts of kube-scheduler's configuration that affect which node it selects.

use crate::{HOSTNAME, InternedString, NodeAffinity, Resource, Selector, TopologySpreadConstraint, ZONE_KEYS};

/// The default value of a pod's `spec.schedulerName`.
pub const DEFAULT_NAME: &str = "default-scheduler";

/// A kube-scheduler profile. The default value is kube-scheduler's default profile.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// `schedulerName`.
    pub name: InternedString,
    /// `percentageOfNodesToScore`. 0 derives the percentage from the node count.
    pub percentage_of_nodes_to_score: u32,
    /// The filter plugins that do not run.
    pub disabled_filters: Vec<Plugin>,
    /// The enabled score plugins, with their weights.
    pub scores: Vec<(Plugin, i64)>,
    /// Whether a score plugin is not modelled, so that only filtering can be predicted.
    pub foreign_scores: bool,
    /// The scoring strategy of NodeResourcesFit.
    pub fit_scoring: FitScoring,
    /// The resources that NodeResourcesFit scores, with their weights.
    pub fit_resources: Vec<(Resource, i64)>,
    /// Extended resources, or their domains, that the NodeResourcesFit filter ignores.
    pub ignored_resources: Vec<String>,
    /// The resources that NodeResourcesBalancedAllocation compares.
    pub balanced_resources: Vec<Resource>,
    /// Constraints for pods that have none. Their selector comes from the pod's Services and controller.
    pub default_spread: Vec<TopologySpreadConstraint>,
    /// Whether `default_spread` is the system default, which also scores nodes that lack one of its keys.
    pub default_spread_is_built_in: bool,
    /// InterPodAffinity's `hardPodAffinityWeight`.
    pub hard_pod_affinity_weight: i64,
    /// InterPodAffinity's `ignorePreferredTermsOfExistingPods`.
    pub ignores_preferences_of_existing_pods: bool,
    /// NodeAffinity's `addedAffinity`, which applies to every pod.
    pub added_affinity: NodeAffinity,
}

impl Default for Profile {
    fn default() -> Self {
        let build_soft_constraint = |key: &InternedString, max_skew| TopologySpreadConstraint {
            topology_key: key.clone(),
            max_skew,
            hard: false,
            selector: Selector::default(),
            min_domains: 1,
            honours_affinity: true,
            honours_taints: false,
        };
        Self {
            name: DEFAULT_NAME.into(),
            percentage_of_nodes_to_score: 0,
            disabled_filters: Vec::new(),
            scores: vec![
                (Plugin::TaintToleration, 3),
                (Plugin::NodeAffinity, 2),
                (Plugin::PodTopologySpread, 2),
                (Plugin::InterPodAffinity, 2),
                (Plugin::NodeResourcesFit, 1),
                (Plugin::NodeResourcesBalancedAllocation, 1),
                (Plugin::ImageLocality, 1),
            ],
            foreign_scores: false,
            fit_scoring: FitScoring::LeastAllocated,
            fit_resources: vec![(Resource::Cpu, 1), (Resource::Memory, 1)],
            ignored_resources: Vec::new(),
            balanced_resources: vec![Resource::Cpu, Resource::Memory],
            default_spread: vec![build_soft_constraint(&HOSTNAME, 3), build_soft_constraint(&ZONE_KEYS[0], 5)],
            default_spread_is_built_in: true,
            hard_pod_affinity_weight: 1,
            ignores_preferences_of_existing_pods: false,
            added_affinity: NodeAffinity::default(),
        }
    }
}

/// The scoring strategy of NodeResourcesFit.
#[derive(Clone, Debug, PartialEq)]
pub enum FitScoring {
    /// Prefers nodes with a low utilization.
    LeastAllocated,
    /// Prefers nodes with a high utilization.
    MostAllocated,
    /// Interpolates linearly between points of (utilization percentage, score out of 100).
    RequestedToCapacityRatio(Vec<(i64, i64)>),
}

/// kube-scheduler's filter and score plugins. The variant names are parsed from its configuration, and printed with
/// `{:?}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum Plugin {
    /// Filters out cordoned nodes.
    NodeUnschedulable,
    /// Filters and scores by untolerated taints.
    TaintToleration,
    /// Filters and scores by node selector and node affinity.
    NodeAffinity,
    /// Filters by host port conflicts.
    NodePorts,
    /// Filters and scores by requested and allocatable resources.
    NodeResourcesFit,
    /// Filters by ReadWriteOncePod conflicts.
    VolumeRestrictions,
    /// Filters by CSI attach limits.
    NodeVolumeLimits,
    /// Filters by the node affinity of PersistentVolumes.
    VolumeBinding,
    /// Filters by the zone and region labels of PersistentVolumes.
    VolumeZone,
    /// Filters and scores by topology spread constraints.
    PodTopologySpread,
    /// Filters and scores by pod affinity and anti-affinity.
    InterPodAffinity,
    /// Filters by ResourceClaims.
    DynamicResources,
    /// Filters by the features that the kubelet declares.
    NodeDeclaredFeatures,
    /// Scores by how evenly a node's resources are utilized.
    NodeResourcesBalancedAllocation,
    /// Scores by the size of the pod's images that a node has cached.
    ImageLocality,
}

impl Plugin {
    /// The filter plugins, in execution order.
    pub const FILTERS: [Self; 13] = [
        Self::NodeUnschedulable,
        Self::TaintToleration,
        Self::NodeAffinity,
        Self::NodePorts,
        Self::NodeResourcesFit,
        Self::VolumeRestrictions,
        Self::NodeVolumeLimits,
        Self::VolumeBinding,
        Self::VolumeZone,
        Self::PodTopologySpread,
        Self::InterPodAffinity,
        Self::NodeDeclaredFeatures,
        Self::DynamicResources,
    ];
}
