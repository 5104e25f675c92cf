//! `schedulerConfig`: the parts of a KubeSchedulerConfiguration that decide where a pod is scheduled.

use crate::{args::WhenUnsatisfiable, diagnostic::Cursor, suggest, values::NodeExpression};
use cluster::{
    NodeAffinity, NodeTerm, Resource, Selector, TopologySpreadConstraint,
    scheduler::{DEFAULT_NAME, FitScoring, Plugin, Profile},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

/// Built-in kube-scheduler plugins that do not affect which node is selected.
const IRRELEVANT_PLUGINS: [&str; 12] = [
    "PrioritySort",
    "SchedulingGates",
    "NodeName",
    "DefaultPreemption",
    "DefaultBinder",
    "DeferredPodScheduling",
    // These act only on gangs, which are held.
    "GangScheduling",
    "TopologyPlacementGenerator",
    "PodGroupPodsCount",
    // NodeVolumeLimits has replaced these.
    "EBSLimits",
    "GCEPDLimits",
    "AzureDiskLimits",
];

block! {
    pub(crate) struct SchedulerConfig {
        /// The share of nodes that the scheduler scores. 0 lets it choose by the size of the cluster.
        #[schemars(range(max = 100))]
        percentage_of_nodes_to_score: u32,
        /// The scheduler's profiles. A pod of any other scheduler is checked against the default filters only.
        profiles: Vec<ProfileBlock>,
        api_version: Json,
        kind: Json,
    }

    struct ProfileBlock {
        /// Default: `default-scheduler`.
        scheduler_name: Option<String>,
        #[schemars(range(max = 100))]
        percentage_of_nodes_to_score: Option<u32>,
        /// `multiPoint`, `filter` and `score` are read: the plugins that each enables, with weights, and disables.
        plugins: std::collections::BTreeMap<String, PluginSet>,
        /// The arguments of NodeResourcesFit, NodeResourcesBalancedAllocation, PodTopologySpread, InterPodAffinity
        /// and NodeAffinity are read.
        plugin_config: Vec<PluginConfig>,
    }

    struct PluginSet {
        enabled: Vec<WeightedName>,
        disabled: Vec<WeightedName>,
    }

    struct WeightedName {
        name: String,
        weight: u32,
    }

    struct FitArgs {
        scoring_strategy: ScoringStrategy,
        ignored_resources: Vec<String>,
        ignored_resource_groups: Vec<String>,
    }

    struct ScoringStrategy {
        r#type: Option<ScoringType>,
        resources: Vec<WeightedName>,
        requested_to_capacity_ratio: RequestedToCapacityRatio,
    }

    struct RequestedToCapacityRatio {
        shape: Vec<UtilizationShapePoint>,
    }

    struct UtilizationShapePoint {
        #[schemars(range(max = 100))]
        utilization: u32,
        #[schemars(range(max = 10))]
        score: u32,
    }

    struct BalancedArgs {
        resources: Vec<WeightedName>,
    }

    struct SpreadArgs {
        defaulting_type: Option<DefaultingType>,
        default_constraints: Vec<DefaultSpreadConstraint>,
    }

    struct DefaultSpreadConstraint {
        max_skew: u32,
        topology_key: String,
        when_unsatisfiable: Option<WhenUnsatisfiable>,
        min_domains: u32,
        node_affinity_policy: Option<NodeInclusionPolicy>,
        node_taints_policy: Option<NodeInclusionPolicy>,
        /// The scheduler ignores this in a default constraint.
        match_label_keys: Vec<String>,
    }

    struct PodAffinityArgs {
        #[schemars(range(max = 100))]
        hard_pod_affinity_weight: Option<u32>,
        ignore_preferred_terms_of_existing_pods: bool,
    }

    struct NodeAffinityArgs {
        added_affinity: AddedAffinity,
    }

    struct AddedAffinity {
        required_during_scheduling_ignored_during_execution: Option<NodeSelector>,
        preferred_during_scheduling_ignored_during_execution: Vec<PreferredSchedulingTerm>,
    }

    struct NodeSelector {
        node_selector_terms: Vec<NodeSelectorTerm>,
    }

    struct PreferredSchedulingTerm {
        weight: i32,
        preference: NodeSelectorTerm,
    }

    struct NodeSelectorTerm {
        match_expressions: Vec<NodeExpression>,
        match_fields: Vec<NodeExpression>,
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "name", content = "args")]
#[schemars(extend("x-open" = true))]
enum PluginConfig {
    NodeResourcesFit(FitArgs),
    NodeResourcesBalancedAllocation(BalancedArgs),
    PodTopologySpread(SpreadArgs),
    InterPodAffinity(PodAffinityArgs),
    NodeAffinity(NodeAffinityArgs),
    DefaultPreemption(Json),
    DynamicResources(Json),
    VolumeBinding(Json),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
enum ScoringType {
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
enum DefaultingType {
    System,
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
enum NodeInclusionPolicy {
    Honor,
    Ignore,
}

impl SchedulerConfig {
    pub(crate) fn resolve(&self, cursor: &mut Cursor) -> Vec<Profile> {
        let default_blocks = [ProfileBlock::default()];
        let blocks = if self.profiles.is_empty() { &default_blocks } else { &self.profiles[..] };
        let resolve = |(index, block): (usize, &ProfileBlock)| {
            let mut profile = Profile {
                name: block.scheduler_name.as_deref().unwrap_or(DEFAULT_NAME).into(),
                percentage_of_nodes_to_score: block
                    .percentage_of_nodes_to_score
                    .unwrap_or(self.percentage_of_nodes_to_score),
                ..Profile::default()
            };
            let mut list = cursor.key("profiles");
            let mut cursor = list.item(index);
            block.apply_plugin_sets(&mut profile, &mut cursor.key("plugins"));
            for (index, config) in block.plugin_config.iter().enumerate() {
                config.apply(&mut profile, &mut cursor.key("pluginConfig").item(index).key("args"));
            }
            profile
        };
        blocks.iter().enumerate().map(resolve).collect()
    }
}

impl ProfileBlock {
    /// Applies `plugins` to `profile`. `filter` and `score` override `multiPoint`.
    fn apply_plugin_sets(&self, profile: &mut Profile, cursor: &mut Cursor) {
        const EXTENSION_POINTS: [&str; 14] = [
            "multiPoint",
            "filter",
            "score",
            "preEnqueue",
            "queueSort",
            "preFilter",
            "postFilter",
            "preScore",
            "reserve",
            "permit",
            "preBind",
            "bind",
            "postBind",
            "placementGenerate",
        ];
        for point in self.plugins.keys().filter(|point| !EXTENSION_POINTS.contains(&point.as_str())) {
            cursor
                .key(point)
                .error(format!("this is not an extension point: {}", suggest::format_hint(point, &EXTENSION_POINTS)));
        }
        let scorers: Vec<Plugin> = profile.scores.iter().map(|&(plugin, _)| plugin).collect();
        let parse_plugin = |entry: &WeightedName| serde_json::from_value::<Plugin>(entry.name.as_str().into()).ok();

        for (point, filters, scores) in [("multiPoint", true, true), ("filter", true, false), ("score", false, true)] {
            let Some(set) = self.plugins.get(point) else { continue };
            let disables =
                |plugin| set.disabled.iter().any(|entry| entry.name == "*" || parse_plugin(entry) == Some(plugin));
            if filters {
                profile.disabled_filters.extend(Plugin::FILTERS.into_iter().filter(|&plugin| disables(plugin)));
            }
            if scores {
                profile.scores.retain(|&(plugin, _)| !disables(plugin));
            }

            for (index, entry) in set.enabled.iter().enumerate() {
                match parse_plugin(entry) {
                    Some(plugin) => {
                        if filters {
                            profile.disabled_filters.retain(|&disabled| disabled != plugin);
                        }
                        if scores && scorers.contains(&plugin) {
                            profile.scores.retain(|&(other, _)| other != plugin);
                            profile.scores.push((plugin, entry.weight.max(1).into()));
                        }
                    }
                    None if IRRELEVANT_PLUGINS.contains(&entry.name.as_str()) => {}
                    None => {
                        profile.foreign_scores |= scores;
                        let message =
                            format!("{:?} is not modelled, so predictions use only the known filters", entry.name);
                        cursor.key(point).key("enabled").item(index).warn(message);
                    }
                }
            }
        }
    }
}

impl PluginConfig {
    fn apply(&self, profile: &mut Profile, cursor: &mut Cursor) {
        match self {
            Self::NodeResourcesFit(args) => args.apply(profile, cursor),
            Self::NodeResourcesBalancedAllocation(args) if !args.resources.is_empty() => {
                profile.balanced_resources =
                    args.resources.iter().map(|entry| Resource::from_name(&entry.name)).collect();
            }
            Self::PodTopologySpread(args) if args.defaulting_type == Some(DefaultingType::List) => {
                profile.default_spread =
                    args.default_constraints.iter().map(DefaultSpreadConstraint::resolve).collect();
                profile.default_spread_is_built_in = false;
            }
            Self::PodTopologySpread(args) if !args.default_constraints.is_empty() => {
                cursor.key("defaultConstraints").error("these apply only with `defaultingType: List`");
            }
            Self::InterPodAffinity(args) => {
                profile.hard_pod_affinity_weight = args.hard_pod_affinity_weight.unwrap_or(1).into();
                profile.ignores_preferences_of_existing_pods = args.ignore_preferred_terms_of_existing_pods;
            }
            Self::NodeAffinity(args) => profile.added_affinity = args.added_affinity.resolve(),
            _ => {}
        }
    }
}

impl FitArgs {
    fn apply(&self, profile: &mut Profile, cursor: &mut Cursor) {
        let ScoringStrategy { r#type, resources, requested_to_capacity_ratio: RequestedToCapacityRatio { shape } } =
            &self.scoring_strategy;
        profile.ignored_resources = [&self.ignored_resources[..], &self.ignored_resource_groups].concat();
        if !resources.is_empty() {
            let weighted = |entry: &WeightedName| (Resource::from_name(&entry.name), entry.weight.max(1).into());
            profile.fit_resources = resources.iter().map(weighted).collect();
        }
        profile.fit_scoring = match r#type {
            None | Some(ScoringType::LeastAllocated) => FitScoring::LeastAllocated,
            Some(ScoringType::MostAllocated) => FitScoring::MostAllocated,
            Some(ScoringType::RequestedToCapacityRatio) => {
                if shape.is_empty() || !shape.is_sorted_by(|a, b| a.utilization < b.utilization) {
                    (cursor.key("scoringStrategy").key("requestedToCapacityRatio").key("shape"))
                        .report_missing("list one or more points, in ascending order of `utilization`");
                }
                let point = |point: &UtilizationShapePoint| (point.utilization.into(), i64::from(point.score) * 10);
                FitScoring::RequestedToCapacityRatio(shape.iter().map(point).collect())
            }
        };
    }
}

impl DefaultSpreadConstraint {
    fn resolve(&self) -> TopologySpreadConstraint {
        TopologySpreadConstraint {
            topology_key: self.topology_key.as_str().into(),
            max_skew: self.max_skew.max(1).into(),
            hard: self.when_unsatisfiable != Some(WhenUnsatisfiable::ScheduleAnyway),
            selector: Selector::default(),
            min_domains: self.min_domains.max(1) as usize,
            honours_affinity: self.node_affinity_policy != Some(NodeInclusionPolicy::Ignore),
            honours_taints: self.node_taints_policy == Some(NodeInclusionPolicy::Honor),
        }
    }
}

impl AddedAffinity {
    fn resolve(&self) -> NodeAffinity {
        let term = |term: &NodeSelectorTerm| NodeTerm {
            labels: term.match_expressions.iter().map(|expression| expression.0.clone()).collect(),
            name: term.match_fields.iter().map(|expression| expression.0.test.clone()).collect(),
        };
        NodeAffinity {
            selector: Selector::default(),
            required: (self.required_during_scheduling_ignored_during_execution.as_ref())
                .map(|selector| selector.node_selector_terms.iter().map(term).collect()),
            preferred: (self.preferred_during_scheduling_ignored_during_execution.iter())
                .map(|preference| (preference.weight, term(&preference.preference)))
                .collect(),
        }
    }
}
