//! The metrics: the reference's, under its names and labels, and ours.

use crate::eviction_counts::EvictionCounts;
use cluster::{Cluster, Pod};
use foldhash::HashSet;
use planner::{BlockReason, Limit, NodeClasses, Plan, StrategyRef};
use prometheus::{
    Gauge, HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
    core::Collector,
};
use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

const BUCKETS: [f64; 15] = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 500.0];

pub(crate) struct Metrics {
    registry: Registry,
    evictions: Mutex<EvictionCounts>,
    /// Each of these two under its newer and its older name.
    cycle_time: [HistogramVec; 2],
    strategy_time: [HistogramVec; 2],
    held: IntGaugeVec,
    nodes: IntGaugeVec,
    outcomes: IntCounterVec,
    cycles: IntCounterVec,
    nominations: IntCounterVec,
    last_success: IntGauge,
    pub(crate) interval: Gauge,
    pub(crate) leader: IntGauge,
    pub(crate) moves_paused: IntGauge,
    pub(crate) circuit_breaker_open: IntGauge,
    pub(crate) policy_valid: IntGauge,
    pub(crate) tainted_nodes: IntGauge,
    pub(crate) surges: IntGauge,
}

fn register<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> M {
    let registered = metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("the names and labels are fixed and valid")
}

impl Metrics {
    pub(crate) fn count_nomination(&self, result: &str) {
        self.nominations.with_label_values(&[result]).inc();
    }

    pub(crate) fn new() -> Self {
        let registry = Registry::new();
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("descheduler");
        let gauge = |name, help| register(&registry, IntGauge::with_opts(opts(name, help)));
        let gauges = |name, help, labels: &[&str]| register(&registry, IntGaugeVec::new(opts(name, help), labels));
        let counters = |name, help, labels: &[&str]| register(&registry, IntCounterVec::new(opts(name, help), labels));
        let times = |name: &str, help, labels: &[&str]| {
            let named = |name: String| HistogramOpts::from(opts(&name, help)).buckets(BUCKETS.into());
            [name.to_owned(), format!("descheduler_{name}")]
                .map(|name| register(&registry, HistogramVec::new(named(name), labels)))
        };

        let version = env!("CARGO_PKG_VERSION");
        let build = ["AppVersion", "DeschedulerVersion", "GitBranch", "GitSha1", "GoVersion"];
        let release = version.rsplit_once('.').map_or(version, |(release, _)| release);
        gauges("build_info", "The version that is running.", &build)
            .with_label_values(&[release, &format!("v{version}"), "", "", ""])
            .set(1);
        let cycles = counters("cycles_total", "Cycles, by how they ended.", &["result"]);
        ["success", "error"].into_iter().for_each(|result| drop(cycles.with_label_values(&[result])));
        Self {
            evictions: Mutex::default(),
            nominations: counters("nominations_total", "Nominations, by what became of them.", &["result"]),
            cycle_time: times("loop_duration_seconds", "The time of a cycle, its waits included.", &[]),
            strategy_time: times(
                "strategy_duration_seconds",
                "The time that a strategy takes to plan.",
                &["strategy", "profile"],
            ),
            held: gauges("pods_held", "Pods that the last cycle wanted and held.", &["reason", "strategy", "profile"]),
            nodes: gauges("nodes", "Nodes by their class in the last cycle.", &["class", "strategy", "profile"]),
            outcomes: counters(
                "eviction_outcomes_total",
                "What became of the replacements of evicted pods.",
                &["outcome", "method", "strategy", "profile"],
            ),
            cycles,
            last_success: gauge("last_successful_cycle_timestamp_seconds", "When the last good cycle ended."),
            interval: register(
                &registry,
                Gauge::with_opts(opts("cycle_interval_seconds", "How often a cycle is due.")),
            ),
            leader: gauge("leader", "1 while this process runs the cycles."),
            moves_paused: gauge("moves_paused", "1 while all moves wait, because many have failed."),
            circuit_breaker_open: gauge(
                "circuit_breaker_open",
                "1 while no Ready pod is evicted, because most replacements failed.",
            ),
            policy_valid: gauge("policy_valid", "0 while the policy file is invalid, and the last good one is in use."),
            tainted_nodes: gauge("fenced_nodes", "Nodes that carry the descheduler's taint."),
            surges: gauge("surges_in_progress", "Released pods that the last cycle left to a later one."),
            registry,
        }
    }

