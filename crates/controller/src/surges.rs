//! Patches pods for the steps of a surge. The chart's ValidatingAdmissionPolicy allows exactly these patches.

use crate::{
    Api, Error,
    api::{is_admission_denial, retry_transient},
    evictor::{self, Reply},
    informers::{Informers, OBSERVED_WRITE_TIMEOUT},
    json_patch::{JSON_PATCH, PatchOperation, STRATEGIC_MERGE_PATCH},
};
use cluster::{POD_TEMPLATE_HASH, Pod, SURGE_ANNOTATION, Surge};
use executor::{SurgeStep, find_current};
use futures_util::future::join_all;
use http::Method;
use k8s_openapi::{
    api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use planner::Eviction;
use serde_json::json;
use std::sync::Arc;
use tracing::{info, warn};

const PATCH_ACTION: &str = "patch pods";

pub(crate) async fn may_patch_pods(api: &Api) -> Result<bool, Error> {
    let attributes =
        ResourceAttributes { verb: Some("patch".to_owned()), resource: Some("pods".to_owned()), ..Default::default() };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let send = async || {
        api.write::<SelfSubjectAccessReview>("create selfsubjectaccessreviews", Method::POST, path, &review).await
    };
    match retry_transient(send).await {
        Ok(review) => Ok(review.status.is_some_and(|status| status.allowed)),
        Err(error) if error.is_connection_failure() => Err(error),
        Err(_) => Ok(false),
    }
}

pub(crate) fn build_pod_path(pod: &Pod) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", pod.key.namespace, pod.key.name)
}

/// Sends one step, and waits until the cache shows it.
pub(crate) async fn send_step(informers: &Informers, step: &SurgeStep) -> Result<(), Error> {
    let (api, pod) = (informers.api(), step.pod());
    let path = build_pod_path(pod);
    let annotation_path = format!("/metadata/annotations/{}", SURGE_ANNOTATION.replace('/', "~1"));
    // The removal fails if another process has restored the pod.
    let mut operations = vec![
        PatchOperation::Test { path: "/metadata/uid".to_owned(), value: json!(pod.uid) },
        PatchOperation::Remove { path: annotation_path.clone() },
    ];
    let expected = match step {
        SurgeStep::Release { eviction, surge, deployment_uid } => {
            // A JSON Patch cannot add an annotation without knowing whether the pod has any.
            let patch = json!({ "metadata": {
                "uid": pod.uid,
                "labels": { &**POD_TEMPLATE_HASH: null },
                "annotations": { SURGE_ANNOTATION: json!(surge).to_string() },
                "ownerReferences": [build_owner_reference("Deployment", surge.deployment.clone(), deployment_uid)],
            } });
            api.patch(PATCH_ACTION, &path, STRATEGIC_MERGE_PATCH, &patch).await?;
            log_release(eviction);
            Some(surge)
        }
        SurgeStep::Update { surge, .. } => {
            operations.push(PatchOperation::Add { path: annotation_path, value: json!(surge).to_string().into() });
            api.patch(PATCH_ACTION, &path, JSON_PATCH, &operations).await?;
            Some(surge)
        }
        SurgeStep::Restore { surge, replacement_eviction, .. } => {
            if let Some(eviction) = replacement_eviction {
                evict_replacement(api, eviction).await;
            }
            let owner = build_owner_reference("ReplicaSet", surge.get_replica_set_name(), &surge.replica_set_uid);
            let owners = json!([OwnerReference { controller: Some(true), ..owner }]);
            operations.extend([
                PatchOperation::Add {
                    path: format!("/metadata/labels/{}", *POD_TEMPLATE_HASH),
                    value: json!(surge.template_hash),
                },
                PatchOperation::Add { path: "/metadata/ownerReferences".to_owned(), value: owners },
            ]);
            api.patch(PATCH_ACTION, &path, JSON_PATCH, &operations).await?;
            info!(pod = %pod.key, strategy = surge.strategy, profile = surge.profile, "Restored released pod");
            None
        }
    };
    let is_observed = || {
        let cache = informers.cache();
        find_current(&cache.cluster, pod)
            .is_none_or(|current| current.terminating || current.surge() == expected || current.surge() != pod.surge())
    };
    match informers.wait_for_write(is_observed).await {
        true => Ok(()),
        false => Err(Error::Stale { waited: OBSERVED_WRITE_TIMEOUT, cause: "the watch of pods is behind".to_owned() }),
    }
}

/// Whether a step failed because its pod is deleted, or is no longer in the state that the step assumed.
pub(crate) fn is_obsolete(error: &Error) -> bool {
    matches!(error, Error::Refused { status, .. } if matches!(status.code, 404 | 409 | 422) && !is_admission_denial(status))
}

/// `blockOwnerDeletion` is left out, because admission may require a further permission for it.
fn build_owner_reference(kind: &str, name: String, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: "apps/v1".to_owned(),
        kind: kind.to_owned(),
        name,
        uid: uid.to_owned(),
        ..Default::default()
    }
}

fn log_release(Eviction { pod, origin, reason, destination, .. }: &Eviction) {
    let (node, profile) = (pod.node.as_deref(), &*origin.profile);
    let destination = destination.as_ref().map(|destination| &*destination.node);
    info!(pod = %pod.key, reason, strategy = origin.strategy, node, profile, destination, "Released pod for a surge");
}

/// If this fails, the ReplicaSet chooses which of its Ready pods to delete.
async fn evict_replacement(api: &Api, eviction: &Eviction) {
    let (pod, reply) = (&eviction.pod.key, evictor::evict(api, eviction, None).await);
    if let Reply::Evicted = reply {
        info!(%pod, reason = eviction.reason, "Evicted replacement");
    } else if let Some(error) = reply.get_error() {
        warn!(%pod, err = %error, "Failed to evict a replacement");
    }
}

/// Reverts the surges that `is_selected` accepts, concurrently and with no rate limit. Returns their number.
pub(crate) async fn revert_surges(informers: &Informers, is_selected: impl Fn(&Surge) -> bool) -> Result<usize, Error> {
    let steps: Vec<_> = {
        let cluster = &informers.cache().cluster;
        let build_step =
            |pod: &Arc<Pod>| Some(SurgeStep::restore(cluster, pod, pod.surge().filter(|surge| is_selected(surge))?));
        cluster.list_released_pods().filter_map(build_step).collect()
    };
    let results = join_all(steps.iter().map(|step| send_step(informers, step))).await;
    results.into_iter().filter_map(Result::err).find(|error| !is_obsolete(error)).map_or(Ok(steps.len()), Err)
}
