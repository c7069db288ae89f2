//! The runs in the release's store, with their tools and their scripted model.

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use pae::{
    Agent, Answer, Effect, Job, Message, Model, ModelError, ModelErrorKind, ModelReply, ModelRequest,
    ModelRole, PlanDraft, RunStatus, Strategy, TextSink, Tool, ToolError, ToolSpec, async_trait,
};
use serde_json::{Value, json};

pub(super) struct Case {
    pub(super) name: &'static str,
    pub(super) job: fn() -> Job,
    /// Given before the open run was stored.
    pub(super) answers: Vec<(&'static str, Answer)>,
    /// The calls that the open run has yet to make, sorted.
    pub(super) calls_left: &'static [&'static str],
    pub(super) status: RunStatus,
}

pub(super) fn cases() -> Vec<Case> {
    let case = |name, job, calls_left| Case {
        name,
        job,
        answers: Vec::new(),
        calls_left,
        status: RunStatus::Completed,
    };
    vec![
        case(
            "approval",
            || saved([step("news", "search", "owls"), step("tell", "mail", "${news.result}")]),
            &["mail owls"],
        ),
        Case {
            answers: vec![("q1", Answer::Deny)],
            status: RunStatus::Partial,
            ..case("denial", || saved([step("a", "pay", "Ada"), step("b", "pay", "Bo")]), &["pay Bo"])
        },
        case(
            "doubt",
            || saved([step("a", "mail", "lost"), step("b", "mail", "${a.result}")]),
            &["mail settled"],
        ),
        Case {
            status: RunStatus::Partial,
            ..case(
                "failed-write",
                || {
                    saved([
                        step("a", "mail", "dead"),
                        step("b", "mail", "${a.result}"),
                        step("c", "pay", "Cy"),
                    ])
                },
                &["pay Cy"],
            )
        },
        case("replan", || Job::goal("Mend the plan."), &["pay Ada"]),
        Case {
            answers: vec![("q1", Answer::Approve), ("q2", Answer::Approve)],
            ..case(
                "fan-out",
                || saved([each(step("pay", "pay", "${item}")), each(step("tell", "mail", "${pay.each}"))]),
                &["mail Bo", "mail Cy", "pay Bo", "pay Cy"],
            )
        },
        case(
            "react",
            || Job::goal("Work in rounds.").settings(|settings| Strategy::React.apply(settings)),
            &["mail paid", "pay Ada"],
        ),
        case("child", || Job::goal("Delegate it."), &["mail paid", "pay Ada", "pay Bo"]),
        Case {
            status: RunStatus::Partial,
            ..case("outage", || Job::goal("Meet an outage."), &["look dead", "pay Ada"])
        },
    ]
}

fn step(id: &str, tool: &str, text: &str) -> Value {
    json!({"id": id, "tool": tool, "params": {"text": text}})
}

fn after(source: &str, mut step: Value) -> Value {
    step["depends_on"] = json!([source]);
    step
}

fn each(mut step: Value) -> Value {
    step["for_each"] = json!(["Ada", "Bo", "Cy"]);
    step
}

fn saved<const N: usize>(steps: [Value; N]) -> Job {
    Job::plan(PlanDraft::from_value(json!({"steps": steps.as_slice()})).unwrap())
}

/// The calls that the tools were given, each as `TOOL TEXT`.
#[derive(Clone, Default)]
pub(super) struct Calls(Arc<Mutex<Vec<String>>>);

impl Calls {
    /// Those since the last time, sorted.
    pub(super) fn take(&self) -> Vec<String> {
        let mut calls = std::mem::take(&mut *self.0.lock().unwrap());
        calls.sort();
        calls
    }
}

/// Each tool gives back its `text`, but fails for "dead" and loses its connection for "lost". `mail` is allowed.
pub(super) fn agent(store: &Path, calls: &Calls) -> Agent {
    let tool = |name: &'static str, effect| {
        let calls = calls.clone();
        Tool::new(ToolSpec::new(name, "A test tool.").with_effect(effect), move |params, _| {
            let text = params["text"].as_str().unwrap();
            calls.0.lock().unwrap().push(format!("{name} {text}"));
            std::future::ready(match text {
                "dead" => Err(ToolError::failed("E42: it is gone")),
                "lost" => Err(ToolError::unknown("the connection broke")),
                _ => Ok(text.into()),
            })
        })
    };
    let search = tool("search", Effect::Read).configure(|spec| spec.untrusted = true);
    let tools = [tool("look", Effect::Read), search, tool("pay", Effect::Write), tool("mail", Effect::Write)];
    Agent::builder().model(Script).tools(tools).allow("mail").store(store).build().unwrap()
}

/// Keeps no state, so what it says next depends on what the store brought back.
struct Script;

#[async_trait]
impl Model for Script {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn complete(&self, request: &ModelRequest, _: TextSink<'_>) -> Result<ModelReply, ModelError> {
        let prompt = json!(request.messages).to_string();
        let steps = match request.role {
            _ if prompt.contains("Meet an outage.") && prompt.contains("E42") => {
                return Err(ModelError::new(ModelErrorKind::Invalid, "the model is down"));
            }
            ModelRole::Planner if !request.tools.is_empty() => return Ok(next_round(request)),
            ModelRole::Planner if prompt.contains("Settle the invoice.") => json!([step("p", "pay", "Bo")]),
            ModelRole::Planner if prompt.contains("Delegate it.") => json!([
                {"id": "sub", "tool": "subplan", "params": {"task": "Settle the invoice."}},
                {"id": "loop", "tool": "agent", "params": {"task": "Work in rounds."}},
            ]),
            ModelRole::Planner if prompt.contains("E42") => json!([step("p", "pay", "${first.result}")]),
            ModelRole::Planner => {
                let tool = if prompt.contains("Meet an outage.") { "pay" } else { "mail" };
                json!([step("first", tool, "Ada"), after("first", step("bad", "look", "dead"))])
            }
            _ => return Ok(ModelReply::from_text("Done.")),
        };
        Ok(ModelReply::from_text(json!({"steps": steps}).to_string()))
    }
}

fn next_round(request: &ModelRequest) -> ModelReply {
    let round =
        request.messages.iter().filter(|message| matches!(message, Message::ToolResult { .. })).count();
    let calls = [("look", "invoices"), ("pay", "Ada"), ("mail", "paid")];
    let Some((tool, text)) = calls.get(round) else { return ModelReply::from_text("Paid.") };
    let mut reply = ModelReply::from_text("");
    reply.tool_calls = vec![pae::ToolCall::new(format!("c{round}"), *tool, json!({"text": text}))];
    reply
}
