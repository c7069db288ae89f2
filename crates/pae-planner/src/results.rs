//! What a run has done so far, cut to a budget and marked off as data.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use pae_core::{Effect, FailureKind, Material, StepId, StepReport, StepStatus, abridge, abridge_all};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    PromptError, Prompts,
    room::{clip, clip_middle},
};

/// A step shown in fewer bytes than this says too little; it is better to show fewer steps.
const USEFUL_ENTRY: usize = 160;

/// The variables of the `results` prompt.
#[derive(Default, Serialize)]
pub(crate) struct Results {
    finished: Vec<Entry>,
    more_finished: usize,
    failed: Vec<Entry>,
    more_failed: usize,
    #[serde(skip)]
    pub(crate) cut: bool,
}

#[derive(Serialize)]
struct Entry {
    id: StepId,
    /// The call, or what the step was for.
    about: String,
    /// The result or the error, as JSON.
    outcome: String,
    optional: bool,
    replaced: bool,
}

impl Results {
    /// Each result once, and each failure, in about `bytes`.
    pub(crate) fn of_steps(steps: &[StepReport], bytes: usize) -> Self {
        let (all_finished, all_failed) = (finished(steps), failures(steps));
        let needed: HashSet<&StepId> = steps
            .iter()
            .filter(|step| step.status != StepStatus::Completed && !step.replaced)
            .flat_map(|step| &step.depends_on)
            .collect();
        let changed_something = |step: &StepReport| step.effect.is_some_and(|effect| effect != Effect::Read);
        let mut errors = HashSet::new();
        let failed = most_telling(&all_failed, bytes / 2, |step| errors.insert(step.error.as_deref()));
        let finished = most_telling(&all_finished, bytes / 2, |step| {
            needed.contains(&step.id) || changed_something(step)
        });

        let mut results = Self {
            more_finished: all_finished.len() - finished.len(),
            more_failed: all_failed.len() - failed.len(),
            ..Self::default()
        };
        results.cut = results.more_finished + results.more_failed > 0;
        let share = bytes / 2 / failed.len().max(1);
        for step in failed {
            let error = clip_middle(step.error.as_deref().unwrap_or("no reason was given"), share.min(6000));
            results.failed.push(Entry::of_step(step, (share / 2).min(2000), &error.into()));
        }
        let spent: usize = results.failed.iter().map(|entry| entry.about.len() + entry.outcome.len()).sum();
        let left = bytes.saturating_sub(spent).max(bytes / 4);
        let share = (left / 4 / finished.len().max(1)).min(400);
        let values: Vec<&Value> = finished.iter().map(|step| &*step.result).collect();
        for (step, value) in finished.iter().zip(abridge_all(&values, left * 3 / 4)) {
            results.cut |= matches!(value, Cow::Owned(_));
            results.finished.push(Entry::of_step(step, share, &value));
        }
        results
    }

    /// What a model step or a child run was handed, in about `bytes`.
    pub(crate) fn of_materials(materials: &[Material], bytes: usize) -> Self {
        let (shown, rest) = materials.split_at(materials.len().min(1 + bytes / USEFUL_ENTRY));
        let more_failed = rest.iter().filter(|material| material.outcome.is_err()).count();
        let mut results = Self {
            more_finished: rest.len() - more_failed,
            more_failed,
            cut: !rest.is_empty(),
            ..Self::default()
        };
        let outcomes: Vec<Cow<'_, Value>> = shown
            .iter()
            .map(|material| match &material.outcome {
                Ok(result) => Cow::Borrowed(&**result),
                Err(error) => Cow::Owned(error.as_str().into()),
            })
            .collect();
        let outcomes: Vec<&Value> = outcomes.iter().map(|outcome| &**outcome).collect();
        for (material, outcome) in shown.iter().zip(abridge_all(&outcomes, bytes)) {
            results.cut |= matches!(outcome, Cow::Owned(_));
            let list = if material.outcome.is_ok() { &mut results.finished } else { &mut results.failed };
            list.push(Entry::new(&material.step, &clip(&material.about, 200), &outcome));
        }
        results
    }

