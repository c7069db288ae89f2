//! Says how a replay departs from its recording.

use pae_core::{StepId, abridge};
use serde::Serialize;
use serde_json::Value;

use super::recording::Outcome;

/// How many bytes of a long text are shown before and after the place where it differs.
const CONTEXT_BYTES: usize = 70;

/// The first place where a replay departed from its recording.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Difference {
    /// The step concerned, if it is about one.
    pub step: Option<StepId>,
    /// What differs, with both values where there are two.
    pub message: String,
}

impl Difference {
    pub(super) fn new(step: Option<&StepId>, message: String) -> Self {
        Self { step: step.cloned(), message }
    }

    /// Adds the first place where two values differ.
    pub(super) fn between(mut self, recorded: &Value, replayed: &Value) -> Self {
        let (place, recorded, replayed) = first_difference(String::new(), recorded, replayed);
        let place = if place.is_empty() { place } else { format!(", at {}", place.trim_start_matches('.')) };
        self.message += &format!("{place}\n  recorded: {recorded}\n  replayed: {replayed}");
        self
    }

    /// The first step that ended differently, or else the answer, if that differs.
    pub(super) fn of_outcomes(recorded: &Outcome, replayed: &Outcome) -> Option<Self> {
        let Some((then, now)) = recorded.steps.iter().zip(&replayed.steps).find(|(then, now)| then != now)
        else {
            let answer =
                || Self::new(None, "the answer differs".into()).between(&recorded.answer, &replayed.answer);
            return (recorded.answer != replayed.answer).then(answer);
        };
        let message = if then.id != now.id {
            format!("the replay has step `{}` where the recorded run has `{}`", now.id, then.id)
        } else if then.status != now.status {
            format!("step `{}` is {}, and was {} in the recorded run", now.id, now.status, then.status)
        } else {
            format!("step `{}` has another result than it had in the recorded run", now.id)
        };
        Some(Self::new(Some(&now.id), message))
    }
}

/// The path to the first difference, and what each value has there.
fn first_difference(path: String, a: &Value, b: &Value) -> (String, String, String) {
    match (a, b) {
        (Value::Object(left), Value::Object(right)) => {
            if let Some(key) = left.keys().chain(right.keys()).find(|key| a[key] != b[key]) {
                return first_difference(format!("{path}.{key}"), &a[key], &b[key]);
            }
        }
        (Value::Array(left), Value::Array(right)) => {
            if let Some(at) = (0..left.len().max(right.len())).find(|at| a[at] != b[at]) {
                return first_difference(format!("{path}[{at}]"), &a[at], &b[at]);
            }
        }
        (Value::String(a), Value::String(b)) => {
            let shared = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
            return (path, excerpt(a, shared), excerpt(b, shared));
        }
        _ => {}
    }
    (path, brief(a), brief(b))
}

/// The part of `text` around `at`, on one line.
fn excerpt(text: &str, at: usize) -> String {
    let (start, end) = (
        text.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES)),
        text.ceil_char_boundary(text.len().min(at + CONTEXT_BYTES)),
    );
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", dots(start > 0), text[start..end].replace('\n', "\\n"), dots(end < text.len()))
}

pub(super) fn brief(value: &Value) -> String {
    abridge(value, 4 * CONTEXT_BYTES).to_string()
}
