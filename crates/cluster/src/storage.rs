use crate::{InternedString, NamespacedName, NodeTerm, Seconds, Selector};

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq)]
pub struct PersistentVolumeClaim {
    /// The namespace and name.
    pub key: NamespacedName,
    /// The name of the StorageClass.
    pub storage_class: Option<InternedString>,
    /// The bound PersistentVolume.
    pub volume: Option<NamespacedName>,
    /// Whether the access mode is ReadWriteOncePod.
    pub single_pod: bool,
    /// Whether the access mode is ReadWriteOnce, with no mode that allows several nodes.
    pub single_node: bool,
    /// Whether `metadata.deletionTimestamp` is set.
    pub being_deleted: bool,
    /// Whether `status.phase` is Lost.
    pub is_lost: bool,
}

/// A PersistentVolume.
#[derive(Clone, Debug, PartialEq)]
pub struct PersistentVolume {
    /// The cluster-scoped name.
    pub key: NamespacedName,
    /// The required node affinity: a node must match one of the terms to mount the volume.
    pub node_terms: Option<Box<[NodeTerm]>>,
    /// The zone and region labels, each with the values that it lists.
    pub topology_labels: Box<[(InternedString, Box<[InternedString]>)]>,
    /// The CSI driver that attaches the volume.
    pub driver: Option<InternedString>,
}

/// A CSINode: the CSI drivers of one node.
#[derive(Clone, Debug, PartialEq)]
pub struct CsiNode {
    /// The node's name.
    pub key: NamespacedName,
    /// `spec.drivers`.
    pub drivers: Box<[CsiNodeDriver]>,
}

impl CsiNode {
    /// Returns the driver with `name`, if the node runs it.
    pub fn find_driver(&self, name: &InternedString) -> Option<&CsiNodeDriver> {
        self.drivers.iter().find(|driver| driver.name == *name)
    }
}

/// A CSI driver on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct CsiNodeDriver {
    /// The driver's name.
    pub name: InternedString,
    /// The maximum number of volumes that it can attach.
    pub attach_limit: Option<usize>,
    /// Whether it has `topologyKeys`, so that its volumes may be accessible from only some nodes.
    pub has_topology: bool,
}

/// A generic ephemeral volume of a pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EphemeralVolume {
    /// The name of the StorageClass, or `None` for the default one.
    pub storage_class: Option<InternedString>,
    /// The requested size in bytes.
    pub size: i64,
}

/// A StorageClass.
#[derive(Clone, Debug, PartialEq)]
pub struct StorageClass {
    /// The cluster-scoped name.
    pub key: NamespacedName,
    /// The CSI driver or other provisioner. None if volumes must be created by hand.
    pub provisioner: Option<InternedString>,
    /// Whether `volumeBindingMode` is `WaitForFirstConsumer`.
    pub waits_for_consumer: bool,
    /// `allowedTopologies`. A node must match one, unless there are none.
    pub allowed_topologies: Box<[NodeTerm]>,
    /// The creation time, if it is annotated as a default class. The newest of those applies.
    pub default_since: Option<Seconds>,
}

/// A CSIDriver.
#[derive(Clone, Debug, PartialEq)]
pub struct CsiDriver {
    /// The cluster-scoped name.
    pub key: NamespacedName,
    /// `spec.storageCapacity`.
    pub tracks_capacity: bool,
}

/// A CSIStorageCapacity.
#[derive(Clone, Debug, PartialEq)]
pub struct CsiStorageCapacity {
    /// The namespace and name.
    pub key: NamespacedName,
    /// The name of the StorageClass.
    pub storage_class: InternedString,
    /// The nodes that can access the storage.
    pub nodes: Selector,
    /// The size in bytes of the largest volume that can be created.
    pub max_volume_size: i64,
}
