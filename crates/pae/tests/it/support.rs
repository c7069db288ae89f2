//! A small made-up world of tools, which records every call.

use std::sync::{Arc, Mutex};

use pae::{
    Agent, AgentBuilder, Effect, Job, Message, ModelRole, Report, RunStatus, ScriptedModel, ScriptedReply,
    Strategy, Tool, ToolError, ToolSpec,
};
use serde_json::{Value, json};

pub(crate) struct World {
    pub(crate) model: ScriptedModel,
    calls: Arc<Mutex<Vec<(&'static str, Value)>>>,
}

impl World {
    pub(crate) fn new(model: ScriptedModel) -> Self {
        Self { model, calls: Arc::default() }
    }

    /// A world whose model gives these replies in order.
    pub(crate) fn replying(replies: impl IntoIterator<Item = impl Into<ScriptedReply>>) -> Self {
        Self::new(ScriptedModel::from_replies(replies))
    }

    /// Every tool takes `{"text": …}`. Of those that write, only `charge` and `mail` are allowed.
    pub(crate) fn agent(&self) -> AgentBuilder {
        let tools = [
            self.tool("look", Effect::Read, |text| match text {
                "dead" => Err(ToolError::failed("E42: it is gone")),
                _ => Ok(json!({"found": format!("all about {text}")})),
            }),
            self.tool("dump", Effect::Read, |shape| Ok(five_megabytes(shape))),
            self.tool("charge", Effect::Write, |_| Ok(json!({"receipt": "rcpt_7"}))),
            self.tool("mail", Effect::Write, |_| Ok(json!("sent"))),
            self.tool("publish", Effect::Write, |_| Ok(json!("published"))),
        ];
        Agent::builder().model(self.model.clone()).tools(tools).allow("charge").allow("mail")
    }

    fn tool(&self, name: &'static str, effect: Effect, call: fn(&str) -> Result<Value, ToolError>) -> Tool {
        let input =
            json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
        let calls = self.calls.clone();
        Tool::new(
            ToolSpec::new(name, "A test tool.").with_effect(effect).with_input(input),
            move |params, _| {
                calls.lock().unwrap().push((name, params["text"].clone()));
                std::future::ready(call(params["text"].as_str().unwrap()))
            },
        )
    }

    pub(crate) async fn run(&self, job: impl Into<Job>) -> Report {
        self.agent().build().unwrap().run(job).await.unwrap()
    }

    /// Runs a job that must complete and use up the script.
    pub(crate) async fn complete(&self, job: impl Into<Job>) -> Report {
        let report = self.run(job).await;
        assert_status(&report, RunStatus::Completed);
        assert_eq!(self.model.remaining(), 0);
        report
    }

    /// The `text` of each call to `tool`.
    pub(crate) fn calls(&self, tool: &str) -> Vec<Value> {
        self.calls
            .lock()
            .unwrap()
            .iter()
            .filter(|(name, _)| *name == tool)
            .map(|call| call.1.clone())
            .collect()
    }

    pub(crate) fn prompts(&self, role: ModelRole) -> Vec<String> {
        let all = self.model.requests().into_iter().zip(self.model.prompts());
        all.filter(|(request, _)| request.role == role).map(|(_, prompt)| prompt).collect()
    }
}

/// Some providers refuse a request that ends on an assistant message, so every test ends with this check.
impl Drop for World {
    fn drop(&mut self) {
        for request in self.model.requests().iter().filter(|_| !std::thread::panicking()) {
            let last = request.messages.last();
            assert!(matches!(last, Some(Message::User(_) | Message::ToolResult { .. })), "{last:?}");
        }
    }
}

fn five_megabytes(shape: &str) -> Value {
    let line = |n: usize| format!("line {n:044}\n");
    match shape {
        "text" => (0..100_000).map(line).collect::<String>().into(),
        "rows" => (0..10_000).map(|n| json!({"line": line(n).repeat(10)})).collect(),
        _ => (0..10_000).map(|n| (format!("key {n}"), line(n).repeat(10))).collect(),
    }
}

pub(crate) fn step(id: &str, tool: &str, text: &str) -> Value {
    json!({"id": id, "tool": tool, "params": {"text": text}})
}

pub(crate) fn after(source: &str, mut step: Value) -> Value {
    step["depends_on"] = json!([source]);
    step
}

pub(crate) fn plan(steps: impl IntoIterator<Item = Value>) -> ScriptedReply {
    json!({"steps": Vec::from_iter(steps)}).into()
}

pub(crate) fn call(tool: &str, text: &str) -> ScriptedReply {
    ScriptedReply::tool_call(tool, json!({"text": text}))
}

pub(crate) fn verdict(verdict: &str, reason: &str) -> ScriptedReply {
    json!({"verdict": verdict, "reason": reason}).into()
}

pub(crate) fn goal_with(strategy: Strategy) -> Job {
    Job::goal("Do the job.").settings(move |settings| strategy.apply(settings))
}

#[track_caller]
pub(crate) fn assert_status(report: &Report, status: RunStatus) {
    assert_eq!(report.status, status, "{:?}\n{}", report.reason, report.answer());
}

#[track_caller]
pub(crate) fn assert_holds<const N: usize>(text: &str, parts: [&str; N]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
