//! What a step's references come to: whether it is to run at all, over which items, and with which values.
//!
//! This only reads the state. Whether the step may start is for admission to say.

mod briefing;
mod rounds;
mod sources;
mod values;

use std::sync::Arc;

use serde_json::Value;

pub(super) use self::{rounds::AfterRound, values::Values};
use super::{
    Environment,
    fact::{Failure, Skip, SkipCause},
    state::{NodeId, State},
    taint::Taint,
};
use crate::{
    Effect, FailureKind, Material, RunKind, abridge,
    check::{check_params, fit_params},
    json_in_text,
    plan::expr::{Condition, Expr, Reference},
    tool::catalog::{AGENT, ASK_USER, SUBPLAN},
    value::null,
};

/// How much of a result an error quotes.
const QUOTED_BYTES: usize = 600;

/// Evaluates the references of one step, and collects the untrusted text that they lead to.
pub(super) struct Evaluator<'a> {
    state: &'a State,
    env: &'a Environment,
    id: NodeId,
    values: Values<'a>,
}

/// What a step whose dependencies have ended has to do.
pub(super) enum Work {
    End(NoResult),
    /// Make an instance for each of these items.
    Expand(Arc<Value>, Taint),
    /// Make its first round.
    Repeat,
    /// Open a group or a child run.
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

impl From<String> for NoResult {
    fn from(error: String) -> Self {
        Self::failed(FailureKind::BadParams, error)
    }
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(state: &'a State, env: &'a Environment, id: NodeId) -> Self {
        Self { state, env, id, values: Values::new(state, env) }
    }

    pub(super) fn work(&mut self) -> Work {
        self.try_work().unwrap_or_else(Work::End)
    }

    fn try_work(&mut self) -> Result<Work, NoResult> {
        let node = &self.state[self.id];
        if node.is_for_each() {
            return self.items();
        }
        if node.round().is_none() {
            self.check_conditions()?;
        }
        if node.is_loop() {
            return Ok(Work::Repeat);
        }
        if self.state.step(self.id).group.is_some() {
            let taint = self.state[node.plan].taint.clone();
            let nothing =
                Prepared { params: null(), effect: Effect::Read, taint, materials: None, cut: false };
            return Ok(Work::Child(RunKind::Group, nothing));
        }
        let call = self.prepare()?;
        Ok(match &*self.state.step(self.id).tool {
            SUBPLAN => Work::Child(RunKind::Subplan, call),
            AGENT => Work::Child(RunKind::Agent, call),
            ASK_USER => Work::Question(call),
            tool if self.env.tools.get(tool).is_some_and(|spec| spec.plan.is_some()) => {
                Work::Child(RunKind::Group, call)
            }
            _ => Work::Call(call),
        })
    }

    pub(super) fn prepare(&mut self) -> Result<Prepared, NoResult> {
        self.values.taint = self.state[self.state[self.id].plan].taint.clone();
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
        let params = self.params_of_round(params)?;
        // What a person approved, or an earlier attempt used, is what is called.
        let params = self.state.params(self.id).unwrap_or(params);
        let params = match &step.params {
            Expr::Literal(checked) if Arc::ptr_eq(checked, &params) => params,
            _ if self.env.rules.reads_values() => fit_params(tools, &step.tool, params)?,
            _ => check_params(tools, &step.tool, &params).map(|()| params)?,
        };
        Ok(Prepared {
            effect: spec.effect_of(&params),
            params,
            taint: self.values.taint.clone(),
            materials,
            cut,
        })
    }

