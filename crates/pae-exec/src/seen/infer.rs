//! From results to a JSON Schema of their field names and types. No value is kept, nor a key that looks like one.

use pae_core::json_in_text;
use serde_json::{Map, Value, json};

const MOST_DEPTH: usize = 6;
const MOST_FIELDS: usize = 120;
const SAMPLED_ITEMS: usize = 50;
const OTHERS: &str = "additionalProperties";

/// Text that holds JSON counts as that JSON, since plans read it so.
pub(super) fn schema_of_result(result: &Value) -> Value {
    schema_of(result.as_str().and_then(json_in_text).as_ref().unwrap_or(result), 0)
}

fn schema_of(value: &Value, depth: usize) -> Value {
    let common = |values: &mut dyn Iterator<Item = &Value>| {
        values.take(SAMPLED_ITEMS).map(|value| schema_of(value, depth + 1)).reduce(merge)
    };
    match value {
        _ if depth > MOST_DEPTH => json!({}),
        Value::Null => json!({"type": "null"}),
        Value::Bool(_) => json!({"type": "boolean"}),
        Value::Number(_) => json!({"type": "number"}),
        Value::String(_) => json!({"type": "string"}),
        Value::Array(items) => match common(&mut items.iter()) {
            Some(item) => json!({"type": "array", "items": item}),
            None => json!({"type": "array"}),
        },
        Value::Object(fields) if fields.len() > MOST_FIELDS || fields.keys().any(|key| is_data(key)) => {
            json!({"type": "object", OTHERS: common(&mut fields.values())})
        }
        Value::Object(fields) => {
            let properties: Value =
                fields.iter().map(|(name, field)| (name, schema_of(field, depth + 1))).collect();
            json!({"type": "object", "properties": properties, "required": Vec::from_iter(fields.keys())})
        }
    }
}

/// Whether a key is more likely a date, an id or an address than the name of a field.
fn is_data(key: &str) -> bool {
    let name = key.trim_start_matches(['_', '$', '@']);
    key.len() > 48
        || !name.starts_with(char::is_alphabetic)
        || name.contains(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
        || name.chars().filter(char::is_ascii_digit).count() > 3
        || name.rsplit_once('-').is_some_and(|(_, end)| end.starts_with(|c: char| c.is_ascii_digit()))
}

/// A schema that the values of both fit.
pub(super) fn merge(a: Value, b: Value) -> Value {
    let mut types: Vec<&Value> = Vec::new();
    for schema in [&a, &b] {
        let Some(names) = schema.get("type") else { return json!({}) };
        types.extend(names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice));
    }
    types.sort_by_key(|name| name.as_str());
    types.dedup();
    let mut merged = if let [only] = types[..] { json!({"type": only}) } else { json!({"type": types}) };
    let both =
        |keyword: &str| [&a, &b].into_iter().filter_map(|schema| schema.get(keyword)).collect::<Vec<_>>();
    if let Some(item) = both("items").into_iter().cloned().reduce(merge) {
        merged["items"] = item;
    }

    let objects: Vec<&Map<String, Value>> =
        both("properties").into_iter().filter_map(Value::as_object).collect();
    let fields = || objects.iter().copied().flatten();
    // Objects that have no key in common, and whose values are all alike, are keyed by data such as names.
    let keyed_by_data = matches!(objects[..], [x, y] if !x.is_empty() && !y.is_empty()
        && !x.keys().any(|key| y.contains_key(key))
        && fields().all(|(_, field)| Some(field) == x.values().next()));
    if keyed_by_data || !both(OTHERS).is_empty() {
        let values = both(OTHERS).into_iter().chain(fields().map(|(_, field)| field));
        merged[OTHERS] = values.cloned().reduce(merge).unwrap_or_default();
    } else if !objects.is_empty() {
        let mut properties = Map::new();
        for (name, field) in fields() {
            let known = properties.get(name).cloned();
            properties
                .insert(name.clone(), known.into_iter().fold(field.clone(), |new, old| merge(old, new)));
        }
        let lists: Vec<&Vec<Value>> = both("required").into_iter().filter_map(Value::as_array).collect();
        let always = |name: &&String| lists.iter().all(|list| list.iter().any(|required| required == *name));
        let required = json!(Vec::from_iter(properties.keys().filter(always)));
        merged["properties"] = properties.into();
        merged["required"] = required;
    }
    merged
}

/// The schema, with no field allowed but those that were seen.
pub(super) fn closed(mut schema: Value) -> Value {
    for keyword in ["items", OTHERS] {
        schema.get_mut(keyword).into_iter().for_each(|inner| *inner = closed(inner.take()));
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(|field| *field = closed(field.take()));
        schema[OTHERS] = false.into();
    }
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    fn learnt(results: &[Value]) -> Value {
        results.iter().map(schema_of_result).reduce(merge).unwrap()
    }

    #[test]
    fn results_merge_into_a_schema_that_they_all_fit() {
        let results =
            [json!([]), json!([{"id": 1, "note": "a"}, {"id": 2}]), json!([{"id": null}]), json!("none")];
        let schema = learnt(&results);
        let fields = json!({"id": {"type": ["null", "number"]}, "note": {"type": "string"}});
        let item = json!({"type": "object", "properties": fields, "required": ["id"]});
        assert_eq!(schema, json!({"type": ["array", "string"], "items": item}));
        assert!(results.iter().all(|result| pae_core::check_value(&closed(schema.clone()), result).is_ok()));
        assert_eq!(merge(schema.clone(), learnt(&results)), schema);
    }

    #[test]
    fn keys_that_are_data_collapse_into_a_map() {
        let map = json!({"type": "object", "additionalProperties": {"type": "number"}});
        for key in ["2026-03-31", "ana@example.org", "Ana Silva", "K-1", "cus_84121", "/etc/hosts"] {
            assert_eq!(learnt(&[json!({key: 1}), json!({})]), map, "{key}");
        }
        assert_eq!(learnt(&[json!({"ana": 1}), json!(r#"{"bo": 2}"#), json!({"cy": 3})]), map);
    }
}
