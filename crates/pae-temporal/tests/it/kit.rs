//! An engine with scripted tools, planner and model. Its tools log to files, so that any process can count calls.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use pae_core::{
    BoxError, Context, Effect, Findings, Model, ModelError, ModelReply, ModelRequest, ModelRole, PlanDraft,
    PlanRequest, Planner, Proposal, Report, RunStatus, Synthesizer, TextSink, Tokens, Tool, ToolError,
    ToolSpec, async_trait, run::Limits,
};
use pae_exec::{Engine, EngineBuilder};
use serde_json::{Value, json};

pub(crate) const MODEL_CALLS: u64 = 6;

/// What the tools have done.
#[derive(Clone)]
pub(crate) struct Log(pub(crate) PathBuf);

impl Log {
    fn add(&self, topic: &str, line: &Value) {
        let mut file = std::fs::File::options().create(true).append(true).open(self.0.join(topic)).unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub(crate) fn read(&self, topic: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(self.0.join(topic)).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub(crate) async fn wait_for(&self, topic: &str, lines: usize) {
        let waiting = async {
            while self.read(topic).len() < lines {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let outcome = tokio::time::timeout(Duration::from_secs(120), waiting).await;
        outcome.unwrap_or_else(|_| panic!("`{topic}` never had {lines} lines"));
    }

    /// Lets the calls with `"hold": true` end.
    pub(crate) fn release(&self) {
        self.add("released", &json!(true));
    }
}

/// Logs a call that is dropped before its end.
struct Dropped(Option<Log>);

impl Drop for Dropped {
    fn drop(&mut self) {
        self.0.iter().for_each(|log| log.add("dropped", &json!(true)));
    }
}

/// The tools `read`, `idempotent`, `write` and `think` differ only in their specs. Parameters say what they do.
async fn act(
    log: Log,
    topic: &str,
    worker: &str,
    params: Arc<Value>,
    cx: Context,
) -> Result<Value, ToolError> {
    log.add(topic, &json!({"value": params["value"], "worker": worker, "key": cx.idempotency_key()}));
    if params["hold"] == true {
        let mut dropped = Dropped(Some(log.clone()));
        log.wait_for("released", 1).await;
        dropped.0 = None;
    }
    for _ in 0..params["model_calls"].as_u64().unwrap_or(0) {
        ask_model(&cx).await?;
    }
    match (params["fail"].as_str(), params["kib"].as_u64()) {
        (Some("once"), _) if cx.attempt() == 1 => Err(ToolError::transient("busy")),
        (Some("always"), _) => Err(ToolError::failed("no such record")),
        (Some("unknown"), _) => Err(ToolError::unknown("the connection broke")),
        (_, Some(kib)) => Ok("x".repeat(kib as usize * 1024).into()),
        _ if params["scope"] == true => Ok(cx.scope().as_str().into()),
        _ if params["briefing"] == true => Ok(briefing(&cx)),
        _ => Ok(params["value"].clone()),
    }
}

/// The time and the instructions that a call is given.
fn briefing(cx: &Context) -> Value {
    json!([cx.now(), cx.instructions()])
}

async fn ask_model(cx: &Context) -> Result<ModelReply, ModelError> {
    cx.complete(&ModelRequest::new(ModelRole::Step, Vec::new())).await
}

/// A model, planner and synthesizer that follow a script. Each plan and each answer costs one model call.
struct Scripted(Log);

#[async_trait]
impl Model for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn complete(&self, _: &ModelRequest, _: TextSink<'_>) -> Result<ModelReply, ModelError> {
        self.0.add("model", &json!(true));
        let mut reply = ModelReply::from_text("ok");
        reply.tokens = Tokens::new(10, 1);
        Ok(reply)
    }
}

#[async_trait]
impl Planner for Scripted {
    async fn plan(&self, request: &PlanRequest, cx: &Context) -> Result<Proposal, BoxError> {
        ask_model(cx).await?;
        let turn = request.state.as_u64().unwrap_or(0);
        let proposal = match (request.goal.as_str(), turn) {
            ("mend", 0) => Proposal::replace(plan(json!([
                {"id": "paid", "tool": "write", "params": {"value": 7}},
                {"id": "bad", "tool": "read", "params": {"fail": "always"}, "depends_on": ["paid"]},
            ]))),
            ("mend", _) => Proposal::replace(plan(json!({
                "steps": [{"id": "good", "tool": "read", "params": {"value": "${paid.result}"}}],
                "output": "${good.result}",
            }))),
            ("pay", _) => {
                Proposal::replace(plan(json!([{"id": "p", "tool": "write", "params": {"value": 5}}])))
            }
            ("pick", 0) => Proposal::replace(plan(json!({
                "steps": [{"id": "all", "tool": "read", "params": {"value": ["Ada", "Sam"]}}],
                "continue": true,
            }))),
            ("pick", _) => Proposal::replace(plan(json!({
                "steps": [{"id": "one", "tool": "read", "params": {"value": request.steps[0].result[1]}}],
                "output": "${one.result}",
            }))),
            ("tell", _) => Proposal::done(Some(briefing(cx))),
            ("look", 0) => {
                Proposal::extend(plan(json!([{"id": "l", "tool": "read", "params": {"value": "seen"}}])))
            }
            ("look", _) => Proposal::done(Some((*request.steps[0].result).clone())),
            (goal, _) => Proposal::decline(format!("no script for {goal}")),
        };
        Ok(proposal.with_state(json!(turn + 1)))
    }
}

#[async_trait]
impl Synthesizer for Scripted {
    async fn answer(&self, findings: &Findings, cx: &Context) -> Result<Value, BoxError> {
        ask_model(cx).await?;
        Ok(format!("saw {}", findings.steps[0].id).into())
    }
}

pub(crate) fn engine(folder: &Path, worker: &str) -> EngineBuilder {
    let log = Log(folder.to_owned());
    let tool = |name: &'static str, effect| {
        let (log, worker) = (log.clone(), worker.to_owned());
        let mut spec = ToolSpec::new(name, "").with_effect(effect);
        spec.uses_model = name == "think";
        Tool::new(spec, move |params, cx| {
            let (log, worker) = (log.clone(), worker.clone());
            async move { act(log, name, &worker, params, cx).await }
        })
    };
    let mut limits = Limits::default();
    limits.model_calls = MODEL_CALLS;
    let scripted = || Scripted(log.clone());
    Engine::builder()
        .tools([
            tool("read", Effect::Read),
            tool("idempotent", Effect::Idempotent),
            tool("write", Effect::Write),
        ])
        .tool(tool("think", Effect::Read))
        .tool(tool("slow", Effect::Read).configure(|spec| spec.timeout = Duration::from_millis(100)))
        .tool(tool("limited", Effect::Read).configure(|spec| spec.per_second = Some(50.0)))
        .tool(tool("ruled", Effect::Write))
        .allow_if("ruled", "${params.value} < 200")
        .tool(one_at_a_time())
        .model(scripted())
        .planner(scripted())
        .subplan_planner(scripted())
        .agent_planner(scripted())
        .synthesizer(scripted())
        .limits(limits)
        .time_zone("Asia/Kolkata".parse().unwrap())
        .instructions("Use euros.")
}

/// `single`: fails if another call of it is under way, and leaves its parameters as a note.
fn one_at_a_time() -> Tool {
    let input = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let mut spec = ToolSpec::new("single", "").with_effect(Effect::Read).with_input(input);
    spec.concurrency.push(pae_core::ConcurrencyLimit::new("single", std::num::NonZeroUsize::MIN));
    let busy = Arc::new(tokio::sync::Mutex::new(()));
    Tool::new(spec, move |params, cx| {
        let alone = busy.clone().try_lock_owned().map_err(ToolError::failed);
        async move {
            let _alone = alone?;
            tokio::time::sleep(Duration::from_millis(50)).await;
            cx.note(params.to_string());
            Ok(Value::Null)
        }
    })
}

pub(crate) fn plan(plan: Value) -> PlanDraft {
    serde_json::from_value(plan).unwrap()
}

#[track_caller]
pub(crate) fn assert_status(report: &Report, status: RunStatus) {
    assert_eq!(report.status, status, "{:?} {:?}", report.reason, report.requests);
}

#[track_caller]
pub(crate) fn assert_mentions(text: Option<&String>, part: &str) {
    assert!(text.is_some_and(|text| text.contains(part)), "{text:?} lacks {part:?}");
}
