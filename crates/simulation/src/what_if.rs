//! Changes to the nodes, made before the first cycle.

use crate::simulated_cluster::SimulatedCluster;
use cluster::{Cluster, Effect, HOSTNAME, Kind, NamespacedName, Node, Object, Pod, Taint};
use planner::Input;
use std::sync::Arc;

/// A change to one node.
#[derive(Clone)]
pub enum WhatIf {
    /// Copies of a node, with its DaemonSet pods and without a cordon.
    Add {
        /// The name of the node to copy.
        like: String,
        /// How many copies.
        count: u32,
    },
    /// Deletes the named node.
    Remove(String),
    /// Taints the named node.
    Taint(String, Taint),
}

impl WhatIf {
    /// The cluster after the changes, once the scheduler has placed the pods that they left without a node.
    /// The error is the name of a node that the cluster lacks.
    pub fn apply(changes: &[Self], input: Input, seed: u64) -> Result<Cluster, String> {
        let mut simulated = SimulatedCluster::new(input, seed);
        for change in changes {
            let (Self::Add { like: name, .. } | Self::Remove(name) | Self::Taint(name, _)) = change;
            let node = Node::clone(simulated.cluster.nodes.get(&NamespacedName::cluster_scoped(name)).ok_or(name)?);
            let pods: Vec<_> =
                simulated.cluster.pods.iter().filter(|pod| pod.node.as_ref() == Some(&node.name)).cloned().collect();
            match change {
                Self::Add { count, .. } => add_copies(&mut simulated.cluster, &node, &pods, *count),
                Self::Remove(_) => {
                    simulated.cluster.remove(Kind::Node, &node.key);
                    pods.iter().for_each(|pod| delete_pod(&mut simulated, pod));
                }
                Self::Taint(_, taint) => {
                    let taints = node.taints.iter().chain([taint]).cloned().collect();
                    simulated.cluster.apply(Object::Node(Arc::new(Node { taints, ..node })));
                    let is_evicted = |pod: &&Arc<Pod>| {
                        taint.effect == Effect::NoExecute && !pod.template.tolerations.tolerate(taint)
                    };
                    pods.iter().filter(is_evicted).for_each(|pod| delete_pod(&mut simulated, pod));
                }
            }
        }
        simulated.schedule_pending_pods();
        Ok(simulated.cluster)
    }
}

fn delete_pod(simulated: &mut SimulatedCluster, pod: &Pod) {
    if pod.will_be_replaced() && !pod.is_daemon_set_or_static() {
        simulated.recreate_pod(pod, None)
    } else {
        simulated.cluster.remove(Kind::Pod, &pod.key)
    }
}

fn add_copies(cluster: &mut Cluster, model: &Node, pods: &[Arc<Pod>], count: u32) {
    let names = (1..).map(|number| format!("{}-new-{number}", model.name));
    let names: Vec<_> = names
        .filter(|name| cluster.nodes.get(&NamespacedName::cluster_scoped(name)).is_none())
        .take(count as usize)
        .collect();
    for name in names {
        let labels = model.labels.iter().map(|(key, value)| (&**key, if *key == *HOSTNAME { &name } else { &**value }));
        let taints =
            model.taints.iter().filter(|taint| !taint.key.starts_with("node.kubernetes.io/")).cloned().collect();
        cluster.apply(Object::Node(Arc::new(Node {
            key: NamespacedName::cluster_scoped(&name),
            name: (*name).into(),
            labels: labels.collect(),
            taints,
            managed_taint: None,
            images: Box::default(),
            ready: true,
            cordoned: false,
            ..model.clone()
        })));
        for pod in pods.iter().filter(|pod| pod.is_daemon_set_or_static() && pod.is_active()) {
            let key = NamespacedName::new(&pod.key.namespace, &format!("{}-{name}", pod.key.name));
            cluster.apply(Object::Pod(Arc::new(Pod {
                key,
                uid: Box::default(),
                node: Some((*name).into()),
                ..Pod::clone(pod)
            })));
        }
    }
}
