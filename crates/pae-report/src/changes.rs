//! Each later plan as a difference from the one before.

use std::collections::HashMap;

use pae_core::{Report, Revision, RevisionKind, StepDraft, StepId};
use serde::Serialize;

use crate::{
    excerpt::{self, Listing},
    outline::own_name,
    text,
};

const CALL_WIDTH: usize = 300;

#[derive(Serialize)]
pub(crate) struct Change {
    pub(crate) title: String,
    pub(crate) at: String,
    pub(crate) reason: Option<String>,
    /// One line for each step.
    pub(crate) removed: Listing<String>,
    pub(crate) added: Listing<String>,
}

pub(crate) fn changes(report: &Report) -> Listing<Change> {
    // By the step that holds the child run, and the id within it.
    let mut planned: HashMap<(Option<&StepId>, &str), &StepDraft> = HashMap::new();
    let mut continues = HashMap::new();
    let all = report.revisions.iter().filter_map(|revision| {
        let parent = revision.parent.as_ref();
        let old = |id: &StepId| {
            planned.get(&(parent, own_name(id))).map_or_else(|| id.to_string(), |step| call(step))
        };
        let continued = continues.insert(parent, revision.plan.continues).unwrap_or_default();
        let change = (revision.number > 1).then(|| Change {
            title: title(revision, continued),
            at: text::duration(revision.adopted_ms),
            reason: revision.reason.as_deref().map(excerpt::note),
            removed: Listing::new(&revision.removed, old),
            added: Listing::new(&revision.plan.steps, call),
        });
        planned.extend(revision.plan.steps.iter().map(|step| ((parent, step.id.as_str()), step)));
        change
    });
    Listing::new(all, |change| change)
}

/// `continued` is whether the plan before said `continue`.
fn title(revision: &Revision, continued: bool) -> String {
    let noun = match revision.kind {
        RevisionKind::Retry => "Retry, plan",
        _ if continued && revision.reason.is_none() => "Turn",
        RevisionKind::Extend => "Round",
        _ => "Plan",
    };
    let owner = revision.parent.as_ref().map(|parent| format!(" of {parent}")).unwrap_or_default();
    format!("{noun} {}{owner}", revision.number)
}

fn call(step: &StepDraft) -> String {
    let params = step.params.as_ref().map(|params| pae_core::abridge(params, CALL_WIDTH).to_string());
    let group = step.steps.as_ref().map(|steps| format!("a group of {}", text::count(steps.len(), "step")));
    let words =
        [step.tool.as_deref().or(group.as_deref()), params.as_deref().or(step.description.as_deref())];
    text::line(
        &format!("{}: {}", step.id, words.into_iter().flatten().collect::<Vec<_>>().join(" ")),
        CALL_WIDTH,
    )
}
