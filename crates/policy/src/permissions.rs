//! The API access that a policy needs. The controller watches these kinds, and the Helm chart grants these permissions.

use crate::{
    args::{Protection, UsageSource},
    file::Policy,
    plugin::StrategyConfig,
};
use cluster::{Cluster, Kind};
use std::collections::{BTreeMap, BTreeSet};

/// The namespace and name of the ConfigMap in which Cluster Autoscaler publishes its node groups.
pub const AUTOSCALER_STATUS: (&str, &str) = ("kube-system", "cluster-autoscaler-status");

/// The kinds that every policy requires.
pub const CORE_KINDS: [Kind; 4] = [Kind::Pod, Kind::Node, Kind::Namespace, Kind::PodDisruptionBudget];

/// The kinds that only the scheduling prediction reads.
const PREDICTION_KINDS: [Kind; 7] = [
    Kind::PersistentVolumeClaim,
    Kind::PersistentVolume,
    Kind::CSINode,
    Kind::Service,
    Kind::Job,
    Kind::ResourceQuota,
    Kind::PriorityClass,
];

/// The kinds that a prediction reads for generic ephemeral volumes.
const PROVISIONING_KINDS: [Kind; 3] = [Kind::StorageClass, Kind::CSIDriver, Kind::CSIStorageCapacity];

/// The kinds that a prediction reads for devices.
const DEVICE_KINDS: [Kind; 5] =
    [Kind::DeviceClass, Kind::ResourceSlice, Kind::ResourceClaim, Kind::ResourceClaimTemplate, Kind::DeviceTaintRule];

/// The kinds without which a surge is not known to be safe.
pub const SURGE_KINDS: [Kind; 4] = [Kind::Deployment, Kind::ReplicaSet, Kind::Service, Kind::NetworkPolicy];

/// The kinds that give a workload's replica count and selector.
const REPLICA_CONTROLLER_KINDS: [Kind; 3] = [Kind::ReplicaSet, Kind::StatefulSet, Kind::ReplicationController];

/// Whether a cycle can run without the permission to read a kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// No cycle starts until the kind has been listed.
    Required,
    /// If the kind cannot be listed, a conservative fallback applies.
    Optional,
}

/// One RBAC verb on one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    /// The API group, which is empty for the core group.
    pub api_group: String,
    /// The plural resource name, with its subresource if any, such as `pods/eviction`.
    pub resource: String,
    /// The verb, such as `list`.
    pub verb: String,
    /// The namespace to which the permission is limited, or `None` if it is cluster-wide.
    pub namespace: Option<String>,
    /// The object to which the permission is limited, or `None` for every object.
    pub resource_name: Option<String>,
}

impl Permission {
    /// Creates a cluster-wide permission on every object of `resource`.
    pub fn new(verb: &str, api_group: &str, resource: &str) -> Self {
        let (verb, api_group, resource) = (verb.to_owned(), api_group.to_owned(), resource.to_owned());
        Self { api_group, resource, verb, namespace: None, resource_name: None }
    }

    /// Limits the permission to the object `namespace/name`.
    pub fn limit_to_object(self, namespace: &str, name: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), resource_name: Some(name.to_owned()), ..self }
    }

    fn for_kind(verb: &str, kind: Kind) -> Self {
        let api_group = kind.api_version().split_once('/').map_or("", |(group, _)| group);
        Self::new(verb, api_group, &kind.resource())
    }
}

fn list_kinds_for_pods(cluster: &Cluster) -> impl Iterator<Item = Kind> {
    let (mut has_ephemeral_volumes, mut has_claims, mut extended_resources) = (false, false, BTreeSet::new());
    let mut last_template = None;
    for template in cluster.pods.iter().map(|pod| &pod.template) {
        if last_template.replace(template) != Some(template) {
            has_ephemeral_volumes |= !template.ephemeral_volumes.is_empty();
            has_claims |= !template.resource_claims.is_empty();
            extended_resources.extend(
                template.requests.iter().map(|(resource, _)| resource).filter(|resource| resource.name().contains('/')),
            );
        }
    }
    let needs_devices =
        has_claims || extended_resources.iter().any(|resource| cluster.find_backing_class(resource).is_some());
    (PROVISIONING_KINDS.into_iter().filter(move |_| has_ephemeral_volumes))
        .chain(DEVICE_KINDS.into_iter().filter(move |_| needs_devices))
        .chain((!extended_resources.is_empty()).then_some(Kind::DeviceClass))
}

