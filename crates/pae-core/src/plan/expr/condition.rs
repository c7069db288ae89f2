//! Conditions: one reference, or a comparison in the syntax of a JSONPath filter with references as operands.
//!
//! Each reference is bound as a value, `@[0]`, `@[1]` and so on, and the JSONPath parser reads the rest. The filter
//! is then judged here, since RFC 9535 calls it false where pae must fail: on an absent path, or on ordering values of
//! different types.

use std::{cmp::Ordering, fmt, sync::Arc};

use jsonpath_rust::parser::model::{
    Comparable, Comparison, Filter, FilterAtom, FnArg, Literal, Segment, Selector, SingularQuery,
    SingularQuerySegment, Test, TestFunction,
};
use serde_json::{Number, Value};

use super::{Malformed, Reference, Setting, path::Path};
use crate::{
    json_in_text,
    value::{
        number_in_text,
        wording::{quote, show},
    },
};

/// Displays as it was written.
#[derive(Clone, Debug)]
pub(crate) struct Condition {
    written: Box<str>,
    references: Vec<Reference>,
    root: Clause,
}

/// Numbers are indexes into the references.
#[derive(Clone, Debug, PartialEq)]
enum Clause {
    IsTrue(usize),
    Not(Box<Clause>),
    All(Vec<Clause>),
    Any(Vec<Clause>),
    Equal(Operand, Operand),
    /// The first is less, or else equal where that will do.
    Less {
        left: Operand,
        right: Operand,
        or_equal: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
enum Operand {
    Literal(Arc<Value>),
    Value(usize),
    Length(usize),
}

impl Condition {
    pub(crate) fn parse(text: &str, setting: Setting) -> Result<Self, Malformed<'_>> {
        let refuse =
            |why: &str| Malformed::Other(format!("the condition {} cannot be read: {why}", quote(text)));
        let (mut filter, mut references, mut rest) = (String::new(), Vec::new(), text.trim());
        let (mut quote, mut escaped) = (None, false);
        while let Some(c) = rest.chars().next() {
            match (c, quote) {
                ('$', None) if rest.starts_with("${") => {
                    let reference;
                    (reference, rest) = Reference::parse(rest, setting);
                    filter += &format!("@[{}]", references.len());
                    references.push(reference?);
                    continue;
                }
                ('$', Some(_)) if rest.starts_with("${") => {
                    return Err(refuse("a reference is a value of its own, so it takes no quotes"));
                }
                ('$' | '@', None) => return Err(refuse(EXAMPLE)),
                ('\'' | '"', None) => quote = Some(c),
                (_, Some(open)) if c == open && !escaped => quote = None,
                _ => {}
            }
            escaped = c == '\\' && !escaped;
            filter.push(c);
            rest = &rest[c.len_utf8()..];
        }
        let root = match &*filter {
            _ if references.is_empty() => None,
            "@[0]" => Some(Clause::IsTrue(0)),
            _ => match Path::parse(&format!("[?{filter}]")).as_ref().map(Path::segments) {
                Ok([Segment::Selector(Selector::Filter(filter))]) => Clause::of(filter),
                _ => None,
            },
        };
        Ok(Self { written: text.into(), references, root: root.ok_or_else(|| refuse(EXAMPLE))? })
    }

    /// In written order.
    pub(crate) fn references(&self) -> &[Reference] {
        &self.references
    }

    /// Its reference, if that is all it is.
    pub(crate) fn as_reference(&self) -> Option<&Reference> {
        self.references.first().filter(|_| matches!(self.root, Clause::IsTrue(_)))
    }

    /// Judges it. `look_up` is called only for the references that the outcome depends on.
    pub(crate) fn holds<E: From<String>>(
        &self,
        opens_text: bool,
        look_up: &mut dyn FnMut(&Reference) -> Result<Arc<Value>, E>,
    ) -> Result<bool, E> {
        Judge { condition: self, opens_text, look_up }.clause(&self.root)
    }
}

const EXAMPLE: &str = "it is one reference, or compares references and literals with `==`, `!=`, `<`, `<=`, `>`, \
                       `>=`, `&&`, `||`, `!` and `length(…)`, as in `${a.result.total} > 100 && ${a.result.state} != 'DE'`";

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.references == other.references && self.root == other.root
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl Clause {
    /// `None` if the filter uses more of JSONPath than a condition may.
    fn of(filter: &Filter) -> Option<Self> {
        let all = |parts: &[Filter]| parts.iter().map(Self::of).collect::<Option<_>>();
        let negated = |clause: Self, not: bool| if not { Self::Not(clause.into()) } else { clause };
        Some(match filter {
            Filter::Or(parts) => Self::Any(all(parts)?),
            Filter::And(parts) => Self::All(all(parts)?),
            Filter::Atom(FilterAtom::Filter { expr, not }) => negated(Self::of(expr)?, *not),
            Filter::Atom(FilterAtom::Test { expr, not }) => negated(Self::IsTrue(bound(expr)?), *not),
            Filter::Atom(FilterAtom::Comparison(comparison)) => {
                let (left, right) = comparison.vals();
                let (left, right) = (Operand::of(left)?, Operand::of(right)?);
                let or_equal = matches!(**comparison, Comparison::Lte(..) | Comparison::Gte(..));
                match **comparison {
                    Comparison::Eq(..) => Self::Equal(left, right),
                    Comparison::Ne(..) => negated(Self::Equal(left, right), true),
                    Comparison::Lt(..) | Comparison::Lte(..) => Self::Less { left, right, or_equal },
                    Comparison::Gt(..) | Comparison::Gte(..) => {
                        Self::Less { left: right, right: left, or_equal }
                    }
                }
            }
        })
    }
}

impl Operand {
    fn of(side: &Comparable) -> Option<Self> {
        match side {
            Comparable::Literal(literal) => Some(Self::Literal(Arc::new(match literal {
                Literal::Int(number) => (*number).into(),
                Literal::Float(number) => (*number).into(),
                Literal::String(text) => text.as_str().into(),
                Literal::Bool(flag) => (*flag).into(),
                Literal::Null => Value::Null,
            }))),
            Comparable::SingularQuery(SingularQuery::Current(path)) => match path[..] {
                [SingularQuerySegment::Index(index)] => Some(Self::Value(index as usize)),
                _ => None,
            },
            Comparable::Function(TestFunction::Length(argument)) => match &**argument {
                FnArg::Test(test) => bound(test).map(Self::Length),
                _ => None,
            },
            _ => None,
        }
    }
}

/// The reference that a test stands for.
fn bound(test: &Test) -> Option<usize> {
    match test {
        Test::RelQuery(path) if let [Segment::Selector(Selector::Index(index))] = path[..] => {
            Some(index as usize)
        }
        _ => None,
    }
}

impl Condition {
    /// Whether `reference`, which is one of its own, stands in `length(…)`.
    pub(crate) fn measures(&self, reference: &Reference) -> bool {
        self.root.measures(&|index| std::ptr::eq(&self.references[index], reference))
    }
}

impl Clause {
    fn measures(&self, is_meant: &dyn Fn(usize) -> bool) -> bool {
        match self {
            Self::IsTrue(_) => false,
            Self::Not(inner) => inner.measures(is_meant),
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.measures(is_meant)),
            Self::Equal(left, right) | Self::Less { left, right, .. } => [left, right]
                .into_iter()
                .any(|side| matches!(side, Operand::Length(index) if is_meant(*index))),
        }
    }
}

