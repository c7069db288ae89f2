//! What a step costs on Temporal and on one machine. It needs a server at `TEMPORAL_ADDRESS`.
//!
//! The tool does nothing, and one worker shares this process with the client.

use std::time::Instant;

use futures::FutureExt;
use pae_core::{BoxError, Effect, PlanDraft, Report, RunStatus, Tool, ToolSpec};
use pae_exec::Engine;
use pae_temporal::{Client, Config, Worker};
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let nothing = ToolSpec::new("nothing", "Does nothing.").with_effect(Effect::Read);
    let engine = Engine::builder().tool(Tool::new(nothing, |_, _| async { Ok(Value::Null) })).build()?;
    let queue = format!("pae-bench-{}", std::process::id());
    let client = Client::connect("", Config::default().with_task_queue(queue)).await?;
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let worker = tokio::spawn(Worker::new(&client, engine.clone())?.run_until(stopped.map(drop)));
    client.run(chain(1)?).await?;

    println!("| Plan | Temporal, ms per step | History events per step | In process, ms per step |");
    for (name, steps, plan) in [("chain", 100_u32, chain(100)?), ("for_each", 5000, fan_out(5000)?)] {
        let (report, remote) = timed(client.run(plan.clone())).await?;
        let (_, local) = timed(engine.run(plan)).await?;
        let history: Value = serde_json::from_slice(&client.history(report.run_id).await?)?;
        let events = history["events"].as_array().map_or(0, Vec::len) as f64;
        let [remote, events, local] = [remote, events, local].map(|total| total / f64::from(steps));
        println!("| {name} of {steps} | {remote:.1} | {events:.1} | {local:.3} |");
    }
    drop(stop);
    Ok(worker.await??)
}

/// The report, and the milliseconds it took.
async fn timed<E: Into<BoxError>>(
    run: impl Future<Output = Result<Report, E>>,
) -> Result<(Report, f64), BoxError> {
    let began = Instant::now();
    let report = run.await.map_err(Into::into)?;
    assert_eq!(report.status, RunStatus::Completed, "{:?}", report.reason);
    Ok((report, began.elapsed().as_secs_f64() * 1000.0))
}

fn chain(length: u32) -> Result<PlanDraft, BoxError> {
    let step = |n: u32| json!({"id": n, "tool": "nothing", "depends_on": Vec::from_iter(n.checked_sub(1))});
    Ok(serde_json::from_value((0..length).map(step).collect())?)
}

fn fan_out(width: u32) -> Result<PlanDraft, BoxError> {
    Ok(serde_json::from_value(
        json!([{"id": "each", "tool": "nothing", "for_each": Vec::from_iter(0..width)}]),
    )?)
}
