//! Converts PersistentVolumeClaims, PersistentVolumes, StorageClasses and the CSI objects.

use super::{
    error::Invalid,
    rules,
    values::{intern_non_empty, parse_quantity},
};
use crate::{
    annotations::DEFAULT_STORAGE_CLASS,
    wire::{pod::PodSpec, rules::NodeSelector, storage as wire},
};
use cluster::{
    CsiDriver, CsiNode, CsiNodeDriver, CsiStorageCapacity, EphemeralVolume, InternedString, NamespacedName, NodeTerm,
    PersistentVolume, PersistentVolumeClaim, REGION_KEYS, Requirement, StorageClass, ZONE_KEYS,
};

/// The CSI driver to which an in-tree volume type is migrated.
struct Migration {
    provisioner: &'static str,
    driver: &'static str,
    /// The driver's node label for the zone.
    zone_key: &'static str,
}

static MIGRATIONS: [Migration; 4] = [
    Migration {
        provisioner: "kubernetes.io/gce-pd",
        driver: "pd.csi.storage.gke.io",
        zone_key: "topology.gke.io/zone",
    },
    Migration {
        provisioner: "kubernetes.io/aws-ebs",
        driver: "ebs.csi.aws.com",
        zone_key: "topology.ebs.csi.aws.com/zone",
    },
    Migration {
        provisioner: "kubernetes.io/cinder",
        driver: "cinder.csi.openstack.org",
        zone_key: "topology.cinder.csi.openstack.org/zone",
    },
    Migration {
        provisioner: "kubernetes.io/azure-disk",
        driver: "disk.csi.azure.com",
        zone_key: "topology.disk.csi.azure.com/zone",
    },
];

pub(super) fn convert_pvc(
    key: NamespacedName,
    wire::PersistentVolumeClaim { metadata, spec, status }: wire::PersistentVolumeClaim,
) -> Result<PersistentVolumeClaim, Invalid> {
    let has_mode = |expected: &str| spec.access_modes.iter().any(|mode| mode == expected);
    Ok(PersistentVolumeClaim {
        key,
        storage_class: spec.storage_class_name.as_deref().and_then(intern_non_empty),
        volume: (!spec.volume_name.is_empty()).then(|| NamespacedName::cluster_scoped(&spec.volume_name)),
        single_pod: has_mode("ReadWriteOncePod"),
        single_node: has_mode("ReadWriteOnce") && !has_mode("ReadWriteMany") && !has_mode("ReadOnlyMany"),
        being_deleted: metadata.deletion_timestamp.is_some(),
        is_lost: status.phase == "Lost",
    })
}

pub(super) fn convert_pv(
    key: NamespacedName,
    wire::PersistentVolume { metadata, spec }: wire::PersistentVolume,
) -> Result<PersistentVolume, Invalid> {
    let parse_topology_label = |key: &InternedString| {
        let values = metadata.labels.get(&**key)?.split("__").map(|value| value.trim().into());
        Some((key.clone(), values.collect()))
    };
    let source = &spec.source;
    let in_tree_sources =
        [&source.gce_persistent_disk, &source.aws_elastic_block_store, &source.cinder, &source.azure_disk];
    let migration = in_tree_sources.iter().position(|source| source.is_some()).map(|index| &MIGRATIONS[index]);
    let mut node_selector = spec.node_affinity.required;
    if let (Some(selector), Some(migration)) = (&mut node_selector, migration) {
        add_migrated_terms(selector, migration);
    }
    let driver = source.csi.as_ref().map(|csi| csi.driver.as_str()).or(migration.map(|migration| migration.driver));
    Ok(PersistentVolume {
        key,
        node_terms: rules::convert_node_terms(node_selector.as_ref())?,
        topology_labels: ZONE_KEYS.iter().chain(&*REGION_KEYS).filter_map(parse_topology_label).collect(),
        driver: driver.map(InternedString::from),
    })
}

