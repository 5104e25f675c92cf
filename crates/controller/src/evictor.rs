//! Eviction requests, and the Events that record them.

use crate::{Api, Error, api::is_admission_denial};
use cluster::{Kind, NamespacedName, Object, Pod};
use http::Method;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event, policy::v1 as policy_v1},
    apimachinery::pkg::apis::meta::v1::{DeleteOptions, MicroTime, ObjectMeta, Preconditions},
};
use kube::core::Status;
use planner::Eviction;
use serde::de::IgnoredAny;
use std::{sync::Arc, time::Duration};

/// The upstream descheduler's identity, which external tools match on.
const REQUESTER: &str = "sigs.k8s.io/descheduler";
pub(crate) const REPORTER: &str = "sigs.k8s.io.descheduler";
const MAX_NOTE_LENGTH: usize = 1024;
/// The API server truncates a longer `generateName`, and rejects one that exceeds the limit for a name.
const MAX_NAME_PREFIX_LENGTH: usize = 57;

const DISRUPTION_BUDGET_CAUSE: &str = "DisruptionBudget";
const NAMESPACE_TERMINATING_CAUSE: &str = "NamespaceTerminating";
/// `details.kind` holds the resource name, its singular or the kind, depending on the check that failed.
const PDB_KINDS: [&str; 3] = ["poddisruptionbudgets", "poddisruptionbudget", "PodDisruptionBudget"];
/// Only the message distinguishes KubeVirt's 429 from that of any other webhook.
const KUBEVIRT_EVACUATION_TEXT: &str = "Eviction triggered evacuation";
/// This 500 has neither a reason nor details.
const MULTIPLE_PDBS_TEXT: &str = "more than one PodDisruptionBudget";
/// This 504 has the same reason as any other timeout, and its details name no object.
const PDB_UPDATE_TIMEOUT_TEXT: &str = "couldn't update PodDisruptionBudget";

#[derive(Debug)]
pub(crate) enum Reply {
    Evicted,
    /// A webhook denied the eviction and started to migrate the pod itself.
    InBackground(Error),
    /// A PodDisruptionBudget or an admission controller denied the eviction.
    Denied(Error),
    /// The pod was deleted or recreated, or its namespace is terminating.
    Vanished(Error),
    /// No eviction was requested, because the pod that was to keep the workload available is not.
    PeerUnavailable(Arc<Pod>),
    /// No eviction was requested, because a dry run showed that it would stop the pod instead of migrating it.
    NotMigratable,
    Throttled(Error, Duration),
    Failed(Error),
    /// The request timed out or failed with a 5xx or a transport error, so the pod may have been evicted.
    Unknown(Error),
}

impl Reply {
    /// Whether the API server is overloaded or unreachable.
    pub(crate) fn is_server_failure(&self) -> bool {
        matches!(self, Self::Throttled(..) | Self::Unknown(Error::Unreachable { .. } | Error::Timeout { .. }))
    }

    pub(crate) fn get_error(&self) -> Option<&Error> {
        match self {
            Self::Evicted | Self::InBackground(_) | Self::PeerUnavailable(_) | Self::NotMigratable => None,
            Self::Denied(error)
            | Self::Vanished(error)
            | Self::Throttled(error, _)
            | Self::Failed(error)
            | Self::Unknown(error) => Some(error),
        }
    }
}

pub(crate) async fn evict(api: &Api, eviction: &Eviction, grace_period_seconds: Option<i64>) -> Reply {
    if let Some(peer) = &eviction.available_peer {
        match is_still_available(api, peer).await {
            Ok(true) => {}
            Ok(false) => return Reply::PeerUnavailable(peer.clone()),
            Err(error) if let Some(delay) = error.retry_after() => return Reply::Throttled(error, delay),
            Err(error) => return Reply::Failed(error),
        }
    }
    if eviction.requires_migration {
        // KubeVirt marks the pods of all virtual machines alike, whatever their evictionStrategy.
        match request_eviction(api, eviction, grace_period_seconds, "?dryRun=All").await {
            Reply::InBackground(_) => {}
            Reply::Evicted => return Reply::NotMigratable,
            reply => return reply,
        }
    }
    request_eviction(api, eviction, grace_period_seconds, "").await
}

/// Uses a consistent read. It lists by name, which needs no permission to get pods.
async fn is_still_available(api: &Api, cached: &Pod) -> Result<bool, Error> {
    let NamespacedName { namespace, name } = &cached.key;
    let path = format!("/api/v1/namespaces/{namespace}/pods?fieldSelector=metadata.name%3D{name}");
    let (objects, _) = api.list_consistently(Kind::Pod, &path).await?;
    let [Object::Pod(pod)] = &objects[..] else { return Ok(false) };
    Ok(pod.uid == cached.uid && pod.is_ready() && pod.get_ready_transition_time() == cached.get_ready_transition_time())
}

