//! The top level of the policy, and the JSON Schema of the whole format.

use crate::{
    conflicts,
    diagnostic::{Cursor, Diagnostics},
    drain::Drain,
    metrics::{self, Collector, Prometheus, Provider},
    plugin::StrategyConfig,
    profile::{InheritedSettings, Profile, ProfileBlock, SurgeMode},
    scheduler::SchedulerConfig,
    schema_check, tree,
    values::{CountOrPercent, GoDuration, SelectorText},
    window::{WindowBlock, Windows},
};
use cluster::{Node, Selector, scheduler};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use std::time::Duration;

const DEFAULT_MAX_UNAVAILABLE: CountOrPercent = CountOrPercent::Percent(25);
const MAX_HOURLY_COST: f64 = 1e9;
const DEFAULT_REPLACEMENT_TIMEOUT: Duration = Duration::from_secs(60);

/// A validated policy with its defaults applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// The profiles, in file order.
    pub profiles: Vec<Profile>,
    /// Selects the nodes that are sources or destinations of moves.
    pub node_selector: Selector,
    /// The eviction limits per cycle.
    pub limits: Limits,
    /// Overrides the termination grace period of evicted pods.
    pub grace_period_seconds: Option<i64>,
    /// Whether a failed eviction creates an Event.
    pub failure_events: bool,
    /// How many pods of a workload without a PodDisruptionBudget may be unavailable at once.
    pub max_unavailable_per_workload: CountOrPercent,
    /// How long a cycle waits for a replacement to become Ready.
    pub replacement_timeout: Duration,
    /// The profiles of the cluster's scheduler.
    pub schedulers: Vec<scheduler::Profile>,
    /// Whether `schedulers` is inferred from HighNodeUtilization, and another strategy predicts with it.
    pub assumes_most_allocated: bool,
    /// Whether replacements are nominated to their destinations.
    pub nominates_destinations: bool,
    /// The hourly cost of the nodes that match each selector. The first match applies.
    pub node_costs: Vec<(Selector, f64)>,
    /// The Prometheus provider, if one is configured.
    pub prometheus: Option<Prometheus>,
}

/// The maximum numbers of evictions in one cycle. `None` means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    /// The limit for each node.
    pub per_node: Option<u64>,
    /// The limit for each namespace.
    pub per_namespace: Option<u64>,
    /// The limit for the cluster.
    pub total: Option<u64>,
}

impl Policy {
    /// Returns the policy of `descheduler drain`: the default availability rules, and no limits.
    pub fn for_drain(drain: &Drain) -> Self {
        let (allow_downtime, grace_period_seconds) = (drain.allows_downtime, drain.grace_period_seconds);
        let (name, drain) = ("drain".to_owned(), Some(drain.clone()));
        Self {
            profiles: vec![Profile { name, landing_check: true, allow_downtime, drain, ..Profile::default() }],
            node_selector: Selector::default(),
            limits: Limits::default(),
            grace_period_seconds,
            failure_events: false,
            max_unavailable_per_workload: DEFAULT_MAX_UNAVAILABLE,
            replacement_timeout: DEFAULT_REPLACEMENT_TIMEOUT,
            schedulers: vec![scheduler::Profile::default()],
            assumes_most_allocated: false,
            nominates_destinations: false,
            node_costs: Vec::new(),
            prometheus: None,
        }
    }

    /// Whether `profile` can move a pod by surge.
    pub fn may_surge(&self, profile: &Profile) -> bool {
        match profile.surge {
            SurgeMode::Never => false,
            SurgeMode::WhenNeeded => self.enforces_availability() || profile.landing_check,
            SurgeMode::Always => true,
        }
    }

    /// Whether a profile without `dryRun` can move a pod by surge.
    pub fn releases_pods(&self) -> bool {
        self.profiles.iter().any(|profile| !profile.dry_run && self.may_surge(profile))
    }

    /// Whether the availability rules apply. `maxUnavailablePerWorkload: "100%"` turns them off.
    pub fn enforces_availability(&self) -> bool {
        self.max_unavailable_per_workload != CountOrPercent::Percent(100)
    }

    /// Whether a profile without `dryRun` has a strategy that taints nodes.
    pub fn taints_nodes(&self) -> bool {
        self.profiles.iter().filter(|profile| !profile.dry_run).any(|profile| {
            profile.strategies.iter().any(|strategy| match strategy {
                StrategyConfig::ConsolidateNodes(_) | StrategyConfig::MakeRoomForPendingPods(_) => true,
                StrategyConfig::LowNodeUtilization(args) => profile.landing_check && args.is_usage_measured(),
                _ => false,
            })
        })
    }

