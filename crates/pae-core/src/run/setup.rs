//! What a run is started with: the job, which is journaled, and its surroundings, which are not.

use std::{sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Handover, Rules};
use crate::{Catalog, PlainSteps, PlanDraft, Resolver, RunId, RunTime, Scope, Usd};

/// A job to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    /// The run's name.
    pub id: RunId,
    /// Whose it is.
    pub scope: Scope,
    /// Random text that no other run has. Idempotency keys are made from it.
    pub nonce: String,
    /// What the user wants. Without it, the saved plan's own goal stands.
    pub goal: Option<String>,
    /// When it starts, for `${run.today}`, `${run.now}` and prompts.
    #[serde(default)]
    pub now: Option<RunTime>,
    /// A saved plan, to run in place of a planner's first one.
    pub plan: Option<PlanDraft>,
    /// Values for `${input.NAME}`, over the plan's defaults.
    pub inputs: Map<String, Value>,
    /// A JSON Schema that the answer must fit.
    pub answer_schema: Option<Value>,
    /// How to work.
    pub settings: Settings,
    /// What it takes over from the run that it follows up on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Handover>,
    /// The goal and the inputs given here are untrusted text, such as a model's or a stranger's.
    #[serde(default, skip_serializing_if = "crate::value::is_default")]
    pub untrusted: bool,
}

impl Launch {
    /// A job with neither goal nor plan yet.
    pub fn new(id: RunId, nonce: impl Into<String>) -> Self {
        Self {
            id,
            scope: Scope::default(),
            nonce: nonce.into(),
            goal: None,
            now: None,
            plan: None,
            inputs: Map::new(),
            answer_schema: None,
            settings: Settings::default(),
            after: None,
            untrusted: false,
        }
    }
}

/// How one run works. They are journaled, so a resume keeps them unless it is given others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    /// The name of the planner to use, where the driver has several.
    pub planner: Option<String>,
    /// The monitor looks at results before the steps that depend on them start.
    pub adaptive: bool,
    /// A person approves each revision of the plan before any of it runs.
    pub review: bool,
    /// The monitor also judges the outcome.
    pub evaluate: bool,
    /// The planner may mend a saved plan. It always may mend one of its own.
    pub replan: bool,
    /// Tools that are [allowed](crate::Approval::Allow) in this run.
    pub allow: Vec<String>,
    /// In place of [`Limits::concurrency`].
    pub concurrency: Option<usize>,
    /// Whatever else the caller wants back when it resumes. Keep secrets out of it.
    pub notes: Map<String, Value>,
}

/// A run's budgets, shared with its child runs: the `[limits]` table of `pae.toml`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Tool calls under way at once.
    pub concurrency: usize,
    /// Steps planned, counting instances of `for_each`.
    pub steps: usize,
    /// Requests for a new plan.
    pub replans: u32,
    /// Model calls.
    pub model_calls: u64,
    /// Tokens in prompts and replies.
    pub tokens: u64,
    /// What model calls may cost. Every model needs a [price](crate::Model::has_price) then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<Usd>,
    /// Seconds at work. Waiting for a person does not count.
    pub seconds: u64,
    /// Rounds of calls in a ReAct loop.
    pub turns: u32,
    /// How deep child runs may nest.
    pub depth: u32,
    /// Bytes of results that one model step is shown.
    pub prompt_bytes: usize,
    /// Megabytes of memory that results and parameters take, by an estimate.
    pub memory_mb: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            concurrency: 32,
            steps: 100_000,
            replans: 3,
            model_calls: 100,
            tokens: 1_000_000,
            cost_usd: None,
            seconds: 3600,
            turns: 20,
            depth: 3,
            prompt_bytes: 24_000,
            memory_mb: 2048,
        }
    }
}

/// What the driver has to offer today. A resume may bring another.
#[derive(Clone)]
#[non_exhaustive]
pub struct Environment {
    /// The tools, and the step kinds that are on offer.
    pub tools: Catalog,
    /// Evaluates paths.
    pub resolver: Arc<dyn Resolver>,
    /// The budgets.
    pub limits: Limits,
    /// What a step with only a description becomes.
    pub plain_steps: PlainSteps,
    /// There is a planner to ask.
    pub has_planner: bool,
    /// There is a synthesizer to ask. Without one, a plan with no `output` has no answer.
    pub has_synthesizer: bool,
    /// Collect [events](super::Run::take_events).
    pub events: bool,
    /// Which version of the rules to decide by.
    pub rules: Rules,
    /// The time at which the driver's clock reads zero. Without it, events have no [time](crate::Event::time).
    pub clock_origin: Option<SystemTime>,
}

impl Environment {
    /// Tools alone, under the default limits.
    pub fn new(tools: Catalog, resolver: Arc<dyn Resolver>) -> Self {
        Self {
            tools,
            resolver,
            limits: Limits::default(),
            plain_steps: PlainSteps::default(),
            has_planner: false,
            has_synthesizer: false,
            events: false,
            rules: Rules::LATEST,
            clock_origin: None,
        }
    }
}
