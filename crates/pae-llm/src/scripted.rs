//! A model that follows a script, for tests.

use std::{
    collections::VecDeque,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use pae_core::{
    FinishReason, Model, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, ModelRole,
    TextSink, Tokens, ToolCall,
};
use serde_json::Value;

use crate::prompt;

const BYTES_PER_PIECE: usize = 16;
const BYTES_PER_TOKEN: usize = 4;

type Responder = Arc<dyn Fn(&ModelRequest) -> ScriptedReply + Send + Sync>;

/// A model whose replies are written in advance. Clones share the script and the record of requests.
///
/// A request is answered by the first rule that matches it, or else by the next reply of the queue, or else by
/// the closure. Use rules for model steps, which run in parallel and so arrive in any order. A rule can be
/// given several times: its replies are used in order, and the last one repeats.
///
/// ```
/// use pae_core::ModelRole;
/// use pae_llm::ScriptedModel;
/// use serde_json::json;
///
/// let model = ScriptedModel::new()
///     .reply(json!({"steps": [{"id": "a", "description": "Name a colour."}]}))
///     .on(ModelRole::Step, "colour", "Teal")
///     .on_role(ModelRole::Synthesizer, "The colour is teal.");
/// assert_eq!(model.remaining(), 1);
/// ```
#[derive(Clone, Default)]
pub struct ScriptedModel {
    script: Arc<Mutex<Script>>,
}

#[derive(Default)]
struct Script {
    rules: Vec<(Condition, VecDeque<ScriptedReply>)>,
    queue: VecDeque<ScriptedReply>,
    responder: Option<Responder>,
    profile: ModelProfile,
    requests: Vec<ModelRequest>,
}

#[derive(PartialEq)]
struct Condition {
    role: Option<ModelRole>,
    text: String,
}

impl ScriptedModel {
    /// A model with an empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// A model that gives these replies in order.
    pub fn from_replies(replies: impl IntoIterator<Item = impl Into<ScriptedReply>>) -> Self {
        replies.into_iter().fold(Self::new(), Self::reply)
    }

    /// A model that works out each reply from the request.
    pub fn from_fn<R: Into<ScriptedReply>>(
        respond: impl Fn(&ModelRequest) -> R + Send + Sync + 'static,
    ) -> Self {
        let model = Self::new();
        model.script().responder = Some(Arc::new(move |request| respond(request).into()));
        model
    }

    /// Adds a reply to the queue.
    #[must_use]
    pub fn reply(self, reply: impl Into<ScriptedReply>) -> Self {
        self.script().queue.push_back(reply.into());
        self
    }

    /// Adds a rule for requests from `role`.
    #[must_use]
    pub fn on_role(self, role: ModelRole, reply: impl Into<ScriptedReply>) -> Self {
        self.on(role, "", reply)
    }

    /// Adds a rule for requests in which some message holds `text`.
    #[must_use]
    pub fn on_prompt(self, text: impl Into<String>, reply: impl Into<ScriptedReply>) -> Self {
        self.rule(Condition { role: None, text: text.into() }, reply.into())
    }

    /// Adds a rule for requests from `role` in which some message holds `text`.
    #[must_use]
    pub fn on(self, role: ModelRole, text: impl Into<String>, reply: impl Into<ScriptedReply>) -> Self {
        self.rule(Condition { role: Some(role), text: text.into() }, reply.into())
    }

    /// Sets what the model says of itself.
    #[must_use]
    pub fn with_profile(self, profile: ModelProfile) -> Self {
        self.script().profile = profile;
        self
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.script().requests.clone()
    }

    /// The text of every request so far, with line breaks between its messages.
    pub fn prompts(&self) -> Vec<String> {
        self.script().requests.iter().map(prompt_of).collect()
    }

    /// How many replies are left in the queue.
    pub fn remaining(&self) -> usize {
        self.script().queue.len()
    }

    fn rule(self, condition: Condition, reply: ScriptedReply) -> Self {
        let mut script = self.script();
        match script.rules.iter_mut().find(|(known, _)| *known == condition) {
            Some((_, replies)) => replies.push_back(reply),
            None => script.rules.push((condition, [reply].into())),
        }
        drop(script);
        self
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next(&self, request: &ModelRequest, prompt: &str) -> ScriptedReply {
        let mut script = self.script();
        script.requests.push(request.clone());
        let rule = script.rules.iter_mut().find(|(condition, _)| {
            condition.role.is_none_or(|role| role == request.role) && prompt.contains(&condition.text)
        });
        let written = match rule {
            Some((_, replies)) if replies.len() > 1 => replies.pop_front(),
            Some((_, replies)) => replies.front().cloned(),
            None => script.queue.pop_front(),
        };
        let (number, responder) = (script.requests.len(), script.responder.clone());
        // The closure may look at the model, so it runs unlocked.
        drop(script);
        written.or_else(|| responder.map(|respond| respond(request))).unwrap_or_else(|| {
            let ending = &prompt[prompt.floor_char_boundary(prompt.len().saturating_sub(200))..];
            let role = request.role;
            let message =
                format!("the script has no reply for request {number} (role {role:?}), which ends: {ending}");
            ModelError::new(ModelErrorKind::Invalid, message).into()
        })
    }
}

#[async_trait]
impl Model for ScriptedModel {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn complete(
        &self,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        let prompt = prompt_of(request);
        let ScriptedReply { outcome, pause } = self.next(request, &prompt);
        let wait = async || {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
        };
        wait().await;
        let mut reply = outcome?;
        let mut rest = reply.text.as_str();
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(BYTES_PER_PIECE));
            on_text(piece);
            wait().await;
        }
        for (index, call) in reply.tool_calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
            call.id = prompt::call_id(request, index);
        }
        if reply.tokens == Tokens::default() {
            let calls = reply.tool_calls.iter().map(|call| call.name.len() + call.params.to_string().len());
            let estimate = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
            reply.tokens =
                Tokens::new(estimate(prompt.len()), estimate(reply.text.len() + calls.sum::<usize>()));
        }
        Ok(reply)
    }

    fn profile(&self) -> ModelProfile {
        self.script().profile
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedModel").field("remaining", &self.remaining()).finish_non_exhaustive()
    }
}

