//! Routes the webhook's Service to the leader, which alone knows the expected replacements.

use crate::{Api, json_patch::STRATEGIC_MERGE_PATCH};
use serde_json::json;
use tracing::warn;

/// The Service selects this label.
const LEADER_LABEL: &str = "descheduler.io/leader";

/// Sets or removes the label on this process's own pod. Returns whether that succeeded.
pub(crate) async fn set_leader_label(api: &Api, pod_name: &str, is_leader: bool) -> bool {
    let path = format!("/api/v1/namespaces/{}/pods/{pod_name}", api.namespace());
    let patch = json!({ "metadata": { "labels": { LEADER_LABEL: is_leader.then_some("true") } } });
    let result = api.patch("patch pods", &path, STRATEGIC_MERGE_PATCH, &patch).await;
    result.inspect_err(|error| warn!(pod = pod_name, err = %error, "Failed to update the leader label")).is_ok()
}