async fn request_eviction(api: &Api, eviction: &Eviction, grace_period_seconds: Option<i64>, query: &str) -> Reply {
    let Eviction { pod, origin, reason, .. } = eviction;
    let (namespace, name) = (&*pod.key.namespace, &pod.key.name);
    let reason = format!("triggered by {}/{}: {reason}", origin.profile, origin.strategy);
    let annotations = [("reason".to_owned(), reason), ("requested-by".to_owned(), REQUESTER.to_owned())];
    let body = policy_v1::Eviction {
        metadata: ObjectMeta {
            namespace: Some(namespace.to_owned()),
            name: Some(name.to_string()),
            annotations: Some(annotations.into()),
            ..Default::default()
        },
        delete_options: Some(DeleteOptions {
            grace_period_seconds,
            preconditions: Some(Preconditions { uid: Some(pod.uid.to_string()), resource_version: None }),
            ..Default::default()
        }),
    };
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction{query}");
    match api.write::<IgnoredAny>("create pods/eviction", Method::POST, &path, &body).await {
        Ok(_) => Reply::Evicted,
        Err(error) => classify_error(error),
    }
}

fn classify_error(error: Error) -> Reply {
    let Error::Refused { status, retry_after, .. } = &error else {
        return if error.code().is_some() { Reply::Failed(error) } else { Reply::Unknown(error) };
    };
    match (status.code, *retry_after) {
        (429, _) if status.message.contains(KUBEVIRT_EVACUATION_TEXT) => Reply::InBackground(error),
        _ if is_admission_denial(status) || is_blocked_by_pdb(status) => Reply::Denied(error),
        _ if status.is_not_found() || status.is_conflict() || has_cause(status, NAMESPACE_TERMINATING_CAUSE) => {
            Reply::Vanished(error)
        }
        (429, Some(delay)) => Reply::Throttled(error, delay),
        (429, None) => Reply::Denied(error),
        (500.., _) => Reply::Unknown(error),
        _ => Reply::Failed(error),
    }
}

/// Whether a PodDisruptionBudget allows no disruption, or the API server could not record the eviction in it.
fn is_blocked_by_pdb(status: &Status) -> bool {
    match status.code {
        _ if has_cause(status, DISRUPTION_BUDGET_CAUSE) => true,
        403 | 404 | 409 => status
            .details
            .as_ref()
            .is_some_and(|details| details.group == "policy" && PDB_KINDS.contains(&&*details.kind)),
        500 => status.message.contains(MULTIPLE_PDBS_TEXT),
        504 => status.message.contains(PDB_UPDATE_TIMEOUT_TEXT),
        _ => false,
    }
}

fn has_cause(status: &Status, reason: &str) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == reason)
}

pub(crate) async fn record_event(api: &Api, eviction: &Eviction, failure: Option<&Error>) -> Result<(), Error> {
    let pod = &eviction.pod;
    let (namespace, name) = (&*pod.key.namespace, &pod.key.name);
    let mut note = format!("pod eviction from {} node by {REQUESTER}", pod.node.as_deref().unwrap_or_default());
    if let Some(error) = failure {
        note += &format!(" failed: {error}");
    }
    note.truncate(note.floor_char_boundary(MAX_NOTE_LENGTH));
    let name_prefix = name[..name.floor_char_boundary(MAX_NAME_PREFIX_LENGTH)].trim_end_matches('.');
    let (event_type, reason) =
        if failure.is_some() { ("Warning", "EvictionFailed") } else { ("Normal", eviction.origin.strategy) };
    let body = Event {
        metadata: ObjectMeta {
            namespace: Some(namespace.to_owned()),
            generate_name: Some(format!("{name_prefix}-")),
            ..Default::default()
        },
        event_time: Some(MicroTime(jiff::Timestamp::now())),
        type_: Some(event_type.to_owned()),
        reason: Some(reason.to_owned()),
        action: Some("Descheduled".to_owned()),
        note: Some(note),
        regarding: Some(ObjectReference {
            api_version: Some("v1".to_owned()),
            uid: Some(pod.uid.to_string()),
            ..build_object_reference("Pod", namespace, name)
        }),
        reporting_controller: Some(REPORTER.to_owned()),
        reporting_instance: Some(REPORTER.to_owned()),
        ..Default::default()
    };
    let path = format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events");
    api.write::<IgnoredAny>("create events.events.k8s.io", Method::POST, &path, &body).await.map(drop)
}

