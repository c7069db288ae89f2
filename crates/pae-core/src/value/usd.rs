//! Amounts of money.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

const BILLION: f64 = 1e9;

/// An amount of US dollars. It counts in billionths, so that sums are exact, and serialises as a number of dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Usd(u64);

impl Usd {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// This many dollars, or `None` if that is negative or not finite.
    pub fn new(dollars: f64) -> Option<Self> {
        (dollars.is_finite() && dollars >= 0.0).then(|| Self((dollars * BILLION).round() as u64))
    }

    /// The amount in dollars.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / BILLION
    }

    /// The sum, or the largest amount if the sum is more.
    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// In cents, or with three significant digits where it is less than a dollar: `$12.30`, `$0.50`, `$0.00417`.
impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals =
            self.0.checked_ilog10().map_or(2, |digits| 11_usize.saturating_sub(digits as usize).clamp(2, 9));
        let mut text = format!("${:.decimals$}", self.dollars());
        let with_cents = text.len() - (decimals - 2);
        text.truncate(text.trim_end_matches('0').len().max(with_cents));
        f.pad(&text)
    }
}

impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.dollars())
    }
}

impl<'de> Deserialize<'de> for Usd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(f64::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("an amount of dollars must be zero or more"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_amounts_keep_their_digits() {
        for (dollars, shown) in [
            (0.0, "$0.00"),
            (12.3, "$12.30"),
            (0.5, "$0.50"),
            (0.004_172, "$0.00417"),
            (1e-9, "$0.000000001"),
        ] {
            let amount = Usd::new(dollars).unwrap();
            assert_eq!(amount.to_string(), shown);
            assert_eq!(serde_json::from_value::<Usd>(serde_json::json!(amount)).unwrap(), amount);
        }
        assert_eq!([Usd::new(-0.01), Usd::new(f64::NAN)], [None, None]);
    }
}
