//! Gives a parsed expression its value.

use std::cmp::Ordering;

use rust_decimal::{Decimal, MathematicalOps, RoundingStrategy, prelude::ToPrimitive};
use serde_json::{Map, Value};

use super::parse::{Expr, Operator};
use crate::builtin::{Deadline, number};

const FUNCTIONS: &str =
    "abs, avg, ceil, count, exp, floor, if, ln, log10, max, median, min, pow, round, sqrt, sum, trunc";
const OUT_OF_RANGE: &str = "the result is undefined, or has more than 28 digits";
/// The most numbers that one call of a function takes.
const MAX_NUMBERS: usize = 4_000_000;

type Outcome<T> = Result<T, String>;

pub(super) fn evaluate(expr: &Expr<'_>, values: &Map<String, Value>, deadline: &Deadline) -> Outcome<Value> {
    match (Scope { values, deadline }).value(expr)? {
        Term::Truth(truth) => Ok(truth.into()),
        term => term.number().map(number::to_json),
    }
}

enum Term<'a> {
    Number(Decimal),
    Truth(bool),
    Text(&'a str),
    List(Vec<Self>),
    /// A list, an object or a null from `values`. It is borrowed, so naming it many times costs no memory.
    Given(&'a Value),
}

impl<'a> Term<'a> {
    fn of(value: &'a Value) -> Outcome<Self> {
        Ok(match value {
            Value::Number(given) => Self::Number(number::parse(&given.to_string()).ok_or(OUT_OF_RANGE)?),
            Value::Bool(truth) => Self::Truth(*truth),
            Value::String(text) => Self::Text(text),
            other => Self::Given(other),
        })
    }

    /// Text that spells a number counts as one, since many services send amounts that way.
    fn number(&self) -> Outcome<Decimal> {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Text(text) => {
                number::parse(text.trim()).ok_or_else(|| format!("`{text:.40}` is not a number"))
            }
            Self::Truth(truth) => Err(format!("`{truth}` is not a number")),
            Self::List(_) | Self::Given(Value::Array(_)) => Err("a list is not a number; use sum()".into()),
            Self::Given(other) => Err(format!("`{:.40}` is not a number", other.to_string())),
        }
    }

    fn truth(&self) -> Outcome<bool> {
        match self {
            Self::Truth(truth) => Ok(*truth),
            other => Ok(!other.number()?.is_zero()),
        }
    }

    fn count(&self) -> usize {
        match self {
            Self::List(items) => items.len(),
            Self::Given(Value::Array(items)) => items.len(),
            _ => 1,
        }
    }

    fn flatten(&self, numbers: &mut Vec<Decimal>, deadline: &Deadline) -> Outcome<()> {
        match self {
            Self::List(items) => items.iter().try_for_each(|item| {
                // Each may name a long list that adds no number, such as one of empty lists.
                deadline.check().map_err(|stop| stop.to_string())?;
                item.flatten(numbers, deadline)
            }),
            Self::Given(Value::Array(items)) => {
                items.iter().try_for_each(|item| Self::of(item)?.flatten(numbers, deadline))
            }
            _ if numbers.len() == MAX_NUMBERS => {
                Err(format!("a function takes at most {MAX_NUMBERS} numbers"))
            }
            _ => self.number().map(|number| numbers.push(number)),
        }
    }

    fn compare(&self, other: &Self) -> Outcome<Ordering> {
        match (self, other, self.number().and_then(|left| Ok(left.cmp(&other.number()?)))) {
            (Self::Text(left), Self::Text(right), Err(_)) => Ok(left.cmp(right)),
            (Self::Truth(left), Self::Truth(right), _) => Ok(left.cmp(right)),
            (.., order) => order,
        }
    }
}

struct Scope<'a> {
    values: &'a Map<String, Value>,
    deadline: &'a Deadline,
}

impl<'a> Scope<'a> {
    fn value(&self, expr: &Expr<'a>) -> Outcome<Term<'a>> {
        match expr {
            Expr::Number(number) => Ok(Term::Number(*number)),
            Expr::Text(text) => Ok(Term::Text(text)),
            Expr::Name(name) => self.look_up(name),
            Expr::List(items) => {
                items.iter().map(|item| self.value(item)).collect::<Outcome<_>>().map(Term::List)
            }
            Expr::Call(name, arguments) => self.call(&name.to_ascii_lowercase(), arguments),
            Expr::Negate(inner) => Ok(Term::Number(-self.value(inner)?.number()?)),
            Expr::Not(inner) => Ok(Term::Truth(!self.value(inner)?.truth()?)),
            Expr::Chain(first, links) => links
                .iter()
                .try_fold(self.value(first)?, |left, (operator, right)| self.apply(&left, *operator, right)),
        }
    }

    fn look_up(&self, name: &str) -> Outcome<Term<'a>> {
        let field = || {
            let (first, path) = name.split_once('.')?;
            path.split('.').try_fold(self.values.get(first)?, |value, key| value.get(key))
        };
        match (self.values.get(name).or_else(field), name) {
            (Some(value), _) => Term::of(value),
            (None, "true" | "false") => Ok(Term::Truth(name == "true")),
            (None, "pi") => Ok(Term::Number(Decimal::PI)),
            (None, _) => {
                let known: Vec<_> = self.values.keys().take(20).collect();
                Err(format!("`{name:.40}` is not in `values`, which has {known:?}"))
            }
        }
    }

