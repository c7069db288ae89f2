//! Finds where a value certainly breaks a schema, in one pass over the value.
//!
//! The validator explains a failed `anyOf` by every error of every branch, which in a recursive schema doubles with each
//! level. Where it gives up, this looks at all branches together. It knows only types, field names, `enum` and `const`.

use serde_json::Value;

use super::{
    params::{Breach, not_one_of, unknown_field},
    shape::{Shape, Types},
};
use crate::{
    plan::expr::Expr,
    value::{place::Member, wording::show},
};

/// How many values are looked at, and how many options are compared.
const MOST_STEPS: usize = 1_000_000;

/// The first misfit. If `value` has stand-ins, `written` is the expression that it stands for.
pub(super) fn first(value: &Value, shape: &Shape<'_>, written: Option<&Expr>) -> Option<Breach> {
    search(value, shape, written, &mut { MOST_STEPS })
}

fn search(value: &Value, shape: &Shape<'_>, written: Option<&Expr>, steps: &mut usize) -> Option<Breach> {
    *steps = steps.checked_sub(1)?;
    let here = |message| Some(Breach { path: String::new(), message });
    let inside = |step: String, breach: Breach| Breach { path: step + &breach.path, ..breach };
    match (value, written) {
        (_, Some(Expr::Reference(_) | Expr::Text(_) | Expr::Unreadable)) => None,
        _ if !shape.types().overlaps(Types::of(value)) => {
            here(format!("{} is not {}", show(value), shape.types()))
        }
        (Value::Object(fields), _) => fields.iter().enumerate().find_map(|(index, (name, field))| {
            *steps = steps.checked_sub(1)?;
            let Some(wanted) = shape.field(name) else {
                return Some(unknown_field("", name, &shape.names()));
            };
            let breach = search(field, &wanted, part(written, index), steps)?;
            Some(inside(Member(name).to_string(), breach))
        }),
        (Value::Array(items), _) => items.iter().enumerate().find_map(|(index, item)| {
            *steps = steps.checked_sub(1)?;
            let breach = search(item, &shape.item(Some(index as i64))?, part(written, index), steps)?;
            Some(inside(format!("[{index}]"), breach))
        }),
        (Value::String(_), _) => {
            let options = shape.options()?;
            *steps = steps.saturating_sub(options.len());
            if options.contains(&value) {
                return None;
            }
            here(not_one_of(value, &options.into_iter().cloned().collect()))
        }
        _ => None,
    }
}

/// The expression of an item or a field, by its position. `None` within a literal.
fn part(written: Option<&Expr>, index: usize) -> Option<&Expr> {
    match written? {
        Expr::List(items) => items.get(index),
        Expr::Object(fields) => fields.get(index).map(|(_, field)| field),
        _ => None,
    }
}
