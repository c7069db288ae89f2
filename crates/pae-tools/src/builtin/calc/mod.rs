//! `calc`: decimal arithmetic. Expression crates and SQLite compute in binary floats, hence the small parser.

mod eval;
mod parse;

use pae_core::{Tool, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Deadline;
use crate::blocking;

#[derive(Deserialize, JsonSchema)]
struct Calc {
    /// Such as `round(total * 0.2, 2)`. Also has comparisons, if, sum, avg, min, max, count, abs, sqrt.
    expression: String,
    /// The numbers or lists that the expression names.
    #[serde(default)]
    values: Map<String, Value>,
}

pub(super) fn tool() -> Tool {
    Tool::read("calc", "Does exact arithmetic. The result is the number.", |calc: Calc, context| {
        blocking(move || {
            let expression = parse::parse(&calc.expression).map_err(ToolError::failed)?;
            eval::evaluate(&expression, &calc.values, &Deadline::start(context)).map_err(ToolError::failed)
        })
    })
    .configure(|spec| spec.output_schema = Some(json!({"type": ["number", "boolean"]})))
}
