//! The cluster's objects: one ordered store for each kind, updated by apply, remove and relist.

use crate::{
    CsiDriver, CsiNode, CsiStorageCapacity, Deployment, DeviceClass, DeviceTaintRule, InternedString, Job, Labels,
    NamespacedName, NetworkPolicy, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodDisruptionBudget,
    ReplicaController, Resource, ResourceClaim, ResourceClaimTemplate, ResourceQuota, ResourceSlice, Resources,
    Seconds, Service, StorageClass, Workload,
};
use std::{borrow::Borrow, cmp::Ordering, collections::BTreeMap, sync::Arc};

/// An object with a namespace and name.
pub trait Keyed {
    /// Returns the object's key in its [`Store`].
    fn key(&self) -> &NamespacedName;
}

macro_rules! impl_keyed {
    ($($type:ty),*) => {$(
        impl Keyed for $type {
            fn key(&self) -> &NamespacedName {
                &self.key
            }
        }
    )*};
}

impl_keyed!(
    Node,
    Pod,
    Namespace,
    PriorityClass,
    PodDisruptionBudget,
    PersistentVolumeClaim,
    PersistentVolume,
    CsiNode,
    Service,
    ReplicaController,
    Job,
    Deployment,
    NetworkPolicy,
    ResourceQuota,
    StorageClass,
    CsiDriver,
    CsiStorageCapacity,
    DeviceClass,
    DeviceTaintRule,
    ResourceSlice,
    ResourceClaim,
    ResourceClaimTemplate,
    Usage
);

/// A Namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    /// The cluster-scoped name.
    pub key: NamespacedName,
    /// `metadata.labels`.
    pub labels: Labels,
}

/// A PriorityClass.
#[derive(Clone, Debug, PartialEq)]
pub struct PriorityClass {
    /// The cluster-scoped name.
    pub key: NamespacedName,
    /// The priority of pods in this class.
    pub value: i32,
}

/// The measured resource usage of a node or a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Usage {
    /// The key of the node or pod.
    pub key: NamespacedName,
    /// `None` if the measurement is invalid.
    pub used: Option<Resources>,
    /// The time of the measurement.
    pub measured: Option<Seconds>,
}

/// Orders an object by its own key, so that the key is stored once.
#[derive(Clone, Debug)]
struct ByKey<T>(Arc<T>);

impl<T: Keyed> Borrow<NamespacedName> for ByKey<T> {
    fn borrow(&self) -> &NamespacedName {
        self.0.key()
    }
}

impl<T: Keyed> Ord for ByKey<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.key().cmp(other.0.key())
    }
}

impl<T: Keyed> PartialOrd for ByKey<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Keyed> PartialEq for ByKey<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.key() == other.0.key()
    }
}

impl<T: Keyed> Eq for ByKey<T> {}

/// The objects of one kind, in key order. A relist overwrites them in place and then removes those that it did not
/// list, so there is never a second copy.
#[derive(Clone, Debug)]
pub struct Store<T> {
    /// Each object, and whether it was applied since the last relist began.
    objects: BTreeMap<ByKey<T>, bool>,
    has_synced: bool,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), has_synced: false }
    }
}

impl<T: Keyed> Store<T> {
    /// Returns the object with `key`.
    pub fn get(&self, key: &NamespacedName) -> Option<&Arc<T>> {
        self.objects.get_key_value(key).map(|(object, _)| &object.0)
    }

