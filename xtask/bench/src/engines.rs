//! The Rust contestants. Each is timed from a parsed plan to its last result, on tokio's default runtime.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;
use dagrs::{Action, DefaultNode, EnvVar, Graph, InChannels, Node, NodeTable, OutChannels, Output};
use futures::{FutureExt, future::try_join_all};
use nix::sys::resource::{UsageWho, getrusage};
use pae::{Agent, Effect, PlanDraft, RunStatus, StepDraft, ToolOverride};

use crate::{
    lab::{Sample, median},
    postgres,
};

/// A trial this short is repeated in its process, and its median taken, since the first pays for a cold heap.
const SHORT: Duration = Duration::from_millis(100);
const REPEATS: usize = 15;

#[derive(clap::Args)]
pub(crate) struct Trial {
    plan: PathBuf,
    #[arg(long)]
    engine: Engine,
    #[arg(long)]
    sqlite: Option<PathBuf>,
    /// Keeps the runs in this schema of the Postgres at `PAE_POSTGRES`.
    #[arg(long)]
    schema: Option<String>,
    #[arg(long, default_value_t = 1)]
    runs: usize,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Engine {
    Pae,
    /// With `sleep` declared a `write`, so that every step is synced.
    PaeWrite,
    /// Once, however short, so that its memory and its store are those of one trial.
    PaeOnce,
    Dagrs,
    /// A task for each step, which awaits those it depends on: no checks, no limits, no report.
    Tokio,
    /// A synced SQLite commit of one small row for each step, and nothing else.
    Commits,
}

pub(crate) fn sample(trial: &Trial) -> Result<()> {
    let plan = PlanDraft::parse(&std::fs::read_to_string(&trial.plan)?)?;
    let mut builder = Agent::builder();
    if let Some(store) = &trial.sqlite {
        builder = builder.store(store);
    }
    if let Some(schema) = &trial.schema {
        builder = builder.store(postgres::store_url(schema)?);
    }
    if trial.engine == Engine::PaeWrite {
        let mut changes = ToolOverride::default();
        changes.effect = Some(Effect::Write);
        builder = builder.tool_override("sleep", changes).allow("sleep");
    }
    let (agent, runtime) = (builder.build()?, tokio::runtime::Runtime::new()?);
    if trial.schema.is_some() {
        // As for DBOS, connecting and creating the tables are not timed.
        runtime.block_on(agent.run(PlanDraft::new(plan.steps.first().cloned())))?;
    }
    let once = || -> Result<(f64, f64)> {
        let runs: Vec<_> =
            (0..trial.runs).map(|_| prepare(trial, &agent, plan.clone())).collect::<Result<_>>()?;
        let (began, cpu_before) = (Instant::now(), usage()?.0);
        for outcome in runtime.block_on(async { try_join_all(runs.into_iter().map(tokio::spawn)).await })? {
            outcome?;
        }
        Ok((began.elapsed().as_secs_f64(), usage()?.0 - cpu_before))
    };
    let mut times = vec![once()?];
    if times[0].0 < SHORT.as_secs_f64() && trial.engine != Engine::PaeOnce {
        times = (0..REPEATS).map(|_| once()).collect::<Result<_>>()?;
    }
    let (wall, cpu) = times.into_iter().unzip();
    let sample =
        Sample { run_s: median(wall), run_cpu_s: median(cpu), peak_rss_mb: usage()?.1, ..Sample::default() };
    println!("{}", serde_json::to_string(&sample)?);
    Ok(())
}

/// CPU seconds and peak megabytes so far.
pub(crate) fn usage() -> Result<(f64, f64)> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    let cpu = usage.user_time() + usage.system_time();
    let unit = if cfg!(target_os = "macos") { 1 << 20 } else { 1 << 10 };
    Ok((cpu.tv_sec() as f64 + cpu.tv_usec() as f64 / 1e6, usage.max_rss() as f64 / f64::from(unit)))
}

type Work = futures::future::BoxFuture<'static, Result<()>>;

/// What is done here is not timed. pae's time includes checking the plan and making the report; building the
/// graph is left out of dagrs's, as it is out of LangGraph's.
fn prepare(trial: &Trial, agent: &Agent, plan: PlanDraft) -> Result<Work> {
    let (agent, steps) = (agent.clone(), plan.steps.len());
    Ok(match trial.engine {
        Engine::Pae | Engine::PaeWrite | Engine::PaeOnce => async move {
            let report = agent.run(plan).await?;
            ensure!(
                report.status == RunStatus::Completed && report.progress.completed == steps,
                "{:?}",
                report.reason
            );
            Ok(())
        }
        .boxed(),
        Engine::Dagrs => {
            let mut graph = dagrs_graph(&plan)?;
            async move {
                graph.async_start().await.map_err(|error| anyhow!("{error:?}"))?;
                ensure!(graph.get_outputs().len() == steps, "dagrs lost results");
                Ok(())
            }
            .boxed()
        }
        Engine::Tokio => bare_tasks(plan).boxed(),
        Engine::Commits => {
            let store =
                rusqlite::Connection::open(trial.sqlite.clone().unwrap_or_default().with_extension("bare"))?;
            store.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE IF NOT EXISTS t (row)",
            )?;
            async move {
                let mut insert = store.prepare("INSERT INTO t VALUES (zeroblob(250))")?;
                (0..steps).try_for_each(|_| Ok(insert.execute([]).map(drop)?))
            }
            .boxed()
        }
    })
}

fn pause(step: &StepDraft) -> Duration {
    Duration::from_millis(step.params.as_ref().and_then(|params| params["ms"].as_u64()).unwrap_or(0))
}

async fn sleep(pause: Duration) {
    if !pause.is_zero() {
        tokio::time::sleep(pause).await;
    }
}

/// The plans of `make_plan.py` list each step after those it depends on.
async fn bare_tasks(plan: PlanDraft) -> Result<()> {
    let mut tasks = HashMap::<_, futures::future::Shared<_>>::new();
    for step in &plan.steps {
        let (needs, pause): (Vec<_>, _) =
            (step.depends_on.iter().map(|id| tasks[id].clone()).collect(), pause(step));
        let task = tokio::spawn(async move {
            for need in needs {
                need.await;
            }
            sleep(pause).await;
        });
        tasks.insert(&step.id, task.map(|ended| ended.is_ok()).boxed().shared());
    }
    for task in tasks.into_values() {
        ensure!(task.await, "a task failed");
    }
    Ok(())
}

struct Sleep(Duration);

#[pae::async_trait]
impl Action for Sleep {
    async fn run(&self, inputs: &mut InChannels, outputs: &mut OutChannels, _: Arc<EnvVar>) -> Output {
        // In dagrs, a node waits for others by receiving from them.
        inputs.map(drop).await;
        sleep(self.0).await;
        outputs.broadcast(dagrs::Content::new(())).await;
        Output::empty()
    }
}

fn dagrs_graph(plan: &PlanDraft) -> Result<Graph> {
    let (mut graph, mut table, mut ids) = (Graph::new(), NodeTable::new(), HashMap::new());
    for step in &plan.steps {
        let node = DefaultNode::with_action(step.id.to_string(), Sleep(pause(step)), &mut table);
        ids.insert(&step.id, node.id());
        graph.add_node(node).map_err(|error| anyhow!("{error:?}"))?;
        for need in &step.depends_on {
            graph.add_edge(ids[need], vec![ids[&step.id]]).map_err(|error| anyhow!("{error:?}"))?;
        }
    }
    Ok(graph)
}
