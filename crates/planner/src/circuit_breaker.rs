//! Stops the eviction of Ready pods when most replacements fail, as in a registry outage.

use crate::backoff::Backoff;
use cluster::{Seconds, Workload};

/// How many of the latest results count.
const MAX_RESULT_COUNT: usize = 10;
/// Fewer failed workloads than this say nothing about the cluster.
const MIN_FAILURE_COUNT: usize = 3;

/// The latest results of moves, across all workloads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CircuitBreaker {
    /// The latest results, oldest first: None for a success, or the workload that failed. Each workload occurs once.
    pub results: Vec<Option<Workload>>,
    /// The circuit breaker is open until this backoff ends.
    pub backoff: Option<Backoff>,
}

impl CircuitBreaker {
    /// Whether no Ready pod may be evicted.
    pub fn is_open(&self, now: Seconds) -> bool {
        self.backoff.is_some_and(|backoff| backoff.get_time_left(now).is_some())
    }

    /// Whether at least three workloads have failed, and they are at least half of the latest results.
    pub fn is_failing(&self) -> bool {
        let failure_count = self.results.iter().flatten().count();
        failure_count >= MIN_FAILURE_COUNT && 2 * failure_count >= self.results.len()
    }

    /// Records a replacement that became available.
    pub fn record_success(&mut self, now: Seconds) {
        self.push_result(None);
        if !self.is_failing() && !self.is_open(now) {
            self.backoff = None;
        }
    }

    /// Returns whether this failure has opened the circuit breaker.
    pub fn record_failure(&mut self, workload: &Workload, now: Seconds) -> bool {
        self.results.retain(|result| result.as_ref() != Some(workload));
        self.push_result(Some(workload.clone()));
        let opens = self.is_failing() && !self.is_open(now);
        if opens {
            self.backoff = Some(Backoff::extend(self.backoff, now));
        }
        opens
    }

    /// Drops the failures of workloads that have recovered, and closes early if too few remain.
    pub(crate) fn remove_recovered(&mut self, has_recovered: impl Fn(&Workload) -> bool, now: Seconds) {
        let was_failing = self.is_failing();
        self.results.retain(|result| !result.as_ref().is_some_and(&has_recovered));
        if was_failing
            && !self.is_failing()
            && let Some(backoff) = &mut self.backoff
        {
            backoff.until = backoff.until.min(now);
        }
    }

    fn push_result(&mut self, result: Option<Workload>) {
        self.results.push(result);
        self.results.drain(..self.results.len().saturating_sub(MAX_RESULT_COUNT));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In `results`, `.` is a success, a letter is a failure of that workload, and a space is an hour.
    fn get_open_minutes(results: &str) -> Seconds {
        let (mut breaker, mut now) = (CircuitBreaker::default(), 0);
        for result in results.chars() {
            let workload =
                Workload { namespace: "shop".into(), kind: "Deployment".into(), name: result.to_string().into() };
            match result {
                ' ' => now += 3600,
                '.' => breaker.record_success(now),
                _ => _ = breaker.record_failure(&workload, now),
            }
        }
        breaker.backoff.and_then(|backoff| backoff.get_time_left(now)).unwrap_or(0) / 60
    }

    #[test]
    fn opens_when_most_of_the_latest_workloads_fail() {
        for (results, expected_minutes) in [
            ("ab", 0),
            ("aaaaaa", 0),
            ("abc", 10),
            ("a b c", 10),
            ("abcde", 10),
            ("abc....", 10),
            ("a..b..c", 0),
            ("....................abcd", 0),
            ("....................abcde", 10),
            ("abc d", 20),
            ("abc ....d", 10),
        ] {
            assert_eq!(get_open_minutes(results), expected_minutes, "{results}");
        }
    }
}
