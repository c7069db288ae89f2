//! How the histories in `histories/v0.1/` were recorded, with release 0.1 as the worker. Never record them anew.
//!
//! `NAME-open` is a run at its first wait for a person, and `NAME` the same run when it has ended.

use std::{fs, io::Write, path::Path};

use flate2::{Compression, write::GzEncoder};
use pae_core::{
    Answer, BoxError, Context, Effect, PlanRequest, Planner, Proposal, RequestKind, RunKind, Tool, ToolError,
    ToolSpec, async_trait,
};
use pae_exec::{Engine, Job};
use pae_temporal::{Client, Config, Worker};
use serde_json::{Value, json};

use crate::{kit::plan, replay::FOLDER};

fn step(id: &str, tool: &str, params: Value) -> Value {
    json!({"id": id, "tool": tool, "params": params})
}

fn with(key: &str, value: Value, mut step: Value) -> Value {
    step[key] = value;
    step
}

/// The first plan and the re-plans of each run. A run whose name starts with `rule` meets a rule that has changed.
fn plans() -> Vec<(&'static str, Vec<Value>)> {
    let give = |id, tool, value: Value| step(id, tool, json!({"give": value}));
    let after = |source: &str, step| with("depends_on", json!([source]), step);
    let dead = || step("bad", "read", json!({"fail": "E42"}));
    let each = |step| with("for_each", json!(["Ada", "deny", "Cy"]), step);
    let runs = [
        ("approval", json!([[give("s", "search", json!("x")), give("w", "mail", json!("${s.result}"))]])),
        ("denial", json!([[give("a", "pay", json!("deny"))], [give("b", "pay", json!("Bo"))]])),
        (
            "doubt",
            json!([[step("a", "mail", json!({"fail": "lost"})), give("b", "mail", json!("${a.result}"))]]),
        ),
        (
            "failed-write",
            json!([
                [step("a", "mail", json!({"fail": "E42"}))],
                [step("b", "mail", json!({"fail": "E42"})), give("c", "pay", json!(1))],
            ]),
        ),
        (
            "replan",
            json!([
                [give("a", "mail", json!(5)), after("a", dead())],
                [give("again", "mail", json!(5)), give("respelt", "mail", json!(5.0))],
            ]),
        ),
        (
            "fan-out",
            json!([[each(give("p", "pay", json!("${item}"))), each(give("m", "mail", json!("${p.each}")))]]),
        ),
        (
            "react",
            json!([
                [give("a", "read", json!(1))],
                [give("b", "pay", json!(2))],
                [give("c", "mail", json!(3))]
            ]),
        ),
        (
            "child",
            json!([[
                step("sub", "subplan", json!({"task": "approval"})),
                after("sub", step("loop", "agent", json!({"task": "react"}))),
            ]]),
        ),
        (
            "rule-taint",
            json!([
                [
                    give("s", "search", json!("x")),
                    after("s", dead()),
                    after("bad", give("w", "mail", json!("bell.md")))
                ],
                [
                    give("w", "mail", json!("bell.md")),
                    step("url", "read", json!({"join": ["https://a.test/", "${s.result}"]})),
                    step("get", "fetch", json!({"url": "${url.result}"})),
                ],
            ]),
        ),
        ("rule-restated-read", json!([[dead()], [dead()]])),
        (
            "rule-corrected-step",
            json!([
                [give("buyer", "read", json!("Ada")), after("buyer", dead())],
                [give("bad", "read", json!("Ada"))]
            ]),
        ),
        (
            "rule-text",
            json!([[
                give("empty", "read", json!("[]")),
                with("when", json!("${empty.result}"), give("a", "mail", json!("${empty.result[*].due}"))),
                give("object", "read", json!("{\"n\": 1}")),
                with("optional", json!(true), give("b", "read", json!("${object.result.n}"))),
                give("digits", "read", json!("417")),
                with("optional", json!(true), step("c", "count", json!({"n": "${digits.result}"}))),
                after("digits", give("slip", "mail", json!("{digits}"))),
            ]]),
        ),
    ];
    runs.into_iter().map(|(name, plans)| (name, plans.as_array().unwrap().clone())).collect()
}

/// Gives the plans of the run that its goal names, in turn.
struct Scripted;

#[async_trait]
impl Planner for Scripted {
    async fn plan(&self, request: &PlanRequest, _: &Context) -> Result<Proposal, BoxError> {
        let turn = request.state.as_u64().unwrap_or(0);
        let (_, plans) = plans().into_iter().find(|(name, _)| *name == request.goal).unwrap();
        let in_rounds = request.goal == "react" || request.kind == RunKind::Agent;
        let proposal = match (plans.get(turn as usize).cloned().map(plan), in_rounds) {
            (Some(steps), true) => Proposal::extend(steps),
            (Some(steps), false) => Proposal::replace(steps),
            (None, true) => Proposal::done(Some("done".into())),
            (None, false) => Proposal::decline("there are no more plans"),
        };
        Ok(proposal.with_state(json!(turn + 1)))
    }
}

fn engine() -> Engine {
    let tool = |name, effect| {
        Tool::new(ToolSpec::new(name, "").with_effect(effect), |params, _| {
            std::future::ready(match (params["fail"].as_str(), params["join"].as_array()) {
                (Some("lost"), _) => Err(ToolError::unknown("the connection broke")),
                (Some(error), _) => Err(ToolError::failed(error)),
                (None, Some(parts)) => Ok(String::from_iter(parts.iter().filter_map(Value::as_str)).into()),
                (None, None) => Ok(params["give"].clone()),
            })
        })
    };
    let integer = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let tools = [
        tool("read", Effect::Read),
        tool("count", Effect::Read).configure(|spec| spec.input_schema = integer),
        tool("search", Effect::Read).configure(|spec| spec.untrusted = true),
        tool("fetch", Effect::Read).configure(|spec| spec.url_params = vec!["url".into()]),
        tool("pay", Effect::Write),
        tool("mail", Effect::Write),
    ];
    let builder = Engine::builder().tools(tools).allow("mail").synthesizer(pae_core::Digest);
    builder.planner(Scripted).subplan_planner(Scripted).agent_planner(Scripted).build().unwrap()
}

async fn save(client: &Client, run: &str, name: &str) {
    let file = fs::File::create_new(Path::new(FOLDER).join(format!("{name}.json.gz"))).unwrap();
    let mut zipped = GzEncoder::new(file, Compression::best());
    zipped.write_all(&client.history(run).await.unwrap()).unwrap();
    zipped.finish().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it made the samples, and shows how to make those of the next release"]
async fn write_the_samples() {
    let client = Client::connect(&std::env::var("PAE_TEMPORAL").unwrap(), Config::default()).await.unwrap();
    tokio::spawn(Worker::new(&client, engine()).unwrap().run_until(std::future::pending()));
    for (name, _) in plans() {
        let mut report = client.run(Job::goal(name).id(name)).await.unwrap();
        if !report.status.is_final() {
            save(&client, name, &format!("{name}-open")).await;
        }
        while let Some(request) = report.requests.first() {
            let answer = match request.kind {
                RequestKind::InDoubt => Answer::Done(json!("settled")),
                _ if request.params["give"] == "deny" => Answer::Deny,
                _ => Answer::Approve,
            };
            client.answer(name, &request.id, answer).await.unwrap();
            report = client.follow(name).await.unwrap();
        }
        let report = client.finish(name).await.unwrap();
        println!(
            "{name}: {} {:?}",
            report.status,
            Vec::from_iter(report.steps.iter().map(|step| (&step.id, step.status)))
        );
        save(&client, name, name).await;
    }
}
