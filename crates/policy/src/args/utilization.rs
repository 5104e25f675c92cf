//! Strategies that select nodes by their utilization.

use crate::{
    diagnostic::{Cursor, Validate},
    metrics::Source,
    values::{CountOrPercent, Namespaces},
};
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;

/// The resource name under which thresholds refer to the result of a Prometheus query.
pub const METRIC_RESOURCE: &str = "MetricResource";

/// Percentages of a node's allocatable resources, by resource name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("additionalProperties" = { "type": "number", "minimum": 0, "maximum": 100 }))]
pub struct Thresholds(pub BTreeMap<String, f64>);

/// Where a utilization strategy reads node usage from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UsageSource<'a> {
    /// The resource requests of the node's pods.
    Requests,
    /// The `metrics.k8s.io` API.
    KubernetesMetrics,
    /// The result of a Prometheus query.
    Prometheus {
        /// The PromQL expression.
        query: &'a str,
    },
    /// `metricsUtilization` names no source. Such a strategy is removed from its profile.
    Unnamed,
}

block! {
    /// Moves pods from overutilized nodes while there are underutilized ones.
    pub struct LowUtilization {
        /// A node is underutilized when it is at or below all of these percentages. Required.
        pub thresholds: Thresholds,
        /// A node is overutilized when it is above any of these percentages. Required, for the same resources.
        pub target_thresholds: Thresholds,
        /// Both sets of thresholds are distances from the mean of the nodes, below and above.
        pub use_deviation_thresholds: bool,
        /// Act only when more than this many nodes are underutilized.
        pub number_of_nodes: u32,
        /// Only `exclude` may be given. Pods in those namespaces count towards utilization, but are not evicted.
        pub evictable_namespaces: Namespaces,
        /// Limits on this strategy's evictions.
        pub eviction_limits: EvictionLimits,
        /// Use measured usage instead of resource requests.
        pub metrics_utilization: Option<MetricsUtilization>,
    }

    /// Drains underutilized nodes onto more utilized ones. It needs a scheduler that scores by MostAllocated.
    pub struct HighUtilization {
        /// A node is underutilized when it is at or below all of these percentages. Required.
        pub thresholds: Thresholds,
        /// Act only when more than this many nodes are underutilized.
        pub number_of_nodes: u32,
        /// How many underutilized nodes lose pods in one cycle, as a count or a percentage of them (rounded down, at
        /// least 1). 0 or unset means no limit.
        pub max_nodes_to_process: Option<CountOrPercent>,
        /// With OnlyThresholdingResources, only pods that request a resource in `thresholds` are evicted.
        pub eviction_modes: Vec<EvictionMode>,
        /// Only `exclude` may be given. Pods in those namespaces count towards utilization, but are not evicted.
        pub evictable_namespaces: Namespaces,
        /// Use measured usage instead of resource requests.
        pub metrics_utilization: Option<MetricsUtilization>,
    }

    pub struct EvictionLimits {
        /// The maximum number of pods that this strategy evicts from one node in a cycle.
        pub node: Option<u64>,
    }

    pub struct MetricsUtilization {
        source: Option<Source>,
        /// Legacy equivalent of `source: KubernetesMetrics`.
        metrics_server: bool,
        prometheus: Option<Query>,
    }

    struct Query {
        /// A PromQL query that returns a value from 0 to 1 for each node, with the node name in the `instance` label.
        query: String,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum EvictionMode {
    OnlyThresholdingResources,
}

fn get_usage_source(metrics: &Option<MetricsUtilization>) -> UsageSource<'_> {
    let Some(metrics) = metrics else { return UsageSource::Requests };
    match metrics.source {
        _ if metrics.metrics_server => UsageSource::KubernetesMetrics,
        Some(Source::KubernetesMetrics) => UsageSource::KubernetesMetrics,
        Some(Source::Prometheus) => {
            UsageSource::Prometheus { query: metrics.prometheus.as_ref().map_or("", |prometheus| &prometheus.query) }
        }
        None => UsageSource::Unnamed,
    }
}

fn validate_common_args(
    thresholds: &Thresholds,
    namespaces: &Namespaces,
    metrics: &Option<MetricsUtilization>,
    args: &mut Cursor,
) {
    if !namespaces.include.is_empty() {
        args.key("evictableNamespaces").key("include").error("only `exclude` may be given here");
    }
    if thresholds.0.is_empty() {
        args.key("thresholds")
            .report_missing("this is required: set a percentage for one or more resources, such as `cpu: 20`");
    }
    let Some(MetricsUtilization { source, metrics_server, prometheus }) = metrics else { return };
    if *source == Some(Source::Prometheus) {
        for name in thresholds.0.keys().filter(|name| *name != METRIC_RESOURCE) {
            args.key("thresholds")
                .key(name)
                .error(format!("with Prometheus, the only resource is `{METRIC_RESOURCE}`"));
        }
    }
    let mut cursor = args.key("metricsUtilization");
    if *source == Some(Source::KubernetesMetrics) {
        cursor.forbid_both(("source", true), ("metricsServer", *metrics_server));
        cursor.forbid_both(("source: KubernetesMetrics", true), ("prometheus", prometheus.is_some()));
    }
    match get_usage_source(metrics) {
        UsageSource::Prometheus { query: "" } => {
            cursor.key("prometheus").key("query").report_missing("set a PromQL query")
        }
        UsageSource::Unnamed => cursor.warn("no `source` is given, so this strategy does not run"),
        _ => {}
    }
}

impl LowUtilization {
    /// Returns where node usage is read from.
    pub fn usage_source(&self) -> UsageSource<'_> {
        get_usage_source(&self.metrics_utilization)
    }

    /// Whether usage comes from metrics, which the scheduler does not see.
    pub fn is_usage_measured(&self) -> bool {
        matches!(self.usage_source(), UsageSource::KubernetesMetrics | UsageSource::Prometheus { .. })
    }
}