    /// Returns all objects, in key order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<T>> {
        self.objects.keys().map(|object| &object.0)
    }

    /// Returns the objects in `namespace`, in name order.
    pub fn in_namespace<'a>(&'a self, namespace: &InternedString) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        self.with_name_prefix(namespace, "")
    }

    /// Returns the objects in `namespace` whose names start with `prefix`, in name order.
    pub fn with_name_prefix<'a>(
        &'a self,
        namespace: &InternedString,
        prefix: &str,
    ) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        let first = NamespacedName::new(namespace, prefix);
        let objects = self.objects.range::<NamespacedName, _>(&first..).map(|(object, _)| &object.0);
        objects.take_while(move |object| {
            object.key().namespace == first.namespace && object.key().name.starts_with(&*first.name)
        })
    }

    /// Whether this kind could be read. If not, an empty store does not imply that no objects exist.
    pub fn has_synced(&self) -> bool {
        self.has_synced
    }

    fn apply(&mut self, object: Arc<T>) {
        self.has_synced = true;
        if self.objects.insert(ByKey(object.clone()), true).is_some() {
            // `insert` keeps the existing key, which holds the old object.
            self.objects.remove(object.key());
            self.objects.insert(ByKey(object), true);
        }
    }
}

macro_rules! define_kinds {
    ($($kind:ident => $store:ident: $type:ty,)*) => {
        /// The kinds of object in the model, with their Kubernetes names.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Kind {
            $(#[doc = concat!("The `", stringify!($kind), "` kind.")] $kind,)*
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            /// Returns the value of an object's `kind` field.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => stringify!($kind),)* }
            }
        }

        /// An object of any [`Kind`].
        #[derive(Clone, Debug, PartialEq)]
        pub enum Object {
            $(#[doc = concat!("An object of kind `", stringify!($kind), "`.")] $kind(Arc<$type>),)*
        }

        impl Keyed for Object {
            fn key(&self) -> &NamespacedName {
                match self { $(Self::$kind(object) => object.key(),)* }
            }
        }

        /// One [`Store`] for each [`Kind`].
        #[derive(Clone, Debug, Default)]
        pub struct Cluster {
            $(#[doc = concat!("The objects of kind `", stringify!($kind), "`.")] pub $store: Store<$type>,)*
            /// The API server's minor version, if known: the `x` of 1.x.
            pub minor_version: Option<u32>,
            /// The kinds that could not be read. Any other kind without objects is taken to have none.
            pub unreadable_kinds: Vec<Kind>,
            /// Whether RBAC denies patching pods.
            pub is_patch_denied: bool,
            /// Whether nomination cannot be used, although the policy may ask for it.
            pub is_nomination_unavailable: bool,
            /// The node groups of Cluster Autoscaler that have a minimum size.
            pub node_groups: Vec<crate::NodeGroup>,
            /// Whether the pods come from a snapshot of format 1, which omits what Pod Security admission reads.
            pub lacks_security_contexts: bool,
        }

        impl Cluster {
            /// Inserts `object`, or replaces the object with the same kind and key.
            pub fn apply(&mut self, object: Object) {
                match object { $(Object::$kind(object) => self.$store.apply(object),)* }
            }

            /// Returns the object of `kind` with `key`.
            pub fn get(&self, kind: Kind, key: &NamespacedName) -> Option<Object> {
                match kind { $(Kind::$kind => self.$store.get(key).cloned().map(Object::$kind),)* }
            }

            /// Whether `kind` could be read.
            pub fn has_synced(&self, kind: Kind) -> bool {
                match kind { $(Kind::$kind => self.$store.has_synced(),)* }
            }

            /// Removes the object of `kind` with `key`, if there is one.
            pub fn remove(&mut self, kind: Kind, key: &NamespacedName) {
                match kind { $(Kind::$kind => drop(self.$store.objects.remove(key)),)* }
            }

            /// Marks every object of `kind` as stale until it is applied again.
            pub fn begin_relist(&mut self, kind: Kind) {
                match kind { $(Kind::$kind => self.$store.objects.values_mut().for_each(|seen| *seen = false),)* }
            }

            /// Removes the objects that were not applied since [`Cluster::begin_relist`], and marks `kind` as synced.
            pub fn end_relist(&mut self, kind: Kind) {
                match kind { $(Kind::$kind => {
                    self.$store.objects.retain(|_, seen| *seen);
                    self.$store.has_synced = true;
                })* }
            }

            /// Removes all objects of a `kind` that can no longer be read, and marks it as not synced.
            pub fn clear(&mut self, kind: Kind) {
                match kind { $(Kind::$kind => self.$store = Store::default(),)* }
            }
        }
    };
}

define_kinds! {
    Pod => pods: Pod,
    Node => nodes: Node,
    Namespace => namespaces: Namespace,
    PriorityClass => priority_classes: PriorityClass,
    PodDisruptionBudget => pdbs: PodDisruptionBudget,
    PersistentVolumeClaim => claims: PersistentVolumeClaim,
    PersistentVolume => volumes: PersistentVolume,
    CSINode => csi_nodes: CsiNode,
    Service => services: Service,
    ReplicaSet => replica_sets: ReplicaController,
    StatefulSet => stateful_sets: ReplicaController,
    ReplicationController => replication_controllers: ReplicaController,
    Job => jobs: Job,
    Deployment => deployments: Deployment,
    NetworkPolicy => network_policies: NetworkPolicy,
    ResourceQuota => quotas: ResourceQuota,
    StorageClass => storage_classes: StorageClass,
    CSIDriver => csi_drivers: CsiDriver,
    CSIStorageCapacity => storage_capacities: CsiStorageCapacity,
    DeviceClass => device_classes: DeviceClass,
    DeviceTaintRule => device_taint_rules: DeviceTaintRule,
    ResourceSlice => resource_slices: ResourceSlice,
    ResourceClaim => resource_claims: ResourceClaim,
    ResourceClaimTemplate => resource_claim_templates: ResourceClaimTemplate,
    NodeMetrics => node_usage: Usage,
    PodMetrics => pod_usage: Usage,
}

impl Kind {
    /// Returns the value of an object's `apiVersion` field.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::PriorityClass => "scheduling.k8s.io/v1",
            Self::PodDisruptionBudget => "policy/v1",
            Self::CSINode | Self::StorageClass | Self::CSIDriver | Self::CSIStorageCapacity => "storage.k8s.io/v1",
            Self::DeviceClass
            | Self::DeviceTaintRule
            | Self::ResourceSlice
            | Self::ResourceClaim
            | Self::ResourceClaimTemplate => "resource.k8s.io/v1",
            Self::ReplicaSet | Self::StatefulSet | Self::Deployment => "apps/v1",
            Self::NetworkPolicy => "networking.k8s.io/v1",
            Self::Job => "batch/v1",
            Self::NodeMetrics | Self::PodMetrics => "metrics.k8s.io/v1beta1",
            _ => "v1",
        }
    }

    /// Returns the resource name in URLs and RBAC rules.
    pub fn resource(self) -> String {
        let name = self.name().trim_end_matches("Metrics").to_lowercase();
        match name.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None => format!("{name}{}", if name.ends_with('s') { "es" } else { "s" }),
        }
    }

    /// Returns the URL path that lists the kind across all namespaces.
    pub fn path(self) -> String {
        let root = if self.api_version() == "v1" { "api" } else { "apis" };
        format!("/{root}/{}/{}", self.api_version(), self.resource())
    }

    /// Whether objects of this kind have a namespace.
    pub fn is_namespaced(self) -> bool {
        use Kind::*;
        !matches!(
            self,
            Node | Namespace
                | PriorityClass
                | PersistentVolume
                | CSINode
                | NodeMetrics
                | StorageClass
                | CSIDriver
                | DeviceClass
                | DeviceTaintRule
                | ResourceSlice
        )
    }
}

