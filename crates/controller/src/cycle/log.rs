//! The log lines of a cycle. People's alerts match the reference's words, so those stay as they are.

use crate::{Error, metrics::Metrics};
use cluster::{NamespacedName, duration::format_rounded};
use executor::{Conclusion, Notice, Outcome, Totals};
use planner::{Eviction, Hold, MoveMethod, Plan, StrategyRef};
use tracing::{debug, error, info, warn};

pub(super) const DRY_RUN: &str = "Evicted pod in dry run mode";
const MISCONFIGURED: &str = "The scheduler seems to be configured differently from what is assumed: copy the profiles \
    of its KubeSchedulerConfiguration into the policy's schedulerConfig";

pub(super) fn log_plan(plan: &Plan) {
    for warning in &plan.warnings {
        if warning.is_error() { error!("{warning}") } else { warn!("{warning}") }
    }
    plan.held.iter().for_each(log_hold);
    plan.dry_run_evictions().for_each(|eviction| log_eviction(DRY_RUN, eviction));
}

fn log_hold(Hold { pod, origin, reason }: &Hold) {
    let (node, profile) = (pod.node.as_deref(), &*origin.profile);
    debug!(pod = %pod.key, %reason, strategy = origin.strategy, node, profile, "Held pod");
}

pub(super) fn log_eviction(
    message: &str,
    Eviction { pod, origin, reason, method, destination, causes_downtime, .. }: &Eviction,
) {
    let (node, profile) = (pod.node.as_deref(), &*origin.profile);
    let destination = destination.as_ref().map(|destination| &*destination.node);
    info!(pod = %pod.key, reason, strategy = origin.strategy, node, profile, destination, method = (*method == MoveMethod::Surge).then(|| method.name()), downtime = causes_downtime.then_some(true), "{message}");
}

pub(super) fn log_deferral(pod: &NamespacedName, origin: &StrategyRef, reason: &str) {
    info!(%pod, reason, strategy = origin.strategy, profile = &*origin.profile, "Left pod for a later cycle");
}

pub(super) fn log_failure(eviction: &Eviction, error: &Error) {
    error!(err = %error, pod = %eviction.pod.key, reason = eviction.reason, "Error evicting pod");
}

/// The last line of a cycle, after which its metrics are complete.
pub(crate) fn log_totals(Totals { evicted, in_background, surging, held }: Totals) {
    let surges = (surging > 0).then_some(surging);
    info!(
        totalEvicted = evicted,
        evictionRequests = in_background,
        held,
        surgesInProgress = surges,
        "Number of evictions/requests"
    );
}

pub(super) fn report_notice(notice: &Notice, metrics: &Metrics) {
    match notice {
        Notice::Deferred(pod, origin, reason) => log_deferral(pod, origin, reason),
        Notice::Concluded(conclusion) => report_conclusion(conclusion, metrics),
        Notice::BackoffStarted(workload, duration) => {
            info!(%workload, duration = format_rounded(*duration), "Backing off moves of the workload");
        }
        Notice::CircuitBreakerOpened(duration) => error!(
            duration = duration.map(format_rounded),
            "Most recent replacements failed, so the circuit breaker is open and no Ready pod is evicted"
        ),
        Notice::MovesPaused { failure_count, move_count, duration, is_misconfigured } => {
            let message =
                if *is_misconfigured { MISCONFIGURED } else { "Many replacements were not scheduled as predicted" };
            error!(
                failed = failure_count,
                moves = move_count,
                allMovesPausedFor = duration.map(format_rounded),
                "{message}"
            );
        }
        Notice::Throttled(delay) => {
            info!(seconds = delay.as_secs(), "The API server is throttling evictions, so the next one waits");
        }
    }
}

fn report_conclusion(Conclusion { record, method, outcome, node, predicted_node, .. }: &Conclusion, metrics: &Metrics) {
    let (workload, strategy, profile) = (&record.workload, &*record.strategy, &*record.profile);
    let (pod, label) =
        (format!("{}/{}", workload.namespace, record.pod_name), outcome.get_label(record.placement.as_deref()));
    metrics.count_outcome(label, method.name(), strategy, profile);
    let (node, predicted) = (node.as_deref(), predicted_node.as_deref());
    info!(pod, outcome = label, method = method.name(), node, predicted, strategy, profile, "Eviction outcome");
    match outcome {
        Outcome::Failed(failure) => warn!(pod, %workload, reason = %failure, strategy, profile, "Replacement failed"),
        Outcome::TimedOut => warn!(pod, %workload, strategy, profile, "Replacement is still not available"),
        Outcome::Succeeded | Outcome::Superseded => {}
    }
}
