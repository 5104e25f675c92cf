//! How much of a node is in use, by requests or by measurement.

use crate::{candidate::StrategyScope, context::PlanningContext, plan::Warning};
use cluster::{NodeId, NodeSet, PodId, Resource, Resources, Seconds, Usage};
use policy::args::{METRIC_RESOURCE, Thresholds, UsageSource};
use std::borrow::Cow;

/// A measurement older than this is not used.
const MAX_SAMPLE_AGE: Seconds = 10 * 60;

/// A node can use more than its allocatable resources, but not this many times as much.
const MAX_USAGE_RATIO: i64 = 2;

/// Sums of floats may miss a threshold that they equal by this much.
const EPSILON: f64 = 1e-9;

/// A Prometheus sample is a share of 1. As an amount, it is this many parts.
const SAMPLE_SCALE: f64 = 1e6;

pub(crate) struct UsageProvider {
    /// The nodes in scope whose usage is known.
    pub(crate) nodes: NodeSet,
    source: Source,
}

enum Source {
    Requests,
    /// By node.
    Metrics(Vec<Resources>),
    Prometheus {
        used: Vec<Resources>,
        capacity: Resources,
    },
}

/// One node, once the planned evictions have happened.
pub(crate) struct NodeUsage<'a> {
    pub(crate) capacity: &'a Resources,
    pub(crate) used: Cow<'a, Resources>,
}

impl NodeUsage<'_> {
    /// The percentage of a resource that is in use. None if the node has no such resource.
    pub(crate) fn get_percent(&self, resource: &Resource) -> Option<f64> {
        let capacity = Some(self.capacity.get(resource)).filter(|&capacity| capacity > 0)?;
        Some(self.used.get(resource) as f64 * 100.0 / capacity as f64)
    }

    /// Whether it would be above a percentage with `extra` added. It is asked of each likely node, so it does not divide.
    #[inline]
    pub(crate) fn exceeds(&self, resource: &Resource, extra: i64, percent: f64) -> bool {
        let (used, capacity) = (self.used.get(resource).saturating_add(extra), self.capacity.get(resource));
        capacity > 0 && used as f64 * 100.0 > (percent + EPSILON) * capacity as f64
    }
}

impl UsageProvider {
    pub(crate) fn new(
        source: UsageSource,
        thresholds: &Thresholds,
        scope: &StrategyScope,
        context: &PlanningContext,
        warnings: &mut Vec<Warning>,
    ) -> Self {
        let snapshot = context.snapshot;
        let mut nodes = scope.profile.nodes.clone();
        let mut read_all = |read: &dyn Fn(NodeId) -> Option<Resources>| {
            let mut read_one = |node| read(node).ok_or_else(|| nodes.remove(node)).unwrap_or_default();
            (0..snapshot.node_count()).map(&mut read_one).collect()
        };
        let source = match source {
            UsageSource::KubernetesMetrics => Source::Metrics(read_all(&|node| {
                let used = get_fresh_usage(context, context.input.cluster.node_usage.get(&snapshot.node(node).key)?)?;
                let is_complete =
                    thresholds.0.keys().all(|name| used.get_if_present(&Resource::from_name(name)).is_some());
                let allocatable = &snapshot.node(node).allocatable;
                (is_complete
                    && used.cpu / MAX_USAGE_RATIO <= allocatable.cpu
                    && used.memory / MAX_USAGE_RATIO <= allocatable.memory)
                    .then(|| used.clone())
            })),
            UsageSource::Prometheus { query } => Source::Prometheus {
                used: read_all(&|node| {
                    let sample = *context.input.samples.get(query)?.get(&*snapshot.node(node).name)?;
                    (0.0..=1.0).contains(&sample).then(|| convert_sample(sample))
                }),
                capacity: convert_sample(1.0),
            },
            UsageSource::Requests | UsageSource::Unnamed => Source::Requests,
        };
        let skipped: Vec<_> =
            scope.profile.nodes.difference(&nodes).map(|node| snapshot.node(node).name.clone()).collect();
        if !skipped.is_empty() {
            warnings.push(Warning::NoUsage { origin: scope.origin.clone(), nodes: skipped });
        }
        Self { nodes, source }
    }

    pub(crate) fn from_requests(scope: &StrategyScope) -> Self {
        Self { nodes: scope.profile.nodes.clone(), source: Source::Requests }
    }

    /// With Prometheus, nothing says what an eviction would free.
    pub(crate) fn has_pod_usage(&self) -> bool {
        !matches!(self.source, Source::Prometheus { .. })
    }

    #[inline]
    pub(crate) fn get_node_usage<'a>(&'a self, context: &'a PlanningContext, node: NodeId) -> NodeUsage<'a> {
        let allocatable = &context.scheduler.cache.allocatable[node];
        let (capacity, used) = match &self.source {
            Source::Requests => (allocatable, Cow::Borrowed(context.scheduler.overlay.get_final_requests(node))),
            Source::Prometheus { used, capacity } => (capacity, Cow::Borrowed(&used[node])),
            Source::Metrics(measured) => (allocatable, Cow::Owned(self.apply_moves(&measured[node], context, node))),
        };
        NodeUsage { capacity, used }
    }

    fn apply_moves(&self, measured: &Resources, context: &PlanningContext, node: NodeId) -> Resources {
        let (overlay, mut used) = (&context.scheduler.overlay, measured.clone());
        let evicted =
            context.snapshot.get_pods_on_node(node).iter().filter(|&&pod| overlay.is_evicted(pod)).map(|pod| (pod, -1));
        for (&pod, sign) in evicted.chain(overlay.get_assumed_pods(node).iter().map(|pod| (pod, 1))) {
            self.get_pod_usage(context, pod).into_iter().for_each(|usage| used.add(&usage, sign));
        }
        used.pods = overlay.get_final_requests(node).pods;
        used
    }

    pub(crate) fn get_pod_usage<'a>(&self, context: &PlanningContext<'a>, pod: PodId) -> Option<Cow<'a, Resources>> {
        let pod = context.pod(pod);
        match self.source {
            Source::Requests => Some(Cow::Borrowed(&pod.template.requests)),
            Source::Prometheus { .. } => Some(Cow::Owned(Resources::default())),
            Source::Metrics(_) => {
                let mut used = get_fresh_usage(context, context.input.cluster.pod_usage.get(&pod.key)?)?.clone();
                used.pods = 1;
                Some(Cow::Owned(used))
            }
        }
    }
}

fn get_fresh_usage<'u>(context: &PlanningContext, usage: &'u Usage) -> Option<&'u Resources> {
    let is_stale = usage.measured.is_some_and(|measured| context.get_age(measured) > MAX_SAMPLE_AGE as u64);
    usage.used.as_ref().filter(|_| !is_stale)
}

fn convert_sample(fraction: f64) -> Resources {
    let mut resources = Resources::default();
    resources.set(&Resource::from_name(METRIC_RESOURCE), (fraction * SAMPLE_SCALE).round() as i64);
    resources
}
