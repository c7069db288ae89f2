//! Replaces SQLite's `sum`, `total` and `avg` with ones that add in decimal, so that money adds up to the cent.

use rusqlite::{
    Connection, Error, Result,
    functions::{Aggregate, Context, FunctionFlags, WindowAggregate},
    types::{Value as Cell, ValueRef},
};
use rust_decimal::Decimal;

use crate::builtin::number;

pub(crate) fn make_sums_exact(connection: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    [("sum", Function::Sum), ("total", Function::Total), ("avg", Function::Average)]
        .into_iter()
        .try_for_each(|(name, function)| connection.create_window_function(name, 1, flags, function))
}

#[derive(Clone, Copy)]
enum Function {
    Sum,
    Total,
    Average,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: i64,
    exact: Decimal,
    /// The terms too large or too small for a decimal.
    rest: f64,
    /// Some term was not an integer.
    fractional: bool,
}

impl Tally {
    /// Adds `cell` when `sign` is 1, and takes it away when it is -1.
    fn add(&mut self, cell: ValueRef<'_>, sign: i8) -> Result<()> {
        let (exact, float) = match cell {
            ValueRef::Null => return Ok(()),
            ValueRef::Integer(whole) => (Some(whole.into()), whole as f64),
            ValueRef::Real(float) => (number::from_float(float), float),
            // SQLite would count such text as 0, or as its leading digits.
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                let text = String::from_utf8_lossy(bytes);
                let refusal =
                    || Error::UserFunctionError(format!("cannot add `{text:.40}`: not a number").into());
                let exact = number::parse(text.trim()).ok_or_else(refusal)?;
                (Some(exact), number::to_float(exact))
            }
        };
        match exact.and_then(|term| self.exact.checked_add(if sign < 0 { -term } else { term })) {
            Some(sum) => self.exact = sum,
            None => self.rest += float * f64::from(sign),
        }
        self.fractional |= !matches!(cell, ValueRef::Integer(_));
        self.count += i64::from(sign);
        Ok(())
    }
}

impl Aggregate<Tally, Cell> for Function {
    fn init(&self, _: &mut Context<'_>) -> Result<Tally> {
        Ok(Tally::default())
    }

    fn step(&self, call: &mut Context<'_>, tally: &mut Tally) -> Result<()> {
        tally.add(call.get_raw(0), 1)
    }

    fn finalize(&self, _: &mut Context<'_>, mut tally: Option<Tally>) -> Result<Cell> {
        self.value(tally.as_mut())
    }
}

impl WindowAggregate<Tally, Cell> for Function {
    fn value(&self, tally: Option<&mut Tally>) -> Result<Cell> {
        let Tally { count, exact, rest, fractional } = tally.copied().unwrap_or_default();
        Ok(match (self, i64::try_from(exact)) {
            (Self::Sum | Self::Average, _) if count == 0 => Cell::Null,
            (Self::Average, _) => {
                Cell::Real(number::to_float(exact / Decimal::from(count)) + rest / count as f64)
            }
            // As in SQLite, only a sum of integers is an integer: a whole sum of prices must not divide like one.
            (Self::Sum, Ok(whole)) if !fractional => Cell::Integer(whole),
            _ => Cell::Real(number::to_float(exact) + rest),
        })
    }

    fn inverse(&self, call: &mut Context<'_>, tally: &mut Tally) -> Result<()> {
        tally.add(call.get_raw(0), -1)
    }
}
