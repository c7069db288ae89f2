//! Plan-and-execute beside ReAct on a 12-step customer report. This is a simulation: the engine, the prompts and
//! the HTTP adapter are the real ones, but the model is a script with a fixed speed, and never makes a mistake.

mod server;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use pae::{Agent, Effect, ModelConfig, PlanDraft, RunStatus, Strategy, Tool, ToolSpec};
use serde_json::{Value, json};

use self::server::{FIRST_TOKEN, Habit, TOKENS_PER_SECOND};
use crate::{lab::Lab, tables::heading};

/// The size of each tool's result: a record or a few paragraphs.
const RESULT_BYTES: usize = 1200;

/// One of the report's twelve tools.
struct Source {
    name: String,
    latency: Duration,
    /// The tools whose results it needs.
    needs: Vec<String>,
}

pub(crate) fn compare(lab: &Lab) -> Result<()> {
    let plan = PlanDraft::parse(&std::fs::read_to_string(lab.plan("report")?.path)?)?;
    let sources = plan.steps.into_iter().map(|step| Source {
        name: step.id.to_string(),
        latency: Duration::from_millis(step.params.unwrap_or_default()["ms"].as_u64().unwrap_or(0)),
        needs: step.depends_on.iter().map(ToString::to_string).collect(),
    });
    let sources: Arc<[Source]> = sources.collect();
    let title = format!(
        "Simulation: a 12-step report, first token after {FIRST_TOKEN:?}, {TOKENS_PER_SECOND} tokens a second"
    );
    heading(&title, &["Way of working", "Time, s", "Model calls", "Prompt tokens", "Output tokens"]);
    let runtime = tokio::runtime::Runtime::new()?;
    for (label, habit, early_reads) in [
        ("ReAct, one call a turn", Habit::OneCall, false),
        ("ReAct, parallel calls", Habit::AllReadyCalls, false),
        ("`plan`", Habit::WholePlan, false),
        ("`plan`, streamed", Habit::WholePlan, true),
    ] {
        let report = runtime.block_on(async {
            let model =
                ModelConfig::new("openai:simulated").base_url(server::start(habit, sources.clone()).await?);
            let strategy = if habit == Habit::WholePlan { Strategy::Plan } else { Strategy::React };
            let agent = Agent::builder().model(model).tools(sources.iter().map(tool)).strategy(strategy);
            let agent = agent.early_reads(early_reads).store(lab.fresh_store()?).build()?;
            anyhow::Ok(agent.run("Write an account report on our customer Acme.").await?)
        })?;
        ensure!(
            report.status == RunStatus::Completed && report.progress.completed == sources.len(),
            "{:?}",
            report.reason
        );
        let (seconds, usage) = (report.elapsed_ms / 1000.0, report.usage);
        println!(
            "| {label} | {seconds:.1} | {} | {} | {} |",
            usage.model_calls, usage.input_tokens, usage.output_tokens
        );
    }
    Ok(())
}

fn tool(source: &Source) -> Tool {
    let object = |fields: Vec<String>| {
        let properties: Value =
            fields.iter().map(|field| (field.clone(), json!({"type": "string"}))).collect();
        json!({"type": "object", "properties": properties, "required": fields})
    };
    let spec = ToolSpec::new(&source.name, format!("Gives a customer's {}.", source.name.replace('_', " ")))
        .with_effect(Effect::Read)
        .with_input(object(
            source
                .params(|_| String::new())
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, _)| name.clone())
                .collect(),
        ))
        .with_output(object(vec!["id".into(), "text".into()]));
    let (latency, result) =
        (source.latency, json!({"id": record_id(&source.name), "text": "fact ".repeat(RESULT_BYTES / 5)}));
    Tool::new(spec, move |_, _| {
        let result = result.clone();
        async move {
            tokio::time::sleep(latency).await;
            Ok(result)
        }
    })
}

fn record_id(source: &str) -> String {
    format!("{source}-1042")
}

impl Source {
    /// Results are passed on by a short id, so that ReAct need not write any of them out again.
    fn params(&self, id_of: impl Fn(&str) -> String) -> Value {
        if self.needs.is_empty() {
            return json!({"customer": "Acme"});
        }
        self.needs.iter().map(|need| (format!("{need}_id"), id_of(need))).collect()
    }
}
