//! The lines that stay on the screen or go into a log: re-plans as a difference, verdicts and warnings.

use std::collections::HashSet;

use pae::{EventKind, Revision, RevisionKind, StepId, StepReport, Verdict};
use pae_report::{answers::Decision, control::full_name};

use super::{
    PLAIN_WIDTH,
    rows::{Format, Tone, preview},
};
use crate::text;

const CHANGES_SHOWN: usize = 20;

pub(super) fn of(event: &EventKind, format: &Format) -> Vec<String> {
    let notice = |message: String| vec![format.paint(Tone::Notice, &text::line(&message, PLAIN_WIDTH))];
    match event {
        EventKind::Plan { revision: adopted } => revision(adopted, format),
        EventKind::Replanning { parent, reason } => {
            notice(format!("re-planning{}: {reason}", within(parent)))
        }
        EventKind::Rejected { parent, problems } => {
            notice(format!("the plan{} went back for repair: {problems}", within(parent)))
        }
        EventKind::Verdict { verdict: given } => vec![verdict(given, format)],
        EventKind::ModelRetry { error, wait_ms } => {
            notice(format!("retrying in {}: {error}", text::duration(*wait_ms as f64)))
        }
        EventKind::Warning { message } => vec![warning(message, format)],
        _ => Vec::new(),
    }
}

/// What a new plan removes (`-`), adds (`+`) and rewrites (`~`). A first plan or a further round is no change.
pub(super) fn revision(revision: &Revision, format: &Format) -> Vec<String> {
    if revision.number == 1 || (revision.kind == RevisionKind::Extend && revision.removed.is_empty()) {
        return Vec::new();
    }
    let names: Vec<StepId> = revision.plan.steps.iter().map(|step| full_name(revision, &step.id)).collect();
    let (added, removed): (HashSet<_>, HashSet<_>) =
        (names.iter().collect(), revision.removed.iter().collect());
    let gone = revision.removed.iter().filter(|id| !added.contains(id));
    let count = gone.clone().count() + names.len();
    let gone = gone.map(|id| (Tone::Bad, format!("- {id}")));
    let new = names.iter().zip(&revision.plan.steps).map(|(id, step)| {
        let (tone, sign) = if removed.contains(id) { (Tone::Notice, '~') } else { (Tone::Good, '+') };
        let params = step.params.as_ref().map(preview).unwrap_or_default();
        (
            tone,
            format!(
                "{sign} {id}  {} {params}",
                step.tool.as_deref().unwrap_or(step.steps.as_ref().map_or("", |_| StepReport::GROUP))
            ),
        )
    });
    let why = revision.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let title = format!("plan {}{}{why}", revision.number, within(&revision.parent));
    let changes = gone.chain(new).take(CHANGES_SHOWN);
    let changes = changes.map(|(tone, line)| {
        format!("  {}", format.paint(tone, &text::line(&line, format.width.saturating_sub(2))))
    });
    let more = (count > CHANGES_SHOWN).then(|| format!("  … and {} more", count - CHANGES_SHOWN));
    std::iter::once(format.paint(Tone::Strong, &text::line(&title, PLAIN_WIDTH)))
        .chain(changes)
        .chain(more)
        .collect()
}

/// What a person answered, and both versions of each parameter that they edited.
pub(super) fn decision(decision: &Decision) -> Vec<String> {
    let edits =
        decision.edits.iter().map(|edit| format!("  {}: {} → {}", edit.name, edit.planned, edit.approved));
    std::iter::once(format!("{}: {}", decision.subject, decision.sentence())).chain(edits).collect()
}

pub(super) fn verdict(verdict: &Verdict, format: &Format) -> String {
    let suggestion = verdict.suggestion.as_ref().map(|suggestion| format!(" Suggestion: {suggestion}"));
    let line =
        format!("monitor: {}: {}{}", verdict.judgement, verdict.reason, suggestion.unwrap_or_default());
    format.paint(Tone::Faint, &text::line(&line, PLAIN_WIDTH))
}

pub(super) fn warning(message: &str, format: &Format) -> String {
    format.paint(Tone::Notice, &text::line(&format!("warning: {message}"), PLAIN_WIDTH))
}

/// One change of a step, for a log.
pub(super) fn step(step: &StepReport, format: &Format) -> String {
    let tokens = step.usage.input_tokens + step.usage.output_tokens;
    let facts = [
        Some(step.tool.to_string()),
        (step.attempts > 1).then(|| format!("attempt {}", step.attempts)),
        step.started_ms.zip(step.finished_ms).map(|(start, end)| text::duration(end - start)),
        (tokens > 0).then(|| text::count(tokens, "token")),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let why =
        step.error.as_ref().map(|error| format!(": {}", text::line(error, format.width))).unwrap_or_default();
    text::line(&format!("{:<9} {} ({facts}){why}", step.status.to_string(), step.id), format.width)
}

fn within(parent: &Option<StepId>) -> String {
    parent.as_ref().map(|parent| format!(" of `{parent}`")).unwrap_or_default()
}
