//! Kubernetes quantities, without floating point.

use std::{ops::Add, str::FromStr};

/// An amount in nano-units, the precision of Kubernetes. Finer values are rounded up, as in Kubernetes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(u128);

/// The text is not a valid, non-negative quantity.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a quantity: write one such as 250m, 2, 512Mi or 1e3")]
pub struct QuantityError(String);

const NANOS_PER_UNIT: u128 = 1_000_000_000;

/// Amounts saturate at this value (8 PiB), so that sums and percentages do not overflow.
const MAX_AMOUNT: u128 = 1 << 53;

/// Further digits cannot change an amount up to [`MAX_AMOUNT`], except by rounding it up.
const MAX_SIGNIFICANT_DIGITS: usize = 26;

impl Quantity {
    /// Creates a quantity from milli-units.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis as u128 * 1_000_000)
    }

    /// Returns the amount in milli-units, rounded up.
    pub fn millis(self) -> i64 {
        self.0.div_ceil(1_000_000).min(MAX_AMOUNT) as i64
    }

    /// Returns the amount in whole units, rounded up.
    pub fn units(self) -> i64 {
        self.0.div_ceil(NANOS_PER_UNIT).min(MAX_AMOUNT) as i64
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix('+').unwrap_or(text);
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        let Scale { decimal_exponent, binary_exponent } = parse_suffix(suffix)?;

        let mut digits = whole.bytes().chain(fraction.bytes()).skip_while(|&digit| digit == b'0');
        let significand =
            digits.by_ref().take(MAX_SIGNIFICANT_DIGITS).fold(0, |sum, digit| sum * 10 + u128::from(digit - b'0'));
        let (truncated_count, inexact) =
            digits.fold((0, false), |(count, inexact), digit| (count + 1, inexact || digit != b'0'));
        let mantissa = (significand + u128::from(inexact)).saturating_mul(1 << binary_exponent);

        let exponent = decimal_exponent + 9 + truncated_count - fraction.len() as i64;
        let power = 10u128.saturating_pow(exponent.unsigned_abs().min(64) as u32);
        let nanos = if exponent < 0 { mantissa.div_ceil(power) } else { mantissa.saturating_mul(power) };
        Some(Self(nanos.min(MAX_AMOUNT * NANOS_PER_UNIT)))
    }
}

/// The multiplier that a suffix denotes.
struct Scale {
    decimal_exponent: i64,
    binary_exponent: u32,
}

fn parse_suffix(suffix: &str) -> Option<Scale> {
    const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    if let Some(index) = DECIMAL_SUFFIXES.iter().position(|&candidate| candidate == suffix) {
        Some(Scale { decimal_exponent: 3 * index as i64 - 9, binary_exponent: 0 })
    } else if let Some(index) = BINARY_SUFFIXES.iter().position(|&candidate| candidate == suffix) {
        Some(Scale { decimal_exponent: 0, binary_exponent: 10 * (index as u32 + 1) })
    } else {
        let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        Some(Scale { decimal_exponent: exponent.into(), binary_exponent: 0 })
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        Self::parse(text).ok_or_else(|| QuantityError(text.to_owned()))
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    fn parse(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn parses_every_notation() {
        for (text, millis) in [
            ("0", 0),
            ("250m", 250),
            ("0.1", 100),
            (".5", 500),
            ("5.", 5000),
            ("+2", 2000),
            ("1500000n", 2),
            ("100u", 1),
            ("1k", 1_000_000),
            ("1.5Ki", 1_536_000),
            ("12e2", 1_200_000),
            ("12E-1", 1200),
            ("1e-400", 1),
            ("0e400", 0),
            ("0.00000000000000000000000000000000000001e38", 1000),
            ("1.00000000000000000000000000000000000001", 1001),
        ] {
            assert_eq!(parse(text).millis(), millis, "{text}");
        }
    }

    #[test]
    fn rounds_a_sum_once() {
        assert_eq!((parse("400m") + parse("400m")).units(), 1);
    }

    #[test]
    fn saturates_at_the_maximum_amount() {
        for text in ["1E", "8Ei", "1e400", "99999999999999999999999999999999999999999999Ei"] {
            assert_eq!(parse(text).units(), 1 << 53, "{text}");
        }
    }

    #[test]
    fn rejects_invalid_quantities() {
        for text in ["", ".", "Mi", "1K", "1mi", "1 Mi", "1.2.3", "-1", "1e", "1e1.5", "1GB"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn equivalent_notations_parse_equally(n in 0u64..4_000_000_000) {
            prop_assert_eq!(parse(&format!("{n}Mi")), parse(&(n << 20).to_string()));
            prop_assert_eq!(parse(&format!("{n}m")), parse(&format!("{}.{:03}", n / 1000, n % 1000)));
            prop_assert_eq!(parse(&format!("{n}e-3")).millis(), n as i64);
        }
    }
}
