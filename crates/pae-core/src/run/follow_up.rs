//! Follow-ups: what a run takes over from the runs before it, and how its planner is shown that.
//!
//! A follow-up holds its own copy, so it does not need the earlier runs again. Their goals, answers and results are
//! bounded however long the chain; the record of their writes, and their taint, are never dropped.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    History,
    state::{FrameId, State, Summary},
};
use crate::{
    Answer, Material, RequestId, RunId, abridge, abridge_all,
    value::{null, size_up_to},
};

/// So many earlier runs are remembered by their goal and answer, and the latest few with their plan and results.
const RUNS_KEPT: usize = 10;
const RUNS_WITH_RESULTS: usize = 3;
/// What the results of each run but the latest may take, and the answer of one whose results are gone.
const OLDER_RESULT_BYTES: usize = 128 << 10;
const OLDER_ANSWER_BYTES: usize = 8 << 10;
const GOAL_BYTES: usize = 1000;
const PLAN_BYTES: usize = 3000;
const RESULTS_SHOWN: usize = 20;

/// What a follow-up takes over from the run before it. See [`History::into_handover`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handover {
    pub(super) run: RunId,
    /// Newest first, each as `{"goal", "status", "answer", "plan", "results"}`.
    runs: Vec<Arc<Value>>,
    pub(super) ledger: Summary,
    /// Untrusted text reached one of the runs.
    pub(super) untrusted: bool,
}

impl History {
    /// What a follow-up of this run starts with, as [`Launch::after`](super::Launch::after), with `answers` that no
    /// owner has taken up yet counted in. If the run's answer and results take more than `bytes`, the largest are left out.
    pub fn into_handover(mut self, answers: Vec<(RequestId, Answer)>, bytes: usize) -> Handover {
        self.count_in(answers);
        let state = &self.state;
        let earlier = state.after.iter().flat_map(|after| &after.runs).take(RUNS_KEPT - 1);
        let earlier = earlier.enumerate().map(|(index, run)| {
            let mut run = Value::clone(run);
            if index + 1 < RUNS_WITH_RESULTS {
                return fit(run, OLDER_RESULT_BYTES.min(bytes));
            }
            (run["plan"], run["results"]) = (Value::Null, json!({}));
            fit(run, OLDER_ANSWER_BYTES)
        });
        Handover {
            run: state.id.clone(),
            runs: [fit(outcome(state), bytes)].into_iter().chain(earlier).collect(),
            ledger: state.ledger.summary(),
            untrusted: !state.taint_of(FrameId::ROOT).is_empty(),
        }
    }
}

fn outcome(state: &State) -> Value {
    let root = &state[FrameId::ROOT];
    // A `for_each` that failed still has what its instances gave.
    let steps = state.steps_of(FrameId::ROOT).map(|id| &state[id]).filter(|node| !node.result.is_null());
    let results: Map<_, _> = steps.map(|node| (node.name.to_string(), Value::clone(&node.result))).collect();
    json!({
        "goal": abridge(&json!(root.goal), GOAL_BYTES),
        "status": state.status(),
        "answer": root.conclusion.as_ref().map_or_else(null, |conclusion| conclusion.answer.clone()),
        "plan": abridge(&json!(state.current_plan(FrameId::ROOT).steps), PLAN_BYTES),
        "results": results,
    })
}

/// Leaves values out whole: a shortened one, once referred to, would give a wrong result in silence.
fn fit(mut run: Value, bytes: usize) -> Arc<Value> {
    let answer_bytes = size_up_to(&run["answer"], bytes);
    let mut room = bytes.checked_sub(answer_bytes).unwrap_or_else(|| {
        run.as_object_mut().map(|run| run.shift_remove("answer"));
        bytes
    });
    if let Some(results) = run["results"].as_object_mut() {
        let mut by_size = Vec::from_iter(
            results.iter().map(|(id, result)| (id.len() + size_up_to(result, bytes), id.clone())),
        );
        by_size.sort_unstable();
        let fits = |(size, _): &(usize, String)| room.checked_sub(*size).map(|left| room = left).is_some();
        let kept: foldhash::HashSet<String> =
            by_size.into_iter().take_while(fits).map(|(_, id)| id).collect();
        results.retain(|id, _| kept.contains(id));
    }
    Arc::new(run)
}

impl Handover {
    /// The inputs `previous`, `previous_2` and so on.
    pub(super) fn inputs(&self) -> impl Iterator<Item = (String, &Arc<Value>)> {
        let name = |index| if index == 0 { "previous".to_owned() } else { format!("previous_{}", index + 1) };
        self.runs.iter().enumerate().map(move |(index, run)| (name(index), run))
    }

    /// The earlier runs for a prompt of about `bytes`, what matters most first. Each is named as a reference names it.
    pub(super) fn materials(&self, bytes: usize) -> Vec<Material> {
        let mut parts: Vec<(String, String, &Value)> = Vec::new();
        for (name, run) in self.inputs() {
            let status = run["status"].as_str().unwrap_or_default();
            let about = format!("the answer of an earlier run ({status}) to the goal {}", run["goal"]);
            parts.push((format!("{name}.answer"), about, &run["answer"]));
        }
        for (name, run) in self.inputs().take(RUNS_WITH_RESULTS) {
            parts.push((format!("{name}.plan"), "the steps of that run".into(), &run["plan"]));
            let results = run["results"].as_object().into_iter().flatten().rev().take(RESULTS_SHOWN);
            parts.extend(
                results.map(|(id, result)| (format!("{name}.results.{id}"), "its result".into(), result)),
            );
        }
        let values = abridge_all(&Vec::from_iter(parts.iter().map(|(.., value)| *value)), bytes);
        let shown = parts.iter().zip(values);
        shown
            .map(|((name, about, _), value)| {
                Material::new(name.as_str(), about, Ok(Arc::new(value.into_owned())))
            })
            .collect()
    }
}
