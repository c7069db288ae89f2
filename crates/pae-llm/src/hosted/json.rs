//! Small helpers for writing request bodies, and for reading replies without insisting on their shape.

use pae_core::{Message, ModelRequest};
use serde_json::{Map, Value, json};

/// Applies `patch` as a JSON merge patch: objects merge, `null` removes, anything else replaces.
pub(super) fn merge(target: &mut Value, patch: &Map<String, Value>) {
    if !target.is_object() {
        *target = Map::new().into();
    }
    for (key, value) in patch {
        match value {
            Value::Object(inner) => merge(&mut target[key], inner),
            Value::Null => drop(target.as_object_mut().and_then(|fields| fields.shift_remove(key))),
            _ => target[key] = value.clone(),
        }
    }
}

/// Sets `object[key]`, if there is a value.
pub(super) fn set(object: &mut Value, key: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        object[key] = value.into();
    }
}

/// The items of `value`, or none if it is no list.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of `value`, or none if it is no string.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `params` if they are an object. Providers refuse a history with anything else, though a model wrote it.
pub(super) fn object_or_empty(params: &Value) -> Value {
    params.as_object().cloned().unwrap_or_default().into()
}

/// Appends `piece` to the string at `slot`, which may be empty so far.
pub(super) fn append(slot: &mut Value, piece: &str) {
    match slot {
        Value::String(text) => *text += piece,
        other => *other = piece.into(),
    }
}

/// The list at `slot`, which may be empty so far.
pub(super) fn list(slot: &mut Value) -> &mut Vec<Value> {
    if !slot.is_array() {
        *slot = json!([]);
    }
    slot.as_array_mut().expect("it was just made a list")
}

/// All system messages as one text, for protocols that keep it apart from the turns.
pub(super) fn system_text(request: &ModelRequest) -> Option<String> {
    let texts = request.messages.iter().filter_map(|message| match message {
        Message::System(text) => Some(text.as_str()),
        _ => None,
    });
    Some(texts.collect::<Vec<_>>().join("\n\n")).filter(|text| !text.is_empty())
}

/// Adds `parts` to the last turn if that is `role`'s too: the results of parallel calls must share a turn.
pub(super) fn push_turn(turns: &mut Vec<Value>, role: &str, field: &str, parts: Vec<Value>) {
    match turns.last_mut() {
        Some(last) if last["role"] == role => list(&mut last[field]).extend(parts),
        _ if parts.is_empty() => {}
        _ => turns.push(json!({"role": role, field: parts})),
    }
}

/// The count in `value`, or zero if it is none.
pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// The blocks of an earlier reply, in the order that the model wrote them, which its signatures cover.
///
/// `kept` has the reply's blocks, with only a placeholder for each call. It is empty for another provider's reply.
/// `text` and `calls` are the reply's own, each with the `type` of such blocks.
pub(super) fn in_original_order(
    kept: &Value,
    (text_type, text): (&str, Option<Value>),
    (call_type, mut calls): (&str, impl Iterator<Item = Value>),
) -> Vec<Value> {
    let mut blocks = Vec::new();
    for block in items(kept) {
        if block["type"] != call_type {
            blocks.push(block.clone());
        } else if let (Some(mut call), Some(placeholder)) = (calls.next(), block.as_object()) {
            merge(&mut call, placeholder);
            blocks.push(call);
        }
    }
    if !blocks.iter().any(|block| block["type"] == text_type) {
        blocks.extend(text);
    }
    blocks.extend(calls);
    blocks
}
