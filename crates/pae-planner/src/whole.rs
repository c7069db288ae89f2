//! The planner that has a model write the whole plan in one streamed call.

use pae_core::{
    Action, BoxError, Context, Memo, Message, ModelReply, ModelRequest, ModelRole, PlanRequest, Planner,
    Problems, Proposal, Rejection, RunKind, ToolSpec, abridge, async_trait,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    PromptError, Prompts,
    budget::{SizedRequest, clip, clip_middle, fit},
    catalog::{self, Selection},
    extract::{Previewer, extract_json, extract_plan, format_problem},
    prompts::paragraphs,
    replies::{refused, repair_turn},
    results::{Purpose, Results, as_data, failures, is_denied, remaining},
};

const PROMPT_BYTES: usize = 32_000;
/// How often the model may ask for descriptions of tools before one plan.
const MOST_LOOKUPS: usize = 3;
/// The field of a reply that asks for tools, and of the planner's state that lists them, the latest first.
const DESCRIBE: &str = "describe";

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

    /// The system message is the same for every goal, so that providers can cache it. `asked` names the tools that
    /// the model has asked to see.
    fn request(
        &self,
        request: &PlanRequest,
        asked: &[String],
        context: &Context,
        bytes: usize,
    ) -> Result<SizedRequest, PromptError> {
        let all = request.tools.specs();
        let tools = Selection::new(all.iter().collect(), &request.seen_results, &request.goal, bytes);
        let describe = |tools: &[&ToolSpec]| catalog::describe(tools, &request.seen_results);
        let listed = all.iter().filter(|tool| !tools.fixed.iter().any(|fixed| fixed.name == tool.name));
        let system = json!({
            "tools": describe(&tools.fixed),
            "other_tools": catalog::names(listed, bytes / 3),
            "tool_instructions": catalog::instructions(all, bytes / 4),
            "model_steps": request.tools.get("llm").is_some(),
            "untrusted_tools": all.iter().any(|tool| tool.untrusted),
            "seen_results": !request.seen_results.is_empty(),
        });

        // A rejected reply and its problems name the tools that may have been meant.
        let rejected =
            request.rejected.as_ref().map(|it| format!("{} {}", it.text, it.problems)).unwrap_or_default();
        let named = rejected.split(|c: char| c.is_whitespace() || "\"`,".contains(c));
        let used = request.plan.all_steps().filter_map(|step| step.tool.as_deref());
        let named: Vec<&str> = named.chain(asked.iter().map(String::as_str)).chain(used).collect();
        let more_tools = describe(&tools.relevant_with(&named, &request.seen_results, bytes * 3 / 4));

        let materials = Results::of_materials(&request.materials, bytes / 2);
        let results = Results::of_steps(&request.steps, Purpose::Planning, bytes);
        let continuing = request.continued && request.trigger.is_none();
        let failures = failures(&request.steps);
        let user = json!({
            "goal": request.goal,
            "run_goal": larger_goal(request, context),
            "memos": memos(&request.memos, bytes / 4),
            "inputs": clip(&request.inputs.keys().map(String::as_str).collect::<Vec<_>>().join(", "), bytes / 8),
            "materials": materials.render(&self.prompts)?,
            "follow_up": request.follow_up,
            "adaptive": request.adaptive,
            "typed_answer": request.answer_schema.as_ref().map(|schema| abridge(schema, bytes / 4).to_string()),
            "replanning": request.trigger.is_some() || !request.steps.is_empty(),
            "continuing": continuing,
            "trigger": request.trigger.as_deref().map(|trigger| as_data(&clip_middle(trigger, bytes / 4))),
            "failed": failures.iter().any(|step| !step.replaced && !is_denied(step)),
            "denied": failures.iter().any(|step| is_denied(step)),
            "results": results.render(&self.prompts)?,
            "remaining": if continuing { Vec::new() } else { remaining(&request.plan, &request.steps, bytes / 2) },
            // Replaced templates may use this, but `more_tools` describes them.
            "tools": "",
        });
        let mut messages = vec![
            Message::System(self.prompts.render("plan", &system)?),
            Message::User(paragraphs([
                &self.prompts.render("more_tools", &json!({"tools": more_tools}))?,
                &self.prompts.briefing(context)?,
                &self.prompts.render("plan_request", &user)?,
            ])),
        ];
        if let Some(Rejection { text, problems, .. }) = &request.rejected {
            messages.extend(repair_turn(&self.prompts, text, problems, bytes)?);
        }
        let mut request = ModelRequest::new(ModelRole::Planner, messages);
        request.fixed_messages = 1;
        request.schema = Some(schema(!tools.hidden.is_empty()));
        Ok(SizedRequest { request, cut: results.cut || materials.cut })
    }
}

