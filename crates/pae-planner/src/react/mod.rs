//! The planner that chooses its calls round by round, with the provider's own tool calling.

mod calls;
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
    budget::{SizedRequest, clip_middle, fit, fits, warn_of_cut, window},
    catalog::{self, Selection},
    extract::finished,
    prompts::paragraphs,
    replies::{ReplySchema, refused, text_of},
    results::{Purpose, Results},
    whole::larger_goal,
};

const READER: &str = "the planner";
/// The most that the opening messages and the tools take.
const OPENING_BYTES: usize = 200_000;
/// The context of a model that does not state its own, as the cautious guess at a request's tokens counts it.
const ASSUMED_WINDOW: usize = 200_000;

/// Has a model call tools, look at their results and call more, until it answers.
///
/// The calls of one round run in parallel. The conversation is kept in [`Proposal::state`]. Each request starts with
/// the one before and has the same tools, until the model's context is full and the conversation is compacted.
#[derive(Clone, Debug, Default)]
pub struct ReactPlanner {
    prompts: Prompts,
}

impl ReactPlanner {
    /// A planner with these prompts.
    pub fn new(prompts: Prompts) -> Self {
        Self { prompts }
    }

    /// The next request. If the context cannot hold it, the transcript is compacted first.
    fn request(
        &self,
        request: &PlanRequest,
        transcript: &mut Transcript,
        form: Option<&ReplySchema<'_>>,
        context: &Context,
    ) -> Result<ModelRequest, PromptError> {
        let window = window(context, ModelRole::Planner).unwrap_or(ASSUMED_WINDOW);
        let bytes = OPENING_BYTES.min(window * 2);
        let build = |transcript: &Transcript| {
            let mut call =
                fit(context, READER, bytes, |bytes| self.opening(request, transcript, form, context, bytes))?;
            if transcript.write(&mut call, request, bytes / 4) {
                warn_of_cut(context, READER);
            }
            Ok(call)
        };
        let call = build(transcript)?;
        if fits(&call, window) {
            return Ok(call);
        }
        transcript.compact(&self.prompts)?;
        build(transcript)
    }

    /// The tools and the first two messages, which change only when the transcript is compacted.
    fn opening(
        &self,
        request: &PlanRequest,
        transcript: &Transcript,
        form: Option<&ReplySchema<'_>>,
        context: &Context,
        bytes: usize,
    ) -> Result<SizedRequest, PromptError> {
        let tools = request.tools.specs().iter().filter(|tool| offered(tool)).collect();
        let tools = Selection::new(tools, &Default::default(), &request.goal, bytes / 4);
        let shown = || tools.fixed.iter().chain(&tools.relevant).copied();
        let system = json!({
            "other_tools": catalog::names(tools.hidden.iter().copied(), bytes / 8),
            "tool_instructions": catalog::instructions(request.tools.specs(), bytes / 8),
        });
        let materials = Results::of_materials(&request.materials, bytes / 4);
        let [older, latest] = transcript
            .steps_before(&request.steps)
            .map(|steps| Results::of_steps(steps, Purpose::Judging, bytes / 4));
        let user = json!({
            "goal": request.goal,
            "run_goal": larger_goal(request, context),
            "follow_up": request.follow_up,
            "materials": materials.render(&self.prompts)?,
            "results": paragraphs([&older.render(&self.prompts)?, &latest.render(&self.prompts)?]),
            "form": ReplySchema::instruction(form, &self.prompts)?,
        });
        let messages = vec![
            Message::System(self.prompts.render("react", &system)?),
            self.prompts.user_message("react_request", &user, context)?,
        ];
        let mut request = ModelRequest::new(ModelRole::Planner, messages);
        request.tools = shown().map(ToolOffer::from).collect();
        request.tools.extend((!tools.hidden.is_empty()).then(calls::call_tool));
        Ok(SizedRequest { request, cut: materials.cut || older.cut || latest.cut })
    }
}

#[async_trait]
impl Planner for ReactPlanner {
    async fn plan(&self, request: &PlanRequest, context: &Context) -> Result<Proposal, BoxError> {
        let form = request.answer_schema.as_ref().map(ReplySchema::new).transpose()?;
        let mut transcript = Transcript::resume(request, &self.prompts)?;
        let call = self.request(request, &mut transcript, form.as_ref(), context)?;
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
            let steps =
                ids.iter().zip(reply.tool_calls.iter().map(|call| calls::target(call, &request.tools)));
            let steps = steps.map(|(id, (tool, params))| StepDraft::new(id, tool, escape(params)));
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
    form: Option<&ReplySchema<'_>>,
    request: &PlanRequest,
) -> Result<Option<Value>, Problems> {
    calls::none_in_text(&reply.text, &request.tools)?;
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
        let (name, params) = calls::target(call, &request.tools);
        let problem = if request.tools.get(name).is_some_and(|tool| !offered(tool)) {
            Problem::new(ProblemKind::UnknownTool, format!("`{name}` cannot be called here"))
        } else if !params.is_object() {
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
