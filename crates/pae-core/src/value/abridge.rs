//! Cuts JSON down to a size by structure: fewer items with a count of the rest, and shorter strings.
//!
//! The work done is proportional to the budget, not to the value, so a huge result is cheap to show.

use std::borrow::Cow;

use serde_json::{Map, Value};

/// An item cut below this many bytes says too little; it is better to show fewer items.
const USEFUL_ITEM: usize = 240;
const USEFUL_FIELD: usize = 64;
/// Room for a note such as `"… 1000000 more items"`.
const NOTE: usize = 32;

/// Cuts `value` to about `bytes` of compact JSON. The result is [`Cow::Owned`] exactly when something was cut.
///
/// ```
/// use serde_json::json;
///
/// let numbers = json!((0..1000).collect::<Vec<_>>());
/// assert_eq!(*pae_core::abridge(&numbers, 40), json!([0, 1, 2, 3, "… 996 more items"]));
/// ```
pub fn abridge(value: &Value, bytes: usize) -> Cow<'_, Value> {
    if size_up_to(value, bytes) <= bytes {
        return Cow::Borrowed(value);
    }
    let room = bytes.saturating_sub(NOTE);
    Cow::Owned(match value {
        Value::String(text) if text.len() > NOTE => {
            let kept = &text[..text.floor_char_boundary(room)];
            Value::String(format!("{kept}… ({} more bytes)", text.len() - kept.len()))
        }
        Value::Array(items) if !items.is_empty() => abridge_list(items, room),
        Value::Object(fields) if !fields.is_empty() => abridge_object(fields, room),
        _ => return Cow::Borrowed(value),
    })
}

/// Cuts several values to about `bytes` in all. Small ones stay whole; large ones share the rest equally.
pub fn abridge_all<'a>(values: &[&'a Value], bytes: usize) -> Vec<Cow<'a, Value>> {
    let share = fair_share(values, bytes);
    values.iter().map(|value| abridge(value, share)).collect()
}

/// The largest size that each value may keep if together they are to fit in `bytes`.
pub(crate) fn fair_share(values: &[&Value], bytes: usize) -> usize {
    let mut sizes: Vec<usize> = values.iter().map(|value| size_up_to(value, bytes)).collect();
    sizes.sort_unstable();
    let mut left = bytes;
    for (index, size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - index);
        if *size > share {
            return share;
        }
        left -= size;
    }
    bytes
}

fn abridge_list(items: &[Value], room: usize) -> Value {
    let mut used = 0;
    let whole = items.iter().take_while(|item| {
        used += size_up_to(item, room) + 1;
        used <= room
    });
    let count = whole.count().max(room / USEFUL_ITEM).clamp(1, items.len());
    let shown: Vec<&Value> = items[..count].iter().collect();
    let mut kept: Vec<Value> =
        abridge_all(&shown, room.saturating_sub(count)).into_iter().map(Cow::into_owned).collect();
    if count < items.len() {
        kept.push(format!("… {} more items", items.len() - count).into());
    }
    Value::Array(kept)
}

fn abridge_object(fields: &Map<String, Value>, room: usize) -> Value {
    let (mut least, mut keys) = (0, 0);
    let mut shown = Vec::new();
    for (key, value) in fields {
        least += key.len() + 4 + size_up_to(value, USEFUL_FIELD).min(USEFUL_FIELD);
        if least > room {
            break;
        }
        keys += key.len() + 4;
        shown.push(value);
    }
    let values = abridge_all(&shown, room.saturating_sub(keys));
    let mut kept: Map<String, Value> =
        fields.keys().cloned().zip(values.into_iter().map(Cow::into_owned)).collect();
    if shown.len() < fields.len() {
        kept.insert("…".into(), format!("{} more fields", fields.len() - shown.len()).into());
    }
    Value::Object(kept)
}

/// About how many bytes `value` takes as compact JSON. Counting stops soon after `cap` is passed.
pub(crate) fn size_up_to(value: &Value, cap: usize) -> usize {
    fn sum<'a>(parts: impl Iterator<Item = (usize, &'a Value)>, cap: usize) -> usize {
        let mut total = 2;
        for (overhead, part) in parts {
            if total > cap {
                break;
            }
            total += overhead + size_up_to(part, cap - total);
        }
        total
    }
    match value {
        Value::Null | Value::Bool(_) => 5,
        Value::Number(number) => number.as_u64().map_or(10, |n| n.checked_ilog10().unwrap_or(0) as usize + 1),
        Value::String(text) => text.len() + 2,
        Value::Array(items) => sum(items.iter().map(|item| (1, item)), cap),
        Value::Object(fields) => sum(fields.iter().map(|(key, field)| (key.len() + 4, field)), cap),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_cut_at_a_character() {
        let text = json!("天气晴".repeat(20));
        assert_eq!(*abridge(&text, NOTE + 4), json!("天… (177 more bytes)"));
    }

    #[test]
    fn small_fields_survive_beside_a_huge_one() {
        let value = json!({"body": "x".repeat(5_000_000), "total": 12});
        let cut = abridge(&value, 1000);
        assert_eq!(cut["total"], 12);
        assert!(cut.to_string().len() <= 1000);
    }

    #[test]
    fn every_shape_ends_near_its_budget() {
        let row = json!({"id": 1, "note": "n".repeat(900), "tags": vec!["tag"; 300]});
        let wide: Map<String, Value> = (0..5000).map(|n| (format!("key{n}"), row.clone())).collect();
        for value in [json!(vec![&row; 2000]), json!({"rows": [[vec![&row; 50]]]}), Value::Object(wide)] {
            for budget in [500, 4000, 24_000] {
                let size = abridge(&value, budget).to_string().len();
                assert!(
                    size <= budget * 3 / 2 && size >= budget / 4,
                    "{size} bytes for a budget of {budget}"
                );
            }
        }
    }
}
