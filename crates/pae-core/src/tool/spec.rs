//! What a tool declares about itself. Every safety rule of a run follows from this.

use std::{num::NonZeroUsize, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A tool's name, schemas and rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// What plans call it.
    pub name: String,
    /// What it does, for the planner.
    pub description: String,
    /// Advice that holds for a whole family of tools, such as a trusted MCP server's. Each of them has the same text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// The JSON Schema of its parameters.
    pub input_schema: Value,
    /// The JSON Schema of its result, if known. It lets the checker rule out paths before anything runs.
    ///
    /// Beside an `anyOf` of two schemas, `"x-chosen-by": "NAME"` says that the result has the second form if the
    /// call's parameter `NAME` is `true`, and the first otherwise.
    pub output_schema: Option<Value>,
    /// What a call does to the world, unless one of `effect_rules` matches.
    pub effect: Effect,
    /// Effects of particular calls. Where several rules match, the strongest effect counts.
    pub effect_rules: Vec<EffectRule>,
    /// Its results and errors hold strangers' text.
    pub untrusted: bool,
    /// Parameters that may carry untrusted text without approval, such as a note's text.
    pub content_params: Vec<String>,
    /// Parameters that name an address to contact. Even for a `read`, untrusted text there needs approval,
    /// unless it stood word for word in the goal, or in the result of a tool that `vouches`.
    pub url_params: Vec<String>,
    /// Parameters that are code, such as SQL or a template. The checker lets no result be written into them.
    pub code_params: Vec<String>,
    /// The URLs in its results are ones that it found, and never ones that it put together from its parameters. It
    /// counts for nothing if the tool has `code_params`.
    #[serde(default)]
    pub vouches: bool,
    /// Its result is only computed from its parameters, so it cannot vouch for a URL.
    pub computes: bool,
    /// It calls a model. It is given the results of the steps it depends on, cut to a budget, and is never
    /// started before the plan is checked.
    pub uses_model: bool,
    /// Whether a call that is not a `read` waits for a person.
    pub approval: Approval,
    /// A condition on a call, such as `${params.amount} < 200`, in place of `approval`. Calls that meet it are
    /// [allowed](Approval::Allow). The others, and those for which it cannot be judged, wait for a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_if: Option<String>,
    /// How long one attempt may take.
    pub timeout: Duration,
    /// How many times a call is tried again, where its effect and its error allow that.
    pub retries: u32,
    /// At most this many calls start in a second.
    pub per_second: Option<f64>,
    /// Notes for whoever set the tool up, such as how a file was read. They reach no model and no store.
    #[serde(skip)]
    pub setup_notes: Vec<String>,
    /// How many of its calls may be under way at once. A call must fit every limit listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub concurrency: Vec<ConcurrencyLimit>,
    /// What it runs, if it is a [saved plan](Self::saved_plan).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) plan: Option<std::sync::Arc<crate::PlanDraft>>,
}

/// A limit on the calls under way at once, shared by all tools that name the same `pool`, such as those of one server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConcurrencyLimit {
    /// What the limit is on.
    pub pool: String,
    /// How many calls it takes at once.
    pub calls: NonZeroUsize,
}

impl ConcurrencyLimit {
    /// A limit with these parts.
    pub fn new(pool: impl Into<String>, calls: NonZeroUsize) -> Self {
        Self { pool: pool.into(), calls }
    }
}

impl ToolSpec {
    /// A `write` that takes any object, with a time-out of two minutes and two retries.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            instructions: None,
            input_schema: json!({"type": "object"}),
            output_schema: None,
            effect: Effect::default(),
            effect_rules: Vec::new(),
            untrusted: false,
            content_params: Vec::new(),
            url_params: Vec::new(),
            code_params: Vec::new(),
            vouches: false,
            computes: false,
            uses_model: false,
            approval: Approval::default(),
            allow_if: None,
            timeout: Duration::from_secs(120),
            retries: 2,
            per_second: None,
            setup_notes: Vec::new(),
            concurrency: Vec::new(),
            plan: None,
        }
    }

    /// Sets the schema of the parameters.
    #[must_use]
    pub fn with_input(mut self, schema: Value) -> Self {
        self.input_schema = schema;
        self
    }

    /// Sets the schema of the result.
    #[must_use]
    pub fn with_output(mut self, schema: Value) -> Self {
        self.output_schema = Some(schema);
        self
    }

    /// Sets the effect.
    #[must_use]
    pub fn with_effect(mut self, effect: Effect) -> Self {
        self.effect = effect;
        self
    }

    /// Whether it runs a [saved plan](Self::saved_plan).
    pub fn is_saved_plan(&self) -> bool {
        self.plan.is_some()
    }

    /// Whether a budget or a limit of the run has a say in when it is called.
    pub(crate) fn is_metered(&self) -> bool {
        self.uses_model || self.per_second.is_some() || !self.concurrency.is_empty()
    }

    /// The effect of a call with these parameters.
    pub fn effect_of(&self, params: &Value) -> Effect {
        let matching = self.effect_rules.iter().filter(|rule| starts_like(params, &rule.params));
        matching.map(|rule| rule.effect).max().unwrap_or(self.effect)
    }
}

