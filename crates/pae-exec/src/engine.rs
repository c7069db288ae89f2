//! The engine: starting and resuming runs.

use std::{any::Any, sync::Arc};

use pae_core::{
    Catalog, CheckOptions, Context, Journal, Plan, PlanDraft, Problems, Report, RunId, RunKey, RunStatus,
    Scope,
    run::{Environment, History, Run},
    schema_of,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::{sync::watch, time::Instant};

use crate::{
    EngineBuilder, Error, Job, Resume, RunHandle, Services,
    driver::{Mode, Owned},
};

/// Runs goals and plans. Cloning is cheap, and clones share their tools, rate limits and journal.
#[derive(Clone)]
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
    pub(crate) scope: Scope,
    /// Holds the caller's data.
    pub(crate) context: Context,
}

pub(crate) struct Shared {
    pub(crate) services: Services,
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) memory: bool,
    pub(crate) early_reads: bool,
    /// Tells the runs of this process that an answer was stored, so that they need not wait for their next poll.
    pub(crate) answered: watch::Sender<()>,
}

/// A report with its answer as a Rust value.
#[derive(Debug)]
#[non_exhaustive]
pub struct TypedReport<T> {
    /// `None` if the run has no answer; its report says why.
    pub answer: Option<T>,
    /// The run.
    pub report: Report,
}