    /// Whether some profile has ConsolidateNodes.
    pub fn consolidates(&self) -> bool {
        self.strategies().any(|strategy| matches!(strategy, StrategyConfig::ConsolidateNodes(_)))
    }

    /// Returns the price of `node` in `nodeCosts`.
    pub fn get_hourly_cost(&self, node: &Node) -> Option<f64> {
        self.node_costs.iter().find(|(selector, _)| selector.matches(node)).map(|&(_, hourly)| hourly)
    }

    /// Returns the enabled strategies of all profiles.
    pub fn strategies(&self) -> impl Iterator<Item = &StrategyConfig> {
        self.profiles.iter().flat_map(|profile| &profile.strategies)
    }
}

block! {
    #[schemars(title = "DeschedulerPolicy")]
    struct PolicyFile {
        /// `descheduler/v1alpha2`.
        api_version: String,
        /// `DeschedulerPolicy`.
        kind: String,
        /// Each profile is a set of strategies with its own protections.
        profiles: Vec<ProfileBlock>,
        /// Only nodes that match are sources or destinations of moves, such as `pool=web,!spot`.
        node_selector: SelectorText,
        /// The maximum number of evictions from one node in a cycle. Unset means no limit.
        max_no_of_pods_to_evict_per_node: Option<u64>,
        /// The maximum number of evictions from one namespace in a cycle. Unset means no limit.
        max_no_of_pods_to_evict_per_namespace: Option<u64>,
        /// The maximum number of evictions in a cycle. Unset means no limit.
        max_no_of_pods_to_evict_total: Option<u64>,
        /// The termination grace period of an evicted pod. If unset, each pod's own applies.
        grace_period_seconds: Option<i64>,
        /// Create an Event for a pod whose eviction failed.
        eviction_failure_event_notification: bool,
        /// Predict where each replacement will be scheduled, and evict only when that helps. Default: true.
        landing_check: Option<bool>,
        /// How many pods of a workload may be unavailable at once, as a count or a percentage (rounded down, at
        /// least 1). Where a PodDisruptionBudget covers a pod, that applies instead. "100%" turns off every
        /// availability rule. Default: "25%".
        max_unavailable_per_workload: Option<CountOrPercent>,
        /// Allow the eviction of a workload's last available pod. Default: false.
        allow_downtime: bool,
        /// When a Deployment's replacement pod is started before the old pod is evicted. Default: WhenNeeded.
        surge: SurgeMode,
        /// Make the scheduler bind each replacement to the planned node. It needs Deployment mode and the chart's
        /// webhook. Default: false.
        nominate_destinations: bool,
        /// The prices of nodes, which ConsolidateNodes minimizes and reports show. The first match applies.
        node_costs: Vec<NodeCost>,
        /// How long a cycle waits for a replacement to be Ready. 0s means never wait. Default: 60s.
        replacement_timeout: Option<GoDuration>,
        /// Nothing is evicted outside these windows. Unset means at any time.
        maintenance_windows: Vec<WindowBlock>,
        /// The configuration of kube-scheduler, in KubeSchedulerConfiguration format, if it is not the default.
        scheduler_config: Option<SchedulerConfig>,
        /// Sources of measured usage, for `metricsUtilization`.
        metrics_providers: Vec<Provider>,
        /// Legacy equivalent of the KubernetesMetrics provider.
        metrics_collector: Collector,
    }

    struct NodeCost {
        /// The nodes with this price, such as `node.kubernetes.io/instance-type=m7i.xlarge`. Unset means all.
        node_selector: SelectorText,
        /// The cost of one node for one hour, in any one currency.
        hourly: Option<f64>,
    }
}

/// Returns the JSON Schema of the policy file, for editors.
pub fn schema() -> Value {
    let mut schema = generate_schema();
    adapt_for_editors(&mut schema, false);
    schema
}

