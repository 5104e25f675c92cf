//! Nominates gated pods and removes their gates. These writes bypass the rate limit, since a pod waits for them.

use super::table::{GateRemoval, NominationResult};
use crate::{
    Api, Error,
    informers::Informers,
    json_patch::STRATEGIC_MERGE_PATCH,
    now,
    surges::{build_pod_path, is_obsolete},
};
use cluster::{NominationGate, Pod};
use futures_util::future::join_all;
use serde_json::json;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};
use tracing::{error, warn};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// At the end of a run, a pod whose admission has just ended is awaited for this long.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
const SHUTDOWN_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) async fn remove_gate(api: &Api, pod: &Pod, gate: &NominationGate) -> Result<(), Error> {
    let gates = [json!({ "name": gate.to_string(), "$patch": "delete" })];
    let patch = json!({ "metadata": { "uid": pod.uid }, "spec": { "schedulingGates": gates } });
    match api.patch("patch pods", &build_pod_path(pod), STRATEGIC_MERGE_PATCH, &patch).await {
        Err(error) if is_obsolete(&error) => Ok(()),
        result => result,
    }
}

async fn release_pod(api: &Api, monitor: &crate::Monitor, GateRemoval { pod, node }: GateRemoval) {
    let Some(gate) = pod.nomination_gate() else { return };
    if let Some(node) = node.filter(|_| now() < gate.until) {
        let patch = json!({ "metadata": { "uid": pod.uid }, "status": { "nominatedNodeName": &*node } });
        let path = format!("{}/status", build_pod_path(&pod));
        if let Err(error) = api.patch("patch pods/status", &path, STRATEGIC_MERGE_PATCH, &patch).await {
            warn!(pod = %pod.key, err = %error, "Failed to nominate a pod, so the scheduler chooses its node");
        }
    }
    match remove_gate(api, &pod, gate).await {
        Ok(()) => monitor.nominations().forget_gate(&pod),
        Err(error) => error!(pod = %pod.key, err = %error, "Failed to remove a scheduling gate"),
    }
}

async fn release_due_pods(informers: &Informers) {
    let (api, monitor) = (informers.api(), informers.monitor());
    let removals = monitor.nominations().list_due_removals(now());
    join_all(removals.into_iter().map(|removal| release_pod(api, monitor, removal))).await;
    for result in std::mem::take(&mut monitor.nominations().results) {
        monitor.metrics.count_nomination(match result {
            NominationResult::Honoured => "honoured",
            NominationResult::Elsewhere => "elsewhere",
            NominationResult::NotGated => "not-gated",
        });
    }
}

/// Runs beside the cycles, also in a standby, and never returns.
pub(crate) async fn run_gate_removal(informers: &Informers) {
    let (monitor, mut was_in_fallback) = (informers.monitor(), false);
    loop {
        release_due_pods(informers).await;
        let is_in_fallback = monitor.nominations().is_in_fallback(now());
        if is_in_fallback && !was_in_fallback {
            warn!(
                "Nominations are not honoured, so destinations are predicted for a while: check that the API server can reach the webhook"
            );
            informers.cache_mut().stop_nominating();
        }
        was_in_fallback = is_in_fallback;
        let is_idle = monitor.nominations().is_idle();
        match is_idle {
            true => monitor.nomination_changed.notified().await,
            false => _ = timeout(RETRY_INTERVAL, monitor.nomination_changed.notified()).await,
        }
    }
}

/// Stops gating pods, and removes the gates that exist.
pub(crate) async fn finish_nominations(informers: &Informers) {
    let (monitor, start) = (informers.monitor(), Instant::now());
    monitor.nominations().withdraw(None);
    release_due_pods(informers).await;
    while monitor.nominations().has_open_gates() && start.elapsed() < SHUTDOWN_TIMEOUT {
        sleep(SHUTDOWN_POLL_INTERVAL).await;
        release_due_pods(informers).await;
    }
    monitor.nominations().owner = None;
}