#[async_trait]
impl Planner for WholePlanner {
    async fn plan(&self, request: &PlanRequest, context: &Context) -> Result<Proposal, BoxError> {
        let mut asked = Vec::<String>::deserialize(&request.state[DESCRIBE]).unwrap_or_default();
        let mut lookups = 0;
        let proposal = loop {
            let call = fit(context, "the planner", PROMPT_BYTES, |bytes| {
                self.request(request, &asked, context, bytes)
            })?;
            let mut previewer = Previewer::default();
            let mut on_text = |piece: &str| previewer.push(piece, |step| context.preview_step(step));
            let reply = context.stream(&call, &mut on_text).await?;
            let Some(queries) = lookup(&reply) else { break proposal(&reply) };
            let found = queries.iter().flat_map(|query| catalog::find(request.tools.specs(), query));
            let new: Vec<String> =
                found.map(|tool| tool.name.clone()).filter(|name| !asked.contains(name)).collect();
            if new.is_empty() || lookups == MOST_LOOKUPS {
                break unreadable(
                    &reply,
                    format_problem("no more tools can be described; plan with these, or decline"),
                );
            }
            asked.splice(..0, new);
            lookups += 1;
        };
        if lookups == 0 {
            return Ok(proposal);
        }
        // The guided planner, which hands its repairs to this one, keeps its own state in the same object.
        let mut state = request.state.as_object().cloned().unwrap_or_default();
        state.insert(DESCRIBE.into(), asked.into());
        Ok(proposal.with_state(state.into()))
    }
}

/// What a reply asks to have described, if it does that in place of planning.
fn lookup(reply: &ModelReply) -> Option<Vec<String>> {
    const MOST_QUERIES: usize = 24;

    let fields = extract_json(reply).ok().filter(|fields| fields["steps"].get(0).is_none())?;
    let queries = match &fields[DESCRIBE] {
        Value::Array(queries) => &queries[..],
        one => std::slice::from_ref(one),
    };
    let queries: Vec<_> =
        queries.iter().filter_map(Value::as_str).take(MOST_QUERIES).map(String::from).collect();
    (!queries.is_empty()).then_some(queries)
}

/// For a child run, the goal of the whole run.
pub(crate) fn larger_goal(request: &PlanRequest, context: &Context) -> Option<String> {
    (request.kind != RunKind::Root).then(|| clip_middle(context.run_goal(), 4000).into())
}

/// What a reply that should hold a whole plan amounts to.
pub(crate) fn proposal(reply: &ModelReply) -> Proposal {
    if let Some(reason) = refused(reply) {
        return Proposal::decline(reason);
    }
    let plan = extract_plan(reply);
    let fields = extract_json(reply).unwrap_or_default();
    let text = |name: &str| fields[name].as_str().filter(|text| !text.trim().is_empty());
    if !plan.as_ref().is_ok_and(|plan| !plan.steps.is_empty())
        && let Some(reason) = text("decline")
    {
        return Proposal::decline(clip(reason, 2000));
    }
    let mut proposal = plan.map_or_else(|problems| unreadable(reply, problems), Proposal::replace);
    proposal.repair_slips = true;
    // Nothing would fill in a reference.
    proposal.answer_on_success = text("on_success").filter(|answer| !answer.contains("${")).map(String::from);
    proposal
}

fn unreadable(reply: &ModelReply, problems: Problems) -> Proposal {
    Action::Unreadable(Rejection::new(clip_middle(&reply.text, PROMPT_BYTES), problems)).into()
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

/// The outline of a plan. Tools, parameters and the steps of groups are left open: the checker explains their faults
/// better, and not every provider takes a recursive schema.
fn schema(has_hidden_tools: bool) -> Value {
    let (text, flag) = (json!({"type": "string"}), json!({"type": "boolean"}));
    let open = json!({"type": "object", "additionalProperties": true});
    let list = |item: &Value| json!({"type": "array", "items": item});
    let closed = |properties: Value, required: &str| json!({"type": "object", "properties": properties, "required": [required], "additionalProperties": false});
    let step = json!({
        "id": text,
        "tool": text,
        "params": open,
        "for_each": {"anyOf": [text, list(&json!({}))]},
        "when": text,
        "unless": text,
        "expect": text,
        "repeat": open,
        "steps": list(&open),
        "output": {},
        "optional": flag,
        "depends_on": list(&text),
        "description": text,
    });
    let mut plan = json!({"steps": list(&closed(step, "id")), "continue": flag, "output": {}, "on_success": text, "decline": text});
    if has_hidden_tools {
        plan[DESCRIBE] = list(&text);
    }
    closed(plan, "steps")
}
