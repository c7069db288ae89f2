//! What a reader needs in order to check a model's answer: its unbacked numbers, and the tools' own figures.

use std::collections::VecDeque;

use pae_core::{Report, StepReport};
use serde::Serialize;
use serde_json::Value;

use crate::{control::is_instance, excerpt::Listing, text};

const STEPS: usize = 8;
const FIGURES_PER_STEP: usize = 8;
/// How many values of one result are looked at.
const VISITS: usize = 200;
/// A longer string is prose, not an amount or a date.
const FIGURE_BYTES: usize = 32;

#[derive(Serialize)]
pub(crate) struct Figures {
    pub(crate) unsupported: Listing<String>,
    pub(crate) sources: Vec<Source>,
}

#[derive(Serialize)]
pub(crate) struct Source {
    pub(crate) step: String,
    pub(crate) figures: Vec<Figure>,
}

#[derive(Serialize)]
pub(crate) struct Figure {
    pub(crate) path: String,
    pub(crate) value: String,
}

impl Figures {
    /// `None` if no model had a part in the answer.
    pub(crate) fn of(report: &Report) -> Option<Self> {
        if report.usage.model_calls == 0 || report.answer.is_null() {
            return None;
        }
        // Answers rest on the last steps more than on the first.
        let tools =
            report.steps.iter().rev().filter(|step| !["llm", "agent", "subplan"].contains(&&*step.tool));
        let mut sources: Vec<Source> = tools.filter_map(source).take(STEPS).collect();
        sources.reverse();
        Some(Self { unsupported: Listing::new(report.unsupported_numbers(), |number| number), sources })
    }
}

/// The figures nearest to the top of a result, which is where totals are.
fn source(step: &StepReport) -> Option<Source> {
    // An instance's result is in that of its `for_each` step.
    if is_instance(&step.id) {
        return None;
    }
    let mut queue = VecDeque::from([(String::new(), &*step.result)]);
    let (mut figures, mut room) = (Vec::new(), VISITS);
    while let Some((path, value)) = queue.pop_front().filter(|_| figures.len() < FIGURES_PER_STEP) {
        let waiting = queue.len();
        let figure = match value {
            Value::Number(number) => Some(number.to_string()),
            Value::String(text) => is_figure(text).then(|| text.trim().to_owned()),
            Value::Array(items) => {
                queue.extend(
                    items.iter().take(room).enumerate().map(|(at, item)| (format!("{path}[{at}]"), item)),
                );
                (!items.is_empty()).then(|| text::count(items.len(), "item"))
            }
            Value::Object(fields) => {
                let named = fields.iter().take(room);
                queue.extend(named.map(|(name, field)| (format!("{path}.{}", text::line(name, 40)), field)));
                None
            }
            Value::Null | Value::Bool(_) => None,
        };
        room -= queue.len() - waiting;
        let path = if path.is_empty() { "result" } else { path.strip_prefix('.').unwrap_or(&path) };
        figures.extend(figure.map(|value| Figure { path: path.into(), value }));
    }
    (!figures.is_empty()).then(|| Source { step: step.id.to_string(), figures })
}

fn is_figure(text: &str) -> bool {
    text.len() <= FIGURE_BYTES && text.contains(|c: char| c.is_ascii_digit())
}
