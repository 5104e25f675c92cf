//! What can become of a replacement, and how a pod's status shows that.

use cluster::{InternedString, Phase, Pod, Seconds};
use planner::{Eviction, EvictionIntent};
use std::fmt;

const START_FAILURE_REASONS: [&str; 8] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];

/// The kubelet first sets Ready to False when it starts the pod. A transition this much later was from True.
const INITIAL_STATUS_DELAY: Seconds = 5;

/// Where the scheduler put a replacement.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Placement {
    AsPredicted(InternedString),
    Elsewhere(InternedString),
    Returned,
    Stranded,
}

impl Placement {
    pub(crate) fn classify(eviction: &Eviction, node: InternedString) -> Self {
        let expectation = eviction.destination.as_ref().and_then(|destination| destination.expectation.as_ref());
        let has_returned = eviction.pod.node.as_ref() == Some(&node);
        match expectation.is_some_and(|expectation| expectation.was_likely(&node)) {
            true if !has_returned || eviction.intent == EvictionIntent::Restart => Self::AsPredicted(node),
            _ if has_returned => Self::Returned,
            _ => Self::Elsewhere(node),
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::AsPredicted(_) => "as-predicted",
            Self::Elsewhere(_) => "elsewhere",
            Self::Returned => "returned",
            Self::Stranded => "stranded",
        }
    }
}

/// How a move ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The replacement is available.
    Succeeded,
    /// The workload is left with a pod less, or the surge is reverted.
    Failed(Failure),
    /// The workload was scaled down, the replacement was deleted, or a surge was reverted without having failed.
    Superseded,
    /// The replacement was still starting when tracking ended. Slow readiness is no failure.
    TimedOut,
}

/// Why a replacement did not become available.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The controller created none.
    NotCreated,
    /// It is unschedulable.
    Stranded,
    /// The kubelet reports this reason.
    CannotStart(String),
    /// It stopped being Ready within `minReadySeconds`.
    FailedAfterReady,
    /// A surge's replacement was scheduled on this node, which is not acceptable.
    Misplaced(InternedString),
    /// A surge could not be finished before its expiry.
    Expired,
}

impl Outcome {
    /// Returns the metric's label value. A success is named after its `placement`, if that was observed.
    pub fn get_label<'a>(&self, placement: Option<&'a str>) -> &'a str {
        match self {
            Self::Succeeded => placement.unwrap_or("available"),
            Self::Superseded => "superseded",
            Self::TimedOut => "timed-out",
            Self::Failed(Failure::NotCreated) => "not-created",
            Self::Failed(Failure::Stranded) => "stranded",
            Self::Failed(Failure::CannotStart(_)) => "cannot-start",
            Self::Failed(Failure::FailedAfterReady) => "failed-after-ready",
            Self::Failed(Failure::Misplaced(_)) => "misplaced",
            Self::Failed(Failure::Expired) => "expired",
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotCreated => write!(f, "no replacement was created: see the Events of its controller"),
            Self::Stranded => write!(f, "a replacement is unschedulable"),
            Self::CannotStart(cause) => write!(f, "a replacement cannot start: {cause}"),
            Self::FailedAfterReady => write!(f, "a replacement stopped being Ready before it was available"),
            Self::Misplaced(node) => write!(f, "a replacement was scheduled on {node}, where it does not help"),
            Self::Expired => write!(f, "the surge expired before the pod could be evicted"),
        }
    }
}

/// Returns the outcome that a scheduled replacement shows, or None while it is starting.
pub(crate) fn assess_replacement(pod: &Pod, was_ready: bool, min_ready_seconds: u32, now: Seconds) -> Option<Outcome> {
    if pod.status.phase == Phase::Succeeded || pod.is_available(min_ready_seconds, now) {
        return Some(Outcome::Succeeded);
    } else if pod.terminating {
        return Some(Outcome::Superseded);
    } else if pod.is_ready() {
        return None;
    }
    let has_late_transition = (pod.get_ready_transition_time().zip(pod.started))
        .is_some_and(|(transition, started)| transition > started.saturating_add(INITIAL_STATUS_DELAY));
    let mut waiting_reasons = pod.status.containers.iter().filter_map(|container| container.waiting_reason.as_deref());
    let failure = match waiting_reasons.find(|reason| START_FAILURE_REASONS.contains(reason)) {
        _ if was_ready => Failure::FailedAfterReady,
        Some(reason) => Failure::CannotStart(reason.to_owned()),
        None if pod.is_finished() => Failure::CannotStart(pod.status.reason.as_deref().unwrap_or("Failed").to_owned()),
        None if has_late_transition && pod.status.phase == Phase::Running => Failure::FailedAfterReady,
        None => return None,
    };
    Some(Outcome::Failed(failure))
}

#[cfg(test)]
mod tests {
    use super::*;
    use fixtures::{ClusterBuilder, NOW, cpu};
    use serde_json::{Value, json};

    #[test]
    fn a_replacement_succeeds_only_once_available_and_slow_readiness_is_no_failure() {
        let format_time = |seconds_ago| jiff::Timestamp::from_second(NOW - seconds_ago).unwrap().to_string();
        let build_status = |ready: &str, seconds_ago, rest: Value| {
            let condition = json!({ "type": "Ready", "status": ready, "lastTransitionTime": format_time(seconds_ago) });
            cpu("1")
                .with(json!({ "status": { "startTime": format_time(300), "conditions": [condition] } }))
                .with(json!({ "status": rest }))
        };
        let waiting = |reason: &str| json!({ "containerStatuses": [{ "state": { "waiting": { "reason": reason } } }] });
        for (pod, was_ready, expected) in [
            (build_status("True", 30, json!({})), true, Some("available")),
            (build_status("True", 29, json!({})), true, None),
            (build_status("False", 300, json!({})), false, None),
            (build_status("False", 300, waiting("ContainerCreating")), false, None),
            (build_status("False", 300, waiting("ImagePullBackOff")), false, Some("cannot-start")),
            (
                build_status("False", 300, json!({ "phase": "Failed", "reason": "OutOfcpu" })),
                false,
                Some("cannot-start"),
            ),
            (build_status("False", 299, json!({})), true, Some("failed-after-ready")),
            (build_status("False", 100, json!({})), false, Some("failed-after-ready")),
            (build_status("False", 100, json!({ "phase": "Succeeded" })), true, Some("available")),
        ] {
            let cluster = ClusterBuilder::new().pod("web", pod.clone(), "a").build();
            let outcome = assess_replacement(cluster.pods.iter().next().unwrap(), was_ready, 30, NOW);
            assert_eq!(outcome.map(|outcome| outcome.get_label(None)), expected, "{pod:?}");
        }
    }
}