impl Cluster {
    /// Returns the store for the owner kind `kind`, or `None` if that is not a [`ReplicaController`].
    fn get_replica_controllers(&self, kind: &str) -> Option<&Store<ReplicaController>> {
        match kind {
            "ReplicaSet" => Some(&self.replica_sets),
            "StatefulSet" => Some(&self.stateful_sets),
            "ReplicationController" => Some(&self.replication_controllers),
            _ => None,
        }
    }

    /// Returns the `minReadySeconds` of the pod's controller, or a conservative default if that kind is unreadable.
    pub fn get_min_ready_seconds(&self, pod: &Pod) -> u32 {
        const FALLBACK_SECONDS: u32 = 30;
        match self.get_controller_store(pod) {
            Some(store) if !store.has_synced() => FALLBACK_SECONDS,
            _ => self.find_controller(pod).map_or(0, |owner| owner.min_ready_seconds),
        }
    }

    /// Returns the store for the pod's controller, if that is a built-in [`ReplicaController`].
    pub fn get_controller_store(&self, pod: &Pod) -> Option<&Store<ReplicaController>> {
        self.get_replica_controllers(&pod.template.owners.first().filter(|owner| !owner.is_foreign)?.kind)
    }

    /// Returns the ReplicaSet, StatefulSet or ReplicationController that controls `pod`.
    pub fn find_controller(&self, pod: &Pod) -> Option<&ReplicaController> {
        let store = self.get_controller_store(pod).filter(|store| store.has_synced())?;
        store.get(&NamespacedName::new(&pod.key.namespace, &pod.template.owners.first()?.name)).map(|owner| &**owner)
    }

