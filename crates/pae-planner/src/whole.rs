//! The planner that has a model write the whole plan in one streamed call.

use pae_core::{
    Action, BoxError, Context, Memo, Message, ModelReply, ModelRequest, ModelRole, PlanRequest, Planner,
    Proposal, Rejection, abridge, async_trait,
};
use serde_json::{Value, json};

use crate::{
    PromptError, Prompts,
    ask::{refused, repair_turn},
    extract::{Previewer, extract_json, extract_plan},
    results::{Results, as_data, remaining},
    room::{Fitted, clip, clip_middle, fit},
    toolbox::{self, Selection},
};

const PROMPT_BYTES: usize = 32_000;

/// Has a model write the whole plan, or all that remains of it, in one call.
///
/// Each step is announced with [`Context::preview_step`] as soon as it is written.
#[derive(Clone, Debug, Default)]
pub struct WholePlanner {
    prompts: Prompts,
}

impl WholePlanner {
    /// A planner with these prompts.
    pub fn new(prompts: Prompts) -> Self {
        Self { prompts }
    }

    /// What varies least comes first, for prompt caches: the rules, the tools, the goal, then the run so far.
    fn request(&self, request: &PlanRequest, bytes: usize) -> Result<Fitted, PromptError> {
        let tools = Selection::new(request.tools.specs(), &request.goal, bytes);
        let system = json!({
            "tools": toolbox::describe(&tools.shown),
            "other_tools": tools.other_names(bytes / 2),
            "model_steps": request.tools.get("llm").is_some(),
        });
        let materials = Results::of_materials(&request.materials, bytes / 2);
        let results = Results::of_steps(&request.steps, bytes);
        let used = tools.others_among(request.plan.steps.iter().filter_map(|step| step.tool.as_deref()));
        let user = json!({
            "goal": request.goal,
            "memos": memos(&request.memos, bytes / 4),
            "inputs": clip(&request.inputs.keys().map(String::as_str).collect::<Vec<_>>().join(", "), bytes / 8),
            "materials": materials.render(&self.prompts)?,
            "adaptive": request.adaptive,
            "typed_answer": request.answer_schema.as_ref().map(|schema| abridge(schema, bytes / 4).to_string()),
            "replanning": request.trigger.is_some() || !request.steps.is_empty(),
            "trigger": request.trigger.as_deref().map(|trigger| as_data(&clip_middle(trigger, bytes / 4))),
            "results": results.render(&self.prompts)?,
            "remaining": remaining(&request.plan, &request.steps, bytes / 2),
            "tools": toolbox::describe(&used),
        });
        let mut messages = vec![
            Message::System(self.prompts.render("plan", &system)?),
            Message::User(self.prompts.render("plan_request", &user)?),
        ];
        if let Some(Rejection { text, problems, .. }) = &request.rejected {
            // The problems name the tools that may have been meant.
            let mentions = format!("{text} {problems}");
            let named = tools.others_among(mentions.split(|c: char| c.is_whitespace() || "\"`,".contains(c)));
            messages.extend(repair_turn(&self.prompts, text, problems, &toolbox::describe(&named), bytes)?);
        }
        let mut request = ModelRequest::new(ModelRole::Planner, messages);
        request.schema = Some(schema());
        Ok(Fitted { request, cut: results.cut || materials.cut })
    }
}

#[async_trait]
impl Planner for WholePlanner {
    async fn plan(&self, request: &PlanRequest, context: &Context) -> Result<Proposal, BoxError> {
        let request = fit(context, "the planner", PROMPT_BYTES, |bytes| self.request(request, bytes))?;
        let mut previewer = Previewer::default();
        let mut on_text = |piece: &str| previewer.push(piece, |step| context.preview_step(step));
        Ok(proposal(&context.stream(&request, &mut on_text).await?))
    }
}

/// What a reply that should hold a whole plan amounts to.
pub(crate) fn proposal(reply: &ModelReply) -> Proposal {
    if let Some(reason) = refused(reply) {
        return Proposal::decline(reason);
    }
    let plan = extract_plan(reply);
    if !plan.as_ref().is_ok_and(|plan| !plan.steps.is_empty())
        && let Ok(fields) = extract_json(reply)
        && let Some(reason) = fields["decline"].as_str().filter(|reason| !reason.trim().is_empty())
    {
        return Proposal::decline(clip(reason, 2000));
    }
    match plan {
        Ok(plan) => Proposal::replace(plan),
        Err(problems) => {
            Action::Unreadable(Rejection::new(clip_middle(&reply.text, PROMPT_BYTES), problems)).into()
        }
    }
}

/// Past runs, as many as fit whole: half a plan would be a bad example.
fn memos(memos: &[Memo], bytes: usize) -> Vec<Value> {
    let mut spent = 0;
    let shown = memos.iter().filter_map(|memo| {
        let failures: Vec<_> = memo.failures.iter().take(5).map(|failure| clip(failure, 300)).collect();
        let plan = memo.plan.as_ref().map(|plan| json!({"steps": plan.steps}).to_string());
        let memo = json!({"goal": clip(&memo.goal, 500), "plan": plan, "failures": failures});
        let size = memo.to_string().len();
        (spent + size <= bytes).then(|| {
            spent += size;
            memo
        })
    });
    shown.collect()
}

/// The outline of a plan. Tools and parameters are left open: the checker explains their faults better.
fn schema() -> Value {
    let text = json!({"type": "string"});
    let step = json!({
        "type": "object",
        "properties": {
            "id": text,
            "tool": text,
            "params": {"type": "object", "additionalProperties": true},
            "for_each": {"anyOf": [text, {"type": "array", "items": {}}]},
            "when": text,
            "unless": text,
            "optional": {"type": "boolean"},
            "depends_on": {"type": "array", "items": text},
            "description": text,
        },
        "required": ["id", "tool", "params"],
        "additionalProperties": false,
    });
    json!({
        "type": "object",
        "properties": {"steps": {"type": "array", "items": step}, "output": {}, "decline": text},
        "required": ["steps"],
        "additionalProperties": false,
    })
}
