//! A short way to write plans in tests.

use pae_core::PlanDraft;
use serde_json::{Deserializer, Value, json};

/// JSON written with single quotes.
fn value(text: &str) -> Value {
    serde_json::from_str(&text.replace('\'', "\"").replace('`', "'")).unwrap()
}

/// Steps are parted by `;`. Each is `ID TOOL`, then its parameters and its other fields, if any, as two objects.
/// `=> JSON` is the plan's output. A group is `ID ( STEP | STEP )`, then its other fields. In a string, a backtick
/// stands for a single quote.
pub(crate) fn plan(text: &str) -> PlanDraft {
    let (steps, output) = text.split_once("=>").unwrap_or((text, "null"));
    let steps: Vec<Value> =
        steps.split(';').map(str::trim).filter(|text| !text.is_empty()).map(step).collect();
    PlanDraft::from_value(json!({"steps": steps, "output": value(output)})).unwrap()
}

fn step(text: &str) -> Value {
    if let Some((id, rest)) = text.split_once(" ( ") {
        let (steps, fields) = rest.rsplit_once(" )").unwrap();
        let mut group = if fields.is_empty() { json!({}) } else { value(fields) };
        (group["id"], group["steps"]) = (id.into(), steps.split(" | ").map(step).collect());
        return group;
    }
    let (names, objects) = text.split_at(text.find('{').unwrap_or(text.len()));
    let (id, tool) = names.trim().split_once(' ').unwrap();
    let objects = objects.replace('\'', "\"").replace('`', "'");
    let mut objects = Deserializer::from_str(&objects).into_iter::<Value>().map(Result::unwrap);
    let (params, mut step) = (objects.next().unwrap_or(json!({})), objects.next().unwrap_or(json!({})));
    (step["id"], step["tool"], step["params"]) = (id.into(), tool.into(), params);
    step
}
