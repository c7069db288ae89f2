//! What a run has done so far, cut to a budget and marked off as data.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap, HashSet},
};

use pae_core::{
    Effect, FailureKind, Material, StepId, StepReport, StepStatus, abridge, abridge_all, json_in_text,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    PromptError, Prompts,
    budget::{clip, clip_middle},
};

/// A step shown in fewer bytes than this says too little; it is better to show fewer steps.
const USEFUL_ENTRY: usize = 160;
/// What an answer is shown of a result that only fed a later step.
const INTERMEDIATE_BYTES: usize = 1200;
/// A step with at most this many instances is shown as those, since its own result does not say which item gave what.
const MOST_INSTANCES: usize = 40;
const MOST_SKIPS: usize = 12;

/// What the results are shown for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Failures that a later plan has dealt with are left out.
    Planning,
    Judging,
    /// Results that only fed a later step are shortened.
    Answering,
}

/// The variables of the `results` prompt.
#[derive(Default, Serialize)]
pub(crate) struct Results {
    finished: Vec<Entry>,
    more_finished: usize,
    failed: Vec<Entry>,
    more_failed: usize,
    skipped: Vec<String>,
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
    denied: bool,
}

impl Results {
    /// Each result, write, failure and skipped step, in about `bytes`.
    pub(crate) fn of_steps(steps: &[StepReport], purpose: Purpose, bytes: usize) -> Self {
        let mut results = Self { skipped: skipped(steps), ..Self::default() };
        results.add_failed(steps, purpose, bytes / 2);
        let spent: usize = results.failed.iter().map(|entry| entry.about.len() + entry.outcome.len()).sum();
        results.add_finished(steps, purpose, bytes.saturating_sub(spent).max(bytes / 4));
        results.cut |= results.more_finished + results.more_failed > 0;
        results
    }

    fn add_failed(&mut self, steps: &[StepReport], purpose: Purpose, bytes: usize) {
        let mut all = failures(steps);
        // A denial still binds the next plan, and a write that failed may have happened.
        let still_matters = |step: &StepReport| match purpose {
            _ if is_denied(step) || is_write(step) => true,
            Purpose::Planning => false,
            _ => step.failure != Some(FailureKind::BadParams) && !has_usable_result(step),
        };
        all.retain(|step| !step.replaced || still_matters(step));
        let mut errors = HashSet::new();
        let shown = most_relevant(&all, bytes, |step| errors.insert(step.error.as_deref()));
        self.more_failed = all.len() - shown.len();
        let share = bytes / shown.len().max(1);
        for step in shown {
            let error = clip_middle(step.error.as_deref().unwrap_or("no reason was given"), share.min(6000));
            let mut entry = Entry::of_step(step, (share / 2).min(2000), &error.as_ref().into());
            // A step that failed its `expect` has a result.
            if !step.result.is_null() {
                let result = abridge(&opened(&step.result), share).to_string();
                if !error.contains(&result) {
                    entry.outcome += &format!(" Its result: {}", as_data(&result));
                }
            }
            self.failed.push(entry);
        }
    }

