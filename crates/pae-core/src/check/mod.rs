//! The checker: the only way from a draft to a plan.
//!
//! It reports every problem at once, and rejects only what is certainly wrong. What it cannot know is checked at run
//! time, before the tool is called. Its time is proportional to the size of the plan.

mod control;
mod convert;
mod misfit;
#[doc(hidden)]
pub mod outline;
mod params;
mod paths;
mod placeholders;
mod references;
mod saved_plan;
mod shape;
mod steps;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use convert::fit_params;
pub(crate) use params::check_params;
pub use params::check_value;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::steps::{Checker, is_model_step};
use crate::{
    Catalog, Plan, PlanDraft, Problem, ProblemKind, Problems, StepDraft, StepId,
    plan::compile::{Log, lower},
    tool::catalog::{AGENT, LLM},
    value::{limit_passed, place::Place},
};

/// What [`PlanDraft::check_with`] is to assume about the run.
#[derive(Clone, Debug, Default)]
pub struct CheckOptions {
    plain_steps: PlainSteps,
    inputs: Map<String, Value>,
}

impl CheckOptions {
    /// Sets what a step with only a description becomes.
    #[must_use]
    pub fn plain_steps(mut self, plain_steps: PlainSteps) -> Self {
        self.plain_steps = plain_steps;
        self
    }

    /// Sets the inputs that the run will be given. They take precedence over the plan's defaults.
    #[must_use]
    pub fn inputs(mut self, inputs: Map<String, Value>) -> Self {
        self.inputs = inputs;
        self
    }
}

/// What a step with only a description becomes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PlainSteps {
    /// A model step, which uses no tools.
    #[default]
    Llm,
    /// An `agent` step, which may.
    Agent,
}

/// The run that a draft is to join.
pub(crate) struct Surroundings<'a> {
    pub(crate) plain_steps: PlainSteps,
    /// The run's inputs. They take precedence over the draft's own defaults.
    pub(crate) inputs: &'a Map<String, Value>,
    /// Steps of earlier revisions that the draft may name. A step of the draft with the same id hides one.
    pub(crate) earlier: &'a dyn Fn(&StepId) -> Option<Earlier<'a>>,
    /// Their ids, for "did you mean". Called only when there is a problem.
    pub(crate) earlier_ids: &'a dyn Fn() -> Vec<StepId>,
    /// The run looks into JSON text, converts parameters and compares in conditions.
    pub(crate) reads_values: bool,
    /// An input that has no value yet will be given one.
    pub(crate) inputs_come_later: bool,
}

impl<'a> Surroundings<'a> {
    /// A run of today that has no steps yet.
    pub(crate) fn new(plain_steps: PlainSteps, inputs: &'a Map<String, Value>) -> Self {
        Self {
            plain_steps,
            inputs,
            earlier: &|_| None,
            earlier_ids: &Vec::new,
            reads_values: true,
            inputs_come_later: false,
        }
    }
}

pub(crate) struct Earlier<'a> {
    /// Canonical.
    pub(crate) step: &'a StepDraft,
    /// Its result, if it completed. Paths of names and indexes are checked against the real value.
    pub(crate) result: Option<&'a Value>,
}

impl PlanDraft {
    /// Checks the draft against the tools, and reports every problem at once.
    ///
    /// ```
    /// use pae_core::{Catalog, PlanDraft, ToolSpec};
    ///
    /// let tools = Catalog::new([ToolSpec::new("search", "Searches the web.")])?;
    /// let draft = PlanDraft::parse(r#"[{"id": "news", "tool": "serach"}]"#)?;
    /// let problems = draft.check(&tools).unwrap_err();
    /// assert!(problems[0].message.contains("did you mean `search`?"));
    /// # Ok::<_, pae_core::BoxError>(())
    /// ```
    pub fn check(self, tools: &Catalog) -> Result<Plan, Problems> {
        self.check_with(tools, &CheckOptions::default())
    }

    /// Like [`check`](Self::check), for a run with other settings or with inputs.
    pub fn check_with(self, tools: &Catalog, options: &CheckOptions) -> Result<Plan, Problems> {
        if self.steps.is_empty() && self.output.is_none() {
            return Err(Problem::new(ProblemKind::Format, "the plan has no steps").into());
        }
        self.check_in(tools, &Surroundings::new(options.plain_steps, &options.inputs))
    }

    /// An empty list of steps is no problem here; the run judges that.
    pub(crate) fn check_in(
        mut self,
        tools: &Catalog,
        surroundings: &Surroundings<'_>,
    ) -> Result<Plan, Problems> {
        Self::check_step_count(self.steps.len())?;
        self.output.take_if(|output| output.is_null());
        self.steps.iter_mut().for_each(|step| step.make_canonical(surroundings.plain_steps));

        let (text, flaws) = self.take_reading();
        let check = |draft: Arc<Self>| {
            let mut log = Log::default();
            let program = lower(draft, &|id| (surroundings.earlier)(&id.into()).is_some(), &mut log);
            log.step = None;
            program.draft.check_inputs(&mut log);
            flaws.iter().for_each(|flaw| log.add(flaw.kind, || flaw.clone()));
            let placeholders = Checker::new(&program, tools, surroundings, &mut log).run();
            let warnings = log.finish(&program.draft, text.as_deref())?;
            Ok(Plan { program: Arc::new(program), warnings, placeholders })
        };
        // Only what does not fit as it is gets converted, so a sound plan is not walked twice.
        let draft = Arc::new(self);
        check(draft.clone()).or_else(|problems: Problems| {
            let mut draft = Arc::unwrap_or_clone(draft);
            let changed =
                draft.steps.iter_mut().map(|step| surroundings.reads_values && step.convert_params(tools));
            if changed.filter(|changed| *changed).count() > 0 {
                check(Arc::new(draft))
            } else {
                Err(problems)
            }
        })
    }

    fn check_inputs(&self, log: &mut Log) {
        for (name, value) in &self.inputs {
            if let Some(limit) = limit_passed(value) {
                log.problem(ProblemKind::Limit, &Place::Field(&Place::Top("inputs"), name), || {
                    format!("the value {limit}")
                });
            }
        }
    }
}

impl StepDraft {
    /// Names the tool and parameters of a plain step, and the task of a model step that has only a description.
    pub(crate) fn make_canonical(&mut self, plain_steps: PlainSteps) {
        self.for_each.take_if(|list| list.is_null());
        self.params.take_if(|params| params.is_null());
        if let Some(steps) = &mut self.steps {
            self.params.take_if(|params| params.as_object().is_some_and(Map::is_empty));
            return steps.iter_mut().for_each(|step| step.make_canonical(plain_steps));
        }
        let task = self.description.as_deref().filter(|task| !task.trim().is_empty());
        if self.tool.is_none() {
            self.params.take_if(|params| params.as_object().is_some_and(Map::is_empty));
            // A step with flaws may well have a misspelt `tool`. The checker says what is missing.
            if task.is_none() || self.params.is_some() || !self.flaws.is_empty() {
                return;
            }
            self.tool = Some(if plain_steps == PlainSteps::Agent { AGENT } else { LLM }.into());
        }
        let params = self.params.get_or_insert_with(|| Map::new().into());
        if let (Some(task), Value::Object(params)) = (task, params)
            && self.tool.as_deref().is_some_and(is_model_step)
            && params.get("task").is_none_or(Value::is_null)
        {
            params.insert("task".into(), task.into());
        }
    }
}