/// Makes every value optional and nullable, and forbids unknown keys inside `args`.
fn adapt_for_editors(schema: &mut Value, in_args: bool) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, _| !["required", "default"].contains(&keyword.as_str()));
    if let Some(single_type) = keywords.get_mut("type").filter(|kind| kind.is_string()) {
        *single_type = json!([single_type, "null"]);
    }
    if in_args && keywords.contains_key("properties") {
        keywords.extend([
            ("additionalProperties".into(), false.into()),
            ("patternProperties".into(), json!({ "^(apiVersion|kind)$": {} })),
        ]);
    }
    let is_open = keywords.contains_key("x-open");
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(subschemas)) => {
                for (key, property) in subschemas {
                    adapt_for_editors(property, in_args || key == "args");
                }
            }
            ("oneOf" | "anyOf", Value::Array(subschemas)) => {
                for variant in subschemas.iter_mut() {
                    adapt_for_editors(variant, in_args);
                }
                let names: Vec<_> =
                    subschemas.iter().map(|variant| variant["properties"]["name"]["const"].clone()).collect();
                if is_open {
                    subschemas.push(json!({ "properties": { "name": { "not": { "enum": names } } } }));
                }
            }
            ("items", item_schema) => adapt_for_editors(item_schema, in_args),
            _ => {}
        }
    }
}

fn generate_schema() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<PolicyFile>().to_value()
}

/// Validates `root` and applies the defaults. The result is usable only if `diagnostics` has no errors.
pub(crate) fn resolve_policy(mut root: tree::Node, diagnostics: &mut Diagnostics) -> Option<Policy> {
    schema_check::remove_invalid_values(&mut root, &generate_schema(), diagnostics);
    let mut cursor = Cursor::new(&root, diagnostics);
    let file: PolicyFile =
        serde_json::from_value(root.to_json()).map_err(|error| cursor.error(error.to_string())).ok()?;

    let inherited = InheritedSettings {
        landing_check: file.landing_check.unwrap_or(true),
        allow_downtime: file.allow_downtime,
        surge: file.surge,
        windows: Windows::default().intersect(&file.maintenance_windows, &mut cursor.key("maintenanceWindows")),
    };
    let profiles: Vec<Profile> = (file.profiles.iter().enumerate())
        .map(|(index, profile)| profile.resolve(&inherited, &mut cursor.key("profiles").item(index)))
        .collect();
    conflicts::warn_about_conflicts(&profiles, &mut cursor.key("profiles"));
    // A `dryRun` profile must not change the scheduler configuration that is assumed for the other profiles.
    let has_active_profile = profiles.iter().any(|profile| !profile.dry_run);
    let packs = (profiles
        .iter()
        .filter(|profile| !(profile.dry_run && has_active_profile))
        .flat_map(|profile| &profile.strategies))
    .any(|strategy| matches!(strategy, StrategyConfig::HighNodeUtilization(_)));
    let has_other_prediction = profiles.iter().any(|profile| {
        let mut others =
            profile.strategies.iter().filter(|strategy| !matches!(strategy, StrategyConfig::HighNodeUtilization(_)));
        others.any(|strategy| profile.landing_check || strategy.always_predicts())
    });

    let resolve_cost = |(index, cost): (usize, &NodeCost)| {
        let hourly = cost.hourly.filter(|hourly| (0.0..=MAX_HOURLY_COST).contains(hourly));
        if hourly.is_none() {
            let message = format!("this must be a number from 0 to {MAX_HOURLY_COST}");
            cursor.key("nodeCosts").item(index).key("hourly").error(message);
        }
        Some((cost.node_selector.0.clone(), hourly?))
    };

    Some(Policy {
        node_costs: file.node_costs.iter().enumerate().filter_map(resolve_cost).collect(),
        nominates_destinations: file.nominate_destinations,
        assumes_most_allocated: packs && has_other_prediction && file.scheduler_config.is_none(),
        node_selector: file.node_selector.0,
        limits: Limits {
            per_node: file.max_no_of_pods_to_evict_per_node,
            per_namespace: file.max_no_of_pods_to_evict_per_namespace,
            total: file.max_no_of_pods_to_evict_total,
        },
        grace_period_seconds: file.grace_period_seconds,
        failure_events: file.eviction_failure_event_notification,
        max_unavailable_per_workload: file.max_unavailable_per_workload.unwrap_or(DEFAULT_MAX_UNAVAILABLE),
        replacement_timeout: file.replacement_timeout.map_or(DEFAULT_REPLACEMENT_TIMEOUT, |duration| duration.0),
        schedulers: match &file.scheduler_config {
            Some(config) => config.resolve(&mut cursor.key("schedulerConfig")),
            // HighNodeUtilization only works with a scheduler that packs.
            None if packs => {
                vec![scheduler::Profile { fit_scoring: scheduler::FitScoring::MostAllocated, ..Default::default() }]
            }
            None => vec![scheduler::Profile::default()],
        },
        prometheus: metrics::resolve(&file.metrics_providers, &file.metrics_collector, &mut cursor),
        profiles,
    })
}