    fn add_finished(&mut self, steps: &[StepReport], purpose: Purpose, bytes: usize) {
        let inputs_of = |done: bool| -> HashSet<&StepId> {
            let steps =
                steps.iter().filter(|step| !step.replaced && (step.status == StepStatus::Completed) == done);
            steps.flat_map(|step| &step.depends_on).collect()
        };
        let (used, needed) = (inputs_of(true), inputs_of(false));
        let itemised = itemised(steps);
        let groups: HashSet<&StepId> = steps
            .iter()
            .filter(|step| step.params.is_null() && is_instance(step))
            .flat_map(|step| &step.parent)
            .collect();
        let always = |step: &StepReport| is_write(step) || step.note.is_some();
        let mut all = completed(steps, |step| itemised.contains(&step.id), always);
        // Only a planner needs the name of the whole list.
        all.retain(|step| purpose != Purpose::Answering || !itemised.contains(&step.id));
        let shown = most_relevant(&all, bytes / 2, |step| {
            (step.parent.is_none(), needed.contains(&step.id) || is_write(step))
        });
        self.more_finished = all.len() - shown.len();

        let mut values: Vec<Cow<'_, Value>> = Vec::new();
        for step in &shown {
            let source = step.parent.as_ref().filter(|parent| itemised.contains(parent)).unwrap_or(&step.id);
            // What a group found may be all that tells what its writes were about.
            let intermediate =
                used.contains(source) && step.description.is_none() && !groups.contains(&step.id);
            values.push(if itemised.contains(&step.id) {
                Cow::Owned(Value::Null)
            } else if intermediate && purpose == Purpose::Answering {
                Cow::Owned(abridge(&opened(&step.result), INTERMEDIATE_BYTES).into_owned())
            } else {
                opened(&step.result)
            });
        }
        let values: Vec<&Value> = values.iter().map(|value| &**value).collect();
        let share = bytes / 4 / shown.len().max(1);
        for (step, value) in shown.iter().zip(abridge_all(&values, bytes * 3 / 4)) {
            self.cut |= matches!(value, Cow::Owned(_));
            let mut entry = Entry::of_step(step, share.min(if is_write(step) { 2000 } else { 400 }), &value);
            if itemised.contains(&step.id) {
                entry.outcome = format!("the list of the results of {}[…]", step.id);
            }
            if let Some(note) = &step.note {
                self.cut |= note.len() > share;
                entry.outcome += &format!(" Note: {}", as_data(&json!(clip(note, share)).to_string()));
            }
            self.finished.push(entry);
        }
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
                Ok(result) => opened(result),
                Err(error) => Cow::Owned(error.as_str().into()),
            })
            .collect();
        let outcomes: Vec<&Value> = outcomes.iter().map(|outcome| &**outcome).collect();
        for (material, outcome) in shown.iter().zip(abridge_all(&outcomes, bytes)) {
            results.cut |= matches!(outcome, Cow::Owned(_));
            let list = if material.outcome.is_ok() { &mut results.finished } else { &mut results.failed };
            list.push(Entry::new(
                &material.step,
                &clip(&material.about, (bytes / 4 / shown.len()).clamp(200, 1000)),
                &outcome,
            ));
        }
        results
    }

    /// The block of data, or nothing if there is nothing to show.
    pub(crate) fn render(&self, prompts: &Prompts) -> Result<String, PromptError> {
        if self.finished.is_empty() && self.failed.is_empty() && self.skipped.is_empty() {
            return Ok(String::new());
        }
        prompts.render("results", &json!(self))
    }
}

impl Entry {
    fn new(id: &StepId, about: &str, outcome: &Value) -> Self {
        let (about, outcome) = (as_data(about), as_data(&outcome.to_string()));
        Self { id: id.clone(), about, outcome, optional: false, replaced: false, denied: false }
    }

    fn of_step(step: &StepReport, bytes: usize, outcome: &Value) -> Self {
        let mut about = step.tool.to_string();
        if !step.params.is_null() {
            about += &format!(" {}", abridge(&step.params, bytes));
        }
        if let Some(description) = step.description.as_ref().filter(|_| !is_instance(step)) {
            about += &format!(" ({})", clip(description, bytes.min(200)));
        }
        Self {
            optional: step.optional,
            replaced: step.replaced,
            denied: is_denied(step),
            ..Self::new(&step.id, &about, outcome)
        }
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

/// A result as plans read it: text that holds JSON is that JSON, also in the list of a step's instances.
pub(crate) fn opened(result: &Value) -> Cow<'_, Value> {
    match result {
        Value::String(text) => json_in_text(text).map_or(Cow::Borrowed(result), Cow::Owned),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(opened).collect();
            if items.iter().all(|item| matches!(item, Cow::Borrowed(_))) {
                return Cow::Borrowed(result);
            }
            Cow::Owned(items.into_iter().map(Cow::into_owned).collect())
        }
        _ => Cow::Borrowed(result),
    }
}

fn is_write(step: &StepReport) -> bool {
    step.effect.is_some_and(|effect| effect != Effect::Read)
}

