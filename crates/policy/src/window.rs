//! Maintenance windows.

use crate::{diagnostic::Cursor, values::GoDuration};
use cluster::Seconds;
use croner::{
    Cron,
    parser::{self, CronParser},
};
use jiff::{Timestamp, tz::TimeZone};

/// The search for a time at which all window sets are open gives up after this many iterations.
const MAX_SEARCH_ITERATIONS: usize = 1000;

block! {
    pub(crate) struct WindowBlock {
        /// When the window opens, as the five fields of a cron expression, such as `0 22 * * MON-FRI`. Required.
        schedule: String,
        /// How long it stays open, in elapsed time. Required.
        duration: Option<GoDuration>,
        /// An IANA name, such as `Europe/Berlin`. Default: UTC.
        time_zone: Option<String>,
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Window {
    schedule: Cron,
    duration: Seconds,
    zone: TimeZone,
}

/// The times at which a profile may evict: while a window of the policy and a window of the profile are both open. A
/// level without windows is always open.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Windows(Vec<Vec<Window>>);

/// When evictions are next allowed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WindowStatus {
    /// The windows are open.
    Now,
    /// The windows next open at this time.
    At(Timestamp),
    /// No time was found at which the windows are open.
    Never,
}

impl Windows {
    /// Returns these windows, further restricted to `blocks`. `cursor` points to the list of `blocks`.
    pub(crate) fn intersect(&self, blocks: &[WindowBlock], cursor: &mut Cursor) -> Self {
        let mut windows = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            windows.extend(block.resolve(&mut cursor.item(index)));
        }
        let mut window_sets = self.0.clone();
        if !windows.is_empty() {
            window_sets.push(windows);
        }
        Self(window_sets)
    }

    /// Returns when evictions are next allowed, at or after the Unix time `now`.
    pub fn get_status(&self, now: Seconds) -> WindowStatus {
        let mut time = now;
        for _ in 0..MAX_SEARCH_ITERATIONS {
            let find_next_open_time =
                |windows: &Vec<Window>| windows.iter().filter_map(|window| window.find_next_open_time(time)).min();
            match self.0.iter().map(find_next_open_time).try_fold(time, |latest, open| Some(latest.max(open?))) {
                None => break,
                Some(next_open) if next_open == now => return WindowStatus::Now,
                Some(next_open) if next_open == time => {
                    return Timestamp::from_second(next_open).map_or(WindowStatus::Never, WindowStatus::At);
                }
                Some(later) => time = later,
            }
        }
        WindowStatus::Never
    }
}

impl Window {
    /// Returns the earliest time, at or after `time`, at which the window is open.
    fn find_next_open_time(&self, time: Seconds) -> Option<Seconds> {
        let search_start = Timestamp::from_second(time - self.duration).ok()?.to_zoned(self.zone.clone());
        Some(self.schedule.find_next_occurrence(&search_start, false).ok()?.timestamp().as_second().max(time))
    }
}

impl WindowBlock {
    fn resolve(&self, cursor: &mut Cursor) -> Option<Window> {
        const EXAMPLE: &str = "write five fields, such as \"0 22 * * MON-FRI\"";
        let parser = CronParser::builder().seconds(parser::Seconds::Disallowed).year(parser::Year::Disallowed).build();
        let schedule = parser.parse(&self.schedule).map_err(|error| match self.schedule.as_str() {
            "" => cursor.key("schedule").report_missing(format!("this is required: {EXAMPLE}")),
            _ => cursor.key("schedule").error(format!("this is not a cron schedule ({error}): {EXAMPLE}")),
        });
        let duration = self.duration.map(|duration| duration.0.as_secs() as Seconds).filter(|&seconds| seconds > 0);
        if duration.is_none() {
            cursor.key("duration").report_missing("this is required: set a duration of 1s or more, such as 4h");
        }
        let name = self.time_zone.as_deref().unwrap_or("UTC");
        let zone = TimeZone::get(name).map_err(|_| {
            cursor.key("timeZone").error(format!("{name:?} is not a time zone: name one such as Europe/Berlin"))
        });
        Some(Window { schedule: schedule.ok()?, duration: duration?, zone: zone.ok()? })
    }
}
