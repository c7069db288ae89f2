//! What data costs: a value that many calls share, long loops, many requests and long ReAct runs.

use std::{path::PathBuf, time::Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use futures::future::try_join_all;
use pae::{
    Agent, Answer, Effect, Job, Limits, Message, Model, ModelError, ModelProfile, ModelReply, ModelRequest,
    PlanDraft, RunStatus, Strategy, TextSink, Tool, ToolCall, ToolSpec,
};
use serde_json::{Value, json};

use crate::{
    engines::usage,
    lab::{Lab, Sample, medians, output, sample_process},
    tables::heading,
};

const LIST_BYTES: usize = 1_000_000;
/// The size of a page of the loop, and of a result under ReAct.
const PAGE_BYTES: usize = 400;

#[derive(clap::Args)]
pub(crate) struct Trial {
    work: Work,
    size: usize,
    store: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Work {
    /// A `for_each` whose instances all take one list.
    Shared,
    Rounds,
    /// All are opened, answered and carried out.
    Requests,
    React,
}

pub(crate) fn compare(lab: &Lab) -> Result<()> {
    let measure = |work: &str, size: usize, count: usize| {
        medians(count, || {
            let store = lab.fresh_store()?;
            let mut command = sample_process(std::env::current_exe()?);
            let sample = output(command.args(["data", work, &size.to_string()]).arg(&store))?.stdout;
            Ok(Sample { store_bytes: store.metadata()?.len() as f64, ..serde_json::from_slice(&sample)? })
        })
    };
    heading("1,000 instances that share a 1 MB list", &["Engine", "Time, s", "Peak memory, MB", "Store, MB"]);
    let shared = measure("shared", 1000, 1)?;
    println!(
        "| pae, journal on | {:.1} | {:.0} | {:.1} |",
        shared.run_s,
        shared.peak_rss_mb,
        shared.store_bytes / 1e6
    );

    heading("Ten times the data", &["Work", "Time", "Peak memory", "Store"]);
    for (work, label, size) in [
        ("rounds", "rounds of a loop", 1000),
        ("requests", "open requests", 1000),
        ("react", "ReAct rounds", 100),
    ] {
        // Each ReAct round sends the whole conversation, so its time grows with the square of the rounds.
        let samples = if work == "react" { 1 } else { 3 };
        let (small, large) = (measure(work, size, 3)?, measure(work, size * 10, samples)?);
        let cell = |field: fn(&Sample) -> f64, unit: &str| {
            format!("{:.1}× ({:.2} {unit})", field(&large) / field(&small), field(&large))
        };
        let cells =
            [cell(|s| s.run_s, "s"), cell(|s| s.peak_rss_mb, "MB"), cell(|s| s.store_bytes / 1e6, "MB")];
        println!("| {size} to {} {label} | {} |", size * 10, cells.join(" | "));
    }
    Ok(())
}

pub(crate) fn sample(&Trial { work, size, ref store }: &Trial) -> Result<()> {
    let mut limits = Limits::default();
    // A script that loses its place then fails, instead of running for ever.
    (limits.turns, limits.model_calls, limits.tokens) = (u32::MAX, 2 * size as u64, u64::MAX);
    let agent = Agent::builder().model(Caller(size)).tools(tools(size)).strategy(Strategy::React);
    let agent = agent.limits(limits).store(store).build()?;
    let items = Vec::from_iter(0..size);
    let plan = |steps: Value| PlanDraft::from_value(json!({"steps": steps, "output": "done"})).map(Job::plan);
    let job = match work {
        Work::Shared => {
            plan(json!([{"id": "all", "tool": "orders"}, {"id": "each", "tool": "count", "for_each": items,
            "params": {"n": "${item}", "orders": "${all.result}"}}]))?
        }
        Work::Rounds => plan(json!([{"id": "all", "tool": "page", "params": {"n": 1},
            "repeat": {"while": "${all.last.more}", "add": {"n": 1}, "max": size}}]))?,
        Work::Requests => {
            plan(json!([{"id": "each", "tool": "pay", "for_each": items, "params": {"n": "${item}"}}]))?
        }
        Work::React => Job::goal("Read every page."),
    };
    let began = Instant::now();
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut report = agent.run(job.id("run")).await?;
        if work == Work::Requests {
            try_join_all(report.requests.iter().map(|open| agent.answer("run", &open.id, Answer::Approve)))
                .await?;
            report = agent.resume("run").await?;
        }
        ensure!(
            report.status == RunStatus::Completed && report.progress.completed >= size,
            "{:?}",
            report.reason
        );
        Ok(())
    })?;
    let sample =
        Sample { run_s: began.elapsed().as_secs_f64(), peak_rss_mb: usage()?.1, ..Sample::default() };
    println!("{}", serde_json::to_string(&sample)?);
    Ok(())
}

fn tools(pages: usize) -> [Tool; 4] {
    let tool = |name: &str, effect, call: fn(&Value, usize) -> Value| {
        Tool::new(ToolSpec::new(name, "A benchmark's tool.").with_effect(effect), move |params, _| {
            std::future::ready(Ok(call(&params, pages)))
        })
    };
    [
        tool("orders", Effect::Read, |_, _| {
            let order = |id: usize| json!({"id": 100_000 + id, "customer": format!("customer {id:05}"), "total": 19.5});
            (0..LIST_BYTES / (order(0).to_string().len() + 1)).map(order).collect()
        }),
        tool("count", Effect::Read, |params, _| params["orders"].as_array().map(Vec::len).into()),
        tool("page", Effect::Read, |params, pages| {
            let n = params["n"].as_u64().unwrap_or(0);
            json!({"more": n < pages as u64, "text": format!("{n:07} ").repeat(PAGE_BYTES / 8)})
        }),
        tool("pay", Effect::Write, |_, _| "paid".into()),
    ]
}

/// A scripted model, which asks for so many pages, one a round, and then answers.
struct Caller(usize);

#[pae::async_trait]
impl Model for Caller {
    fn name(&self) -> &str {
        "scripted:caller"
    }

    /// So large that the conversation is never compacted: the costliest case, and the script reads its place from it.
    fn profile(&self) -> ModelProfile {
        let mut profile = ModelProfile::default();
        profile.context_tokens = Some(u32::MAX);
        profile
    }

    async fn complete(&self, request: &ModelRequest, _: TextSink<'_>) -> Result<ModelReply, ModelError> {
        let last_page = request.messages.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => reply.tool_calls.first()?.params["n"].as_u64(),
            _ => None,
        });
        let n = last_page.unwrap_or(0) + 1;
        let mut reply = ModelReply::from_text(if n > self.0 as u64 { "Done." } else { "" });
        if reply.text.is_empty() {
            reply.tool_calls.push(ToolCall::new(format!("call_{n}"), "page", json!({"n": n})));
        }
        Ok(reply)
    }
}
