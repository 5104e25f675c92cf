//! What the cluster shows of a released pod's ReplicaSet.

use cluster::{Cluster, InternedString, NamespacedName, Pod, ReplicaController, Surge};
use std::sync::Arc;

/// The API server keeps this much of a `generateName`.
const MAX_NAME_PREFIX_LENGTH: usize = 58;

/// Returns the active pods of a Deployment's ReplicaSet.
pub(super) fn list_owned_pods<'c>(
    cluster: &'c Cluster,
    namespace: &InternedString,
    deployment: &str,
    replica_set: &str,
) -> impl Iterator<Item = &'c Arc<Pod>> {
    let pods =
        cluster.pods.with_name_prefix(namespace, &deployment[..deployment.floor_char_boundary(MAX_NAME_PREFIX_LENGTH)]);
    pods.filter(move |pod| {
        let owner = pod.template.owners.first();
        pod.is_active() && pod.surge().is_none() && owner.is_some_and(|owner| owner.name == replica_set)
    })
}

pub(super) struct Replicas<'c> {
    /// None if it is deleted or unreadable.
    pub(super) replica_set: Option<&'c ReplicaController>,
    pub(super) desired_count: u32,
    pub(super) pods: Vec<&'c Arc<Pod>>,
    /// How many pods the ReplicaSet has once the replacement exists.
    complete_count: usize,
}

impl<'c> Replicas<'c> {
    pub(super) fn new(cluster: &'c Cluster, released: &Pod, surge: &Surge) -> Self {
        let (namespace, name) = (&released.key.namespace, surge.get_replica_set_name());
        let replica_set = cluster.replica_sets.get(&NamespacedName::new(namespace, &name)).map(|owner| &**owner);
        let desired_count = match replica_set {
            Some(owner) => owner.replicas,
            None if cluster.replica_sets.has_synced() => 0,
            None => surge.replicas,
        };
        let pods = list_owned_pods(cluster, namespace, &surge.deployment, &name).collect();
        Self { replica_set, desired_count, pods, complete_count: surge.replicas as usize }
    }

    /// Returns the newest pod, once the ReplicaSet is complete. Timestamps have whole seconds, so `get_rank` breaks ties.
    pub(super) fn find_replacement<R: Ord>(&self, get_rank: impl Fn(&Pod) -> R) -> Option<&'c Arc<Pod>> {
        let newest = self.pods.iter().copied().max_by_key(|pod| (pod.created, get_rank(pod)));
        newest.filter(|_| self.pods.len() >= self.complete_count)
    }
}
