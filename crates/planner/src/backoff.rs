//! Exponential backoff after failed moves.

use cluster::Seconds;

const FIRST_BACKOFF: Seconds = 10 * 60;
const LONGEST_BACKOFF: Seconds = 24 * 60 * 60;

/// A time during which moves are blocked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    /// How many failures in a row led to it.
    pub failures: u32,
    /// Its end.
    pub until: Seconds,
}

impl Backoff {
    /// The backoff after one more failure: twice as long as the last.
    pub fn extend(last: Option<Self>, now: Seconds) -> Self {
        let earlier = last.filter(|last| !last.is_expired(now)).map_or(0, |last| last.failures);
        let failures = earlier.saturating_add(1);
        Self { failures, until: now + get_duration(failures) }
    }

    pub(crate) fn get_start_time(self) -> Seconds {
        self.until.saturating_sub(get_duration(self.failures))
    }

    /// Returns None once it has ended.
    pub fn get_time_left(self, now: Seconds) -> Option<Seconds> {
        // An end that no backoff could have is the work of a wrong clock, and must not last for ever.
        Some(self.until.saturating_sub(now)).filter(|left| (1..=2 * LONGEST_BACKOFF).contains(left))
    }

    /// It ended so long ago that the next failure counts as the first.
    pub fn is_expired(self, now: Seconds) -> bool {
        now.abs_diff(self.until) > 2 * LONGEST_BACKOFF as u64
    }
}

fn get_duration(failure_count: u32) -> Seconds {
    (FIRST_BACKOFF << failure_count.saturating_sub(1).min(16)).min(LONGEST_BACKOFF)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backoff_doubles_up_to_a_day() {
        let backoffs =
            std::iter::successors(Some(Backoff::extend(None, 0)), |&last| Some(Backoff::extend(Some(last), 0)));
        let minutes: Vec<_> = backoffs.take(10).map(|backoff| backoff.until / 60).collect();
        assert_eq!(minutes, [10, 20, 40, 80, 160, 320, 640, 1280, 1440, 1440]);
    }

    #[test]
    fn an_old_failure_is_forgotten() {
        let old = Backoff { failures: 5, until: 0 };
        assert_eq!(Backoff::extend(Some(old), 3 * LONGEST_BACKOFF).failures, 1);
    }
}
