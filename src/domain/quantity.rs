//! Kubernetes resource quantities, in every spelling: `500m`, `1.5Gi`, `12e6`, `1E`.

use std::fmt;

/// A non-negative amount in billionths, Kubernetes' own precision. Finer values round up, as they do there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(u128);

const UNIT: u128 = 1_000_000_000;
const LARGEST: u128 = i64::MAX as u128 * UNIT;
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Quantity {
    pub const FIX: &str = "write a quantity such as 500m, 2 or 1.5Gi";

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix('+').unwrap_or(text);
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        let (twos, tens) = match suffix {
            "n" => (0, -9),
            "u" => (0, -6),
            "m" => (0, -3),
            "" => (0, 0),
            "k" => (0, 3),
            "M" => (0, 6),
            "G" => (0, 9),
            "T" => (0, 12),
            "P" => (0, 15),
            "E" => (0, 18),
            _ => match BINARY.iter().position(|unit| *unit == suffix) {
                Some(step) => (10 * (step + 1), 0),
                None => (0, i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?)),
            },
        };
        // Eighteen decimals keep the product below within 128 bits.
        let fraction = fraction.trim_end_matches('0');
        let kept = &fraction[..fraction.len().min(18)];
        let digits = whole.bytes().chain(kept.bytes());
        let mantissa = digits.fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add(u128::from(digit - b'0')));
        let mantissa = mantissa.saturating_add(u128::from(kept.len() < fraction.len())).saturating_mul(1 << twos);
        let exponent = tens + 9 - kept.len() as i64;
        let power = 10u128.saturating_pow(exponent.unsigned_abs().min(39) as u32);
        let billionths = if exponent < 0 { mantissa.div_ceil(power) } else { mantissa.saturating_mul(power) };
        Some(Self(billionths.min(LARGEST)))
    }

    pub fn from_units(units: u64) -> Self {
        Self((u128::from(units) * UNIT).min(LARGEST))
    }

    /// Whole units, rounded up.
    pub fn units(self) -> u64 {
        self.0.div_ceil(UNIT) as u64
    }

    /// As the scheduler counts the resource: CPU in thousandths and all else in units, rounded up.
    pub fn scheduled(self, resource: &str) -> u64 {
        if resource == "cpu" { self.0.div_ceil(UNIT / 1000).try_into().unwrap_or(u64::MAX) } else { self.units() }
    }

    pub fn plus(self, other: Self) -> Self {
        Self((self.0 + other.0).min(LARGEST))
    }
}

/// Whole units, with the largest binary suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = self.units();
        match (units.trailing_zeros() as usize / 10).min(BINARY.len()) {
            step if step > 0 && units > 0 => write!(f, "{}{}", units >> (10 * step), BINARY[step - 1]),
            _ => write!(f, "{units}"),
        }
    }
}
