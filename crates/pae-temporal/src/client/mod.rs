//! Starting runs on a cluster, following them and answering them. None of it needs tools or keys.

mod retry;
mod runs;

use std::time::{Duration, UNIX_EPOCH};

use pae_core::{
    Answer, JournalError, Report, RequestId, RunId, RunStatus, Scope,
    run::{AnswerRefusal, Settings},
};
use pae_exec::Job;
use temporalio_client::{
    Connection, ConnectionOptions, WorkflowExecutionStatus, WorkflowHandle, WorkflowIdReusePolicy,
    WorkflowStartOptions,
    errors::{
        WorkflowGetResultError, WorkflowInteractionError, WorkflowQueryError, WorkflowStartError,
        WorkflowUpdateError,
    },
    tonic::{Code, Status},
};
use temporalio_common::{MemoValues, QueryDefinition, envconfig::load_client_config_profile};
use tokio::time::{sleep, timeout};

use crate::{
    Config, Error, truncate,
    wire::{ClientCommand, GOAL_MEMO, LARGEST_PAYLOAD, PAUSED_MEMO, Refusal, Submission, size, too_large},
    workflow::RunWorkflow,
};

const LONGEST_CONNECT: Duration = Duration::from_secs(20);
/// A worker may have to replay a run before it can reply.
const LONGEST_REPLY: Duration = Duration::from_secs(90);
const FIRST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(1);
const LONGEST_LISTED_GOAL: usize = 1000;
const LARGEST_ANSWER: usize = 256 << 10;

type Definition = <RunWorkflow as temporalio_common::HasWorkflowDefinition>::Run;

/// A connection to a cluster, in one scope. Cloning is cheap.
#[derive(Clone)]
pub struct Client {
    pub(crate) temporal: temporalio_client::Client,
    pub(crate) config: Config,
    scope: Scope,
}

/// What Temporal knows of a run without asking a worker.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WorkflowState {
    Running,
    Paused,
    /// Its workflow fails only to refuse the job, before anything has run.
    Refused,
    Closed,
}

impl WorkflowState {
    fn new(status: WorkflowExecutionStatus, paused_memo: Option<bool>) -> Self {
        match status {
            WorkflowExecutionStatus::Running if paused_memo == Some(true) => Self::Paused,
            WorkflowExecutionStatus::Running => Self::Running,
            WorkflowExecutionStatus::Failed => Self::Refused,
            _ => Self::Closed,
        }
    }
}

impl Client {
    /// Connects to `address`, such as `127.0.0.1:7233`; if that is empty, to `TEMPORAL_ADDRESS`. The namespace, TLS
    /// and API key come from Temporal's usual `TEMPORAL_*` variables and its `temporal.toml`.
    pub async fn connect(address: &str, config: Config) -> Result<Self, Error> {
        config.check()?;
        let unusable = |error| Error::Config(format!("Temporal's client settings cannot be used: {error}"));
        let mut profile = load_client_config_profile(Default::default(), None).map_err(unusable)?;
        if !address.is_empty() {
            profile.address = Some(address.to_owned());
        }
        let namespace = profile.namespace.clone().unwrap_or_else(|| "default".into());
        let options = ConnectionOptions::try_from(profile).map_err(unusable)?;
        let (host, port) = (options.target.host_str(), options.target.port_or_known_default());
        let doing =
            format!("cannot reach Temporal at {}:{}", host.unwrap_or_default(), port.unwrap_or_default());
        let connection = timeout(LONGEST_CONNECT, Connection::connect(options))
            .await
            .map_err(|error| Error::temporal(&doing, &error))?
            .map_err(|error| Error::temporal(&doing, &error))?;
        let options = temporalio_client::ClientOptions::new(namespace).build();
        let temporal = temporalio_client::Client::new(connection, options)
            .map_err(|error| Error::temporal(&doing, &error))?;
        Ok(Self { temporal, config, scope: Scope::default() })
    }

    /// The same client for one tenant: it starts runs in `scope`, and sees no others.
    #[must_use]
    pub fn scoped(&self, scope: impl Into<Scope>) -> Self {
        Self { scope: scope.into(), ..self.clone() }
    }

    /// [Starts](Self::start) a run and [follows](Self::follow) it. The run goes on if the future is dropped.
    pub async fn run(&self, job: impl Into<Job>) -> Result<Report, Error> {
        self.follow(self.start(job).await?).await
    }

    /// Hands a goal or a plan to the cluster, and names its run. It does not wait for a worker, so a job that the
    /// workers refuse, such as an unsound plan, is an error of [`follow`](Self::follow) and leaves its id free.
    ///
    /// Every run stays alive while it waits for a person, whether or not the job is `attended`.
    pub async fn start(&self, job: impl Into<Job>) -> Result<RunId, Error> {
        let mut job = job.into();
        let (change, earlier) = (job.take_change(), job.earlier_run().cloned());
        let mut launch = job.change(change.clone()).into_launch(Settings::default())?;
        launch.scope = self.scope.clone();
        if let Some(earlier) = earlier {
            launch.after = Some(self.handover(&earlier).await?);
        }
        let id = launch.id.clone();
        let submission = Submission { launch, change: Some(change), retry: None };
        refuse_above(LARGEST_PAYLOAD, size(&submission), "the job, with its plan and inputs,")?;
        // Temporal alone would also hand out the id of a terminated run, whose writes may have happened.
        if self.workflow_state(&id).await?.is_some_and(|state| state != WorkflowState::Refused) {
            return Err(Error::Refused(JournalError::Exists(id).into()));
        }
        self.submit(submission, WorkflowIdReusePolicy::AllowDuplicateFailedOnly).await.map(|()| id)
    }

