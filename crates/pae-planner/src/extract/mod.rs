//! Finding the plan, or any JSON, in a model's reply. Nothing is ever completed, merged or guessed.

mod preview;
mod scan;

use pae_core::{FinishReason, ModelReply, PlanDraft, Problem, ProblemKind, Problems};
use serde_json::Value;

pub(crate) use self::preview::Previewer;
use self::scan::{Piece, scan};

/// The longest reply that is read.
pub const MAX_REPLY_BYTES: usize = 16 << 20;

const THINK: &str = "<think>";
const END_THINK: &str = "</think>";
const CUT_OFF: &str = "the reply was cut off before its end; it must be shorter, or be allowed more tokens";

/// Reads the plan in a reply, whether it is bare, fenced, wrapped in prose or preceded by reasoning.
///
/// A reply that is cut off, is malformed or holds two different plans is refused, with problems that are worded
/// for a repair request. The time taken is proportional to the reply's length.
///
/// ```
/// use pae_core::ModelReply;
/// use pae_planner::extract_plan;
///
/// let reply = ModelReply::from_text(r#"Sure! {"steps": [{"id": "a", "tool": "search"}]} Good luck."#);
/// assert_eq!(extract_plan(&reply).unwrap().steps.len(), 1);
///
/// let reply = ModelReply::from_text(r#"{"steps": [{"id": "a", "tool": "search"}, {"id": "b""#);
/// assert!(extract_plan(&reply).unwrap_err().to_string().contains("cut off"));
/// ```
pub fn extract_plan(reply: &ModelReply) -> Result<PlanDraft, Problems> {
    let mut found: Option<PlanDraft> = None;
    let mut fault = None;
    for piece in pieces(reply)? {
        match piece {
            Piece::Whole(value) => match PlanDraft::from_value(value) {
                Ok(plan) if found.as_ref().is_some_and(|first| *first != plan) => {
                    return Err(format_problem("the reply holds two different plans; give exactly one"));
                }
                Ok(plan) => found = Some(plan),
                Err(problems) => fault = fault.or(Some(problems)),
            },
            // A list of objects may be the plan that was meant, so no other may stand in for it.
            Piece::Broken { text, error } if holds_list_of_objects(text) => return Err(malformed(&error)),
            Piece::Broken { error, .. } => fault = fault.or(Some(malformed(&error))),
        }
    }
    found.ok_or_else(|| fault.unwrap_or_else(|| format_problem("the reply holds no JSON plan")))
}

/// Reads the one JSON value in a reply, by the rules of [`extract_plan`].
pub fn extract_json(reply: &ModelReply) -> Result<Value, Problems> {
    only(values(reply)?)
}

/// Every whole value in a reply that has no broken one.
pub(crate) fn values(reply: &ModelReply) -> Result<Vec<Value>, Problems> {
    let whole = |piece| match piece {
        Piece::Whole(value) => Ok(value),
        Piece::Broken { error, .. } => Err(malformed(&error)),
    };
    pieces(reply)?.into_iter().map(whole).collect()
}

/// The value, if there is one and any others merely repeat it.
pub(crate) fn only(mut values: Vec<Value>) -> Result<Value, Problems> {
    let last = values.pop().ok_or_else(|| format_problem("the reply holds no JSON"))?;
    if values.iter().any(|other| *other != last) {
        return Err(format_problem("the reply holds several different JSON values; give exactly one"));
    }
    Ok(last)
}

/// The text of a plain answer, without any reasoning that the server left in front of it.
pub(crate) fn without_reasoning(text: &str) -> &str {
    let text = text.trim();
    match text.split_once(END_THINK) {
        Some((_, answer)) if text.starts_with(THINK) => answer.trim_start(),
        // Some chat templates write the opening tag themselves. A tag within a line is only being talked about.
        Some((before, answer)) if answer.starts_with(['\r', '\n']) && !before.contains(THINK) => {
            answer.trim_start()
        }
        None if text.starts_with(THINK) => "",
        _ => text,
    }
}

/// Refuses a reply that the model did not finish of its own accord.
pub(crate) fn finished(reply: &ModelReply) -> Result<(), Problems> {
    match reply.finish {
        // Even whole JSON in such a reply may be a draft that the model was about to correct.
        FinishReason::Length => Err(format_problem(CUT_OFF)),
        FinishReason::Refused => Err(format_problem(refusal(reply))),
        _ => Ok(()),
    }
}

pub(crate) fn refusal(reply: &ModelReply) -> String {
    match reply.text.trim() {
        "" => "the model refused to answer".into(),
        text => format!("the model refused: {}", crate::budget::clip(text, 300)),
    }
}

fn pieces(reply: &ModelReply) -> Result<Vec<Piece<'_>>, Problems> {
    if reply.text.len() > MAX_REPLY_BYTES {
        let message = format!("the reply is larger than {} MiB", MAX_REPLY_BYTES >> 20);
        return Err(Problem::new(ProblemKind::Limit, message).into());
    }
    finished(reply)?;
    scan(&reply.text).ok_or_else(|| format_problem(CUT_OFF))
}

fn holds_list_of_objects(text: &str) -> bool {
    text.split('[').skip(1).any(|rest| rest.trim_start().starts_with('{'))
}

fn malformed(error: &str) -> Problems {
    format_problem(format!("the reply's JSON is malformed: {error}"))
}

pub(crate) fn format_problem(message: impl Into<String>) -> Problems {
    Problem::new(ProblemKind::Format, message).into()
}
