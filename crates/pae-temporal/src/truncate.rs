//! Cuts reports, events and consultations down to what fits in a payload. The run's own state is never cut.

use std::{borrow::Cow, sync::Arc};

use pae_core::{
    Event, EventKind, ModelReply, Report, StepReport, StepStatus, abridge,
    run::{ModelExchange, Question, Record},
};
use serde::Serialize;
use serde_json::Value;

use crate::wire::{LARGEST_PAYLOAD, LARGEST_REPORT, size};

/// How many bytes each result keeps, from the mildest cut to the hardest.
const SHARES: [usize; 5] = [256 << 10, 32 << 10, 4 << 10, 512, 64];
const NOTE_BYTES: usize = 1024;

/// The report, or as much of it as fits, with a warning that says what was cut.
pub(crate) fn report(mut report: Report) -> Report {
    let limit = LARGEST_REPORT - NOTE_BYTES;
    if size(&report) <= limit {
        return report;
    }
    let mut cuts = Vec::new();
    if shorten(&mut report.answer, LARGEST_PAYLOAD) {
        cuts.push("the answer is shortened".to_owned());
    }
    // A person must see all that they approve, but a call this large will not be made.
    for request in &mut report.requests {
        shorten(&mut request.params, LARGEST_PAYLOAD);
    }
    let asked = report.requests.len();
    keep_first(&mut report.requests, LARGEST_REPORT / 4);
    if report.requests.len() < asked {
        cuts.push(format!(
            "{} of {asked} requests are listed: answer them to see more",
            report.requests.len()
        ));
    }
    let answered = report.answers.len();
    keep_first(&mut report.answers, LARGEST_REPORT / 8);
    if report.answers.len() < answered {
        cuts.push(format!("the first {} of {answered} answers are listed", report.answers.len()));
    }
    cuts.extend(cut_steps(&mut report, |report| Some(&mut report.steps), limit));
    if size(&report) > limit {
        (report.revisions, report.inputs) = Default::default();
        cuts.push("the plans and inputs are left out".into());
    }
    if size(&report) > limit {
        let mut steps = std::mem::take(&mut report.steps);
        shorten(&mut report.answer, LARGEST_PAYLOAD / 2);
        keep_first(&mut report.warnings, LARGEST_PAYLOAD / 16);
        keep_first(&mut steps, limit.saturating_sub(size(&report)));
        cuts.push(format!("only the first {} steps are listed, and a long answer is shortened", steps.len()));
        report.steps = steps;
    }
    report.warnings.push(format!("this report was cut to fit Temporal's limit: {}", cuts.join("; ")));
    report
}

/// The first of `events`, as many as fit in one payload and at least one, with huge results and parameters shortened.
pub(crate) fn events(events: &[Event]) -> Vec<Event> {
    let (mut page, mut used) = (Vec::new(), 0);
    for mut event in events.iter().cloned() {
        if let EventKind::Step { step } = &mut event.kind {
            shorten(&mut step.result, SHARES[0]);
            shorten(&mut step.params, SHARES[0]);
        }
        used += size(&event);
        if used > LARGEST_PAYLOAD && !page.is_empty() {
            break;
        }
        page.push(event);
    }
    page
}

/// Leaves out prompts, and then all but the cost of replies, until the calls fit in `bytes`.
pub(crate) fn model_calls(calls: &mut [ModelExchange], mut bytes: usize) {
    for call in calls {
        if size(call) > bytes {
            call.prompt = None;
        }
        if size(call) > bytes {
            call.outcome = match &call.outcome {
                Ok(reply) => {
                    let mut bare = ModelReply::from_text("(not kept)");
                    (bare.tokens, bare.cost_usd, bare.warnings) =
                        (reply.tokens, reply.cost_usd, reply.warnings.clone());
                    keep_first(&mut bare.warnings, NOTE_BYTES);
                    bare.warnings.iter_mut().for_each(|warning| clip(warning, NOTE_BYTES));
                    Ok(bare)
                }
                Err(error) => {
                    let mut message = error.to_string();
                    clip(&mut message, NOTE_BYTES);
                    Err(error.clone().with_message(message))
                }
            };
        }
        bytes = bytes.saturating_sub(size(call));
    }
}