    async fn submit(&self, submission: Submission, reuse: WorkflowIdReusePolicy) -> Result<(), Error> {
        let (launch, mut memo) = (&submission.launch, MemoValues::new());
        if let Some(mut goal) = launch.goal.clone().or_else(|| launch.plan.as_ref()?.goal.clone()) {
            truncate::clip(&mut goal, LONGEST_LISTED_GOAL);
            memo.insert(GOAL_MEMO, goal);
        }
        let id = launch.id.clone();
        let options = WorkflowStartOptions::new(&self.config.task_queue, self.workflow_id(&id))
            .id_reuse_policy(reuse)
            .memo(memo)
            .task_timeout(Duration::from_secs(self.config.workflow_task_seconds))
            .build();
        match self.temporal.start_workflow(RunWorkflow::run, submission, options).await {
            Ok(_) => Ok(()),
            Err(WorkflowStartError::AlreadyStarted { .. }) => {
                Err(Error::Refused(JournalError::Exists(id).into()))
            }
            Err(error) => Err(Error::temporal("the run could not be started", &error)),
        }
    }

    /// Waits until a run has ended, is cancelled, or can only wait for a person.
    pub async fn follow(&self, run: impl Into<RunId>) -> Result<Report, Error> {
        let run = run.into();
        tokio::select! {
            biased;
            report = self.finish(&run) => report,
            report = self.until_paused(&run) => report,
        }
    }

    /// Waits until a run has ended, however long people take to answer or resume it.
    pub async fn finish(&self, run: impl Into<RunId>) -> Result<Report, Error> {
        let run = run.into();
        match self.handle(&run).get_result(Default::default()).await {
            Ok(report) => Ok(report),
            Err(WorkflowGetResultError::NotFound(status)) => Err(not_found(&run, &status)),
            Err(WorkflowGetResultError::Failed(error)) => Err(refusal(&run, &error.failure().message)),
            Err(error) if error.is_workflow_outcome() => Err(Error::Ended { run, cause: error.to_string() }),
            Err(error) => Err(Error::temporal("the run could not be followed", &error)),
        }
    }

    /// A run as it stands. Unless it has ended, this needs a worker.
    pub async fn report(&self, run: impl Into<RunId>) -> Result<Report, Error> {
        let run = run.into();
        match self.query(&run, || RunWorkflow::report).await? {
            Some(report) => Ok(report),
            None => self.finish(&run).await,
        }
    }

    /// Gives the one answer to a request. The run carries on at once, unless it is cancelled.
    pub async fn answer(
        &self,
        run: impl Into<RunId>,
        request: impl Into<RequestId>,
        answer: Answer,
    ) -> Result<(), Error> {
        let (run, request) = (run.into(), request.into());
        let answer = answer.at(UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64);
        refuse_above(LARGEST_ANSWER, size(&answer), "the answer")?;
        let was_open = self.command(&run, ClientCommand::Answer { request: request.clone(), answer }).await?;
        if was_open {
            Ok(())
        } else {
            Err(Refusal::Answer(AnswerRefusal::UnknownRequest(request)).into_error(&run))
        }
    }

    /// Has a run give up its calls; [`follow`](Self::follow) tells when it has. It can be resumed.
    pub async fn cancel(&self, run: impl Into<RunId>) -> Result<(), Error> {
        self.command(&run.into(), ClientCommand::Cancel).await.map(drop)
    }

    /// Sets a cancelled run going again, and [follows](Self::follow) any run.
    pub async fn resume(&self, run: impl Into<RunId>) -> Result<Report, Error> {
        self.resume_with(run, |_| {}).await
    }

    /// Like [`resume`](Self::resume), and changes the settings of a run that is waiting or cancelled.
    pub async fn resume_with(
        &self,
        run: impl Into<RunId>,
        change: impl FnOnce(&mut Settings),
    ) -> Result<Report, Error> {
        let run = run.into();
        if let Some(mut settings) = self.query(&run, || RunWorkflow::settings).await? {
            change(&mut settings);
            self.command(&run, ClientCommand::Resume { settings }).await?;
        }
        self.follow(run).await
    }

    /// A run's history as JSON, for [`replay`](crate::replay). It holds every parameter and result.
    pub async fn history(&self, run: impl Into<RunId>) -> Result<Vec<u8>, Error> {
        let history = self.handle(&run.into()).fetch_history(Default::default());
        history.to_json().await.map_err(|error| Error::temporal("the history could not be read", &error))
    }

