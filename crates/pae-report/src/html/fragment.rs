//! The parts of the web page, with controls for answering requests, for a console to place and bring to life.
//!
//! They suit a content security policy that forbids inline styles: an element that needs some has them in
//! `data-style`, for a script to copy to its `style`. A request is an element with `data-run` and `data-request`, and
//! a button's `data-answer` says what it does. One with `data-selected` applies to the checked rows of its table.

use pae_core::{ModelCall, Report, Request, RunId};
use serde_json::{Value, json};

use super::{Mode, render, requests, view};
use crate::{requests::sources, text};

/// The style sheet of the web page.
pub const STYLE: &str = super::STYLE;

/// The icons that the other parts refer to. A document needs them once.
pub fn icons() -> String {
    render("icons", &Value::Null, Mode::Run)
}

/// A run, as a `header` and a `main`.
pub fn run(report: &Report) -> String {
    render("run", &view(report, Mode::Run), Mode::Run)
}

/// A run's model calls, as a `section`.
pub fn model_calls(calls: &[ModelCall]) -> String {
    render("calls", &json!(crate::calls::sections(calls)), Mode::Run)
}

/// The open requests of several runs.
pub fn inbox(open: &[(&RunId, &Request)]) -> String {
    render("requests", &requests::view(open, Mode::Inbox), Mode::Inbox)
}

/// The parameters of a call, whole, as the fields of a form. Each has `data-param`, its name as JSON, and holds plain
/// text, or JSON if it has `data-json`. Parameters that are no object are one field with an empty `data-param`.
pub fn fields(request: &Request) -> String {
    let field = |name: Option<&String>, value: &Value| {
        let plain = value.as_str().filter(|text| text::is_plain(text));
        let content = plain.map_or_else(|| text::exact(&format!("{value:#}")).into_owned(), String::from);
        json!({
            "label": name.map_or("params".into(), |name| text::exact(name)),
            "param": name.map(|name| text::exact(&json!(name).to_string()).into_owned()),
            "is_untrusted": name.is_some_and(|name| request.untrusted_params.contains(name)),
            "is_json": plain.is_none(),
            "is_number": value.is_number(),
            "rows": content.lines().map(|line| 1 + line.len() / 70).sum::<usize>().min(12),
            "content": content,
        })
    };
    let fields: Vec<Value> = match request.params.as_object() {
        Some(params) => params.iter().map(|(name, value)| field(Some(name), value)).collect(),
        None => vec![field(None, &request.params)],
    };
    render("fields", &json!({"fields": fields, "sources": sources(request)}), Mode::Run)
}
