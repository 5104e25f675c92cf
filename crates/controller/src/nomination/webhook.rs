//! The mutating admission webhook. It allows every pod, and gates only an expected replacement.

use crate::{Monitor, json_patch::PatchOperation, now};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

/// The API server's limit for a request, with room for the review around it.
pub(crate) const MAX_REVIEW_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    operation: String,
    #[serde(default)]
    dry_run: bool,
    object: NewPod,
}

#[derive(Deserialize)]
struct NewPod {
    metadata: ObjectMeta,
    spec: NewPodSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewPodSpec {
    node_name: Option<String>,
    scheduling_gates: Option<Vec<Value>>,
}

/// Returns the response to the AdmissionReview in `body`.
pub(crate) fn review_pod(body: &[u8], monitor: &Monitor) -> serde_json::Result<String> {
    let Request { uid, operation, dry_run, object: NewPod { metadata, spec } } =
        serde_json::from_slice::<Review>(body)?.request;
    let mut response = json!({ "uid": uid, "allowed": true });
    let controller = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
    if let Some(controller) = controller.filter(|_| operation == "CREATE" && !dry_run && spec.node_name.is_none())
        && let Some(gate) = monitor.nominations().claim_gate(&controller.uid, &metadata.name.unwrap_or_default(), now())
    {
        let gates = spec.scheduling_gates.into_iter().flatten().chain([json!({ "name": gate.to_string() })]);
        let patch = [PatchOperation::Add { path: "/spec/schedulingGates".to_owned(), value: gates.collect() }];
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(serde_json::to_vec(&patch)?).into();
    }
    Ok(json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response }).to_string())
}