    fn check_conditions(&mut self) -> Result<(), NoResult> {
        let (state, step) = (self.state, self.state.step(self.id));
        for (condition, keyword, needed) in [(&step.when, "when", true), (&step.unless, "unless", false)] {
            let Some(condition) = condition else { continue };
            // A condition passes on no taint, but its error may quote the value.
            self.values.taint = Taint::default();
            let holds = condition.holds(self.values.reader.opens_text, &mut |reference| {
                self.check_source_of(reference)?;
                Ok(self.operand(condition, reference)?)
            });
            if holds.map_err(|no_result| self.with_taint(no_result))? != needed {
                let mut sources =
                    condition.references().iter().filter_map(|reference| state.source_of(self.id, reference));
                let culprit = sources.find_map(|source| state.culprit(source));
                let reason = format!("ruled out by its condition: `{keyword}` {condition} is {}", !needed);
                return Err(NoResult::ruled_out(reason, culprit));
            }
        }
        Ok(())
    }

    /// The list that a `for_each` goes over.
    fn items(&mut self) -> Result<Work, NoResult> {
        let (state, list) = (self.state, self.state.step(self.id).for_each.as_ref());
        self.values.taint = state[state[self.id].plan].taint.clone();
        let items = list.map_or(Ok(null()), |list| self.evaluate(list));
        let items = self.values.reader.open(items.map_err(|error| self.bad_params(error))?);
        match (&*items, list) {
            (Value::Array(_), _) => Ok(Work::Expand(items, self.values.taint.clone())),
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

    /// Fails a step whose result is not as its `expect` says.
    pub(super) fn check_expectation(&mut self) -> Result<(), NoResult> {
        let Some(expect) = self.state.expectation(self.id) else { return Ok(()) };
        let error = match self.judge(expect) {
            Ok(true) => return Ok(()),
            Ok(false) => {
                let result = self.values.reader.open(self.state[self.id].result.clone());
                format!("`expect` {expect} is false; the result is {}", abridge(&result, QUOTED_BYTES))
            }
            Err(error) => format!("`expect` cannot be judged: {error}"),
        };
        Err(self.with_taint(NoResult::failed(FailureKind::Unexpected, error)))
    }

    /// How many wildcards, filters and the like it has evaluated.
    pub(super) fn queries(&self) -> usize {
        self.values.reader.queries
    }

    /// What the paths that were followed gave cause to warn of.
    pub(super) fn into_warnings(self) -> Vec<String> {
        let step = &self.state.step(self.id).id;
        self.values.reader.warnings.into_iter().map(|warning| format!("step `{step}`: {warning}")).collect()
    }

    fn judge(&mut self, condition: &Condition) -> Result<bool, String> {
        condition.holds(self.values.reader.opens_text, &mut |reference| self.operand(condition, reference))
    }

    /// A planner that takes the length of a result of unknown form expects a list. Counting the characters of
    /// "Nothing found." would send the run the wrong way in silence.
    fn operand(&mut self, condition: &Condition, reference: &Reference) -> Result<Arc<Value>, String> {
        let (state, value) = (self.state, self.look_up(reference)?);
        let is_guess = || {
            let spec = state
                .source_of(self.id, reference)
                .and_then(|source| self.env.tools.get(&state.step(source).tool));
            spec.is_some_and(|spec| spec.output_schema.is_none() && !spec.uses_model && !spec.computes)
                && state.is_by_planner(self.id)
        };
        match value.as_str() {
            Some(text)
                if reference.is_whole()
                    && condition.measures(reference)
                    && !text.is_empty()
                    && json_in_text(text).is_none()
                    && is_guess() =>
            {
                Err(format!(
                    "{reference} is text, not JSON, so it has no items to count: {}",
                    abridge(&value, 200)
                ))
            }
            _ => Ok(value),
        }
    }

    fn bad_params(&self, error: String) -> NoResult {
        self.with_taint(error.into())
    }

    /// An error may quote the values that were read.
    fn with_taint(&self, mut no_result: NoResult) -> NoResult {
        if let NoResult::Fail(failure) = &mut no_result {
            failure.taint = self.values.taint.clone();
        }
        no_result
    }

    fn evaluate(&mut self, expr: &Expr) -> Result<Arc<Value>, String> {
        expr.evaluate(&mut |reference| self.look_up(reference))
    }

    fn look_up(&mut self, reference: &Reference) -> Result<Arc<Value>, String> {
        self.values.of_step(self.id, reference)
    }
}