/// The first of `records`, as many as fit in one payload and at least one.
pub(crate) fn records(records: &[Record]) -> Vec<Record> {
    records[..fitting(records, LARGEST_PAYLOAD)].to_vec()
}

/// Cuts the steps that a question shows, towards `limit`. Gives a warning if it did.
pub(crate) fn question(question: &mut Question, limit: usize) -> Option<String> {
    fn steps(question: &mut Question) -> Option<&mut Vec<StepReport>> {
        match question {
            Question::Plan(request) => Some(&mut request.steps),
            Question::Judge(observation) => Some(&mut observation.steps),
            Question::Synthesize(findings) => Some(&mut findings.steps),
            _ => None,
        }
    }

    let cuts = cut_steps(question, steps, limit);
    (!cuts.is_empty()).then(|| {
        format!(
            "what a planner, monitor or synthesizer saw was cut to fit Temporal's limit: {}",
            cuts.join("; ")
        )
    })
}

/// Shortens results and parameters. Where there are too many steps for that to help, it first leaves out the
/// instances and child steps that have nothing to tell beyond their parent.
fn cut_steps<T: Serialize>(
    whole: &mut T,
    steps_of: fn(&mut T) -> Option<&mut Vec<StepReport>>,
    limit: usize,
) -> Vec<String> {
    let total = size(whole);
    let Some(steps) = steps_of(whole).filter(|_| total > limit) else { return Vec::new() };
    let available = limit.saturating_sub(total - size(steps));
    let mut cuts = Vec::new();
    let fits = |steps: &[StepReport], share| size(&shortened(steps, share)) <= available;
    if !fits(steps, SHARES[SHARES.len() - 1]) {
        let listed = steps.len();
        let routine = [StepStatus::Completed, StepStatus::Pending, StepStatus::Skipped];
        steps.retain(|step| step.parent.is_none() || !routine.contains(&step.status));
        if steps.len() < listed {
            let left_out = listed - steps.len();
            cuts.push(format!(
                "{left_out} completed, pending or skipped instances and child steps are left out"
            ));
        }
    }
    if size(steps) > available {
        let share = SHARES.into_iter().find(|share| fits(steps, *share)).unwrap_or(SHARES[SHARES.len() - 1]);
        *steps = shortened(steps, share);
        cuts.push(format!("results, parameters and errors are shortened to about {share} bytes each"));
    }
    cuts
}

fn shortened(steps: &[StepReport], share: usize) -> Vec<StepReport> {
    let mut steps = steps.to_vec();
    for step in &mut steps {
        shorten(&mut step.result, share);
        shorten(&mut step.params, share);
        let retried = step.retried.iter_mut().map(|attempt| &mut attempt.error);
        step.error.iter_mut().chain(&mut step.note).chain(retried).for_each(|text| clip(text, share));
    }
    steps
}

fn shorten(value: &mut Arc<Value>, bytes: usize) -> bool {
    let Cow::Owned(short) = abridge(value, bytes) else { return false };
    *value = Arc::new(short);
    true
}

pub(crate) fn clip(text: &mut String, bytes: usize) {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push('…');
    }
}

/// Keeps as many items as fit in `bytes`, and at least one.
fn keep_first<T: Serialize>(items: &mut Vec<T>, bytes: usize) {
    items.truncate(fitting(items, bytes));
}

fn fitting<T: Serialize>(items: &[T], bytes: usize) -> usize {
    let mut used = 0;
    let fitting = items.iter().take_while(|item| {
        used += size(item) + 1;
        used <= bytes
    });
    fitting.count().max(1).min(items.len())
}
