//! Reads the JSON of a plan, with comments and trailing commas, and loses nothing on the way: a key given twice is an
//! error, and text that was cut off is never completed.

use std::fmt;

use jsonc_parser::{
    ParseOptions,
    errors::{ParseError, ParseErrorKind},
};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, map::Entry};

use crate::{MAX_RESULT_DEPTH, Problem, ProblemKind, plan::expr::split_name, value::wording::quote};

/// Parameters may nest as deep as a result, and stand three levels down in a plan. In a group they have less room.
const MAX_DEPTH: usize = MAX_RESULT_DEPTH + 3;
const TOO_DEEP: &str = "a value of the plan nests more than 64 levels deep";

const DIALECT: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(super) fn parse(text: &str) -> Result<Value, Problem> {
    if text.trim_start().starts_with("```") {
        return Err(Problem::new(
            ProblemKind::Format,
            "the plan is in a Markdown fence; remove the ``` lines",
        ));
    }
    if text.trim().is_empty() {
        return Err(Problem::new(ProblemKind::Format, "the plan is empty"));
    }
    jsonc_parser::parse_to_serde_value(text, &DIALECT)
        .map(|Json(value)| value)
        .map_err(|error| explain(&error, text))
}

fn explain(error: &ParseError, text: &str) -> Problem {
    use ParseErrorKind::{Custom, UnexpectedWord};
    let mut problem = match error.kind() {
        Custom(why) if why == TOO_DEEP => Problem::new(ProblemKind::Limit, TOO_DEEP),
        Custom(why) => Problem::new(ProblemKind::Format, why),
        UnexpectedWord => {
            let word = quote(split_name(text.get(error.range().start..).unwrap_or_default()).0);
            let column = error.column_display();
            Problem::new(
                ProblemKind::Format,
                format!("this is not valid JSON: {word} at column {column} is not in quotes"),
            )
        }
        why => {
            let (why, column) = (why.to_string().to_lowercase(), error.column_display());
            let cut = why.starts_with("unterminated").then_some("; was the text cut off?");
            let message =
                format!("this is not valid JSON: {why} at column {column}{}", cut.unwrap_or_default());
            Problem::new(ProblemKind::Format, message)
        }
    };
    problem.line = Some(error.line_display());
    problem
}

/// JSON of bounded depth, in which no object has two values for one key.
pub(super) struct Json(pub(super) Value);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Levels(MAX_DEPTH).deserialize(deserializer).map(Self)
    }
}

/// Reads a value that may nest this many levels deep.
#[derive(Clone, Copy)]
struct Levels(usize);

impl Levels {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        self.0.checked_sub(1).map(Self).ok_or_else(|| E::custom(TOO_DEEP))
    }
}

impl<'de> DeserializeSeed<'de> for Levels {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident: $scalar:ty),*) => {$(
        fn $method<E>(self, scalar: $scalar) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Levels {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str, visit_string: String);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| items.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let (inner, mut fields) = (self.inner()?, Map::new());
        while let Some(key) = entries.next_key::<String>()? {
            let value = entries.next_value_seed(inner)?;
            match fields.entry(key) {
                Entry::Vacant(vacant) => drop(vacant.insert(value)),
                Entry::Occupied(first) if *first.get() == value => {}
                Entry::Occupied(first) => {
                    let key = quote(first.key());
                    return Err(de::Error::custom(format!(
                        "an object has two different values for {key}; keep one"
                    )));
                }
            }
        }
        Ok(Value::Object(fields))
    }
}
