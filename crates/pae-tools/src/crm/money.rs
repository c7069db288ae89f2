//! Exact amounts.

use std::{borrow::Cow, fmt, str::FromStr};

use pae_core::ToolError;
use rust_decimal::{Decimal, RoundingStrategy};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};

use crate::builtin::number;

/// A decimal amount, made from text such as `"19.99"`. In a result it is a JSON number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(pub(super) Decimal);

impl Money {
    /// Amounts are below 10^15, so no sum of them can overflow.
    pub(super) fn new(amount: Decimal) -> Option<Self> {
        (amount.abs() < Decimal::from(10_i64.pow(15))).then_some(Self(amount))
    }

    pub(super) fn from_float(amount: f64) -> Option<Self> {
        number::from_float(amount).map(Self)
    }

    pub(super) fn to_float(self) -> f64 {
        number::to_float(self.0)
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub(super) fn times(self, factor: Decimal) -> Option<Self> {
        self.0.checked_mul(factor).and_then(Self::new)
    }

    /// The share of each of `count`, to the cent. It is 0 for none.
    pub(super) fn per(self, count: u64) -> Self {
        let share = self.0.checked_div(count.into()).unwrap_or_default();
        Self(share.round_dp_with_strategy(2, RoundingStrategy::MidpointAwayFromZero))
    }
}

impl FromStr for Money {
    type Err = ToolError;

    fn from_str(text: &str) -> Result<Self, ToolError> {
        number::parse(text)
            .and_then(Self::new)
            .ok_or_else(|| ToolError::failed(format!("`{text:.40}` is not an amount")))
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        number::to_json(self.0).serialize(serializer)
    }
}

impl JsonSchema for Money {
    fn schema_name() -> Cow<'static, str> {
        "Money".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "number"})
    }
}
