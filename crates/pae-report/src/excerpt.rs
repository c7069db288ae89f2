//! Text, values and lists, cut to what a document has room for.

use std::borrow::Cow;

use pae_core::{Report, Request, Usage};
use serde::Serialize;
use serde_json::Value;

use crate::text;

/// For goals, reasons, errors and descriptions.
const NOTE_BYTES: usize = 2 << 10;
const ANSWER_BYTES: usize = 256 << 10;
const VALUE_BYTES: usize = 16 << 10;
/// Shared by the parameters and results of all the steps shown.
const ALL_VALUES_BYTES: usize = 4 << 20;
/// For requests, warnings, re-plans and the like.
const LIST_ITEMS: usize = 100;
/// For requests that are rows of a table.
pub(crate) const TABLE_ROWS: usize = 1000;

/// A string as it is, or any other value as indented JSON.
#[derive(Serialize)]
pub(crate) struct Excerpt {
    pub(crate) text: String,
    pub(crate) is_json: bool,
    /// The size that it was cut to, if it was.
    pub(crate) cut_to: Option<String>,
}

impl Excerpt {
    pub(crate) fn new(value: &Value, bytes: usize) -> Self {
        let kept = pae_core::abridge(value, bytes);
        let text = match &*kept {
            Value::String(text) => text.clone(),
            // Deep nesting can be nearly all indentation.
            value => Some(format!("{value:#}"))
                .filter(|indented| indented.len() <= 3 * bytes)
                .unwrap_or_else(|| value.to_string()),
        };
        let cut_to = matches!(kept, Cow::Owned(_)).then(|| format!("{} KiB", bytes >> 10));
        Self { text, is_json: !value.is_string(), cut_to }
    }

    pub(crate) fn answer(report: &Report) -> Option<Self> {
        (!report.answer.is_null()).then(|| Self::new(&report.answer, ANSWER_BYTES))
    }
}

/// What a person is asked to decide on: a plan, or the parameters of a call. No character in it is hidden.
pub(crate) fn subject(request: &Request) -> Option<Excerpt> {
    let plan = request.plan.as_ref().map(|plan| serde_json::json!(plan));
    let value = Some(plan.as_ref().unwrap_or(&request.params)).filter(|value| !value.is_null())?;
    let excerpt = Excerpt::new(value, VALUE_BYTES);
    Some(Excerpt { text: text::exact(&excerpt.text).into_owned(), ..excerpt })
}

/// The room for one step's parameters, and for its result, in whole KiB.
pub(crate) fn share(steps: usize) -> usize {
    (ALL_VALUES_BYTES / (2 * steps).max(1)).clamp(1 << 10, VALUE_BYTES) >> 10 << 10
}

pub(crate) fn note(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(NOTE_BYTES)];
    if kept.len() == text.len() {
        text.into()
    } else {
        format!("{kept}… ({} more bytes)", text.len() - kept.len())
    }
}

/// The start of a list.
#[derive(Serialize)]
pub(crate) struct Listing<T> {
    pub(crate) items: Vec<T>,
    /// How many are left out.
    pub(crate) more: usize,
}

impl<T> Listing<T> {
    pub(crate) fn new<S>(all: impl IntoIterator<Item = S>, show: impl FnMut(S) -> T) -> Self {
        Self::of_at_most(LIST_ITEMS, all, show)
    }

    pub(crate) fn of_at_most<S>(
        limit: usize,
        all: impl IntoIterator<Item = S>,
        show: impl FnMut(S) -> T,
    ) -> Self {
        let mut all = all.into_iter();
        Self { items: all.by_ref().take(limit).map(show).collect(), more: all.count() }
    }
}

/// The name of a status or a kind, for people: `in doubt`.
pub(crate) fn label(value: impl Serialize) -> String {
    text::name(value).replace('_', " ")
}

pub(crate) fn usage(usage: Usage) -> String {
    let calls = text::count(usage.model_calls, "model call");
    let cost =
        usage.cost_usd.filter(|_| usage.model_calls > 0).map(|cost| format!(", {cost}")).unwrap_or_default();
    format!("{calls}, {}{cost}", text::tokens(usage))
}