impl Policy {
    /// Whether some move is predicted, or is checked as a surge is.
    fn predicts(&self) -> bool {
        self.profiles.iter().any(|profile| profile.landing_check || self.may_surge(profile))
            || self.strategies().any(StrategyConfig::always_predicts)
    }

    /// Returns the kinds that must be listed and watched to run this policy on `cluster`. Some are needed only because of
    /// what the others contain, so the result can grow once those are read.
    pub fn get_watched_kinds(&self, cluster: &Cluster) -> BTreeMap<Kind, Need> {
        let mut kinds = self.get_unconditional_kinds();
        if self.predicts() {
            kinds.extend(list_kinds_for_pods(cluster).map(|kind| (kind, Need::Optional)));
        }
        kinds
    }

    fn get_unconditional_kinds(&self) -> BTreeMap<Kind, Need> {
        let predicts = self.predicts();
        let mut kinds = BTreeMap::from(CORE_KINDS.map(|kind| (kind, Need::Required)));
        if self.profiles.iter().any(|profile| self.may_surge(profile)) {
            kinds.extend(SURGE_KINDS.map(|kind| (kind, Need::Optional)));
        }
        if predicts {
            kinds.extend(PREDICTION_KINDS.map(|kind| (kind, Need::Optional)));
        }
        if predicts || self.enforces_availability() {
            kinds.extend(REPLICA_CONTROLLER_KINDS.map(|kind| (kind, Need::Optional)));
        }
        for evictor in self.profiles.iter().map(|profile| &profile.evictor) {
            if !evictor.priority_threshold.name.is_empty() {
                kinds.insert(Kind::PriorityClass, Need::Required);
            }
            if evictor.protects(Protection::PodsWithPVC) && evictor.protected_storage_classes().len() > 0 {
                kinds.insert(Kind::PersistentVolumeClaim, Need::Required);
            }
        }
        kinds
    }

    /// Returns the RBAC permissions that this policy uses. If `dry_run` (`--dry-run`) is true, writes are omitted.
    ///
    /// The state ConfigMap and the Lease are not included, because flags name them.
    pub fn list_permissions(&self, dry_run: bool) -> BTreeSet<Permission> {
        let mut permissions = BTreeSet::new();
        let conditional_kinds = PROVISIONING_KINDS.into_iter().chain(DEVICE_KINDS).filter(|_| self.predicts());
        for kind in self.get_unconditional_kinds().into_keys().chain(conditional_kinds) {
            permissions.extend(["list", "watch"].map(|verb| Permission::for_kind(verb, kind)));
        }
        let token_secret = self.prometheus.as_ref().and_then(|prometheus| prometheus.token.as_ref());
        for source in self.strategies().filter_map(StrategyConfig::usage_source) {
            match (source, token_secret) {
                (UsageSource::KubernetesMetrics, _) => {
                    permissions
                        .extend([Kind::NodeMetrics, Kind::PodMetrics].map(|kind| Permission::for_kind("list", kind)));
                }
                (UsageSource::Prometheus { .. }, Some(secret)) => {
                    permissions
                        .insert(Permission::new("get", "", "secrets").limit_to_object(&secret.namespace, &secret.name));
                }
                _ => {}
            }
        }
        if !dry_run && self.profiles.iter().any(|profile| !profile.dry_run) {
            permissions.insert(Permission::new("create", "", "pods/eviction"));
            permissions.insert(Permission::new("create", "events.k8s.io", "events"));
        }
        if self.consolidates() {
            permissions.insert(
                Permission::new("get", "", "configmaps").limit_to_object(AUTOSCALER_STATUS.0, AUTOSCALER_STATUS.1),
            );
        }
        if !dry_run && self.nominates_destinations {
            permissions.insert(Permission::new("patch", "", "pods/status"));
        }
        if !dry_run && (self.releases_pods() || self.nominates_destinations) {
            permissions.insert(Permission::for_kind("patch", Kind::Pod));
        }
        if !dry_run && self.taints_nodes() {
            permissions.insert(Permission::for_kind("patch", Kind::Node));
        }
        permissions
    }
}