impl Validate for LowUtilization {
    fn validate(&self, args: &mut Cursor) {
        validate_common_args(&self.thresholds, &self.evictable_namespaces, &self.metrics_utilization, args);
        let (low, target) = (&self.thresholds.0, &self.target_thresholds.0);
        if target.is_empty() {
            args.key("targetThresholds")
                .report_missing("this is required: set a percentage for each resource in `thresholds`");
        }
        for (key, own, other_key, other) in
            [("thresholds", low, "targetThresholds", target), ("targetThresholds", target, "thresholds", low)]
        {
            for name in other.keys().filter(|name| !own.is_empty() && !own.contains_key(*name)) {
                args.key(key)
                    .key(name)
                    .report_missing(format!("`{other_key}` has this resource, so it is needed here too"));
            }
        }
        if self.use_deviation_thresholds {
            return;
        }
        for (name, low) in low {
            if let Some(target) = target.get(name).filter(|&target| low > target) {
                args.key("thresholds").key(name).error(format!("{low} is above its target: use {target} or less"));
            }
        }
    }
}

impl HighUtilization {
    /// Returns where node usage is read from.
    pub fn usage_source(&self) -> UsageSource<'_> {
        get_usage_source(&self.metrics_utilization)
    }

    /// Returns `maxNodesToProcess`, or `None` if there is no limit.
    pub fn node_limit(&self) -> Option<CountOrPercent> {
        self.max_nodes_to_process.filter(|limit| !limit.is_zero())
    }

    /// Returns true if `evictionModes` lists OnlyThresholdingResources.
    pub fn only_thresholding_resources(&self) -> bool {
        self.eviction_modes.contains(&EvictionMode::OnlyThresholdingResources)
    }
}

impl Validate for HighUtilization {
    fn validate(&self, args: &mut Cursor) {
        validate_common_args(&self.thresholds, &self.evictable_namespaces, &self.metrics_utilization, args);
        if let Some(CountOrPercent::Count(count)) = self.node_limit()
            && count < self.number_of_nodes
        {
            let minimum = self.number_of_nodes;
            args.key("maxNodesToProcess").error(format!("{count} is below `numberOfNodes`: use {minimum} or more"));
        }
    }
}