    /// The block of data, or nothing if there is nothing to show.
    pub(crate) fn render(&self, prompts: &Prompts) -> Result<String, PromptError> {
        if self.finished.is_empty() && self.failed.is_empty() {
            return Ok(String::new());
        }
        prompts.render("results", &json!(self))
    }
}

impl Entry {
    fn new(id: &StepId, about: &str, outcome: &Value) -> Self {
        let (about, outcome) = (as_data(about), as_data(&outcome.to_string()));
        Self { id: id.clone(), about, outcome, optional: false, replaced: false }
    }

    fn of_step(step: &StepReport, bytes: usize, outcome: &Value) -> Self {
        let mut about = step.tool.to_string();
        if !step.params.is_null() {
            about += &format!(" {}", abridge(&step.params, bytes));
        }
        if let Some(description) = &step.description {
            about += &format!(" ({})", clip(description, bytes.min(200)));
        }
        Self { optional: step.optional, replaced: step.replaced, ..Self::new(&step.id, &about, outcome) }
    }
}

/// Keeps text on one line, and from closing the block that it stands in.
pub(crate) fn as_data(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        match c {
            '\n' | '\r' => safe.push(' '),
            '<' if text.get(index..index + 6).is_some_and(|tag| tag.eq_ignore_ascii_case("</data")) => {
                safe.push_str("<\\");
            }
            _ => safe.push(c),
        }
    }
    safe
}

/// The completed steps, without the instances and child steps whose results a completed parent already holds.
pub(crate) fn finished(steps: &[StepReport]) -> Vec<&StepReport> {
    // Parents are listed first, and a later step may take the id of a failed one, so the latest entry counts.
    let mut shown_whole: HashMap<&StepId, bool> = HashMap::new();
    let mut finished = Vec::new();
    for step in steps {
        let covered = step.parent.as_ref().is_some_and(|parent| shown_whole.get(parent) == Some(&true));
        let completed = step.status == StepStatus::Completed;
        shown_whole.insert(&step.id, covered || completed);
        if completed && !covered {
            finished.push(step);
        }
    }
    finished
}

/// The steps that failed or are in doubt, without the parents that only pass on the failure of a part.
pub(crate) fn failures(steps: &[StepReport]) -> Vec<&StepReport> {
    let failed =
        || steps.iter().filter(|step| matches!(step.status, StepStatus::Failed | StepStatus::InDoubt));
    let explained: HashSet<&StepId> = failed().filter_map(|step| step.parent.as_ref()).collect();
    failed().filter(|step| step.failure != Some(FailureKind::Part) || !explained.contains(&step.id)).collect()
}

/// As many steps as `bytes` has room for, in their order: first those that `matter`, then the latest.
fn most_telling<'a>(
    steps: &[&'a StepReport],
    bytes: usize,
    mut matters: impl FnMut(&'a StepReport) -> bool,
) -> Vec<&'a StepReport> {
    let mut ranked: Vec<(bool, usize)> =
        steps.iter().enumerate().map(|(at, step)| (matters(step), at)).collect();
    ranked.sort_unstable_by(|a, b| b.cmp(a));
    ranked.truncate(1 + bytes / USEFUL_ENTRY);
    ranked.sort_unstable_by_key(|(_, at)| *at);
    ranked.into_iter().map(|(_, at)| steps[at]).collect()
}

/// The steps of a plan that have no result yet, each as its status and its JSON, and a count of those left out.
pub(crate) fn remaining(plan: &pae_core::PlanDraft, steps: &[StepReport], bytes: usize) -> Vec<String> {
    let status: HashMap<&StepId, StepStatus> = steps.iter().map(|step| (&step.id, step.status)).collect();
    let mut open = plan
        .steps
        .iter()
        .map(|step| (status.get(&step.id).copied().unwrap_or(StepStatus::Pending), step))
        .filter(|(status, _)| *status != StepStatus::Completed);
    let (mut lines, mut spent) = (Vec::new(), 0);
    for (status, step) in open.by_ref() {
        let line = format!("{status}: {}", abridge(&json!(step), (bytes / 3).max(USEFUL_ENTRY)));
        spent += line.len();
        lines.push(line);
        if spent > bytes {
            break;
        }
    }
    match open.count() {
        0 => {}
        more => lines.push(format!("… and {more} more")),
    }
    lines
}