    fn apply(&self, left: &Term<'a>, operator: Operator, right: &Expr<'a>) -> Outcome<Term<'a>> {
        self.deadline.check().map_err(|stop| stop.to_string())?;
        let order = |holds: fn(Ordering) -> bool| Ok(Term::Truth(holds(left.compare(&self.value(right)?)?)));
        let arithmetic = |compute: fn(Decimal, Decimal) -> Option<Decimal>| {
            let (left, right) = (left.number()?, self.value(right)?.number()?);
            let failure = if right.is_zero() { "division by zero" } else { OUT_OF_RANGE };
            Ok(Term::Number(compute(left, right).ok_or(failure)?))
        };
        match operator {
            Operator::Or => Ok(Term::Truth(left.truth()? || self.value(right)?.truth()?)),
            Operator::And => Ok(Term::Truth(left.truth()? && self.value(right)?.truth()?)),
            Operator::Equal => order(Ordering::is_eq),
            Operator::Unequal => order(Ordering::is_ne),
            Operator::Less => order(Ordering::is_lt),
            Operator::AtMost => order(Ordering::is_le),
            Operator::Greater => order(Ordering::is_gt),
            Operator::AtLeast => order(Ordering::is_ge),
            Operator::Add => arithmetic(Decimal::checked_add),
            Operator::Subtract => arithmetic(Decimal::checked_sub),
            Operator::Multiply => arithmetic(Decimal::checked_mul),
            Operator::Divide => arithmetic(Decimal::checked_div),
            Operator::Remainder => arithmetic(Decimal::checked_rem),
            Operator::Power => arithmetic(power),
        }
    }

    fn call(&self, name: &str, arguments: &[Expr<'a>]) -> Outcome<Term<'a>> {
        self.deadline.check().map_err(|stop| stop.to_string())?;
        match (name, arguments) {
            ("if", [test, then, otherwise]) => {
                self.value(if self.value(test)?.truth()? { then } else { otherwise })
            }
            ("count" | "len", _) => {
                let counts = arguments.iter().map(|argument| Ok(self.value(argument)?.count()));
                Ok(Term::Number(counts.sum::<Outcome<usize>>()?.into()))
            }
            _ => {
                let terms = arguments.iter().map(|argument| self.value(argument)).collect::<Outcome<_>>()?;
                let mut numbers = Vec::new();
                Term::List(terms).flatten(&mut numbers, self.deadline)?;
                function(name, &mut numbers).map(Term::Number)
            }
        }
    }
}

fn function(name: &str, numbers: &mut [Decimal]) -> Outcome<Decimal> {
    let sum =
        |numbers: &[Decimal]| numbers.iter().try_fold(Decimal::ZERO, |sum, next| sum.checked_add(*next));
    let mean = |numbers: &[Decimal]| sum(numbers)?.checked_div(numbers.len().into());
    let inexact = |x, compute: fn(f64) -> f64| number::from_float(compute(number::to_float(x)));
    let result = match (name, &*numbers) {
        ("sum", all) => sum(all),
        ("avg" | "mean" | "average", all @ [_, ..]) => mean(all),
        ("min", all @ [_, ..]) => all.iter().min().copied(),
        ("max", all @ [_, ..]) => all.iter().max().copied(),
        ("median", [_, ..]) => {
            numbers.sort_unstable();
            mean(&numbers[(numbers.len() - 1) / 2..=numbers.len() / 2])
        }
        ("abs", [x]) => Some(x.abs()),
        ("floor", [x]) => Some(x.floor()),
        ("ceil", [x]) => Some(x.ceil()),
        ("trunc", [x]) => Some(x.trunc()),
        ("round", &[x]) => round(x, Decimal::ZERO),
        ("round", &[x, places]) => round(x, places),
        ("pow", &[base, exponent]) => power(base, exponent),
        ("sqrt", &[x]) => inexact(x, f64::sqrt),
        ("exp", &[x]) => inexact(x, f64::exp),
        ("ln", &[x]) => inexact(x, f64::ln),
        ("log10", &[x]) => inexact(x, f64::log10),
        (_, all) => {
            return Err(format!(
                "there is no `{name:.40}` of {} numbers; the functions are {FUNCTIONS}",
                all.len()
            ));
        }
    };
    result.ok_or_else(|| format!("{name}: {OUT_OF_RANGE}"))
}

/// Halves go away from zero, as on an invoice.
fn round(x: Decimal, places: Decimal) -> Option<Decimal> {
    let to = |x: Decimal, places| x.round_dp_with_strategy(places, RoundingStrategy::MidpointAwayFromZero);
    if places >= Decimal::ZERO {
        return Some(to(x, places.to_u32()?));
    }
    let unit = Decimal::TEN.checked_powi(places.abs().to_i64()?)?;
    to(x.checked_div(unit)?, 0).checked_mul(unit)
}

fn power(base: Decimal, exponent: Decimal) -> Option<Decimal> {
    match exponent.to_i16() {
        Some(whole) if exponent.is_integer() => base.checked_powi(whole.into()),
        _ => number::from_float(number::to_float(base).powf(number::to_float(exponent))),
    }
}