pub(crate) fn build_object_reference(kind: &str, namespace: &str, name: &str) -> ObjectReference {
    ObjectReference {
        kind: Some(kind.to_owned()),
        namespace: Some(namespace.to_owned()),
        name: Some(name.to_owned()),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_status_of_the_eviction_api_is_classified() {
        for (code, reason, details, message, expected) in [
            (
                404,
                "NotFound",
                json!({ "name": "poddisruptionbudget-0", "kind": "pods" }),
                r#"pods "poddisruptionbudget-0" not found"#,
                "Vanished",
            ),
            (
                409,
                "Conflict",
                json!({ "name": "web-0", "kind": "Pod" }),
                r#"Operation cannot be fulfilled on Pod "web-0": the UID in the precondition"#,
                "Vanished",
            ),
            (
                403,
                "Forbidden",
                json!({ "kind": "pods", "causes": [{ "reason": "NamespaceTerminating" }] }),
                r#"pods "web-0" is forbidden: unable to create new content in namespace shop"#,
                "Vanished",
            ),
            (
                404,
                "NotFound",
                json!({ "name": "web", "group": "policy", "kind": "poddisruptionbudgets" }),
                r#"poddisruptionbudgets.policy "web" not found"#,
                "Denied",
            ),
            (
                409,
                "Conflict",
                json!({ "name": "web", "group": "policy", "kind": "poddisruptionbudgets" }),
                r#"Operation cannot be fulfilled on poddisruptionbudgets.policy "web""#,
                "Denied",
            ),
            (
                403,
                "Forbidden",
                json!({ "name": "web", "group": "policy", "kind": "poddisruptionbudget" }),
                r#"poddisruptionbudget.policy "web" is forbidden: DisruptedPods map too big"#,
                "Denied",
            ),
            (
                429,
                "TooManyRequests",
                json!({ "causes": [{ "reason": "DisruptionBudget" }] }),
                "Cannot evict pod as it would violate the pod's disruption budget.",
                "Denied",
            ),
            (
                429,
                "TooManyRequests",
                json!({ "causes": [{ "reason": "DisruptionBudget" }], "retryAfterSeconds": 10 }),
                "Cannot evict pod as it would violate the pod's disruption budget.",
                "Denied",
            ),
            (
                504,
                "Timeout",
                json!({ "retryAfterSeconds": 10 }),
                r#"Timeout: couldn't update PodDisruptionBudget "web" due to conflicts"#,
                "Denied",
            ),
            (500, "", json!(null), "This pod has more than one PodDisruptionBudget", "Denied"),
            (400, "", json!(null), r#"admission webhook "guard" denied the request: no"#, "Denied"),
            (404, "", json!(null), r#"admission webhook "guard" denied the request: no ticket"#, "Denied"),
            (
                429,
                "",
                json!({ "retryAfterSeconds": 1 }),
                r#"admission webhook "guard" denied the request: later"#,
                "Denied",
            ),
            (500, "", json!(null), r#"admission webhook "guard" denied the request: no"#, "Denied"),
            (
                422,
                "Invalid",
                json!({ "name": "web-0", "kind": "pods" }),
                r#"pods "web-0" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request"#,
                "Denied",
            ),
            (
                429,
                "",
                json!(null),
                r#"admission webhook "guard" denied the request: Eviction triggered evacuation of VMI"#,
                "InBackground",
            ),
            (
                429,
                "TooManyRequests",
                json!({ "retryAfterSeconds": 1 }),
                "Too many requests, please try again later.",
                "Throttled",
            ),
            (504, "Timeout", json!({}), "Timeout: request did not complete within the allotted timeout", "Unknown"),
            (500, "InternalError", json!({}), r#"Internal error occurred: failed calling webhook "guard""#, "Unknown"),
            (
                403,
                "Forbidden",
                json!({ "name": "web-0", "kind": "pods" }),
                r#"pods "web-0" is forbidden: its disruption budget is being terminated"#,
                "Failed",
            ),
            (400, "BadRequest", json!(null), "name in URL does not match name in Eviction object", "Failed"),
        ] {
            let retry_after = details["retryAfterSeconds"].as_u64().map(Duration::from_secs);
            let details = serde_json::from_value(details).unwrap();
            let status = Status { code, details, ..Status::failure(message, reason) }.boxed();
            let reply = classify_error(Error::Refused { action: String::new(), status, retry_after });
            assert!(format!("{reply:?}").starts_with(expected), "expected {expected}, got {reply:?}");
        }
    }
}