    /// `pae/ID`, or `pae/SCOPE/ID`.
    fn workflow_id(&self, run: &RunId) -> String {
        let parts = ["pae", self.scope.as_str(), run.as_str()].into_iter().filter(|part| !part.is_empty());
        parts.map(|part| part.replace('%', "%25").replace('/', "%2F")).collect::<Vec<_>>().join("/")
    }

    fn handle(&self, run: &RunId) -> WorkflowHandle<temporalio_client::Client, RunWorkflow> {
        self.temporal.get_workflow_handle(self.workflow_id(run))
    }

    async fn workflow_state(&self, run: &RunId) -> Result<Option<WorkflowState>, Error> {
        let description = match self.handle(run).describe(Default::default()).await {
            Ok(description) => description,
            Err(WorkflowInteractionError::NotFound(_)) => return Ok(None),
            Err(error) => return Err(Error::temporal("the run could not be looked up", &error)),
        };
        Ok(Some(WorkflowState::new(description.status(), description.memo().get(PAUSED_MEMO).ok().flatten())))
    }

    /// Polls the server, not a worker, so that following a run costs the run nothing.
    async fn until_paused(&self, run: &RunId) -> Result<Report, Error> {
        let mut pause = FIRST_POLL;
        loop {
            if self.workflow_state(run).await? == Some(WorkflowState::Paused) {
                let report = self.report(run).await?;
                // Someone may have answered in between.
                if matches!(report.status, RunStatus::Waiting | RunStatus::Cancelled) {
                    return Ok(report);
                }
            }
            sleep(pause).await;
            pause = LONGEST_POLL.min(pause.mul_f64(1.5));
        }
    }

    /// Asks a living run, once a worker has accepted it. `None` if its workflow is closed or unknown.
    async fn query<Q, T>(&self, run: &RunId, query: impl Fn() -> Q) -> Result<Option<T>, Error>
    where
        Q: QueryDefinition<Workflow = Definition, Input = (), Output = Option<T>> + Send,
    {
        let asking = async {
            while matches!(
                self.workflow_state(run).await?,
                Some(WorkflowState::Running | WorkflowState::Paused)
            ) {
                match reply(run, self.handle(run).query(query(), (), Default::default())).await? {
                    Some(reply) => return Ok(Some(reply)),
                    None => sleep(FIRST_POLL).await,
                }
            }
            Ok(None)
        };
        timeout(LONGEST_REPLY, asking).await.map_err(|_| Error::NoWorker(run.clone()))?
    }

    /// False if the run's workflow is closed.
    async fn command(&self, run: &RunId, command: ClientCommand) -> Result<bool, Error> {
        let handle = self.handle(run);
        let update = handle.execute_update(RunWorkflow::command, command, Default::default());
        let error = match timeout(LONGEST_REPLY, update).await.map_err(|_| Error::NoWorker(run.clone()))? {
            Ok(None) => return Ok(true),
            Ok(Some(refusal)) => refusal.into_error(run),
            Err(WorkflowUpdateError::Failed(failure)) => refusal(run, &failure.message),
            Err(WorkflowUpdateError::NotFound(status)) => {
                return self.workflow_state(run).await?.map(|_| false).ok_or_else(|| not_found(run, &status));
            }
            Err(WorkflowUpdateError::Rpc(status)) if no_worker_replied(&status) => {
                Error::NoWorker(run.clone())
            }
            Err(error) => Error::temporal("the run could not be updated", &error),
        };
        Err(error)
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client")
            .field("config", &self.config)
            .field("scope", &self.scope)
            .finish_non_exhaustive()
    }
}

/// Waits for a worker's reply to a query.
async fn reply<T>(
    run: &RunId,
    query: impl Future<Output = Result<T, WorkflowQueryError>>,
) -> Result<T, Error> {
    let no_worker = || Error::NoWorker(run.clone());
    timeout(LONGEST_REPLY, query).await.map_err(|_| no_worker())?.map_err(|error| match error {
        WorkflowQueryError::NotFound(status) => not_found(run, &status),
        WorkflowQueryError::Rpc(status) if no_worker_replied(&status) => no_worker(),
        error => Error::temporal("the run could not be queried", &error),
    })
}

fn refuse_above(limit: usize, bytes: usize, what: &str) -> Result<(), pae_exec::Error> {
    if bytes > limit {
        return Err(pae_exec::Error::Unsupported(format!("{what} takes {}", too_large(bytes, limit))));
    }
    Ok(())
}

fn refusal(run: &RunId, message: &str) -> Error {
    serde_json::from_str::<Refusal>(message)
        .map_or_else(|_| Error::Temporal(message.to_owned()), |refusal| refusal.into_error(run))
}

/// Temporal uses one code for a missing workflow and a missing namespace.
fn not_found(run: &RunId, status: &Status) -> Error {
    if status.message().starts_with("Namespace") {
        return Error::temporal("check TEMPORAL_NAMESPACE", status);
    }
    Error::Refused(JournalError::Unknown(run.clone()).into())
}

fn no_worker_replied(status: &Status) -> bool {
    matches!(status.code(), Code::DeadlineExceeded | Code::Cancelled)
        || status.message().contains("no poller")
}
