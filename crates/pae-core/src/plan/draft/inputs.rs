//! What a plan takes as inputs.

use serde_json::{Map, Value, json};

use super::PlanDraft;
use crate::plan::expr::split_name;

const REFERENCE: &str = "${input.";

impl PlanDraft {
    /// The JSON Schema of its inputs. One with a default is optional and has the default's type; one that is only
    /// referred to is required, and may be anything.
    pub fn input_schema(&self) -> Value {
        let mut properties: Map<String, Value> =
            self.inputs.iter().map(|(name, default)| (name.clone(), like(default))).collect();
        let mut required = Vec::new();
        // References may stand in any text of any step, so the steps are searched as a whole.
        for name in inputs_named_in(&json!([self.steps, self.output])) {
            if !properties.contains_key(&name) {
                properties.insert(name.clone(), json!({}));
                required.push(name);
            }
        }
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }
}

/// The inputs that any text in `value` refers to.
pub(crate) fn inputs_named_in(value: &Value) -> Vec<String> {
    let text = value.to_string();
    let references = text.match_indices(REFERENCE).filter(|(at, _)| !text[..*at].ends_with('$'));
    let names = references.map(|(at, _)| split_name(&text[at + REFERENCE.len()..]).0);
    names.filter(|name| !name.is_empty()).map(String::from).collect()
}

fn like(default: &Value) -> Value {
    let kind = match default {
        Value::Null => return json!({"default": null}),
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    json!({"type": kind, "default": default})
}
