//! A worker: one engine, serving one task queue.

use std::time::Duration;

use pae_exec::Engine;
use temporalio_client::WorkflowHistory;
use temporalio_sdk::{
    Runtime, WorkerOptions,
    workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions},
};
use tokio::sync::oneshot;

use crate::{
    Client, Error,
    activities::{Activities, HEARTBEAT},
    wire::{LARGEST_PAYLOAD, size, too_large},
    workflow::RunWorkflow,
};

/// How long the calls under way may take to end at a shutdown. Orchestrators commonly kill after 30 seconds.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(25);
/// How long a run waits for the worker that has it in memory, before another replays it.
const STICKINESS: Duration = Duration::from_secs(5);
/// As for a main thread: plans are checked here.
const STACK_BYTES: usize = 8 << 20;

/// Serves runs and calls from a task queue, with an engine's tools, models, planners and limits.
///
/// The engine's journal, scope and memory are not used. Values given with [`Engine::with_data`] reach every call.
#[derive(Debug)]
pub struct Worker {
    client: Client,
    engine: Engine,
}

impl Worker {
    /// A worker for the task queue of the client's [`Config`](crate::Config).
    pub fn new(client: &Client, engine: Engine) -> Result<Self, Error> {
        if let Some(tool) = client.config.routes.keys().find(|tool| engine.tools().get(tool).is_none()) {
            return Err(Error::Config(format!(
                "`temporal.routes` names `{tool}`, but there is no such tool"
            )));
        }
        let (bytes, limit) = (size(engine.tools()), LARGEST_PAYLOAD / 2);
        if bytes > limit {
            return Err(Error::Config(format!("the specs of the tools take {}", too_large(bytes, limit))));
        }
        Ok(Self { client: client.clone(), engine })
    }

    /// Serves until `shutdown` completes, then gives the calls under way 25 seconds to end. Dropping the future
    /// starts the same shutdown. Await it before the runtime ends: the worker cannot shut down without one.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let (keep_going, stopped) = oneshot::channel::<()>();
        let mut serving = std::pin::pin!(on_own_thread(move || self.serve(stopped)));
        tokio::select! {
            outcome = &mut serving => return outcome,
            () = shutdown => drop(keep_going),
        }
        serving.await
    }

    async fn serve(self, stopped: oneshot::Receiver<()>) -> Result<(), Error> {
        fn failed(error: impl std::error::Error + 'static) -> Error {
            Error::temporal("the worker failed", &error)
        }

        let runtime = Runtime::from_current_tokio(Default::default()).map_err(failed)?;
        let options = WorkerOptions::new(&self.client.config.task_queue)
            .register_activities(Activities { engine: self.engine, config: self.client.config.clone() })
            .register_workflow::<RunWorkflow>()
            .map_err(failed)?
            .max_heartbeat_throttle_interval(HEARTBEAT)
            .sticky_queue_schedule_to_start_timeout(STICKINESS)
            .graceful_shutdown_period(SHUTDOWN_GRACE)
            .build();
        let mut worker =
            temporalio_sdk::Worker::new(&runtime, self.client.temporal, options).map_err(failed)?;
        let shut_down = worker.shutdown_handle();
        let mut serving = std::pin::pin!(worker.run());
        tokio::select! {
            outcome = &mut serving => return outcome.map_err(failed),
            _ = stopped => shut_down(),
        }
        serving.await.map_err(failed)
    }
}

/// Checks that this release decides as a recorded run did, and so could take it over. It needs no server and calls
/// no tool. `history` is a [`Client::history`].
pub async fn replay(history: &[u8]) -> Result<(), Error> {
    fn failed(error: impl std::error::Error + 'static) -> Error {
        Error::temporal("the history does not replay", &error)
    }

    let history = history.to_vec();
    on_own_thread(move || async move {
        let options = WorkflowReplayerOptions::new().register_workflow::<RunWorkflow>().map_err(failed)?;
        let history = WorkflowHistory::from_json(&history).map_err(failed)?;
        WorkflowReplayer::new(options.build()).map_err(failed)?.replay_workflow(history).await.map_err(failed)
    })
    .await
}

/// The SDK's futures are not `Send`, and a long replay should not hold up the caller's tasks. It is not a blocking
/// task, which a runtime would wait for as it shuts down, while the worker waits for that runtime.
async fn on_own_thread<F>(work: impl FnOnce() -> F + Send + 'static) -> Result<(), Error>
where
    F: Future<Output = Result<(), Error>>,
{
    let runtime = tokio::runtime::Handle::current();
    let (done, outcome) = oneshot::channel();
    let thread = std::thread::Builder::new().name("pae-temporal".into()).stack_size(STACK_BYTES);
    thread
        .spawn(move || done.send(runtime.block_on(work())))
        .map_err(|error| Error::temporal("cannot start a thread", &error))?;
    outcome.await.map_err(|_| Error::Temporal("the worker panicked".into()))?
}
