//! Metrics of a cluster's pod placement.

use cluster::{
    Cluster, ClusterSnapshot, InternedString, Labeled, NodeId, Resource, TopologySpreadConstraint, ZONE_KEYS,
};
use foldhash::{HashMap, HashSet};
use policy::Policy;
use scheduler::SchedulerSimulator;

/// The cluster at one point in time.
#[derive(Clone)]
pub struct State {
    /// In name order.
    pub nodes: Vec<NodeUse>,
    /// Its placement metrics.
    pub figures: Figures,
}

/// The utilization of one node.
#[derive(Clone)]
pub struct NodeUse {
    /// The node's name.
    pub name: InternedString,
    /// Its zone label.
    pub zone: Option<InternedString>,
    /// Why it takes no pods, if it takes none.
    pub closed: Option<&'static str>,
    /// The percentage of allocatable CPU that pods request.
    pub cpu: f64,
    /// Likewise for memory.
    pub memory: f64,
    /// How many pods it has.
    pub pods: i64,
}

/// Placement metrics. Lower is better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures {
    /// The points between the fullest and the emptiest node that takes pods, each by the fuller of CPU and memory.
    pub utilization_spread: f64,
    /// Pods beyond their workload's even share of the nodes that take pods.
    pub duplicates: usize,
    /// By how much the spread constraints exceed their `maxSkew`, added up.
    pub skew: i64,
    /// Those with a pod that is neither static nor a DaemonSet's.
    pub nodes_in_use: usize,
    /// Active pods that are not scheduled.
    pub pods_without_node: usize,
}

impl State {
    /// Measures a cluster.
    pub fn measure(cluster: &Cluster, policy: &Policy) -> Self {
        let snapshot = ClusterSnapshot::new(cluster, &[]);
        let scheduler = SchedulerSimulator::new(&snapshot, &policy.schedulers);
        let nodes: Vec<_> = (0..snapshot.node_count()).map(|node| NodeUse::measure(&scheduler, node)).collect();
        let list_utilizations =
            || nodes.iter().filter(|node| node.closed.is_none()).map(|node| node.cpu.max(node.memory));
        let list_reschedulable_pods = |node| {
            snapshot
                .get_pods_on_node(node)
                .iter()
                .map(|&pod| snapshot.pod(pod))
                .filter(|pod| pod.is_active() && !pod.is_daemon_set_or_static())
        };
        let figures = Figures {
            utilization_spread: (list_utilizations().fold(0.0, f64::max)
                - list_utilizations().fold(f64::INFINITY, f64::min))
            .max(0.0),
            duplicates: count_duplicates(&scheduler, list_utilizations().count()),
            skew: sum_excess_skew(&scheduler),
            nodes_in_use: (0..nodes.len()).filter(|&node| list_reschedulable_pods(node).next().is_some()).count(),
            pods_without_node: cluster.pods.iter().filter(|pod| pod.is_active() && pod.node.is_none()).count(),
        };
        Self { nodes, figures }
    }
}

impl NodeUse {
    fn measure(scheduler: &SchedulerSimulator, id: NodeId) -> Self {
        let (node, requests) = (scheduler.overlay.index.node(id), scheduler.overlay.get_final_requests(id));
        let percent = |resource| 100.0 * requests.get(&resource) as f64 / node.allocatable.get(&resource).max(1) as f64;
        Self {
            name: node.name.clone(),
            zone: ZONE_KEYS.iter().find_map(|key| node.label(key)).cloned(),
            closed: node.get_unavailable_reason(),
            cpu: percent(Resource::Cpu),
            memory: percent(Resource::Memory),
            pods: requests.pods,
        }
    }
}

fn count_duplicates(scheduler: &SchedulerSimulator, schedulable_count: usize) -> usize {
    let snapshot = scheduler.overlay.index;
    let mut nodes_by_workload: HashMap<_, Vec<NodeId>> = HashMap::default();
    for pod in snapshot.pod_ids() {
        if let (Some(workload), Some(node)) =
            (&snapshot.pod(pod).template.workload, scheduler.overlay.get_final_node(pod))
        {
            nodes_by_workload.entry(workload).or_default().push(node);
        }
    }
    let excess = |mut nodes: Vec<NodeId>| {
        let share = nodes.len().div_ceil(schedulable_count.max(1));
        nodes.sort_unstable();
        nodes.chunk_by(PartialEq::eq).map(|same| same.len().saturating_sub(share)).sum::<usize>()
    };
    nodes_by_workload.into_values().map(excess).sum()
}

fn sum_excess_skew(scheduler: &SchedulerSimulator) -> i64 {
    let (snapshot, mut templates, mut seen) = (scheduler.overlay.index, HashSet::default(), HashSet::default());
    let mut sum = 0;
    for id in snapshot
        .pod_ids()
        .filter(|&pod| scheduler.overlay.get_final_node(pod).is_some() && templates.insert(&snapshot.pod(pod).template))
    {
        let namespace = &snapshot.pod(id).key.namespace;
        for spread in scheduler
            .get_spread_constraints(id)
            .iter()
            .filter(|&spread| seen.insert((namespace, TopologySpreadConstraint::clone(spread))))
        {
            sum += (scheduler.build_spread_state(spread, id, &scheduler.cache.ready).skew() - spread.max_skew).max(0);
        }
    }
    sum
}
