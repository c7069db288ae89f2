//! What a step's references come to: whether it is to run at all, over which items, and with which values.
//!
//! This only reads the state. Whether the step may start is for admission to say.

mod briefing;
mod sources;

use std::sync::Arc;

use serde_json::Value;

use super::{
    Environment,
    fact::{Failure, Skip, SkipCause},
    state::{NodeId, State},
    taint::Taint,
};
use crate::{
    Effect, FailureKind, Material, RunKind, abridge,
    check::check_params,
    plan::expr::{Expr, Reference, Source},
    tool::catalog::{AGENT, ASK_USER, SUBPLAN},
    value::null,
};

/// Evaluates the references of one step, and collects the untrusted text that they lead to.
pub(super) struct Evaluator<'a> {
    state: &'a State,
    env: &'a Environment,
    id: NodeId,
    taint: Taint,
}

/// What a step whose dependencies have ended has to do.
pub(super) enum Work {
    End(NoResult),
    /// Make an instance for each of these items.
    Expand(Arc<Value>, Taint),
    Child(RunKind, Prepared),
    Question(Prepared),
    Call(Prepared),
}

/// A call that is ready to be made.
#[derive(Debug)]
pub(super) struct Prepared {
    pub(super) params: Arc<Value>,
    pub(super) effect: Effect,
    /// The untrusted text in all that it is given.
    pub(super) taint: Taint,
    pub(super) materials: Option<Box<[Material]>>,
    pub(super) cut: bool,
}

/// Why a step ends without a result.
pub(super) enum NoResult {
    Skip(Skip),
    Fail(Failure),
}

impl NoResult {
    pub(super) fn failed(kind: FailureKind, error: impl Into<String>) -> Self {
        Self::Fail(Failure::new(kind, error))
    }

    fn ruled_out(reason: String, culprit: Option<NodeId>) -> Self {
        Self::Skip(Skip { cause: SkipCause::RuledOut, reason, culprit })
    }
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(state: &'a State, env: &'a Environment, id: NodeId) -> Self {
        Self { state, env, id, taint: Taint::default() }
    }

    pub(super) fn work(&mut self) -> Work {
        self.try_work().unwrap_or_else(Work::End)
    }

    fn try_work(&mut self) -> Result<Work, NoResult> {
        if self.state[self.id].fanout.is_some() {
            return self.items();
        }
        self.check_conditions()?;
        let call = self.prepare()?;
        Ok(match &*self.state.step(self.id).tool {
            SUBPLAN => Work::Child(RunKind::Subplan, call),
            AGENT => Work::Child(RunKind::Agent, call),
            ASK_USER => Work::Question(call),
            _ => Work::Call(call),
        })
    }

    pub(super) fn prepare(&mut self) -> Result<Prepared, NoResult> {
        self.taint = self.state[self.state[self.id].plan].taint.clone();
        self.try_prepare().map_err(|error| self.bad_params(error))
    }

    fn try_prepare(&mut self) -> Result<Prepared, String> {
        let (step, tools) = (self.state.step(self.id), &self.env.tools);
        let spec = tools
            .get(&step.tool)
            .ok_or_else(|| format!("there is no longer a tool named `{}`", step.tool))?;
        let (params, materials, cut) = if spec.uses_model {
            let briefing = self.brief()?;
            (briefing.params, Some(briefing.materials.into()), briefing.cut)
        } else {
            (self.evaluate(&step.params)?, None, false)
        };
        // What a person approved, or an earlier attempt used, is what is called.
        let params = self.state[self.id].call.params.clone().unwrap_or(params);
        if !matches!(step.params, Expr::Literal(_)) || self.state[self.id].call.planned_params.is_some() {
            check_params(tools, &step.tool, &params)?;
        }
        Ok(Prepared { effect: spec.effect_of(&params), params, taint: self.taint.clone(), materials, cut })
    }

    fn check_conditions(&mut self) -> Result<(), NoResult> {
        let (state, step) = (self.state, self.state.step(self.id));
        for (condition, keyword, needed) in [(&step.when, "when", true), (&step.unless, "unless", false)] {
            let Some(condition) = condition else { continue };
            // A condition passes on no taint, but its error may quote the value.
            self.taint = Taint::default();
            let value = self.look_up(condition).map_err(|error| self.bad_params(error))?;
            if is_true(&value) != needed {
                let culprit = state.source_of(self.id, condition).and_then(|source| state.culprit(source));
                let reason = format!("ruled out by its condition: `{keyword}` {condition} is {}", !needed);
                return Err(NoResult::ruled_out(reason, culprit));
            }
        }
        Ok(())
    }

    /// The list that a `for_each` goes over.
    fn items(&mut self) -> Result<Work, NoResult> {
        let (state, list) = (self.state, self.state.step(self.id).for_each.as_ref());
        self.taint = state[state[self.id].plan].taint.clone();
        let items = list.map_or(Ok(null()), |list| self.evaluate(list));
        let items = items.map_err(|error| self.bad_params(error))?;
        match (&*items, list) {
            (Value::Array(_), _) => Ok(Work::Expand(items, self.taint.clone())),
            (Value::Null, Some(Expr::Reference(reference))) => {
                Err(match state.source_of(self.id, reference) {
                    Some(source) if state[source].is_absent() => self.ruled_out_by(source),
                    _ => NoResult::ruled_out(format!("its list, {reference}, is null"), None),
                })
            }
            (other, _) => {
                Err(self.bad_params(format!("`for_each` needs a list, and got {}", abridge(other, 200))))
            }
        }
    }

    fn bad_params(&self, error: String) -> NoResult {
        NoResult::Fail(Failure { taint: self.taint.clone(), ..Failure::new(FailureKind::BadParams, error) })
    }

    fn evaluate(&mut self, expr: &Expr) -> Result<Arc<Value>, String> {
        expr.evaluate(&mut |reference| self.look_up(reference))
    }

    fn look_up(&mut self, reference: &Reference) -> Result<Arc<Value>, String> {
        let (state, node) = (self.state, &self.state[self.id]);
        let root = match &reference.source {
            Source::Input(name) => state[node.frame].inputs.get(name),
            Source::Item => node.item(),
            Source::Result(_) | Source::Each(_) => {
                state.source_of(self.id, reference).map(|source| &state[source].result)
            }
        };
        let root =
            root.ok_or_else(|| format!("{reference} has no value: the two steps went over different lists"))?;
        self.taint.add(&state.taint_behind(self.id, reference));
        reference.select(root, &*self.env.resolver)
    }
}

fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}
