//! The stored form of the history. Every key after `rotations` is optional, so release 0.1.0 reads it too.

use cluster::{Seconds, Workload};
use planner::{Backoff, CircuitBreaker, PendingMove, PersistedState, RecordedSize, Rotation};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap};

pub(super) const VERSION: u64 = 1;

/// With names of the greatest length, these keep the document under a ConfigMap's 1 MiB.
const MAX_BACKOFFS: usize = 1000;
const MAX_AVAILABILITY_BACKOFFS: usize = 300;
const MAX_WORKLOAD_SIZES: usize = 300;
const MAX_PENDING_MOVES: usize = 200;
const MAX_ROTATIONS: usize = 16;
const MAX_UNFINISHED_NODES: usize = 16;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Document {
    version: u64,
    backoffs: Vec<WorkloadEntry<StoredBackoff>>,
    pause: Option<StoredBackoff>,
    rotations: BTreeMap<String, StoredRotation>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    availability_backoffs: Vec<WorkloadEntry<StoredBackoff>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    circuit_breaker: Option<StoredBackoff>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    recent_results: Vec<Option<StoredWorkload>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pending_moves: Vec<WorkloadEntry<StoredMove>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    workload_sizes: Vec<WorkloadEntry<StoredSize>>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct WorkloadEntry<T> {
    #[serde(flatten)]
    workload: StoredWorkload,
    #[serde(flatten)]
    value: T,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct StoredWorkload {
    namespace: String,
    kind: String,
    name: String,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct StoredBackoff {
    failures: u32,
    until: Seconds,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredSize {
    size: u32,
    recorded_at: Seconds,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredMove {
    workload_size: u32,
    pod: String,
    uid: String,
    profile: String,
    strategy: String,
    evicted_at: Seconds,
    was_serving: bool,
    waits_for_deletion: bool,
    placement: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct StoredRotation {
    last: String,
    unfinished: Vec<String>,
}

impl From<&Workload> for StoredWorkload {
    fn from(Workload { namespace, kind, name }: &Workload) -> Self {
        Self { namespace: namespace.to_string(), kind: kind.to_string(), name: name.to_string() }
    }
}

impl From<StoredWorkload> for Workload {
    fn from(StoredWorkload { namespace, kind, name }: StoredWorkload) -> Self {
        Self { namespace: namespace.into(), kind: kind.into(), name: name.into() }
    }
}

impl From<Backoff> for StoredBackoff {
    fn from(Backoff { failures, until }: Backoff) -> Self {
        Self { failures, until }
    }
}

impl From<StoredBackoff> for Backoff {
    fn from(StoredBackoff { failures, until }: StoredBackoff) -> Self {
        Self { failures, until }
    }
}

impl From<RecordedSize> for StoredSize {
    fn from(RecordedSize { size, recorded_at }: RecordedSize) -> Self {
        Self { size, recorded_at }
    }
}

impl From<StoredSize> for RecordedSize {
    fn from(StoredSize { size, recorded_at }: StoredSize) -> Self {
        Self { size, recorded_at }
    }
}

impl From<&PendingMove> for WorkloadEntry<StoredMove> {
    fn from(pending: &PendingMove) -> Self {
        let value = StoredMove {
            workload_size: pending.workload_size,
            pod: pending.pod_name.clone(),
            uid: pending.pod_uid.clone(),
            profile: pending.profile.clone(),
            strategy: pending.strategy.clone(),
            evicted_at: pending.evicted_at,
            was_serving: pending.was_serving,
            waits_for_deletion: pending.waits_for_deletion,
            placement: pending.placement.clone(),
        };
        Self { workload: (&pending.workload).into(), value }
    }
}

impl From<WorkloadEntry<StoredMove>> for PendingMove {
    fn from(WorkloadEntry { workload, value }: WorkloadEntry<StoredMove>) -> Self {
        let StoredMove {
            workload_size,
            pod,
            uid,
            profile,
            strategy,
            evicted_at,
            was_serving,
            waits_for_deletion,
            placement,
        } = value;
        let (workload, pod_name, pod_uid) = (workload.into(), pod, uid);
        Self {
            workload,
            workload_size,
            pod_name,
            pod_uid,
            profile,
            strategy,
            evicted_at,
            was_serving,
            waits_for_deletion,
            placement,
        }
    }
}

/// Returns the `max_count` entries with the latest times.
fn encode_latest<T: Copy + Into<S>, S>(
    entries: &BTreeMap<Workload, T>,
    max_count: usize,
    get_time: fn(&T) -> Seconds,
) -> Vec<WorkloadEntry<S>> {
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by_key(|(_, value)| Reverse(get_time(value)));
    let latest = entries.into_iter().take(max_count);
    latest.map(|(workload, &value)| WorkloadEntry { workload: workload.into(), value: value.into() }).collect()
}

fn decode_entries<S: Into<T>, T>(entries: Vec<WorkloadEntry<S>>) -> BTreeMap<Workload, T> {
    entries.into_iter().map(|entry| (entry.workload.into(), entry.value.into())).collect()
}

impl From<&PersistedState> for Document {
    fn from(history: &PersistedState) -> Self {
        let encode_rotation = |(profile, rotation): (&String, &Rotation)| {
            let unfinished = rotation.unfinished.iter().take(MAX_UNFINISHED_NODES).cloned().collect();
            (profile.clone(), StoredRotation { last: rotation.last.clone(), unfinished })
        };
        let CircuitBreaker { results, backoff } = &history.circuit_breaker;
        Self {
            version: VERSION,
            backoffs: encode_latest(&history.backoffs, MAX_BACKOFFS, |backoff| backoff.until),
            pause: history.pause.map(Into::into),
            rotations: history.rotations.iter().take(MAX_ROTATIONS).map(encode_rotation).collect(),
            availability_backoffs: encode_latest(&history.availability_backoffs, MAX_AVAILABILITY_BACKOFFS, |it| {
                it.until
            }),
            circuit_breaker: backoff.map(Into::into),
            recent_results: results.iter().map(|result| result.as_ref().map(Into::into)).collect(),
            pending_moves: history.pending_moves.iter().take(MAX_PENDING_MOVES).map(Into::into).collect(),
            workload_sizes: encode_latest(&history.workload_sizes, MAX_WORKLOAD_SIZES, |size| size.recorded_at),
        }
    }
}

impl From<Document> for PersistedState {
    fn from(document: Document) -> Self {
        let decode_rotation = |(profile, StoredRotation { last, unfinished })| (profile, Rotation { last, unfinished });
        Self {
            backoffs: decode_entries(document.backoffs),
            pause: document.pause.map(Into::into),
            availability_backoffs: decode_entries(document.availability_backoffs),
            circuit_breaker: CircuitBreaker {
                results: document.recent_results.into_iter().map(|result| result.map(Into::into)).collect(),
                backoff: document.circuit_breaker.map(Into::into),
            },
            pending_moves: document.pending_moves.into_iter().map(Into::into).collect(),
            workload_sizes: decode_entries(document.workload_sizes),
            rotations: document.rotations.into_iter().map(decode_rotation).collect(),
            rotation_offset: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(text: &str) -> PersistedState {
        serde_json::from_str::<Document>(text).unwrap().into()
    }

    fn encode(history: &PersistedState) -> String {
        serde_json::to_string(&Document::from(history)).unwrap()
    }

    /// Every collection has `count` entries, with names of the greatest length.
    fn build_history(count: usize) -> PersistedState {
        let build_name = |index: usize| format!("{index:0>253}");
        let mut history = PersistedState::default();
        for index in 0..count {
            let workload = Workload {
                namespace: "n".repeat(63).into(),
                kind: "StatefulSet".into(),
                name: build_name(index).into(),
            };
            let backoff = Backoff { failures: 1, until: 1_800_000_000 + index as Seconds };
            history.backoffs.insert(workload.clone(), backoff);
            history.availability_backoffs.insert(workload.clone(), backoff);
            history.workload_sizes.insert(workload.clone(), RecordedSize { size: 4, recorded_at: backoff.until });
            history.circuit_breaker.record_failure(&workload, backoff.until);
            history.pending_moves.push(PendingMove {
                workload,
                workload_size: 4,
                pod_name: build_name(index),
                pod_uid: "u".repeat(36),
                profile: "p".repeat(63),
                strategy: "RemovePodsViolatingTopologySpreadConstraint".to_owned(),
                evicted_at: backoff.until,
                was_serving: true,
                waits_for_deletion: false,
                placement: Some("as-predicted".to_owned()),
            });
            let unfinished = (0..count.min(20)).map(build_name).collect();
            history.rotations.insert(build_name(index), Rotation { last: build_name(0), unfinished });
        }
        history
    }

    #[test]
    fn the_first_format_opens_whole() {
        let text = r#"{"version":1,"backoffs":[{"namespace":"shop","kind":"Deployment","name":"web","failures":2,"until":99}],"pause":{"failures":1,"until":7},"rotations":{"default":{"last":"n2","unfinished":["n1"]}}}"#;
        let history = decode(text);
        assert_eq!(history.backoffs.values().collect::<Vec<_>>(), [&Backoff { failures: 2, until: 99 }]);
        assert_eq!(encode(&history), text);
    }

    #[test]
    fn every_field_survives_a_round_trip() {
        let history = build_history(4);
        assert_eq!(decode(&encode(&history)), history);
    }

    #[test]
    fn a_long_history_keeps_its_latest_backoffs_and_fits_a_config_map() {
        let text = encode(&build_history(5000));
        assert_eq!(decode(&text).backoffs.values().map(|backoff| backoff.until).min(), Some(1_800_004_000));
        assert!(text.len() < 1_000_000, "{} bytes", text.len());
    }
}