    /// Returns the DeviceClass that provides an extended resource.
    pub fn find_backing_class(&self, resource: &Resource) -> Option<&DeviceClass> {
        let Resource::Other(name) = resource else { return None };
        let implied_class = name.strip_prefix("deviceclass.resource.kubernetes.io/");
        let mut classes = self.device_classes.iter().map(|class| &**class);
        classes.find(|class| class.extended_resource.as_ref() == Some(name) || implied_class == Some(&class.key.name))
    }

    /// Whether any of `kinds` could not be read.
    pub fn is_any_unreadable(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|kind| self.unreadable_kinds.contains(kind))
    }

    /// Returns how many pods a workload should have: 0 if it was deleted, and None if its controllers are unreadable.
    pub fn get_desired_replicas(&self, workload: &Workload) -> Option<u32> {
        let kind =
            if workload.kind == "Deployment" || workload.kind == "Rollout" { "ReplicaSet" } else { &workload.kind };
        let store = self.get_replica_controllers(kind).filter(|store| store.has_synced())?;
        let controllers = store.with_name_prefix(&workload.namespace, &workload.name);
        Some(
            controllers
                .filter(|owner| owner.workload == *workload)
                .map(|owner| owner.replicas)
                .fold(0, u32::saturating_add),
        )
    }

    /// Returns the pods of a workload, including finished and terminating ones. It scans the namespace.
    pub fn list_workload_pods<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.pods.in_namespace(&workload.namespace).filter(move |pod| pod.template.workload.as_ref() == Some(workload))
    }

    /// Returns the pods that are released for a surge.
    pub fn list_released_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.surge().is_some())
    }

    /// Returns the Job that controls `pod`.
    pub fn find_job(&self, pod: &Pod) -> Option<&Job> {
        let owner = pod.template.owners.first().filter(|owner| owner.kind == "Job")?;
        self.jobs.get(&NamespacedName::new(&pod.key.namespace, &owner.name)).map(|job| &**job)
    }
}

impl Extend<Object> for Cluster {
    fn extend<I: IntoIterator<Item = Object>>(&mut self, objects: I) {
        for object in objects {
            self.apply(object);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_priority_class(name: &str, value: i32) -> Object {
        Object::PriorityClass(Arc::new(PriorityClass { key: NamespacedName::cluster_scoped(name), value }))
    }

    #[test]
    fn relist_updates_listed_objects_and_removes_the_others() {
        let mut cluster = Cluster::default();
        cluster.extend([build_priority_class("deleted", 1), build_priority_class("updated", 2)]);

        cluster.begin_relist(Kind::PriorityClass);
        cluster.extend([build_priority_class("new", 4), build_priority_class("updated", 3)]);
        cluster.end_relist(Kind::PriorityClass);

        let objects: Vec<_> = cluster.priority_classes.iter().map(|class| (&*class.key.name, class.value)).collect();
        assert_eq!(objects, [("new", 4), ("updated", 3)]);
    }
}
