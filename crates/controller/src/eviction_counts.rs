//! The counter of evictions, which can have a series for each node and namespace.
//!
//! The metrics library would take some kilobytes for each series, and more during a scrape.

use cluster::{Cluster, InternedString, NamespacedName, Pod};
use planner::StrategyRef;
use std::{collections::BTreeMap, fmt};

/// Past this many series, further evictions are counted without their namespace and node.
const MAX_SERIES: usize = 5000;
/// The second is the reference's older name. Only a gauge may lack `_total`.
const METRIC_FAMILIES: [(&str, &str, &str); 2] = [
    ("descheduler_pods_evicted_total", "counter", "Evictions, by their result."),
    ("descheduler_pods_evicted", "gauge", "The older name of descheduler_pods_evicted_total."),
];

#[derive(Default)]
pub(crate) struct EvictionCounts(BTreeMap<Series, u64>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    node_and_namespace: [InternedString; 2],
    origin: StrategyRef,
    result: InternedString,
}

impl EvictionCounts {
    pub(crate) fn add(&mut self, result: &str, origin: &StrategyRef, pod: &Pod) {
        let node_and_namespace = [pod.node.clone().unwrap_or_default(), pod.key.namespace.clone()];
        let mut series = Series { node_and_namespace, origin: origin.clone(), result: result.into() };
        if self.0.len() >= MAX_SERIES && !self.0.contains_key(&series) {
            series.node_and_namespace = Default::default();
        }
        *self.0.entry(series).or_default() += 1;
    }

    /// Drops the series of deleted nodes and namespaces.
    pub(crate) fn prune(&mut self, Cluster { nodes, namespaces, .. }: &Cluster) {
        self.0.retain(|Series { node_and_namespace: [node, namespace], .. }, _| {
            node.is_empty()
                || (nodes.get(&NamespacedName::cluster_scoped(node)).is_some()
                    && namespaces.get(&NamespacedName::cluster_scoped(namespace)).is_some())
        });
    }
}

/// In Prometheus' text format.
impl fmt::Display for EvictionCounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (name, kind, help) in METRIC_FAMILIES.into_iter().filter(|_| !self.0.is_empty()) {
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            for (
                Series { node_and_namespace: [node, namespace], origin: StrategyRef { profile, strategy }, result },
                count,
            ) in &self.0
            {
                // The API server allows none of these characters in its names.
                let profile = profile.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
                write!(f, r#"{name}{{namespace="{namespace}",node="{node}",profile="{profile}","#)?;
                writeln!(f, r#"result="{result}",strategy="{strategy}"}} {count}"#)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fixtures::{ClusterBuilder, cpu};

    #[test]
    fn series_are_bounded_and_pruned_with_their_nodes() {
        let cluster = ClusterBuilder::new().node("0", cpu("1")).pod("web", cpu("1"), "0").build();
        let (mut counts, origin) =
            (EvictionCounts::default(), StrategyRef { profile: "a\"\n\\".into(), strategy: "s" });
        let series = |counts: &EvictionCounts| counts.to_string().matches("descheduler_pods_evicted_total{").count();
        for node in 0..MAX_SERIES + 50 {
            let pod = Pod { node: Some(node.to_string().into()), ..(**cluster.pods.iter().next().unwrap()).clone() };
            counts.add("success", &origin, &pod);
        }
        assert_eq!(series(&counts), MAX_SERIES + 1);

        counts.prune(&cluster);

        assert_eq!(series(&counts), 2);
        let rest = r#"{namespace="",node="",profile="a\"\n\\",result="success",strategy="s"} 50"#;
        assert!(counts.to_string().contains(rest));
    }
}
