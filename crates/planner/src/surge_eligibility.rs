//! Whether a pod can safely run beside its replacement, without its `pod-template-hash` label.

use crate::surge_obstacle::SurgeObstacle;
use cluster::{
    Cluster, DeploymentState, InternedString, Kind, NamespacedName, POD_TEMPLATE_HASH, Pod, ReleasedLabels, Selector,
    replacement::list_quota_counts,
};
use foldhash::HashMap;

/// The selectors whose result a release can change.
pub(crate) struct SurgeEligibility<'c> {
    cluster: &'c Cluster,
    /// The key None holds those that apply to every namespace.
    selectors_by_namespace: HashMap<Option<&'c InternedString>, Vec<(Kind, &'c NamespacedName, &'c Selector)>>,
}

impl<'c> SurgeEligibility<'c> {
    pub(crate) fn new(cluster: &'c Cluster) -> Self {
        let mut selectors_by_namespace: HashMap<_, Vec<_>> = HashMap::default();
        let mut add = |kind, key: &'c NamespacedName, selector: &'c Selector, is_local: bool| {
            if selector.has_key(&POD_TEMPLATE_HASH) != adopts_pods(kind) {
                let namespace = is_local.then_some(&key.namespace);
                selectors_by_namespace.entry(namespace).or_default().push((kind, key, selector));
            }
        };
        for service in cluster.services.iter() {
            add(Kind::Service, &service.key, &service.selector, true);
        }
        for pdb in cluster.pdbs.iter() {
            add(Kind::PodDisruptionBudget, &pdb.key, &pdb.selector, true);
        }
        for policy in cluster.network_policies.iter() {
            for (selectors, is_local) in [(&policy.local_selectors, true), (&policy.cross_namespace_selectors, false)] {
                for selector in selectors {
                    add(Kind::NetworkPolicy, &policy.key, selector, is_local);
                }
            }
        }
        for (kind, store) in
            [(Kind::ReplicaSet, &cluster.replica_sets), (Kind::ReplicationController, &cluster.replication_controllers)]
        {
            for controller in store.iter() {
                add(kind, &controller.key, &controller.selector, true);
            }
        }
        Self { cluster, selectors_by_namespace }
    }

    pub(crate) fn check_pod(&self, pod: &Pod) -> Result<(), SurgeObstacle> {
        self.check_owners(pod)?;
        for key in pod.claims().iter().map(|name| NamespacedName::new(&pod.key.namespace, name)) {
            if self.cluster.claims.get(&key).is_none_or(|claim| claim.single_node || claim.single_pod) {
                return Err(SurgeObstacle::Claim(key));
            }
        }
        if pod.template.flags.opaque_volume {
            return Err(SurgeObstacle::OpaqueVolume);
        }
        if let Some((quota, _, entry)) = list_quota_counts(self.cluster, pod).find(|&(_, count, _)| count < 1) {
            return Err(SurgeObstacle::Quota(quota.key.clone(), entry.name.clone()));
        }
        let namespaces = [Some(&pod.key.namespace), None];
        let mut selectors =
            namespaces.iter().filter_map(|namespace| self.selectors_by_namespace.get(namespace)).flatten();
        let affected = selectors.find(|(kind, key, selector)| {
            let is_owner = *kind == Kind::ReplicaSet && pod.template.owners.iter().any(|owner| owner.name == *key.name);
            !is_owner && selector.matches(&ReleasedLabels(pod)) != (!adopts_pods(*kind) && selector.matches(pod))
        });
        affected.map_or(Ok(()), |&(kind, key, _)| Err(SurgeObstacle::Selector(kind, key.clone())))
    }

    fn check_owners(&self, pod: &Pod) -> Result<(), SurgeObstacle> {
        let (cluster, template) = (self.cluster, &pod.template);
        let (Some(workload), [owner]) = (&template.workload, &*template.owners) else {
            return Err(SurgeObstacle::NoDeployment);
        };
        if workload.kind != "Deployment" || owner.kind != "ReplicaSet" {
            return Err(SurgeObstacle::NoDeployment);
        } else if cluster.is_patch_denied || cluster.is_any_unreadable(&policy::SURGE_KINDS) {
            return Err(SurgeObstacle::PermissionDenied);
        }
        let deployment = cluster.deployments.get(&NamespacedName::new(&workload.namespace, &workload.name));
        let replica_set = cluster.replica_sets.get(&NamespacedName::new(&workload.namespace, &owner.name));
        // The Deployment's status lags behind its ReplicaSets.
        let has_other_revision = replica_set.is_some_and(|replica_set| {
            replica_set.replicas == 0 || cluster.get_desired_replicas(workload) != Some(replica_set.replicas)
        });
        match deployment.ok_or(SurgeObstacle::DeploymentUnknown)?.state {
            DeploymentState::AllowsSurge if has_other_revision => {
                Err(SurgeObstacle::Deployment(DeploymentState::RollingOut))
            }
            DeploymentState::AllowsSurge => Ok(()),
            state => Err(SurgeObstacle::Deployment(state)),
        }
    }
}

/// These adopt any matching pod that has no controller, and may then delete it as surplus.
fn adopts_pods(kind: Kind) -> bool {
    matches!(kind, Kind::ReplicaSet | Kind::ReplicationController)
}
