//! The tools that a plan may name: their specs, without their handlers.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use serde_json::{Value, json};

use super::allow_rule::AllowRule;
use crate::{Effect, ToolSpec, schema::Validator};

/// The model step. The core only knows its name; `pae-planner` implements it.
pub(crate) const LLM: &str = "llm";
pub(crate) const ASK_USER: &str = "ask_user";
pub(crate) const AGENT: &str = "agent";
pub(crate) const SUBPLAN: &str = "subplan";

/// A set of tool specs with unique names. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct Catalog(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    specs: Vec<ToolSpec>,
    by_name: HashMap<String, usize>,
    /// Compiled on first use, so that a run pays only for the tools it names.
    validators: Vec<OnceLock<Option<Validator>>>,
    allow_rules: HashMap<String, AllowRule>,
}

/// Why some tools cannot be used together.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    /// Two tools have this name.
    #[error("two tools are named `{0}`; rename one, or give its MCP server another `prefix`")]
    Duplicate(String),
    /// The tool of this name has a rate limit that no call could meet.
    #[error("`per_second` of tool `{0}` must be a number of at least 0.0001")]
    BadRate(String),
    /// A tool's [`allow_if`](ToolSpec::allow_if) could never work.
    #[error("`allow_if` of tool `{tool}`: {reason}")]
    BadRule {
        /// The tool's name.
        tool: String,
        /// What is wrong.
        reason: String,
    },
}

impl Catalog {
    /// Collects specs, keeping their order.
    pub fn new(specs: impl IntoIterator<Item = ToolSpec>) -> Result<Self, CatalogError> {
        let mut inner = Inner::default();
        for spec in specs {
            if spec.per_second.is_some_and(|rate| rate.is_nan() || rate < 1e-4) {
                return Err(CatalogError::BadRate(spec.name));
            }
            if inner.by_name.insert(spec.name.clone(), inner.specs.len()).is_some() {
                return Err(CatalogError::Duplicate(spec.name));
            }
            let rule = AllowRule::of(&spec)
                .map_err(|reason| CatalogError::BadRule { tool: spec.name.clone(), reason })?;
            inner.allow_rules.extend(rule.map(|rule| (spec.name.clone(), rule)));
            inner.specs.push(spec);
            inner.validators.push(OnceLock::new());
        }
        Ok(Self(Arc::new(inner)))
    }

    /// Every spec, in the order given.
    pub fn specs(&self) -> &[ToolSpec] {
        &self.0.specs
    }

    /// The spec with this name.
    pub fn get(&self, name: &str) -> Option<&ToolSpec> {
        self.0.by_name.get(name).map(|index| &self.0.specs[*index])
    }

    pub(crate) fn allow_rule(&self, name: &str) -> Option<&AllowRule> {
        self.0.allow_rules.get(name)
    }

    /// The tools that `keep` accepts.
    pub(crate) fn subset(&self, keep: impl Fn(&ToolSpec) -> bool) -> Self {
        Self::new(self.specs().iter().filter(|spec| keep(spec)).cloned()).unwrap_or_default()
    }

    /// The compiled input schema. A schema that does not compile rules nothing out: the tool itself will judge.
    pub(crate) fn validator(&self, name: &str) -> Option<&Validator> {
        let index = *self.0.by_name.get(name)?;
        let compile = || Validator::compile(&self.0.specs[index].input_schema).ok();
        self.0.validators[index].get_or_init(compile).as_ref()
    }
}

/// Specs of the step kinds that a run carries out itself, though plans write them like tools.
impl ToolSpec {
    /// `ask_user`: a question to a person.
    pub fn ask_user() -> Self {
        Self::new(
            ASK_USER,
            "Asks the user a question and gives the answer's text. Only for what no tool can find.",
        )
        .with_effect(Effect::Read)
        .with_input(closed(json!({"question": {"type": "string"}}), "question"))
        .with_output(json!({"type": "string"}))
    }

    /// `subplan`: a child run that plans, then executes.
    pub fn subplan() -> Self {
        Self::child_run(
            SUBPLAN,
            "Plans and runs a large part of the goal whose steps depend on earlier results.",
        )
    }

    /// `agent`: a child run that chooses its calls turn by turn.
    pub fn agent() -> Self {
        let mut spec = Self::child_run(AGENT, "Works on an open-ended task by calling tools turn by turn.");
        spec.input_schema["properties"]["max_turns"] = json!({"type": "integer", "minimum": 1});
        spec
    }

    fn child_run(name: &str, description: &str) -> Self {
        let properties = json!({
            "task": {"type": "string"},
            "schema": {"type": "object", "description": "JSON Schema of the result; without it the result is text."},
            "tools": {"type": "array", "items": {"type": "string"}, "description": "Tools it may use; all by default."},
        });
        let mut spec =
            Self::new(name, description).with_effect(Effect::Read).with_input(closed(properties, "task"));
        spec.uses_model = true;
        spec
    }
}

fn closed(properties: Value, required: &str) -> Value {
    json!({"type": "object", "properties": properties, "required": [required], "additionalProperties": false})
}

impl serde::Serialize for Catalog {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.specs().serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Catalog {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Vec::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
