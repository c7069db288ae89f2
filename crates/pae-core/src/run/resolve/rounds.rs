//! The rounds of a `repeat`: the parameters of each, and whether another follows.

use std::sync::Arc;

use serde_json::{Number, Value};

use super::{Evaluator, NoResult};
use crate::{
    FailureKind,
    plan::{
        Loop,
        expr::{Miss, Source},
    },
    run::state::NodeId,
    value::{number_in_text, wording::show},
};

/// What follows a round that finished.
pub(in crate::run) enum AfterRound {
    Another,
    Finish,
    Fail(NoResult),
}

impl Evaluator<'_> {
    /// The step's `params` with what `with` and `add` make of them after the first round.
    pub(super) fn params_of_round(&mut self, params: Arc<Value>) -> Result<Arc<Value>, String> {
        let (Some(repeat), Some(round @ 1..)) =
            (&self.state.step(self.id).repeat, self.state[self.id].round())
        else {
            return Ok(params);
        };
        let mut params = Arc::unwrap_or_clone(self.values.reader.open(params));
        let Some(fields) = params.as_object_mut() else { return Ok(Arc::new(params)) };
        fields.extend(self.evaluate(&repeat.with)?.as_object().cloned().unwrap_or_default());
        for (name, step) in &repeat.add {
            let start = fields.entry(name).or_insert(Value::Null);
            *start = added(start, step, round)
                .ok_or_else(|| format!("`add` needs a number in `{name}`, not {}", show(start)))?;
        }
        Ok(Arc::new(params))
    }

    /// For a loop whose latest round has finished.
    pub(in crate::run) fn after_round(&mut self, repeat: &Loop) -> AfterRound {
        let node = &self.state[self.id];
        let rounds = &node.instances()[node.fanout.as_ref().map_or(0, |fanout| fanout.rounds_before)..];
        let still = format!("{} is still {}", repeat.condition, repeat.goes_on_if);
        let next = match (self.judge(&repeat.condition), rounds) {
            (Err(error), _) => AfterRound::Fail(self.bad_params(error)),
            (Ok(holds), _) if holds != repeat.goes_on_if => AfterRound::Finish,
            (_, [.., before, last])
                if repeat.wait.is_zero() && self.calls_of(*before) == self.calls_of(*last) =>
            {
                let error = format!(
                    "the loop makes no progress: two rounds had the same calls and results, and {still}"
                );
                AfterRound::Fail(NoResult::failed(FailureKind::Unexpected, error))
            }
            _ if rounds.len() >= repeat.max => {
                let error = format!("the loop reached its `max` of {} rounds, and {still}", repeat.max);
                AfterRound::Fail(NoResult::failed(FailureKind::Budget, error))
            }
            _ => return AfterRound::Another,
        };
        self.warn_of_absent_fields(repeat);
        next
    }

    fn calls_of(&self, round: NodeId) -> Vec<(&str, Option<Arc<Value>>, &Value)> {
        let mut calls = Vec::new();
        self.state.walk_step(round, &mut |id| {
            let node = &self.state[id];
            calls.push((&*self.state.step(id).tool, self.state.params(id), &*node.result));
        });
        calls
    }

    /// A field that no round had may be misspelt, and then the loop has not seen all pages.
    fn warn_of_absent_fields(&mut self, repeat: &Loop) {
        let (rounds, own) =
            (self.state[self.id].instances(), Source::Last(self.state.step(self.id).id.clone()));
        for reference in repeat.condition.references().iter().filter(|reference| reference.source == own) {
            if rounds
                .iter()
                .all(|round| matches!(self.values.in_result(*round, reference), Err(Miss::Absent(_))))
            {
                self.values.reader.warnings.push(format!(
                    "{} was in no round's result, so the loop may have stopped early",
                    reference.quoted()
                ));
            }
        }
    }
}

/// `start` plus so many times `step`. A number given as text stays text.
fn added(start: &Value, step: &Value, times: u32) -> Option<Value> {
    let number = start.as_number().cloned().or_else(|| number_in_text(start.as_str()?))?;
    let sum = match number.as_i64().zip(step.as_i64()) {
        Some((start, step)) => step.checked_mul(times.into())?.checked_add(start)?.into(),
        None => Number::from_f64(number.as_f64()? + step.as_f64()? * f64::from(times))?,
    };
    Some(if start.is_string() { sum.to_string().into() } else { sum.into() })
}
