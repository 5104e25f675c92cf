//! Flags that outlive a run which has no state ConfigMap.
//!
//! The reference's ClusterRole may write nothing but Events, and may not read them. A marker is an Event with a fixed
//! name, whose existence a dry-run create reveals. The API server deletes it after `--event-ttl`, by default an hour.

use crate::{
    Api, Error,
    evictor::{REPORTER, build_object_reference},
};
use cluster::{Seconds, Workload};
use http::Method;
use jiff::Timestamp;
use k8s_openapi::{
    api::{
        core::v1::ObjectReference,
        events::v1::{Event, EventSeries},
    },
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use serde::de::IgnoredAny;

/// A circuit breaker marker covers a fixed interval of this length.
pub(crate) const CIRCUIT_BREAKER_INTERVAL: Seconds = 10 * 60;
/// Leaves space for the suffix within the 253 characters of a name.
const MAX_WORKLOAD_NAME_LENGTH: usize = 160;
/// 2000-01-01T00:00:00Z. It is constant because an update may change only `series`, and the Event cannot be read.
const EVENT_TIME: Timestamp = Timestamp::constant(946_684_800, 0);

pub(crate) struct EventMarker {
    namespace: String,
    name: String,
    regarding: ObjectReference,
    reason: &'static str,
    note: String,
}

impl EventMarker {
    /// Records that an eviction left `workload` with `pod_count` pods, so that its size is larger.
    pub(crate) fn for_reduced_workload(Workload { namespace, kind, name }: &Workload, pod_count: u32) -> Self {
        let prefix = name[..name.floor_char_boundary(MAX_WORKLOAD_NAME_LENGTH)].trim_end_matches(['.', '-']);
        Self {
            namespace: namespace.to_string(),
            name: format!("{prefix}.{}.descheduler-{pod_count}", kind.to_lowercase()),
            regarding: build_object_reference(kind, namespace, name),
            reason: "AwaitingReplacement",
            note: format!("An eviction left {pod_count} pods. With that many, the workload counts as missing one."),
        }
    }

    /// Records that the circuit breaker is open during the interval that contains `time`.
    pub(crate) fn for_open_circuit_breaker(namespace: &str, state_name: &str, time: Seconds) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: format!("{state_name}.circuit-breaker-{}", time / CIRCUIT_BREAKER_INTERVAL),
            regarding: build_object_reference("ConfigMap", namespace, state_name),
            reason: "CircuitBreakerOpen",
            note: "Most recent replacements failed, so no Ready pod is evicted.".to_owned(),
        }
    }

    pub(crate) async fn exists(&self, api: &Api) -> Result<bool, Error> {
        match self.send(api, "create", Method::POST, "?dryRun=All").await {
            Err(error) if error.code() == Some(409) => Ok(true),
            result => result.map(|()| false),
        }
    }

    /// Creates the marker, or restarts its time to live.
    pub(crate) async fn write(&self, api: &Api) -> Result<(), Error> {
        match self.send(api, "create", Method::POST, "").await {
            Err(error) if error.code() == Some(409) => {
                match self.send(api, "update", Method::PUT, &format!("/{}", self.name)).await {
                    Err(Error::Forbidden { .. }) => Ok(()),
                    result => result,
                }
            }
            result => result,
        }
    }

    async fn send(&self, api: &Api, verb: &str, method: Method, suffix: &str) -> Result<(), Error> {
        let body = Event {
            metadata: ObjectMeta {
                namespace: Some(self.namespace.clone()),
                name: Some(self.name.clone()),
                ..Default::default()
            },
            event_time: Some(MicroTime(EVENT_TIME)),
            series: Some(EventSeries { count: 2, last_observed_time: MicroTime(Timestamp::now()) }),
            type_: Some("Normal".to_owned()),
            reason: Some(self.reason.to_owned()),
            action: Some("Recorded".to_owned()),
            note: Some(self.note.clone()),
            regarding: Some(self.regarding.clone()),
            reporting_controller: Some(REPORTER.to_owned()),
            reporting_instance: Some(REPORTER.to_owned()),
            ..Default::default()
        };
        let path = format!("/apis/events.k8s.io/v1/namespaces/{}/events{suffix}", self.namespace);
        api.write::<IgnoredAny>(&format!("{verb} events.events.k8s.io"), method, &path, &body).await.map(drop)
    }
}