/// A read whose result was not as expected, and which a later plan has seen. It may go on using that result.
fn has_usable_result(step: &StepReport) -> bool {
    step.replaced
        && step.failure == Some(FailureKind::Unexpected)
        && !is_write(step)
        && !step.result.is_null()
}

pub(crate) fn is_denied(step: &StepReport) -> bool {
    step.failure == Some(FailureKind::Denied)
}

/// Whether the step is one item of a `for_each` or one round of a `repeat`.
fn is_instance(step: &StepReport) -> bool {
    step.parent.is_some() && step.id.as_str().ends_with(']')
}

/// The steps that are shown as their instances. One whose instances have no parameters to show is not.
fn itemised(steps: &[StepReport]) -> HashSet<&StepId> {
    let mut counts: HashMap<&StepId, usize> = HashMap::new();
    for step in steps.iter().filter(|step| is_instance(step) && !step.params.is_null()) {
        step.parent.iter().for_each(|parent| *counts.entry(parent).or_default() += 1);
    }
    counts.into_iter().filter(|(_, count)| *count <= MOST_INSTANCES).map(|(id, _)| id).collect()
}

/// The completed steps, without the instances and child steps whose results a completed parent already holds.
pub(crate) fn finished(steps: &[StepReport]) -> Vec<&StepReport> {
    completed(steps, |_| false, |_| false)
}

/// Like [`finished`], but with the parts of each step that is `itemised`, and with any step that is `always` shown.
fn completed(
    steps: &[StepReport],
    itemised: impl Fn(&StepReport) -> bool,
    always: impl Fn(&StepReport) -> bool,
) -> Vec<&StepReport> {
    // Parents are listed first, and a later step may take the id of a failed one, so the latest entry counts.
    let mut shown_whole: HashMap<&StepId, bool> = HashMap::new();
    let mut finished = Vec::new();
    for step in steps {
        let covered = step.parent.as_ref().is_some_and(|parent| shown_whole.get(parent) == Some(&true));
        let completed = step.status == StepStatus::Completed || has_usable_result(step);
        shown_whole.insert(&step.id, covered || (completed && !itemised(step)));
        if completed && (!covered || always(step)) {
            finished.push(step);
        }
    }
    finished
}

/// The skipped steps of the plan in force, a line for each reason.
fn skipped(steps: &[StepReport]) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, Vec<&StepReport>> = BTreeMap::new();
    for step in steps.iter().filter(|step| step.status == StepStatus::Skipped && !step.replaced) {
        by_reason.entry(step.error.as_deref().unwrap_or("no reason was given")).or_default().push(step);
    }
    let more = |count: usize| (count > MOST_SKIPS).then(|| format!("and {} more", count - MOST_SKIPS));
    let line = |(reason, steps): (&&str, &Vec<&StepReport>)| {
        let names = steps.iter().take(MOST_SKIPS).map(|step| format!("{} ({})", step.id, step.tool));
        let names: Vec<String> = names.chain(more(steps.len())).collect();
        as_data(&format!("{}: {}", names.join(", "), clip(reason, 300)))
    };
    by_reason.iter().take(MOST_SKIPS).map(line).chain(more(by_reason.len())).collect()
}

/// The steps that failed or are in doubt, without the parents that only pass on the failure of a part.
pub(crate) fn failures(steps: &[StepReport]) -> Vec<&StepReport> {
    let failed =
        || steps.iter().filter(|step| matches!(step.status, StepStatus::Failed | StepStatus::InDoubt));
    let explained: HashSet<&StepId> = failed().filter_map(|step| step.parent.as_ref()).collect();
    failed().filter(|step| step.failure != Some(FailureKind::Part) || !explained.contains(&step.id)).collect()
}

/// As many steps as `bytes` has room for, in their order: those of the highest priority, then the latest.
fn most_relevant<'a, Priority: Ord>(
    steps: &[&'a StepReport],
    bytes: usize,
    mut priority: impl FnMut(&'a StepReport) -> Priority,
) -> Vec<&'a StepReport> {
    let mut ranked: Vec<(Priority, usize)> =
        steps.iter().enumerate().map(|(at, step)| (priority(step), at)).collect();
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