fn prompt_of(request: &ModelRequest) -> String {
    prompt::texts(request).collect::<Vec<_>>().join("\n")
}

/// One reply of a [`ScriptedModel`]. Text, JSON, a [`ModelReply`] and a [`ModelError`] all convert into it.
///
/// Unless it states its tokens, it counts one for every four bytes.
#[derive(Clone, Debug)]
pub struct ScriptedReply {
    outcome: Result<ModelReply, ModelError>,
    pause: Duration,
}

impl ScriptedReply {
    /// A call to one tool.
    pub fn tool_call(name: impl Into<String>, params: Value) -> Self {
        Self::tool_calls([(name, params)])
    }

    /// Calls to several tools at once, each with its parameters.
    pub fn tool_calls(calls: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Self {
        let mut reply = ModelReply::default();
        reply.tool_calls = calls.into_iter().map(|(name, params)| ToolCall::new("", name, params)).collect();
        reply.finish = FinishReason::ToolCalls;
        reply.into()
    }

    /// Text that ends because the tokens ran out.
    pub fn cut_off(text: impl Into<String>) -> Self {
        let mut reply = ModelReply::from_text(text);
        reply.finish = FinishReason::Length;
        reply.into()
    }

    /// Waits this long, on tokio's clock, before the reply and after each piece of up to 16 bytes.
    #[must_use]
    pub fn paced(mut self, pause: Duration) -> Self {
        self.pause = pause;
        self
    }
}

impl From<Result<ModelReply, ModelError>> for ScriptedReply {
    fn from(outcome: Result<ModelReply, ModelError>) -> Self {
        Self { outcome, pause: Duration::ZERO }
    }
}

impl From<ModelReply> for ScriptedReply {
    fn from(reply: ModelReply) -> Self {
        Ok(reply).into()
    }
}

impl From<ModelError> for ScriptedReply {
    fn from(error: ModelError) -> Self {
        Err(error).into()
    }
}

impl From<String> for ScriptedReply {
    fn from(text: String) -> Self {
        ModelReply::from_text(text).into()
    }
}

impl From<&str> for ScriptedReply {
    fn from(text: &str) -> Self {
        ModelReply::from_text(text).into()
    }
}

impl From<Value> for ScriptedReply {
    fn from(json: Value) -> Self {
        json.to_string().into()
    }
}
