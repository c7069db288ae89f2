//! The checker.
#![allow(dead_code, unused_variables)]

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Catalog, Plan, PlanDraft, Problems, StepDraft, StepId};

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
}

pub(crate) struct Earlier<'a> {
    /// Canonical.
    pub(crate) step: &'a StepDraft,
    /// Its result, if it completed. Paths of names and indexes are checked against the real value.
    pub(crate) result: Option<&'a Value>,
}

impl PlanDraft {
    /// Checks the draft against the tools, and reports every problem at once.
    pub fn check(self, tools: &Catalog) -> Result<Plan, Problems> {
        unimplemented!()
    }

    /// An empty list of steps is no problem here; the run judges that.
    pub(crate) fn check_in(self, tools: &Catalog, surroundings: &Surroundings<'_>) -> Result<Plan, Problems> {
        unimplemented!()
    }
}

impl StepDraft {
    /// Names the tool and parameters of a plain step, and the task of a model step that has only a description.
    pub(crate) fn make_canonical(&mut self, plain_steps: PlainSteps) {
        unimplemented!()
    }
}

/// The run-time check of resolved parameters against a tool's schema. Cheap when they fit.
pub(crate) fn check_params(tools: &Catalog, tool: &str, params: &Value) -> Result<(), String> {
    unimplemented!()
}

/// Says how `value` breaks `schema`, if it does. A schema that does not compile is an error.
pub fn check_value(schema: &Value, value: &Value) -> Result<(), String> {
    let validator = jsonschema::validator_for(schema).map_err(|e| format!("the schema is invalid: {e}"))?;
    validator.validate(value).map_err(|e| e.to_string())
}