struct Judge<'a, E> {
    condition: &'a Condition,
    opens_text: bool,
    look_up: &'a mut dyn FnMut(&Reference) -> Result<Arc<Value>, E>,
}

impl<E: From<String>> Judge<'_, E> {
    fn clause(&mut self, clause: &Clause) -> Result<bool, E> {
        Ok(match clause {
            Clause::IsTrue(index) => is_true(&*self.opened(*index)?),
            Clause::Not(inner) => !self.clause(inner)?,
            Clause::All(parts) => {
                parts.iter().try_fold(true, |all, part| Ok::<_, E>(all && self.clause(part)?))?
            }
            Clause::Any(parts) => {
                parts.iter().try_fold(false, |any, part| Ok::<_, E>(any || self.clause(part)?))?
            }
            Clause::Equal(left, right) => are_equal(&*self.operand(left)?, &*self.operand(right)?),
            Clause::Less { left, right, or_equal } => {
                let (left, right) = (self.operand(left)?, self.operand(right)?);
                let Some(order) = order(&left, &right) else {
                    return Err(self.error(format!(
                        "{} and {} cannot be put in order",
                        show(&left),
                        show(&right)
                    )));
                };
                order.is_lt() || (*or_equal && order.is_eq())
            }
        })
    }

    fn operand(&mut self, operand: &Operand) -> Result<Arc<Value>, E> {
        let index = match operand {
            Operand::Literal(value) => return Ok(value.clone()),
            Operand::Value(index) => return (self.look_up)(&self.condition.references[*index]),
            Operand::Length(index) => *index,
        };
        let length = match &*self.opened(index)? {
            Value::Null => 0,
            Value::String(text) => text.chars().count(),
            Value::Array(items) => items.len(),
            Value::Object(fields) => fields.len(),
            other => return Err(self.error(format!("{other} has no length"))),
        };
        Ok(Arc::new(length.into()))
    }

    fn opened(&mut self, index: usize) -> Result<Arc<Value>, E> {
        let value = (self.look_up)(&self.condition.references[index])?;
        Ok(value.as_str().filter(|_| self.opens_text).and_then(json_in_text).map_or(value, Arc::new))
    }

    fn error(&self, why: String) -> E {
        format!("{}: {why}", quote(&self.condition.written)).into()
    }
}

fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

fn are_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(_), _) | (_, Value::Number(_)) => order(left, right) == Some(Ordering::Equal),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| are_equal(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            let has_same =
                |(name, left)| right.get::<String>(name).is_some_and(|right| are_equal(left, right));
            left.len() == right.len() && left.iter().all(has_same)
        }
        _ => left == right,
    }
}

/// Numbers go by value, also where text spells them. Other text goes by its characters, which suits ISO dates.
fn order(left: &Value, right: &Value) -> Option<Ordering> {
    let number = |value: &Value| value.as_number().cloned().or_else(|| number_in_text(value.as_str()?));
    let by_value = |(left, right): (Number, Number)| match left.as_i128().zip(right.as_i128()) {
        Some((left, right)) => Some(left.cmp(&right)),
        None => left.as_f64().partial_cmp(&right.as_f64()),
    };
    number(left).zip(number(right)).map_or_else(|| Some(left.as_str()?.cmp(right.as_str()?)), by_value)
}