/// What a call does to the world, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Changes nothing. It needs no approval, and may be repeated or started early.
    Read,
    /// Changes something, but a second call with the same idempotency key changes nothing more.
    Idempotent,
    /// Must not happen twice. When its outcome is unknown, a person settles it.
    #[default]
    Write,
}

impl std::fmt::Display for Effect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The effect of the calls that match a pattern. Rules are data, so every driver judges a call alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EffectRule {
    /// An object matches if its listed fields do, a list if its first items do, anything else if it is equal.
    pub params: Value,
    /// The effect of a call that matches.
    pub effect: Effect,
}

impl EffectRule {
    /// `EffectRule::new(json!({"program": "go", "args": ["list"]}), Effect::Read)`
    pub fn new(params: Value, effect: Effect) -> Self {
        Self { params, effect }
    }
}

fn starts_like(value: &Value, pattern: &Value) -> bool {
    match pattern {
        Value::Object(fields) => fields.iter().all(|(key, field)| starts_like(&value[key], field)),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| starts_like(&value[index], item)),
        _ => value == pattern,
    }
}

/// When a call waits for a person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Approval {
    /// Every call that is not a `read`.
    #[default]
    Ask,
    /// Only a call that carries untrusted text, repeats a write, or follows a denial or a doubt.
    Allow,
    /// Never.
    Never,
}

/// Changes to any tool's spec: a `[tools.NAME]` table of `pae.toml`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolOverride {
    /// The effect of every call, in place of the tool's own effect and rules.
    pub effect: Option<Effect>,
    /// See [`ToolSpec::untrusted`].
    pub untrusted: Option<bool>,
    /// See [`ToolSpec::content_params`].
    pub content_params: Option<Vec<String>>,
    /// See [`ToolSpec::vouches`].
    pub vouches: Option<bool>,
    /// See [`ToolSpec::output_schema`]. In a file, it may be given as JSON text.
    #[serde(deserialize_with = "super::schema::schema_or_its_text")]
    pub output_schema: Option<Value>,
    /// See [`ToolSpec::approval`].
    pub approval: Option<Approval>,
    /// See [`ToolSpec::allow_if`].
    pub allow_if: Option<String>,
    /// See [`ToolSpec::timeout`].
    pub timeout_ms: Option<u64>,
    /// See [`ToolSpec::retries`].
    pub retries: Option<u32>,
    /// See [`ToolSpec::per_second`].
    pub per_second: Option<f64>,
    /// How many calls of this tool may be under way at once.
    pub concurrency: Option<NonZeroUsize>,
}

impl ToolOverride {
    /// Writes the values that are set into `spec`.
    pub fn apply(&self, spec: &mut ToolSpec) {
        if let Some(effect) = self.effect {
            spec.effect = effect;
            spec.effect_rules.clear();
        }
        if let Some(content_params) = &self.content_params {
            spec.content_params.clone_from(content_params);
        }
        if let Some(schema) = &self.output_schema {
            spec.output_schema = Some(schema.clone());
        }
        spec.untrusted = self.untrusted.unwrap_or(spec.untrusted);
        spec.vouches = self.vouches.unwrap_or(spec.vouches);
        spec.approval = self.approval.unwrap_or(spec.approval);
        spec.allow_if = self.allow_if.clone().or(spec.allow_if.take());
        spec.timeout = self.timeout_ms.map_or(spec.timeout, Duration::from_millis);
        spec.retries = self.retries.unwrap_or(spec.retries);
        spec.per_second = self.per_second.or(spec.per_second);
        let pool = format!("tools.{}", spec.name);
        if let Some(calls) = self.concurrency {
            spec.concurrency.retain(|limit| limit.pool != pool);
            spec.concurrency.push(ConcurrencyLimit { pool, calls });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_strongest_matching_rule_decides() {
        let mut spec = ToolSpec::new("shell", "");
        spec.effect_rules = vec![
            EffectRule::new(json!({"program": "go", "args": ["mod"]}), Effect::Read),
            EffectRule::new(json!({"program": "go", "args": ["mod", "tidy"]}), Effect::Idempotent),
        ];
        let effect = |args: Value| spec.effect_of(&json!({"program": "go", "args": args}));
        assert_eq!(effect(json!(["mod", "graph"])), Effect::Read);
        assert_eq!(effect(json!(["mod", "tidy", "-v"])), Effect::Idempotent);
        assert_eq!(effect(json!(["run", "mod"])), Effect::Write);
        assert_eq!(effect(json!([])), Effect::Write);
    }
}
