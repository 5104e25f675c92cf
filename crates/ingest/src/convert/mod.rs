//! Converts wire types into model objects.

mod admission;
mod controllers;
mod deployment;
mod devices;
pub(crate) mod error;
mod gang;
mod network_policy;
mod node;
mod others;
mod pod;
mod pod_security;
mod quota;
mod requests;
mod rules;
mod status;
mod storage;
mod template;
mod template_source;
mod values;

use crate::wire::{self, field::Field, meta::ObjectMeta};
use cluster::{InternedString, Kind, NamespacedName, Object};
use error::Invalid;
use serde::{Serialize, de::DeserializeOwned};
use std::sync::Arc;

/// One encoded object, whose wire type is chosen by its kind.
pub(crate) trait EncodedObject {
    type Error;

    fn decode<T: Field + DeserializeOwned>(self) -> Result<T, Self::Error>;

    fn build_conversion_error(kind: Kind, key: NamespacedName, cause: Invalid) -> Self::Error;
}

/// Decodes and converts objects. It caches the last pod's template and status, because replicas are listed
/// consecutively.
pub(crate) struct Converter {
    pods: pod::Converter,
    /// If set, receives one line of JSON per converted object, with the fields that were decoded.
    pub(crate) export: Option<Vec<u8>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ObjectWithTypeMeta<'a, T> {
    api_version: &'a str,
    kind: &'a str,
    #[serde(flatten)]
    object: &'a T,
}

fn serialize_object(kind: Kind, object: &impl Serialize) -> Vec<u8> {
    let typed = ObjectWithTypeMeta { api_version: kind.api_version(), kind: kind.name(), object };
    serde_json::to_vec(&typed).expect("all map keys in wire types are strings")
}

impl Converter {
    pub(crate) fn new(exports: bool) -> Self {
        Self { pods: pod::Converter::default(), export: exports.then(Vec::new) }
    }

    pub(crate) fn convert<S: EncodedObject>(&mut self, kind: Kind, source: S) -> Result<Object, S::Error> {
        macro_rules! convert_kind {
            ($variant:ident, $wire:ty, $convert:expr) => {{
                let wire: $wire = source.decode()?;
                let key = build_key(kind, &wire.metadata);
                let json = self.export.as_ref().map(|_| serialize_object(kind, &wire));
                let converted =
                    if key.name.is_empty() { Err(Invalid::MissingName) } else { $convert(key.clone(), wire) };
                if let (Ok(_), Some(export), Some(json)) = (&converted, &mut self.export, json) {
                    export.extend(json.into_iter().chain([b'\n']));
                }
                converted
                    .map(|converted| Object::$variant(Arc::new(converted)))
                    .map_err(|cause| S::build_conversion_error(kind, key, cause))
            }};
        }

        match kind {
            Kind::Pod => convert_kind!(Pod, wire::pod::Pod, |key, pod| self.pods.convert(key, pod)),
            Kind::Node => convert_kind!(Node, wire::node::Node, node::convert),
            Kind::Namespace => convert_kind!(Namespace, wire::others::Namespace, others::convert_namespace),
            Kind::PriorityClass => {
                convert_kind!(PriorityClass, wire::others::PriorityClass, others::convert_priority_class)
            }
            Kind::PodDisruptionBudget => {
                convert_kind!(PodDisruptionBudget, wire::others::PodDisruptionBudget, others::convert_pdb)
            }
            Kind::PersistentVolumeClaim => {
                convert_kind!(PersistentVolumeClaim, wire::storage::PersistentVolumeClaim, storage::convert_pvc)
            }
            Kind::PersistentVolume => {
                convert_kind!(PersistentVolume, wire::storage::PersistentVolume, storage::convert_pv)
            }
            Kind::CSINode => convert_kind!(CSINode, wire::storage::CsiNode, storage::convert_csi_node),
            Kind::Service => convert_kind!(Service, wire::others::Service, others::convert_service),
            Kind::ReplicaSet => {
                convert_kind!(ReplicaSet, wire::controllers::ReplicaSet, controllers::convert_replica_set)
            }
            Kind::StatefulSet => {
                convert_kind!(StatefulSet, wire::controllers::StatefulSet, controllers::convert_stateful_set)
            }
            Kind::ReplicationController => {
                convert_kind!(
                    ReplicationController,
                    wire::controllers::ReplicationController,
                    controllers::convert_replication_controller
                )
            }
            Kind::Job => convert_kind!(Job, wire::controllers::Job, controllers::convert_job),
            Kind::Deployment => convert_kind!(Deployment, wire::deployment::Deployment, deployment::convert),
            Kind::NetworkPolicy => {
                convert_kind!(NetworkPolicy, wire::network_policy::NetworkPolicy, network_policy::convert)
            }
            Kind::ResourceQuota => convert_kind!(ResourceQuota, wire::quota::ResourceQuota, quota::convert),
            Kind::StorageClass => {
                convert_kind!(StorageClass, wire::storage::StorageClass, storage::convert_storage_class)
            }
            Kind::CSIDriver => convert_kind!(CSIDriver, wire::storage::CsiDriver, storage::convert_csi_driver),
            Kind::CSIStorageCapacity => {
                convert_kind!(CSIStorageCapacity, wire::storage::CsiStorageCapacity, storage::convert_storage_capacity)
            }
            Kind::DeviceClass => convert_kind!(DeviceClass, wire::devices::DeviceClass, devices::convert_class),
            Kind::DeviceTaintRule => {
                convert_kind!(DeviceTaintRule, wire::devices::DeviceTaintRule, devices::convert_taint_rule)
            }
            Kind::ResourceSlice => convert_kind!(ResourceSlice, wire::devices::ResourceSlice, devices::convert_slice),
            Kind::ResourceClaim => convert_kind!(ResourceClaim, wire::devices::ResourceClaim, devices::convert_claim),
            Kind::ResourceClaimTemplate => convert_kind!(
                ResourceClaimTemplate,
                wire::devices::ResourceClaimTemplate,
                devices::convert_claim_template
            ),
            Kind::NodeMetrics => convert_kind!(NodeMetrics, wire::others::NodeMetrics, others::convert_node_metrics),
            Kind::PodMetrics => convert_kind!(PodMetrics, wire::others::PodMetrics, others::convert_pod_metrics),
        }
    }
}

fn build_key(kind: Kind, metadata: &ObjectMeta) -> NamespacedName {
    NamespacedName::new(&resolve_namespace(kind, &metadata.namespace), &metadata.name)
}

/// Returns the effective namespace. An empty `specified` namespace means `default` for a namespaced kind.
pub(crate) fn resolve_namespace(kind: Kind, specified: &str) -> InternedString {
    match specified {
        _ if !kind.is_namespaced() => InternedString::default(),
        "" => "default".into(),
        specified => specified.into(),
    }
}
