//! The capacity and the money that emptied nodes are worth.

use cluster::{Cluster, InternedString, Node, Pod, TaintPurpose};
use foldhash::HashSet;
use planner::Plan;
use policy::Policy;

const HOURS_PER_MONTH: f64 = 730.0;

/// What is freed once an autoscaler removes the emptied nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Savings {
    /// The names of the emptied nodes.
    pub nodes: Vec<InternedString>,
    /// Their allocatable CPU.
    pub cores: f64,
    /// Their allocatable memory.
    pub memory_gib: f64,
    /// The cost of those that have a price. None if none has.
    pub monthly_cost: Option<f64>,
}

/// Returns the nodes that have one of `pods`, apart from DaemonSet and static pods.
fn collect_nodes_in_use<'c>(pods: impl Iterator<Item = &'c Pod>) -> HashSet<&'c InternedString> {
    pods.filter(|pod| pod.is_active() && !pod.is_daemon_set_or_static()).filter_map(|pod| pod.node.as_ref()).collect()
}

impl Savings {
    /// Sums the nodes that are in use `before` and not `after`. Each node that comes into use cancels one of them.
    pub(crate) fn from_clusters(before: &Cluster, after: &Cluster, policy: &Policy) -> Self {
        let [old, new] = [before, after].map(|cluster| collect_nodes_in_use(cluster.pods.iter().map(|pod| &**pod)));
        let emptied = before.nodes.iter().filter(|node| old.contains(&node.name) && !new.contains(&node.name));
        Self::sum_nodes(emptied.skip(new.difference(&old).count()).map(|node| &**node), policy)
    }

    /// Sums the nodes that `plan` drains completely.
    pub fn from_plan(plan: &Plan, cluster: &Cluster, policy: &Policy) -> Self {
        let drains = plan.taint_additions().filter(|taint| taint.purpose == TaintPurpose::Drain);
        let drained: HashSet<_> = drains.map(|taint| &taint.node).collect();
        let evicted: HashSet<_> = plan.evictions().map(|eviction| &eviction.pod.key).collect();
        let pods = cluster.pods.iter().filter(|pod| pod.node.as_ref().is_some_and(|node| drained.contains(node)));
        let in_use = collect_nodes_in_use(pods.filter(|pod| !evicted.contains(&pod.key)).map(|pod| &**pod));
        let emptied = cluster.nodes.iter().filter(|node| drained.contains(&node.name) && !in_use.contains(&node.name));
        Self::sum_nodes(emptied.map(|node| &**node), policy)
    }

    fn sum_nodes<'c>(nodes: impl Iterator<Item = &'c Node>, policy: &Policy) -> Self {
        let mut sum = Self::default();
        for node in nodes {
            sum.nodes.push(node.name.clone());
            sum.cores += node.allocatable.cpu as f64 / 1000.0;
            sum.memory_gib += node.allocatable.memory as f64 / f64::from(1 << 30);
            if let Some(hourly) = policy.get_hourly_cost(node) {
                *sum.monthly_cost.get_or_insert(0.0) += hourly * HOURS_PER_MONTH;
            }
        }
        sum
    }
}
