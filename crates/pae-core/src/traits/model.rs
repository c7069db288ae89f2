//! What pae needs of a language model, in no provider's terms.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Usd, value::is_default};

/// Receives the pieces of a reply's text as they are written. Reasoning is not sent here.
pub type TextSink<'a> = &'a mut (dyn FnMut(&str) + Send);

/// A language model. An implementation classifies its errors and does not retry; the run does that.
#[async_trait]
pub trait Model: Send + Sync {
    /// A name for reports and traces, such as `ollama:qwen3`.
    fn name(&self) -> &str;

    /// Makes one call. Dropping the future abandons it.
    async fn complete(&self, request: &ModelRequest, on_text: TextSink<'_>)
    -> Result<ModelReply, ModelError>;

    /// What callers should allow for.
    fn profile(&self) -> ModelProfile {
        ModelProfile::default()
    }

    /// Whether its replies state their [cost](ModelReply::cost_usd). A limit on cost needs that.
    fn has_price(&self) -> bool {
        false
    }

    /// The model that the run calls when retrying this one has not helped.
    fn fallback(&self) -> Option<Arc<dyn Model>> {
        None
    }
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    fn name(&self) -> &str {
        (**self).name()
    }

    async fn complete(
        &self,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        (**self).complete(request, on_text).await
    }

    fn profile(&self) -> ModelProfile {
        (**self).profile()
    }

    fn has_price(&self) -> bool {
        (**self).has_price()
    }

    fn fallback(&self) -> Option<Arc<dyn Model>> {
        (**self).fallback()
    }
}

/// What a model can take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelProfile {
    /// How many tokens a prompt and its reply may have together, where that is known.
    pub context_tokens: Option<u32>,
    /// It is too small to write a whole plan, so guided planning is its default.
    pub small: bool,
}

/// Who is calling. Each role can have a model of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelRole {
    /// Writes and mends plans.
    Planner,
    /// Judges progress.
    Monitor,
    /// A model step, or any tool that calls a model.
    Step,
    /// Writes the answer.
    Synthesizer,
}

impl fmt::Display for ModelRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One call to a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelRequest {
    /// Who is calling.
    pub role: ModelRole,
    /// The conversation. It never ends on an assistant message.
    pub messages: Vec<Message>,
    /// A JSON Schema for the reply's text. Servers may ignore it, so the caller checks the reply.
    pub schema: Option<Value>,
    /// Tools that the reply may call.
    pub tools: Vec<ToolOffer>,
    /// The most tokens that the reply may have.
    pub max_tokens: Option<u32>,
    /// The sampling temperature, where the model takes one.
    pub temperature: Option<f32>,
    /// How many of the first messages are the same in every run, and hold nothing of this one. The embedded model
    /// keeps its reading of them on disk.
    #[serde(skip)]
    pub fixed_messages: usize,
}

impl ModelRequest {
    /// A request for plain text.
    pub fn new(role: ModelRole, messages: Vec<Message>) -> Self {
        Self {
            role,
            messages,
            schema: None,
            tools: Vec::new(),
            max_tokens: None,
            temperature: None,
            fixed_messages: 0,
        }
    }
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "the variants are public, and a request has few messages")]
pub enum Message {
    /// Standing instructions.
    System(String),
    /// The caller's turn.
    User(String),
    /// An earlier reply, whole, so that the provider's own state goes back with it.
    Assistant(ModelReply),
    /// What became of one of the calls in the reply before.
    ToolResult {
        /// The [`ToolCall::id`] that this answers.
        call_id: String,
        /// The tool's name.
        name: String,
        /// The result or the error, as text.
        content: String,
        /// The call failed.
        is_error: bool,
    },
}

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolOffer {
    /// Its name.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its parameters.
    pub input_schema: Value,
}

impl From<&crate::ToolSpec> for ToolOffer {
    fn from(spec: &crate::ToolSpec) -> Self {
        Self {
            name: spec.name.clone(),
            description: spec.description.clone(),
            input_schema: spec.input_schema.clone(),
        }
    }
}

/// A model's wish to call a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Not empty, and unique within its reply.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The parameters. Where the model wrote something that is not JSON, this is that text, as a string.
    pub params: Value,
}

impl ToolCall {
    /// A call with these parts.
    pub fn new(id: impl Into<String>, name: impl Into<String>, params: Value) -> Self {
        Self { id: id.into(), name: name.into(), params }
    }
}

/// What a model wrote.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelReply {
    /// The answer, without the reasoning.
    pub text: String,
    /// The reasoning, where the provider shows it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// Calls that it wants made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// Why it stopped.
    pub finish: FinishReason,
    /// The tokens that it used.
    pub tokens: Tokens,
    /// What it cost, where the model's price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<Usd>,
    /// The provider's id for the reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The provider's name for the exact version of the model that wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Signatures and the like, which the adapter sends back with the next turn. Opaque to everyone else.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub provider_state: Value,
    /// Things that the user should know, such as a prompt that the server seems to have cut.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl ModelReply {
    /// A complete reply of plain text.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FinishReason {
    /// It had said what it had to say.
    #[default]
    Stop,
    /// It ran out of tokens: the text is cut off.
    Length,
    /// It wants tools called.
    ToolCalls,
    /// It refused, or a filter stopped it.
    Refused,
    /// The provider gave no reason, or one that pae does not know.
    #[serde(other)]
    Unknown,
}

/// Tokens that a call used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Tokens {
    /// In the prompt, cached ones included.
    pub input: u64,
    /// In the reply, reasoning included.
    pub output: u64,
    /// Those of the prompt that were read from the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cached: u64,
    /// Those of the prompt that were written to it.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
    /// Those of the reply that were reasoning.
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: u64,
}

impl Tokens {
    /// These counts.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }
}

/// Why a call gave no reply. The message holds no key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    kind: ModelErrorKind,
    message: String,
    retry_after: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retry_time: Option<Duration>,
}

/// Model errors, by what cures them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// Try again: overload, a lost connection, a stalled stream.
    Transient,
    /// Wait, then try again.
    RateLimited,
    /// Pay, or wait for the next period.
    Quota,
    /// Give a valid key.
    Auth,
    /// Send less.
    TooLarge,
    /// Change the request or the configuration.
    Invalid,
    /// Raise the run's limits.
    Budget,
}

impl ModelError {
    /// An error of this kind.
    pub fn new(kind: ModelErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), retry_after: None, retry_time: None }
    }

    /// Asks for at least this long before a retry.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Asks for retries to go on for this long, as befits an outage. Without it, a call is retried three times.
    #[must_use]
    pub fn with_retry_time(mut self, time: Duration) -> Self {
        self.retry_time = Some(time);
        self
    }

    /// The same error in other words.
    #[must_use]
    pub fn with_message(mut self, message: impl fmt::Display) -> Self {
        self.message = message.to_string();
        self
    }

    /// What would cure it.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ModelErrorKind::Transient | ModelErrorKind::RateLimited)
    }

    /// How long the provider asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// How long retries should go on, if the model says.
    pub fn retry_time(&self) -> Option<Duration> {
        self.retry_time
    }
}

/// The run has retried the model already, so the step is not retried again.
impl From<ModelError> for crate::ToolError {
    fn from(error: ModelError) -> Self {
        Self::failed(error)
    }
}
