use crate::{metrics::Metrics, nomination::NominationTable};
use std::{
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

/// The main loop passes any longer wait to `beat` in advance.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(300);

/// What the main loop shares with the HTTPS server: its health, its metrics and its nominations.
pub struct Monitor {
    pub(crate) metrics: Metrics,
    nominations: Mutex<NominationTable>,
    pub(crate) nomination_changed: tokio::sync::Notify,
    started_at: Instant,
    /// When the next heartbeat is due, relative to `started_at`.
    next_heartbeat_seconds: AtomicU64,
    is_in_sync: AtomicBool,
}

impl Default for Monitor {
    fn default() -> Self {
        let (nominations, nomination_changed, next_heartbeat_seconds, is_in_sync) = Default::default();
        Self {
            metrics: Metrics::new(),
            nominations,
            nomination_changed,
            started_at: Instant::now(),
            next_heartbeat_seconds,
            is_in_sync,
        }
    }
}

impl Monitor {
    pub(crate) fn nominations(&self) -> MutexGuard<'_, NominationTable> {
        self.nominations.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records a heartbeat. The next one is due after `pause`.
    pub(crate) fn beat(&self, pause: Duration) {
        self.next_heartbeat_seconds.store(self.started_at.elapsed().saturating_add(pause).as_secs(), Relaxed);
    }

    pub(crate) fn is_alive(&self, now: Instant) -> bool {
        (now - self.started_at).saturating_sub(HEARTBEAT_TIMEOUT).as_secs() <= self.next_heartbeat_seconds.load(Relaxed)
    }

    pub(crate) fn set_in_sync(&self, is_in_sync: bool) {
        self.is_in_sync.store(is_in_sync, Relaxed);
    }

    pub(crate) fn is_in_sync(&self) -> bool {
        self.is_in_sync.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn liveness_fails_when_the_heartbeat_is_overdue() {
        let (monitor, hour) = (Monitor::default(), Duration::from_secs(3600));
        monitor.beat(hour);
        assert!(monitor.is_alive(Instant::now() + hour));
        assert!(!monitor.is_alive(Instant::now() + hour + 2 * HEARTBEAT_TIMEOUT));
    }
}
