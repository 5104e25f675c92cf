//! PersistentVolumeClaims, PersistentVolumes, StorageClasses and the CSI objects.

use super::field::Text;
use super::{
    meta::{LabelSelector, ObjectMeta, OpaqueMessage, Quantity, ResourceList},
    rules::NodeSelector,
};

wire! {
    struct PersistentVolumeClaim {
        1 => metadata: ObjectMeta,
        2 => spec: PersistentVolumeClaimSpec,
        3 => status: PersistentVolumeClaimStatus,
    }

    struct PersistentVolumeClaimStatus {
        1 => phase: Text,
    }

    struct VolumeResourceRequirements {
        2 => requests: ResourceList,
    }

    struct PersistentVolumeClaimSpec {
        1 => access_modes: Vec<Text>,
        2 => resources: VolumeResourceRequirements,
        3 => volume_name: Text,
        5 => storage_class_name: Option<Text>,
    }

    struct PersistentVolume {
        1 => metadata: ObjectMeta,
        2 => spec: PersistentVolumeSpec,
    }

    struct PersistentVolumeSpec {
        2 => #[serde(flatten)] source: PersistentVolumeSource,
        9 => node_affinity: VolumeNodeAffinity,
    }

    struct PersistentVolumeSource {
        1 => gce_persistent_disk: Option<OpaqueMessage>,
        2 => aws_elastic_block_store: Option<OpaqueMessage>,
        8 => cinder: Option<OpaqueMessage>,
        16 => azure_disk: Option<OpaqueMessage>,
        22 => csi: Option<CsiPersistentVolumeSource>,
    }

    struct CsiPersistentVolumeSource {
        1 => driver: Text,
    }

    struct VolumeNodeAffinity {
        1 => required: Option<NodeSelector>,
    }

    struct CsiNode {
        1 => metadata: ObjectMeta,
        2 => spec: CsiNodeSpec,
    }

    struct CsiNodeSpec {
        1 => drivers: Vec<CsiNodeDriver>,
    }

    struct CsiNodeDriver {
        1 => name: Text,
        3 => topology_keys: Vec<Text>,
        4 => allocatable: VolumeNodeResources,
    }

    struct VolumeNodeResources {
        1 => count: Option<i32>,
    }

    struct StorageClass {
        1 => metadata: ObjectMeta,
        2 => provisioner: Text,
        7 => volume_binding_mode: Text,
        8 => allowed_topologies: Vec<TopologySelectorTerm>,
    }

    struct TopologySelectorTerm {
        1 => match_label_expressions: Vec<TopologySelectorLabelRequirement>,
    }

    struct TopologySelectorLabelRequirement {
        1 => key: Text,
        2 => values: Vec<Text>,
    }

    struct CsiDriver {
        1 => metadata: ObjectMeta,
        2 => spec: CsiDriverSpec,
    }

    struct CsiDriverSpec {
        4 => storage_capacity: bool,
    }

    struct CsiStorageCapacity {
        1 => metadata: ObjectMeta,
        2 => node_topology: Option<LabelSelector>,
        3 => storage_class_name: Text,
        4 => capacity: Option<Quantity>,
        5 => maximum_volume_size: Option<Quantity>,
    }
}
