//! Maintenance windows.

use descheduler_policy::{WindowStatus, parse};
use fixtures::build_policy_text;
use jiff::Timestamp;

fn format_window_status(schedule: &str, duration: &str, now: &str) -> String {
    let top_level_keys =
        format!("maintenanceWindows: [{{schedule: '{schedule}', duration: {duration}, timeZone: Europe/Berlin}}]");
    let policy = parse("p.yaml", &build_policy_text(&top_level_keys, &[])).unwrap().policy;
    match policy.profiles[0].windows.get_status(now.parse::<Timestamp>().unwrap().as_second()) {
        WindowStatus::At(time) => time.to_string(),
        other => format!("{other:?}"),
    }
}

/// In Berlin, 02:00 to 03:00 is skipped on 2026-03-29 and happens twice on 2026-10-25.
#[test]
fn windows_follow_local_time_across_daylight_saving_changes() {
    for (schedule, duration, now, expected) in [
        ("0 22 * * *", "1h", "2026-03-28T12:00:00Z", "2026-03-28T21:00:00Z"),
        ("0 22 * * *", "1h", "2026-03-29T12:00:00Z", "2026-03-29T20:00:00Z"),
        ("0 22 * * *", "1h", "2026-03-29T20:00:00Z", "Now"),
        ("0 22 * * *", "1h", "2026-03-29T20:59:59Z", "Now"),
        ("0 22 * * *", "1h", "2026-03-29T21:00:00Z", "2026-03-30T20:00:00Z"),
        ("30 2 * * *", "1h", "2026-03-29T00:00:00Z", "2026-03-29T01:00:00Z"),
        ("30 2 * * *", "1h", "2026-03-29T01:59:00Z", "Now"),
        ("30 2 * * *", "10m", "2026-10-25T00:35:00Z", "Now"),
        ("30 2 * * *", "10m", "2026-10-25T01:35:00Z", "2026-10-26T01:30:00Z"),
        ("0 1 * * *", "3h", "2026-10-25T01:59:00Z", "Now"),
        ("0 1 * * *", "3h", "2026-10-25T02:00:00Z", "2026-10-26T00:00:00Z"),
        ("0 0 * * SAT", "48h", "2026-01-04T22:00:00Z", "Now"),
        ("0 0 31 2 *", "1h", "2026-01-01T00:00:00Z", "Never"),
    ] {
        assert_eq!(format_window_status(schedule, duration, now), expected, "{schedule} at {now}");
    }
}

#[test]
fn every_invalid_field_of_a_window_is_reported() {
    let text = build_policy_text("maintenanceWindows: [{schedule: '0 0 25 * * *', timeZone: Europe/Atlantis}]", &[]);

    let paths: Vec<_> = parse("p.yaml", &text).unwrap_err().0.into_iter().map(|diagnostic| diagnostic.path).collect();

    assert_eq!(paths, ["duration", "schedule", "timeZone"].map(|key| format!("maintenanceWindows[0].{key}")));
}
