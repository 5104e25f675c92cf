//! Stands in for the controllers and the provisioner that give a pod its ResourceClaim or ephemeral volume.

use serde_json::{Value, json};
use testbed::{Client, get_string};

pub(crate) fn needs_claim(pod: &Value) -> bool {
    pod["spec"]["resourceClaims"].is_array() || pod["spec"]["volumes"][0]["ephemeral"].is_object()
}

/// Returns the identity of the claim that `pod` owns.
fn build_claim(pod: &Value) -> Value {
    let (name, uid) = (get_string(pod, "/metadata/name"), &pod["metadata"]["uid"]);
    let (version, kind, suffix) = match pod["spec"]["resourceClaims"].is_array() {
        true => ("resource.k8s.io/v1", "ResourceClaim", "devices"),
        false => ("v1", "PersistentVolumeClaim", "scratch"),
    };
    let owner = json!({ "apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": true });
    let metadata = json!({ "namespace": "shop", "name": format!("{name}-{suffix}"), "ownerReferences": [owner] });
    json!({ "apiVersion": version, "kind": kind, "metadata": metadata })
}

pub(crate) fn create_claim(api: &Client, pod: &Value) {
    let mut claim = build_claim(pod);
    if let Some(name) = pod["spec"]["resourceClaims"][0]["resourceClaimTemplateName"].as_str() {
        let template = api.try_get(&format!("/apis/resource.k8s.io/v1/namespaces/shop/resourceclaimtemplates/{name}"));
        claim["spec"] = template.unwrap()["spec"]["spec"].take();
        let statuses = json!([{ "name": "devices", "resourceClaimName": claim["metadata"]["name"] }]);
        let path = format!("{}/status", Client::get_object_path(pod));
        api.patch(&path, json!({ "status": { "resourceClaimStatuses": statuses } }));
    } else {
        claim["spec"] = pod["spec"]["volumes"][0]["ephemeral"]["volumeClaimTemplate"]["spec"].clone();
    }
    api.create(&claim);
}

/// Binds a new volume to the claim of `pod`, if the scheduler has selected a node for it.
pub(crate) fn provision_volume(api: &Client, pod: &Value) {
    let path = Client::get_object_path(&build_claim(pod));
    let Some(Value::Object(claim)) = api.try_get(&path) else { return };
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    if metadata["annotations"]["volume.kubernetes.io/selected-node"].is_null() || spec["volumeName"].is_string() {
        return;
    }
    let class =
        api.try_get(&format!("/apis/storage.k8s.io/v1/storageclasses/{}", get_string(spec, "/storageClassName")));
    api.create(
        &json!({ "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "name": metadata["name"] }, "spec": {
        "capacity": spec["resources"]["requests"],
        "accessModes": spec["accessModes"],
        "csi": { "driver": class.unwrap()["provisioner"], "volumeHandle": metadata["name"] },
        "claimRef": { "namespace": metadata["namespace"], "name": metadata["name"] },
    } }),
    );
    let annotations = json!({ "pv.kubernetes.io/bind-completed": "yes" });
    api.patch(&path, json!({ "metadata": { "annotations": annotations }, "spec": { "volumeName": metadata["name"] } }));
}

pub(crate) fn delete_claim(api: &Client, pod: &Value) {
    let path = Client::get_object_path(&build_claim(pod));
    api.patch(&path, json!({ "metadata": { "finalizers": null } }));
    api.request("DELETE", &path, &Value::Null);
}
