//! A driver that plays a scripted model, and records all that it is told.

use std::sync::{Arc, Mutex};

use futures::executor::block_on;
use pae_core::{
    Action, Catalog, Context, Effect, FinishReason, Host, Message, ModelError, ModelProfile, ModelReply,
    ModelRequest, ModelRole, PlanDraft, PlanRequest, Planner, Proposal, StepDraft, StepReport, StepStatus,
    TextSink, ToolSpec, async_trait,
};
use serde_json::{Value, json};

type Respond = Box<dyn Fn(&ModelRequest, usize) -> ModelReply + Send + Sync>;

pub(crate) struct Script {
    respond: Respond,
    pub(crate) profile: ModelProfile,
    log: Mutex<Log>,
}

#[derive(Clone, Default)]
pub(crate) struct Log {
    pub(crate) requests: Vec<ModelRequest>,
    pub(crate) warnings: Vec<String>,
    /// Each previewed step's id, with how many bytes of the reply had been written.
    pub(crate) previews: Vec<(String, usize)>,
    pub(crate) answer: String,
    written: usize,
}

impl Script {
    pub(crate) fn from_fn(
        respond: impl Fn(&ModelRequest, usize) -> ModelReply + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { respond: Box::new(respond), profile: ModelProfile::default(), log: Mutex::default() })
    }

    pub(crate) fn replies(replies: impl IntoIterator<Item = ModelReply>) -> Arc<Self> {
        let replies: Vec<ModelReply> = replies.into_iter().collect();
        Self::from_fn(move |_, number| replies[number].clone())
    }

    pub(crate) fn texts(texts: impl IntoIterator<Item = impl ToString>) -> Arc<Self> {
        Self::replies(texts.into_iter().map(|text| ModelReply::from_text(text.to_string())))
    }

    pub(crate) fn with_profile(mut self: Arc<Self>, change: impl FnOnce(&mut ModelProfile)) -> Arc<Self> {
        change(&mut Arc::get_mut(&mut self).unwrap().profile);
        self
    }

    pub(crate) fn context(self: &Arc<Self>) -> Context {
        Context::default().with_host(self.clone())
    }

    pub(crate) fn plan(self: &Arc<Self>, planner: &impl Planner, request: &PlanRequest) -> Proposal {
        block_on(planner.plan(request, &self.context())).unwrap()
    }

    pub(crate) fn log(&self) -> Log {
        self.log.lock().unwrap().clone()
    }

    pub(crate) fn prompt(&self, number: usize) -> String {
        self.log().requests[number].messages.iter().map(text_of).collect::<Vec<_>>().join("\n")
    }
}

#[async_trait]
impl Host for Script {
    fn model_profile(&self, _: ModelRole) -> Option<ModelProfile> {
        Some(self.profile)
    }

    async fn complete(
        &self,
        _: &Context,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        assert!(!matches!(request.messages.last(), None | Some(Message::Assistant(_))), "{request:?}");
        let number = self.log.lock().unwrap().requests.len();
        self.log.lock().unwrap().requests.push(request.clone());
        let reply = (self.respond)(request, number);
        for (at, c) in reply.text.char_indices() {
            self.log.lock().unwrap().written = at + c.len_utf8();
            on_text(c.encode_utf8(&mut [0; 4]));
        }
        Ok(reply)
    }

    fn warn(&self, _: &Context, message: String) {
        self.log.lock().unwrap().warnings.push(message);
    }

    fn preview_step(&self, _: &Context, step: StepDraft) {
        let mut log = self.log.lock().unwrap();
        let written = log.written;
        log.previews.push((step.id.to_string(), written));
    }

    fn preview_answer(&self, _: &Context, piece: &str) {
        self.log.lock().unwrap().answer += piece;
    }
}

pub(crate) fn text_of(message: &Message) -> &str {
    match message {
        Message::System(text) | Message::User(text) | Message::ToolResult { content: text, .. } => text,
        Message::Assistant(reply) => &reply.text,
        _ => "",
    }
}

pub(crate) fn ended(text: &str, finish: FinishReason) -> ModelReply {
    let mut reply = ModelReply::from_text(text);
    reply.finish = finish;
    reply
}

/// The schema of an object with these fields, of which those ending in `?` may be left out.
pub(crate) fn object(fields: Value) -> Value {
    let fields = fields.as_object().unwrap();
    let schema = |shape: &Value| if shape.is_string() { json!({"type": shape}) } else { shape.clone() };
    let properties: Value =
        fields.iter().map(|(name, shape)| (name.trim_end_matches('?'), schema(shape))).collect();
    let required: Vec<&String> = fields.keys().filter(|name| !name.ends_with('?')).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub(crate) fn read(name: &str, description: &str, input: Value, output: Value) -> ToolSpec {
    ToolSpec::new(name, description)
        .with_effect(Effect::Read)
        .with_input(object(input))
        .with_output(object(output))
}

pub(crate) fn request(goal: &str, tools: impl IntoIterator<Item = ToolSpec>) -> PlanRequest {
    PlanRequest::new(goal, Catalog::new(tools).unwrap())
}

pub(crate) fn completed(id: &str, tool: &str, result: Value) -> StepReport {
    let mut step = StepReport::new(id, tool);
    (step.status, step.result) = (StepStatus::Completed, Arc::new(result));
    step
}

pub(crate) fn failed(id: &str, tool: &str, error: &str) -> StepReport {
    let mut step = StepReport::new(id, tool);
    (step.status, step.error) = (StepStatus::Failed, Some(error.into()));
    step
}

pub(crate) fn draft(proposal: &Proposal) -> &PlanDraft {
    match &proposal.action {
        Action::Replace(draft) | Action::Extend(draft) => draft,
        other => panic!("no plan: {other:?}"),
    }
}