impl Engine {
    /// Starts on a new engine.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    pub(crate) fn new(
        services: Services,
        journal: Arc<dyn Journal>,
        memory: bool,
        early_reads: bool,
    ) -> Self {
        let shared = Shared { services, journal, memory, early_reads, answered: watch::Sender::new(()) };
        Self { shared: Arc::new(shared), scope: Scope::default(), context: Context::default() }
    }

    /// The same engine for one tenant: it starts runs in `scope`, and sees no others.
    #[must_use]
    pub fn scoped(&self, scope: impl Into<Scope>) -> Self {
        Self { scope: scope.into(), ..self.clone() }
    }

    /// The same engine, whose tools find `value` in [`Context::data`]. It is not journaled: give it again to resume.
    #[must_use]
    pub fn with_data(&self, value: impl Any + Send + Sync) -> Self {
        Self { context: self.context.clone().with_data(Arc::new(value)), ..self.clone() }
    }

    /// The tools and step kinds that plans may name.
    pub fn tools(&self) -> &Catalog {
        &self.services().environment().tools
    }

    /// What another driver needs of this engine.
    pub fn services(&self) -> &Services {
        &self.shared.services
    }

    /// The context that the calls of run `id` start from, with this engine's scope and data. For other drivers.
    pub fn context(&self, id: &RunId) -> Context {
        self.context.clone().with_run(self.scope.clone(), id.clone())
    }

    /// Checks a plan against the tools, and runs nothing.
    pub fn check(&self, draft: PlanDraft) -> Result<Plan, Problems> {
        let options = CheckOptions::default().plain_steps(self.services().environment().plain_steps);
        draft.check_with(self.tools(), &options)
    }

    /// Has a plan written and checked, to edit, keep and run later. Nothing runs, and nothing is journaled.
    pub async fn plan(&self, goal: impl Into<Job>) -> Result<Plan, Error> {
        // A run under review stops with its first plan.
        let mut launch = self.services().launch(goal.into().settings(|settings| settings.review = true))?;
        (launch.settings.evaluate, launch.scope) = (false, self.scope.clone());
        self.services().supports(&launch)?;
        let (id, settings) = (launch.id.clone(), launch.settings.clone());
        let run = Run::start(launch, self.environment(false))?;
        let owned = Owned { id, settings, run, log: None, began: Instant::now() };
        let report = RunHandle::spawn(self, owned, Mode::default()).finish_or_cancel().await?;
        match report.plan().filter(|_| report.status == RunStatus::Waiting) {
            Some(draft) => Ok(self.check(draft)?),
            None => Err(Error::NoPlan(
                report.reason.unwrap_or_else(|| "the planner answered without a plan".into()),
            )),
        }
    }

    /// Runs a goal or a plan until it ends, or can only wait for a person.
    ///
    /// Every run that starts gives `Ok`, whatever its [status](Report::status), unless its journal fails.
    /// Dropping the future cancels the run.
    pub async fn run(&self, job: impl Into<Job>) -> Result<Report, Error> {
        self.begin(job.into(), false).await?.finish_or_cancel().await
    }

    /// Like [`run`](Self::run), and asks for an answer of type `T`.
    pub async fn run_as<T: DeserializeOwned + JsonSchema>(
        &self,
        job: impl Into<Job>,
    ) -> Result<TypedReport<T>, Error> {
        let mut report = self.run(job.into().answer_schema(schema_of::<T>())).await?;
        let answer = T::deserialize(&*report.answer);
        if let (Err(error), false) = (&answer, report.answer.is_null()) {
            report.warnings.push(format!("the answer is not of the type asked for: {error}"));
        }
        Ok(TypedReport { answer: answer.ok(), report })
    }

    /// Starts a run, and gives a handle that streams its events. The run goes on if the handle is dropped.
    pub async fn start(&self, job: impl Into<Job>) -> Result<RunHandle, Error> {
        self.begin(job.into(), true).await
    }

    /// Carries on with a run that was waiting, cancelled or killed. A run that is over just gives its report.
    pub async fn resume(&self, run: impl Into<Resume>) -> Result<Report, Error> {
        self.take_up(run.into(), false).await?.finish_or_cancel().await
    }

    /// Like [`resume`](Self::resume), and gives a handle as [`start`](Self::start) does.
    pub async fn start_resume(&self, run: impl Into<Resume>) -> Result<RunHandle, Error> {
        self.take_up(run.into(), true).await
    }

    async fn begin(&self, job: Job, events: bool) -> Result<RunHandle, Error> {
        let (began, attended) = (Instant::now(), job.options.attended);
        let mut launch = self.services().launch(job)?;
        launch.scope = self.scope.clone();
        self.services().supports(&launch)?;
        let (id, settings) = (launch.id.clone(), launch.settings.clone());
        let goal = launch.goal.clone().or_else(|| launch.plan.as_ref()?.goal.clone());
        let mut run = Run::start(launch, self.environment(events))?;
        let log =
            self.shared.journal.create(&self.key(&id), goal.as_deref(), run.take_batch().records).await?;
        Ok(RunHandle::spawn(
            self,
            Owned { id, settings, run, log: Some(log), began },
            Mode { attended, events },
        ))
    }

    async fn take_up(&self, mut resume: Resume, events: bool) -> Result<RunHandle, Error> {
        let mode = Mode { attended: resume.options.attended, events };
        Ok(RunHandle::spawn(self, self.claim(&mut resume, events).await?, mode))
    }

    pub(crate) async fn claim(&self, resume: &mut Resume, events: bool) -> Result<Owned, Error> {
        let (journal, key) = (&self.shared.journal, self.key(&resume.id));
        let (log, records) = journal.claim(&key).await?;
        let reopened = async {
            let history = History::replay(&records)?;
            let settings = resume.options.adjust(history.settings().clone());
            self.services().check_settings(&settings, history.settings())?;
            let answers = journal.answers(&key).await?;
            let run = Run::resume(history, settings.clone(), answers, self.environment(events));
            Ok::<_, Error>((run.map_err(Error::Stale)?, settings))
        };
        match reopened.await {
            Ok((run, settings)) => {
                Ok(Owned { id: key.id, settings, run, log: Some(log), began: Instant::now() })
            }
            Err(refusal) => {
                log.close().await?;
                Err(refusal)
            }
        }
    }

    fn environment(&self, events: bool) -> Environment {
        let mut env = self.services().environment().clone();
        env.events = events;
        env
    }

    pub(crate) fn key(&self, id: &RunId) -> RunKey {
        RunKey { scope: self.scope.clone(), id: id.clone() }
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("scope", &self.scope).finish_non_exhaustive()
    }
}
