//! The settings of `descheduler drain`.

use cluster::{Cluster, NamespacedName, Pod, Selector};
use std::collections::BTreeSet;

/// Which pods a drain moves, and which protections it lifts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drain {
    /// The names of the nodes.
    pub nodes: BTreeSet<String>,
    /// If set, [`Drain::resolve_nodes`] adds the nodes that match.
    pub node_selector: Option<Selector>,
    /// Only the pods that match are moved.
    pub pod_selector: Selector,
    /// Whether pods that no controller would replace are evicted.
    pub evicts_unmanaged_pods: bool,
    /// Whether pods with an `emptyDir` volume are moved.
    pub deletes_empty_dir_data: bool,
    /// Whether run-to-completion pods are evicted.
    pub allows_lost_work: bool,
    /// Whether run-to-completion pods that cannot move are left to finish.
    pub waits_for_completion: bool,
    /// Whether a workload's last available pod is evicted if it cannot move by surge.
    pub allows_downtime: bool,
    /// Overrides the termination grace period of evicted pods.
    pub grace_period_seconds: Option<i64>,
}

impl Drain {
    /// Fixes the set of nodes, so that one which joins later is not drained. The error is a message for the user.
    pub fn resolve_nodes(&mut self, cluster: &Cluster) -> Result<(), String> {
        if let Some(name) =
            self.nodes.iter().find(|name| cluster.nodes.get(&NamespacedName::cluster_scoped(name)).is_none())
        {
            return Err(format!("there is no node named {name:?}"));
        }
        if let Some(selector) = self.node_selector.take() {
            self.nodes.extend(
                cluster.nodes.iter().filter(|node| selector.matches(&***node)).map(|node| node.name.to_string()),
            );
        }
        if self.nodes.is_empty() { Err("no node matches the selector".to_owned()) } else { Ok(()) }
    }

    /// Whether the drain is incomplete while `pod` exists.
    pub fn includes_pod(&self, pod: &Pod) -> bool {
        pod.node.as_ref().is_some_and(|node| self.nodes.contains(&**node))
            && !pod.is_finished()
            && !pod.is_daemon_set_or_static()
            && self.pod_selector.matches(pod)
    }
}
