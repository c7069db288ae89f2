//! The planner that chooses its calls round by round, with the provider's own tool calling.

mod transcript;

use pae_core::{
    Action, BoxError, Context, Message, ModelReply, ModelRequest, ModelRole, PlanDraft, PlanRequest, Planner,
    Problem, ProblemKind, Problems, Proposal, Rejection, StepDraft, StepStatus, ToolOffer, ToolSpec,
    async_trait,
};
use serde_json::{Value, json};

use self::transcript::Transcript;
use crate::{
    PromptError, Prompts,
    ask::{Form, refused, text_of},
    extract::finished,
    results::Results,
    room::{Fitted, clip_middle, fit},
    toolbox::Selection,
};

const PROMPT_BYTES: usize = 200_000;

/// Has a model call tools, look at their results and call more, until it answers.
///
/// The calls of one round run in parallel. The conversation is kept in [`Proposal::state`].
#[derive(Clone, Debug, Default)]
pub struct ReactPlanner {
    prompts: Prompts,
}

impl ReactPlanner {
    /// A planner with these prompts.
    pub fn new(prompts: Prompts) -> Self {
        Self { prompts }
    }

    fn request(
        &self,
        request: &PlanRequest,
        transcript: &Transcript,
        form: Option<&Form<'_>>,
        bytes: usize,
    ) -> Result<Fitted, PromptError> {
        let tools = Selection::new(
            request.tools.specs().iter().filter(|tool| offered(tool)),
            &request.goal,
            bytes / 4,
        );
        let materials = Results::of_materials(&request.materials, bytes / 4);
        let earlier = Results::of_steps(transcript.steps_before(&request.steps), bytes / 4);
        let user = json!({
            "goal": request.goal,
            "materials": materials.render(&self.prompts)?,
            "results": earlier.render(&self.prompts)?,
            "form": Form::instruction(form, &self.prompts)?,
        });
        let mut messages = vec![
            Message::System(
                self.prompts.render("react", &json!({"other_tools": tools.other_names(bytes / 8)}))?,
            ),
            Message::User(self.prompts.render("react_request", &user)?),
        ];
        let cut = transcript.write(&mut messages, &request.steps, bytes);
        let mut request = ModelRequest::new(ModelRole::Planner, messages);
        let called = tools.others_among(transcript.calls().map(|call| call.name.as_str()));
        request.tools = tools.shown.into_iter().chain(called).map(ToolOffer::from).collect();
        Ok(Fitted { request, cut: cut || materials.cut || earlier.cut })
    }
}

#[async_trait]
impl Planner for ReactPlanner {
    async fn plan(&self, request: &PlanRequest, context: &Context) -> Result<Proposal, BoxError> {
        let form = request.answer_schema.as_ref().map(Form::new).transpose()?;
        let mut transcript = Transcript::resume(request, &self.prompts)?;
        let call = fit(context, "the planner", PROMPT_BYTES, |bytes| {
            self.request(request, &transcript, form.as_ref(), bytes)
        })?;
        let reply = context.complete(&call).await?;
        if let Some(reason) = refused(&reply) {
            return Ok(Proposal::decline(reason));
        }
        if let Some(tool) = transcript.stuck_on(&reply, &request.steps) {
            return Ok(Proposal::decline(format!(
                "the model kept repeating a call to `{tool}` without progress"
            )));
        }
        let ids = transcript.push(reply.clone(), &request.steps);
        let action = if ids.is_empty() {
            answer(&reply, form.as_ref(), request).map(Action::Done)
        } else {
            let steps = ids.iter().zip(&reply.tool_calls);
            let steps = steps.map(|(id, call)| StepDraft::new(id, &call.name, escape(&call.params)));
            usable(PlanDraft::new(steps), &reply, request).map(Action::Extend)
        };
        let unreadable =
            |problems| Action::Unreadable(Rejection::new(clip_middle(&reply.text, 4000), problems));
        Ok(Proposal::from(action.unwrap_or_else(unreadable)).with_state(json!(transcript)))
    }
}

/// A model that is at work already has no use for model steps, nor for child runs.
fn offered(tool: &ToolSpec) -> bool {
    !["llm", "agent", "subplan"].contains(&tool.name.as_str())
}

fn answer(
    reply: &ModelReply,
    form: Option<&Form<'_>>,
    request: &PlanRequest,
) -> Result<Option<Value>, Problems> {
    let answer = match form {
        Some(form) => form.read(reply),
        None => text_of(reply).map(Value::from),
    };
    // A model that falls silent after its last results has finished; the synthesizer can say what it found.
    let silent = reply.text.trim().is_empty() && finished(reply).is_ok();
    if silent && request.steps.iter().any(|step| step.status == StepStatus::Completed) {
        return Ok(None);
    }
    answer.map(Some)
}

/// Finds the faults that the checker cannot know of.
fn usable(round: PlanDraft, reply: &ModelReply, request: &PlanRequest) -> Result<PlanDraft, Problems> {
    finished(reply)?;
    let faults = round.steps.iter().zip(&reply.tool_calls).filter_map(|(step, call)| {
        let problem = if request.tools.get(&call.name).is_some_and(|tool| !offered(tool)) {
            Problem::new(ProblemKind::UnknownTool, format!("`{}` cannot be called here", call.name))
        } else if !call.params.is_object() {
            Problem::new(ProblemKind::Params, "the parameters must be one JSON object")
        } else {
            return None;
        };
        Some(problem.in_step(&step.id))
    });
    let problems: Problems = faults.collect();
    if problems.is_empty() { Ok(round) } else { Err(problems) }
}

/// The model was not told of references, so whatever looks like one is text.
pub(crate) fn escape(value: &Value) -> Value {
    match value {
        Value::String(text) => PlanDraft::escape(text).into(),
        Value::Array(items) => items.iter().map(escape).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), escape(field))).collect(),
        _ => value.clone(),
    }
}
