//! Resolves a pod's volumes, for the volume plugins.

use cluster::{
    Cluster, EphemeralVolume, InternedString, NamespacedName, PersistentVolume, PersistentVolumeClaim, Pod,
    StorageClass,
};

/// Returns each PersistentVolumeClaim of `pod`, or `None` for one that is not in `cluster`.
pub(crate) fn list_claims<'c>(
    cluster: &'c Cluster,
    pod: &'c Pod,
) -> impl Iterator<Item = Option<&'c PersistentVolumeClaim>> {
    pod.claims()
        .iter()
        .map(|name| cluster.claims.get(&NamespacedName::new(&pod.key.namespace, name)).map(|claim| &**claim))
}

/// Returns the PersistentVolume of each PersistentVolumeClaim of `pod`, or `None` for one that cannot be resolved.
pub(crate) fn list_volumes<'c>(
    cluster: &'c Cluster,
    pod: &'c Pod,
) -> impl Iterator<Item = Option<&'c PersistentVolume>> {
    list_claims(cluster, pod).map(|claim| cluster.volumes.get(claim?.volume.as_ref()?).map(|volume| &**volume))
}

/// Returns the StorageClass from which `volume` is provisioned, or `None` if that is not in `cluster`.
pub(crate) fn find_storage_class<'c>(cluster: &'c Cluster, volume: &EphemeralVolume) -> Option<&'c StorageClass> {
    let classes = &cluster.storage_classes;
    let class = match &volume.storage_class {
        Some(name) => classes.get(&NamespacedName::cluster_scoped(name)),
        None => classes.iter().filter(|class| class.default_since.is_some()).max_by_key(|class| class.default_since),
    };
    class.map(|class| &**class)
}

/// Returns the provisioner of each ephemeral volume of `pod`, or `None` for one that is unknown.
pub(crate) fn list_provisioners<'c>(
    cluster: &'c Cluster,
    pod: &'c Pod,
) -> impl Iterator<Item = Option<&'c InternedString>> {
    pod.template.ephemeral_volumes.iter().map(|volume| find_storage_class(cluster, volume)?.provisioner.as_ref())
}

/// Returns the number of PersistentVolumeClaims of `pod`, including those of its ephemeral volumes.
pub(crate) fn count_claims(pod: &Pod) -> usize {
    pod.claims().len() + pod.template.ephemeral_volumes.len()
}