    pub(crate) fn encode_text(&self) -> String {
        let others = TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default();
        format!("{others}{}", self.evictions())
    }

    fn evictions(&self) -> MutexGuard<'_, EvictionCounts> {
        self.evictions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn count_eviction(&self, result: &str, origin: &StrategyRef, pod: &Pod) {
        self.evictions().add(result, origin, pod);
    }

    pub(crate) fn count_outcome(&self, outcome: &str, method: &str, strategy: &str, profile: &str) {
        self.outcomes.with_label_values(&[outcome, method, strategy, profile]).inc();
    }

    pub(crate) fn observe_strategy_duration(&self, origin: &StrategyRef, time: Duration) {
        self.strategy_time.iter().for_each(|histogram| {
            histogram.with_label_values(&[origin.strategy, &origin.profile]).observe(time.as_secs_f64())
        });
    }

    /// With no time, the cycle could not begin.
    pub(crate) fn count_cycle(&self, time: Option<Duration>, has_succeeded: bool) {
        for (histogram, time) in self.cycle_time.iter().filter_map(|histogram| Some((histogram, time?))) {
            histogram.with_label_values::<&str>(&[]).observe(time.as_secs_f64());
        }
        self.cycles.with_label_values(&[if has_succeeded { "success" } else { "error" }]).inc();
        if has_succeeded {
            self.last_success.set(crate::now());
        }
    }

    pub(crate) fn observe_plan(&self, plan: &Plan) {
        self.nodes.reset();
        for NodeClasses { origin, underutilized, overutilized, other_count: others } in &plan.classes {
            for (class, count) in
                [("underutilized", underutilized.len()), ("overutilized", overutilized.len()), ("other", *others)]
            {
                self.nodes.with_label_values(&[class, origin.strategy, &origin.profile]).set(count as i64);
            }
        }
        self.held.reset();
        let mut reached_limits = HashSet::default();
        for hold in &plan.held {
            self.held.with_label_values(&[hold.reason.code(), hold.origin.strategy, &hold.origin.profile]).inc();
            // The reference counts each limit once, in these words, where it is met.
            let (scope, scope_name) = match hold.reason {
                BlockReason::Limit(Limit::Node, _) => ("node", hold.pod.node.as_ref()),
                BlockReason::Limit(Limit::Namespace, _) => ("namespace", Some(&hold.pod.key.namespace)),
                BlockReason::Limit(Limit::Total, _) => ("a descheduling cycle", None),
                _ => continue,
            };
            if reached_limits.insert((&hold.origin, scope, scope_name)) {
                self.count_eviction(
                    &format!("maximum number of evicted pods per {scope} reached"),
                    &hold.origin,
                    &hold.pod,
                );
            }
        }
    }

    pub(crate) fn prune(&self, cluster: &Cluster) {
        self.evictions().prune(cluster);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fixtures::{ClusterBuilder, cpu};
    use planner::Hold;

    #[test]
    fn metric_and_label_names_keep_their_spelling() {
        let (metrics, cluster) = (Metrics::new(), ClusterBuilder::new().pod("web", cpu("1"), "a").build());
        let (pod, origin) = (cluster.pods.iter().next().unwrap(), StrategyRef { profile: "p".into(), strategy: "s" });
        let hold = Hold { pod: pod.clone(), origin: origin.clone(), reason: BlockReason::Limit(Limit::Total, 1) };
        let classes =
            NodeClasses { origin: origin.clone(), underutilized: Vec::new(), overutilized: Vec::new(), other_count: 0 };
        metrics.observe_plan(&Plan { held: vec![hold], classes: vec![classes], ..Plan::default() });
        metrics.count_outcome("o", "m", "s", "p");
        metrics.observe_strategy_duration(&origin, Duration::ZERO);
        metrics.count_cycle(Some(Duration::ZERO), true);

        let text = metrics.encode_text();
        let samples = text
            .lines()
            .filter(|line| !line.starts_with('#') && !line.contains("_bucket") && !line.contains("build_info"));
        let series: Vec<_> = samples.filter_map(|line| Some(line.rsplit_once(' ')?.0)).collect();

        assert_eq!(series.join("\n"), include_str!("metrics.txt").trim_end());
    }
}
