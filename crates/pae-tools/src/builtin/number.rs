//! Moves numbers between exact decimals and the binary floats of JSON and SQLite.
//!
//! A float holds any decimal of up to 15 significant digits without loss, so rounding to that many recovers the
//! decimal that was meant: `0.99 * 3` is `2.97`.

use rust_decimal::{Decimal, prelude::ToPrimitive};
use serde_json::Value;

/// Reads `-12.5` or `1.25e3`.
pub(crate) fn parse(text: &str) -> Option<Decimal> {
    if text.contains('_') {
        None
    } else if text.contains(['e', 'E']) {
        Decimal::from_scientific(text).ok()
    } else {
        text.parse().ok()
    }
}

/// The decimal that `float` stands for, if it is in range.
pub(crate) fn from_float(float: f64) -> Option<Decimal> {
    // Most amounts are whole cents, which need no formatting.
    let cents = (float * 100.0).round();
    if cents.abs() < 1e15 && cents / 100.0 == float {
        return Some(Decimal::new(cents as i64, 2));
    }
    parse(&tidy(float).to_string()).filter(|decimal| !decimal.is_zero())
}

/// Drops the noise that binary arithmetic leaves past 15 digits.
pub(crate) fn tidy(float: f64) -> f64 {
    format!("{float:.14e}").parse().unwrap_or(float)
}

/// The nearest float. `Decimal::to_f64` can miss it by a bit, which would print as noise.
pub(crate) fn to_float(decimal: Decimal) -> f64 {
    match (decimal.mantissa(), decimal.scale()) {
        // Both operands are exact, so the division rounds correctly.
        (digits, scale @ ..=15) if digits.abs() < 1 << 53 => digits as f64 / 10_u64.pow(scale) as f64,
        _ => decimal.to_string().parse().unwrap_or(f64::NAN),
    }
}

/// A JSON integer if the number is whole, so that it fits parameters of either type.
pub(crate) fn to_json(decimal: Decimal) -> Value {
    match decimal.to_i64() {
        Some(whole) if decimal.is_integer() => whole.into(),
        _ => to_float(decimal).into(),
    }
}
