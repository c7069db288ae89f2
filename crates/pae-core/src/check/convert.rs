//! The harmless conversions: only where a parameter does not fit its schema as it is, and nothing is lost.

use std::sync::Arc;

use serde_json::Value;

use super::{
    params::check_params,
    shape::{Shape, Types},
};
use crate::{
    Catalog, StepDraft, json_in_text,
    value::{limit_passed, number_in_text},
};

/// A larger float may stand for an integer whose last digits are lost already.
const LARGEST_EXACT: f64 = 1e15;

/// Resolved parameters as their tool takes them, or else how they break its schema. Cheap when they fit.
pub(crate) fn fit_params(tools: &Catalog, tool: &str, mut params: Arc<Value>) -> Result<Arc<Value>, String> {
    if let (Some(spec), Some(validator)) = (tools.get(tool), tools.validator(tool))
        && !validator.is_valid(&params)
    {
        convert(Arc::make_mut(&mut params), &Shape::of_schema(&spec.input_schema));
        check_params(tools, tool, &params)?;
    }
    Ok(params)
}

impl StepDraft {
    /// Converts what is written in the parameters of this step and its group. True if anything changed.
    ///
    /// This comes before references are parsed, so one inside JSON text becomes a value, and is never pasted into it.
    pub(crate) fn convert_params(&mut self, tools: &Catalog) -> bool {
        let mut changed = false;
        self.steps.iter_mut().flatten().for_each(|step| changed |= step.convert_params(tools));
        if let (Some(spec), Some(params)) =
            (self.tool.as_ref().and_then(|name| tools.get(name)), &mut self.params)
            && limit_passed(params).is_none()
        {
            changed |= convert(params, &Shape::of_schema(&spec.input_schema));
        }
        changed
    }
}

fn convert(value: &mut Value, shape: &Shape<'_>) -> bool {
    let mut changed = !shape.types().overlaps(Types::of(value));
    if changed {
        let Some(new) = converted(value, shape.types()) else { return false };
        *value = new;
    }
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let Some(wanted) = shape.field(name) else { return true };
            let is_left_out =
                field.is_null() && !wanted.types().overlaps(Types::NULL) && !shape.requires(name);
            changed |= is_left_out || convert(field, &wanted);
            !is_left_out
        }),
        Value::Array(items) => {
            for (index, item) in (0..).zip(items) {
                changed |= shape.item(Some(index)).is_some_and(|wanted| convert(item, &wanted));
            }
        }
        _ => {}
    }
    changed
}

/// The same value as one of the `wanted` types, if it can be spelt as one.
pub(super) fn converted(value: &Value, wanted: Types) -> Option<Value> {
    let new = match value {
        Value::String(text) => (number_in_text(text).map(Value::Number))
            .or_else(|| text.parse().ok().map(Value::Bool))
            .or_else(|| json_in_text(text))?,
        Value::Number(number) if !number.is_f64() || number.as_f64()?.abs() < LARGEST_EXACT => {
            number.to_string().into()
        }
        _ => return None,
    };
    wanted.overlaps(Types::of(&new)).then_some(new)
}