/// The scheduler translates the terms to the CSI driver's labels on the nodes that have migrated the volume type.
fn add_migrated_terms(selector: &mut NodeSelector, migration: &Migration) {
    let mut terms = selector.node_selector_terms.clone();
    for expression in terms.iter_mut().flat_map(|term| &mut term.match_expressions) {
        if ZONE_KEYS.iter().any(|key| *key == *expression.key) {
            expression.key = migration.zone_key.into();
        } else if REGION_KEYS[1] == *expression.key {
            expression.key = (*REGION_KEYS[0]).into();
        }
    }
    selector.node_selector_terms.extend(terms);
}

pub(super) fn convert_csi_node(key: NamespacedName, node: wire::CsiNode) -> Result<CsiNode, Invalid> {
    let convert_driver = |driver: &wire::CsiNodeDriver| CsiNodeDriver {
        name: driver.name.as_str().into(),
        attach_limit: driver.allocatable.count.map(|count| count.max(0) as usize),
        has_topology: !driver.topology_keys.is_empty(),
    };
    Ok(CsiNode { key, drivers: node.spec.drivers.iter().map(convert_driver).collect() })
}

pub(super) fn convert_storage_class(key: NamespacedName, class: wire::StorageClass) -> Result<StorageClass, Invalid> {
    let convert_term = |term: &wire::TopologySelectorTerm| {
        let expressions = term.match_label_expressions.iter();
        let labels = expressions.map(|expression| Requirement::new(&expression.key, "In", &expression.values));
        Ok(NodeTerm { labels: labels.collect::<Result<_, _>>()?, ..NodeTerm::default() })
    };
    let migration = MIGRATIONS.iter().find(|migration| class.provisioner == migration.provisioner);
    let provisioner = migration.map_or(class.provisioner.as_str(), |migration| migration.driver);
    let is_default = class.metadata.annotations.0.get(DEFAULT_STORAGE_CLASS).is_some_and(|value| value == "true");
    Ok(StorageClass {
        key,
        provisioner: intern_non_empty(provisioner).filter(|name| *name != "kubernetes.io/no-provisioner"),
        waits_for_consumer: class.volume_binding_mode == "WaitForFirstConsumer",
        allowed_topologies: class.allowed_topologies.iter().map(convert_term).collect::<Result<_, Invalid>>()?,
        default_since: is_default.then_some(class.metadata.creation_timestamp.seconds),
    })
}

pub(super) fn convert_csi_driver(key: NamespacedName, driver: wire::CsiDriver) -> Result<CsiDriver, Invalid> {
    Ok(CsiDriver { key, tracks_capacity: driver.spec.storage_capacity })
}

pub(super) fn convert_storage_capacity(
    key: NamespacedName,
    wire: wire::CsiStorageCapacity,
) -> Result<CsiStorageCapacity, Invalid> {
    let size = wire.maximum_volume_size.or(wire.capacity).map(|size| parse_quantity("capacity", &size)).transpose()?;
    Ok(CsiStorageCapacity {
        key,
        storage_class: wire.storage_class_name.as_str().into(),
        nodes: rules::convert_selector(wire.node_topology.as_ref())?,
        max_volume_size: size.map_or(0, |size| size.units()),
    })
}

pub(super) fn list_ephemeral_volumes(spec: &PodSpec) -> Result<Box<[EphemeralVolume]>, Invalid> {
    let convert = |claim: &wire::PersistentVolumeClaimSpec| {
        let size = claim.resources.requests.get("storage").map(|size| parse_quantity("storage", size)).transpose()?;
        let storage_class = claim.storage_class_name.as_deref().map(InternedString::from);
        Ok(EphemeralVolume { storage_class, size: size.map_or(0, |size| size.units()) })
    };
    let templates =
        spec.volumes.iter().filter_map(|volume| volume.source.ephemeral.as_ref()?.volume_claim_template.get());
    templates.map(|template| convert(&template.spec)).collect()
}
