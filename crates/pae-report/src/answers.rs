//! What people answered: who, when and why, and what they changed in a call.

use std::collections::HashMap;

use pae_core::{Answer, AnsweredRequest, Report, RequestKind, abridge};
use serde::Serialize;
use serde_json::Value;

use crate::{
    excerpt::{label, note},
    requests::Column,
    text,
};

const VALUE_BYTES: usize = 1 << 10;
/// How many requests of one [`Decision`] are named.
const NAMED: usize = 3;

/// One answer, or several that differ only in their requests. All its text is escaped, and on one line.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// Such as `denied`, or `edited and approved`.
    pub verdict: &'static str,
    /// Such as `q3 refund[2]`, or `118 calls of refund`.
    pub subject: String,
    /// Who answered, if that is known.
    pub by: Option<String>,
    /// When, in UTC, if that is known.
    pub time: Option<String>,
    /// Why, if they said.
    pub reason: Option<String>,
    /// The answer to a question, or the result of a write that was in doubt.
    pub given: Option<String>,
    /// The parameters that were changed.
    pub edits: Vec<Edit>,
}

/// Both versions of a parameter.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Edit {
    /// Such as `amount`, or `body.amount`.
    pub name: String,
    /// What the plan gave.
    pub planned: String,
    /// What was approved.
    pub approved: String,
}

/// A run's answers, with plain approvals last. Answers that are alike, and were given in the same minute, are one.
pub fn decisions(report: &Report) -> Vec<Decision> {
    let (mut groups, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
    for (at, answered) in report.answers.iter().enumerate() {
        let AnsweredRequest { request, by, reason, answered_at_ms, .. } = answered;
        let is_unique = answered.params.is_some() || request.kind != RequestKind::Approval;
        let minute = answered_at_ms.map(|ms| ms / 60_000);
        let key = (is_unique.then_some(at), verdict(answered), &request.tool, by, reason, minute);
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(answered);
    }
    groups.sort_by_key(|group| group[0].answer == Answer::Approve && group[0].params.is_none());
    groups.iter().map(|group| Decision::new(group)).collect()
}

impl Decision {
    /// `group` is not empty.
    pub(crate) fn new(group: &[&AnsweredRequest]) -> Self {
        let first = group[0];
        let name = |AnsweredRequest { request, .. }: &&AnsweredRequest| match &request.step {
            Some(step) if request.kind != RequestKind::Review => format!("{} {step}", request.id),
            _ => format!("{} {}", request.id, label(request.kind)),
        };
        let mut subject = group.iter().take(NAMED).map(name).collect::<Vec<_>>().join(", ");
        if group.len() > NAMED {
            let tool = first.request.tool.as_deref().unwrap_or_default();
            subject = format!("{} calls of {tool}: {subject}, …", group.len());
        }
        let time =
            first.answered_at_ms.and_then(|ms| jiff::Timestamp::from_millisecond(ms.try_into().ok()?).ok());
        Self {
            verdict: verdict(first),
            subject: words(&subject),
            by: first.by.as_deref().map(words),
            time: time.map(|time| time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()),
            reason: first.reason.as_deref().map(words),
            given: match &first.answer {
                Answer::Text(text) => Some(words(text)),
                Answer::Done(result) => Some(value(Some(result))),
                _ => None,
            },
            edits: first
                .params
                .as_ref()
                .map(|edited| edits(&first.request.params, edited))
                .unwrap_or_default(),
        }
    }

    /// `denied by ops at 2026-03-31 09:30:00 UTC: a reason`.
    pub fn sentence(&self) -> String {
        let parts = [(" with ", &self.given), (" by ", &self.by), (" at ", &self.time), (": ", &self.reason)];
        let parts =
            parts.into_iter().filter_map(|(before, part)| Some(format!("{before}{}", part.as_ref()?)));
        parts.fold(self.verdict.to_owned(), |sentence, part| sentence + &part)
    }
}

fn verdict(answered: &AnsweredRequest) -> &'static str {
    match answered.answer {
        Answer::Approve if answered.params.is_some() => "edited and approved",
        Answer::Approve => "approved",
        Answer::Deny => "denied",
        Answer::Retry => "settled as retry",
        Answer::Done(_) => "settled as done",
        Answer::Failed => "settled as failed",
        _ => "answered",
    }
}

fn edits(planned: &Value, approved: &Value) -> Vec<Edit> {
    let edit = |column: Column| {
        let (old, new) = (column.value_in(planned), column.value_in(approved));
        (old != new).then(|| Edit { name: note(&column.name()), planned: value(old), approved: value(new) })
    };
    Column::all_of(&[planned, approved]).into_iter().filter_map(edit).collect()
}

fn value(value: Option<&Value>) -> String {
    value.map_or_else(|| "(none)".into(), |value| text::literal(&abridge(value, VALUE_BYTES)))
}

fn words(text: &str) -> String {
    text::exact_line(&note(text))
}
