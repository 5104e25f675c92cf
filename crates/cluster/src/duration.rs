//! Durations in Go's syntax: `90s`, `1h30m`, `1.5h`.

use std::time::Duration;

/// The text is not a valid, non-negative duration.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a duration: write one such as 90s, 5m or 1h30m (the units are ns, us, ms, s, m and h)")]
pub struct DurationError(String);

/// Parses a non-negative duration.
pub fn parse(text: &str) -> Result<Duration, DurationError> {
    parse_nanoseconds(text.strip_prefix('+').unwrap_or(text))
        .map(Duration::from_nanos)
        .ok_or_else(|| DurationError(text.to_owned()))
}

fn parse_nanoseconds(mut rest: &str) -> Option<u64> {
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total: i64 = 0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        let part = (number.parse::<f64>().ok()? * scale).round();
        total = total.checked_add((part < i64::MAX as f64).then_some(part as i64)?)?;
        if tail.is_empty() {
            return u64::try_from(total).ok();
        }
        rest = tail;
    }
}

/// Formats `seconds` for display with the two largest units, such as `3d4h` or `5m`.
pub fn format_rounded(seconds: i64) -> String {
    let parts = [(seconds / 86_400, "d"), (seconds / 3600 % 24, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s")];
    let largest = parts.iter().skip_while(|(amount, _)| *amount == 0).take(2).filter(|(amount, _)| *amount != 0);
    let text: String = largest.map(|(amount, unit)| format!("{amount}{unit}")).collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_go_durations() {
        for (text, millis) in [
            ("0", 0),
            ("0s", 0),
            ("90s", 90_000),
            ("+5m", 300_000),
            ("1h30m", 5_400_000),
            ("1.5h", 5_400_000),
            (".5s", 500),
            ("1.s", 1000),
            ("1s1h", 3_601_000),
            ("2000µs", 2),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn rejects_invalid_durations() {
        for text in ["", "5", "1d", "h", "-1s", "1h 30m", "1..5s", "1e3s", "3000000h", "1h5"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
