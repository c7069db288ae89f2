//! A run's model calls as its users see them: in sum, and one by one.

use std::{iter::Sum, ops::Add};

use serde::{Deserialize, Serialize};

use crate::{ModelError, ModelReply, ModelRequest, ModelRole, StepId, Usd};

/// What model calls cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Calls made. One that had to be retried counts once.
    pub model_calls: u64,
    /// Tokens in prompts.
    pub input_tokens: u64,
    /// Tokens in replies.
    pub output_tokens: u64,
    /// Those of the input tokens that were read from a provider's cache.
    #[serde(default)]
    pub cached_tokens: u64,
    /// Those of the output tokens that were reasoning.
    #[serde(default)]
    pub reasoning_tokens: u64,
    /// `None` if the cost of any reply is unknown.
    #[serde(default)]
    pub cost_usd: Option<Usd>,
}

impl Usage {
    const NONE: Self = Self {
        model_calls: 0,
        input_tokens: 0,
        output_tokens: 0,
        cached_tokens: 0,
        reasoning_tokens: 0,
        cost_usd: Some(Usd::ZERO),
    };
    /// A call that has no reply yet.
    pub(crate) const CALL: Self = Self { model_calls: 1, ..Self::NONE };

    /// What a reply adds to its call.
    pub(crate) fn of_reply(reply: &ModelReply) -> Self {
        Self {
            model_calls: 0,
            input_tokens: reply.tokens.input,
            output_tokens: reply.tokens.output,
            cached_tokens: reply.tokens.cached,
            reasoning_tokens: reply.tokens.reasoning,
            cost_usd: reply.cost_usd,
        }
    }
}

/// No calls, which cost nothing.
impl Default for Usage {
    fn default() -> Self {
        Self::NONE
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            model_calls: self.model_calls.saturating_add(other.model_calls),
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            reasoning_tokens: self.reasoning_tokens.saturating_add(other.reasoning_tokens),
            cost_usd: self.cost_usd.zip(other.cost_usd).map(|(own, more)| own.saturating_add(more)),
        }
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::NONE, Add::add)
    }
}

/// One model call of a run, with its retries. Serialised, this is what `pae show --calls --json` lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelCall {
    /// Who called. Runs stored in format 1 do not say.
    pub role: Option<ModelRole>,
    /// The step that called, or that holds the child run that did.
    pub step: Option<StepId>,
    /// The model that was called last, which is the fallback if it came to that. Runs stored in format 1 do not say.
    pub model: Option<String>,
    /// When it ended, on the clock of [`Report::elapsed_ms`](crate::Report::elapsed_ms).
    pub finished_ms: f64,
    /// How long it took. Runs stored in format 1 do not say.
    pub duration_ms: Option<f64>,
    /// Its tokens and cost.
    pub usage: Usage,
    /// What the model was given, unless prompts were not kept.
    pub request: Option<ModelRequest>,
    /// What it wrote.
    pub reply: Option<ModelReply>,
    /// Why it wrote nothing.
    pub error: Option<ModelError>,
}
