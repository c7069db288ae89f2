//! One row for each step: its attempts as bars in time, and the details that open beneath it.

use pae_core::{Report, StepStatus};
use serde::Serialize;
use serde_json::{Value, json};

use super::diagram::Diagram;
use crate::{
    answers::Decision,
    excerpt::{self, Excerpt, Listing, label, note},
    outline::{Entry, Node, Outline, own_name},
    text,
};

/// How many groups and child runs get a diagram of their own.
const CHILD_DIAGRAMS: usize = 20;

#[derive(Serialize)]
pub(super) struct Timeline {
    ticks: Vec<Value>,
    /// The distance between ticks, in per cent.
    grid: String,
    /// The time until the first plan, if a model may have spent it.
    planning: Option<Value>,
    /// When later plans were adopted.
    adoptions: Listing<Value>,
    rows: Vec<Value>,
    hidden: usize,
}

/// Turns milliseconds into per cent of the timeline's width.
#[derive(Clone, Copy)]
struct Scale {
    span_ms: f64,
}

impl Timeline {
    pub(super) fn new(report: &Report, outline: &Outline, listed: &[usize]) -> Self {
        let ends = outline.nodes.iter().filter_map(|node| node.end);
        let scale = Scale { span_ms: ends.fold(report.elapsed_ms.max(0.5), f64::max) };
        let interval = scale.interval();
        let ticks = (0..).map(|n| f64::from(n) * interval).take_while(|ms| *ms <= scale.span_ms * 0.92);
        let tick = |ms: f64| json!({"left": scale.at(ms), "label": text::duration(ms).replace(".0 ", " ")});
        let mut plans = report.revisions.iter().filter(|revision| revision.parent.is_none());
        let first = plans.next().filter(|_| report.usage.model_calls > 0);

        let mut diagrams = 0..CHILD_DIAGRAMS;
        let mut row = |at: usize| {
            let mut row = row(outline, at, scale, listed);
            if outline.has_own_steps(at) && diagrams.next().is_some() {
                row["diagram"] = json!(Diagram::new(outline, &outline[at].children, listed));
            }
            row
        };
        let mut rows = Vec::new();
        add_rows(&mut rows, outline, &outline.entries(listed), &mut row);
        Self {
            ticks: ticks.map(tick).collect(),
            grid: scale.at(interval),
            planning: first.map(
                |plan| json!({"width": scale.at(plan.adopted_ms), "time": text::duration(plan.adopted_ms)}),
            ),
            adoptions: Listing::new(
                plans,
                |plan| json!({"left": scale.at(plan.adopted_ms), "number": plan.number}),
            ),
            rows,
            hidden: outline.nodes.len() - listed.len(),
        }
    }
}

impl Scale {
    fn at(self, ms: f64) -> String {
        format!("{:.2}", (100.0 * ms / self.span_ms).clamp(0.0, 100.0))
    }

    /// A round time that gives two to five ticks.
    fn interval(self) -> f64 {
        let least = self.span_ms / 5.0;
        let unit = if least > 30_000.0 { 60_000.0 } else { 1.0 };
        let power = unit * 10_f64.powf((least / unit).log10().floor());
        [1.0, 2.0, 5.0]
            .map(|factor| factor * power)
            .into_iter()
            .find(|ms| *ms >= least)
            .unwrap_or(10.0 * power)
    }

    fn attempt(self, start: f64, end: f64, status: StepStatus, error: Option<&str>) -> Value {
        json!({
            "left": self.at(start),
            "width": self.at(end - start),
            "status": status,
            "when": format!("{} to {}", text::duration(start), text::duration(end)),
            "outcome": error.map_or_else(|| label(status), note),
        })
    }
}

/// A fold is a row that opens it, its own rows, and a row that closes it.
fn add_rows(
    rows: &mut Vec<Value>,
    outline: &Outline,
    entries: &[Entry],
    row: &mut impl FnMut(usize) -> Value,
) {
    for entry in entries {
        match entry {
            Entry::Step(at) => rows.push(row(*at)),
            Entry::Fold { parent, tally, entries } => {
                let (summary, depth) =
                    (format!("{} more: {tally}", tally.total()), outline[*parent].depth + 1);
                rows.push(json!({"fold": summary, "key": format!("fold-{}", outline[*parent].step.id), "depth": depth}));
                add_rows(rows, outline, entries, row);
                rows.push(json!({"ends_fold": true}));
            }
        }
    }
}

fn row(outline: &Outline, at: usize, scale: Scale, listed: &[usize]) -> Value {
    let (node, step, room) = (&outline[at], outline[at].step, excerpt::share(listed.len()));
    let need = |need: &usize| json!({"id": outline[*need].step.id, "anchor": listed.binary_search(need).ok().map(|_| format!("s{need}"))});
    let has_result = step.status == StepStatus::Completed || !step.result.is_null();
    json!({
        "anchor": format!("s{at}"),
        "key": format!("step-{}-{}", step.revision, step.id),
        "id": step.id,
        "name": own_name(&step.id),
        "depth": node.depth,
        "call": outline.call(at),
        "status": node.shown_status(),
        "label": node.label(),
        "is_critical": node.is_critical,
        "is_replaced": step.replaced,
        "is_group": !node.children.is_empty(),
        "is_retried": !step.retried.is_empty(),
        "time": node.duration(),
        "tags": node.tags(),
        "description": step.description.as_deref().map(note),
        "clauses": node.clauses(),
        "answers": Listing::new(&node.answers, |answered| Decision::new(&[answered]).sentence()),
        "planned": node.planned_params().map(|params| Excerpt::new(params, room)),
        "note": step.note.as_deref().map(|text| Excerpt::new(&text.into(), room)),
        "needs": Listing::new(&node.needs, need),
        "attempts": attempts(node, scale),
        "error": step.error.as_deref().map(note),
        "usage": (step.usage.model_calls > 0).then(|| excerpt::usage(step.usage)),
        "params": (!step.params.is_null()).then(|| Excerpt::new(&step.params, room)),
        "result": has_result.then(|| Excerpt::new(&step.result, room)),
    })
}

/// The report does not say when the last attempt began, so its bar includes the pause before it.
fn attempts(node: &Node, scale: Scale) -> Listing<Value> {
    let step = node.step;
    let failed = step.retried.iter().map(|attempt| {
        scale.attempt(attempt.started_ms, attempt.finished_ms, StepStatus::Failed, Some(&attempt.error))
    });
    let start = step.retried.last().map(|attempt| attempt.finished_ms).or(step.started_ms);
    let last = start
        .zip(node.end)
        .map(|(start, end)| scale.attempt(start, end, node.shown_status(), step.error.as_deref()));
    Listing::new(failed.chain(last), |attempt| attempt)
}
