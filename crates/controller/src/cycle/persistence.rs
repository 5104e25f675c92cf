//! What a cycle stores for later runs: in the state ConfigMap or, without one, in Event markers.

use super::context::CycleContext;
use crate::{
    Error,
    event_marker::{CIRCUIT_BREAKER_INTERVAL, EventMarker},
    now,
};
use cluster::{Seconds, Workload};
use executor::SizeRecord;
use foldhash::HashSet;
use planner::{Backoff, RecordedSize};
use tracing::warn;

impl CycleContext<'_> {
    fn build_circuit_breaker_marker(&self, time: Seconds) -> EventMarker {
        EventMarker::for_open_circuit_breaker(&self.state.namespace, &self.state.name, time)
    }

    /// Opens the circuit breaker if an earlier run without a state ConfigMap has.
    pub(super) async fn restore_circuit_breaker(&mut self) {
        let now = now();
        if !self.state.is_persistent()
            && self.policy.enforces_availability()
            && !self.state.history.circuit_breaker.is_open(now)
            && self.build_circuit_breaker_marker(now).exists(self.api).await.unwrap_or(false)
        {
            let until = now - now % CIRCUIT_BREAKER_INTERVAL + CIRCUIT_BREAKER_INTERVAL;
            self.state.history.circuit_breaker.backoff.get_or_insert(Backoff { failures: 1, until }).until = until;
        }
    }
}

#[derive(Default)]
pub(super) struct StateWriter {
    pub(super) needs_circuit_breaker_marker: bool,
    /// The workloads whose markers this cycle has read.
    checked_workloads: HashSet<Workload>,
}

impl StateWriter {
    pub(super) async fn save_state(&mut self, context: &mut CycleContext<'_>) {
        if context.leadership.has_expired() {
            return;
        }
        context.state.save(now()).await;
        if std::mem::take(&mut self.needs_circuit_breaker_marker) && !context.state.is_persistent() {
            for time in [now(), now() + CIRCUIT_BREAKER_INTERVAL] {
                if let Err(error) = context.build_circuit_breaker_marker(time).write(context.api).await {
                    warn!(err = %error, "Failed to record the open circuit breaker");
                }
            }
        }
    }

    pub(super) async fn record_size(
        &mut self,
        context: &mut CycleContext<'_>,
        workload: &Workload,
        counted: RecordedSize,
        remaining_count: u32,
    ) -> SizeRecord {
        if context.state.save(now()).await {
            SizeRecord::Stored
        } else if context.state.is_persistent() {
            SizeRecord::Failed("the state ConfigMap could not be written".to_owned())
        } else {
            let result = self.record_size_in_markers(context, workload, counted, remaining_count).await;
            result.unwrap_or_else(|error| SizeRecord::Failed(error.to_string()))
        }
    }

    async fn record_size_in_markers(
        &mut self,
        context: &mut CycleContext<'_>,
        workload: &Workload,
        counted: RecordedSize,
        remaining_count: u32,
    ) -> Result<SizeRecord, Error> {
        let api = context.api;
        if self.checked_workloads.insert(workload.clone()) {
            let mut size = counted.size;
            while EventMarker::for_reduced_workload(workload, size).exists(api).await? {
                api.acquire_write_permit().await;
                EventMarker::for_reduced_workload(workload, size).write(api).await?;
                size += 1;
            }
            if size > counted.size {
                warn!(%workload, size, podCount = counted.size, "The workload is missing pods since an earlier eviction");
                context.state.history.workload_sizes.insert(workload.clone(), RecordedSize { size, ..counted });
                return Ok(SizeRecord::Superseded);
            }
        }
        EventMarker::for_reduced_workload(workload, remaining_count).write(api).await?;
        Ok(SizeRecord::StoredOnce)
    }
}
