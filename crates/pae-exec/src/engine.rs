//! The engine: starting and resuming runs.

use std::{any::Any, sync::Arc};

use pae_core::{
    Catalog, Context, Plan, PlanDraft, Problems, Report, RunId, RunKey, RunStatus, Scope, run::Launch,
    schema_of,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{
    EngineBuilder, Error, Job, Resume, Retry, RunHandle, Services,
    driver::{Mode, Owned},
    shared::Shared,
};

/// Runs goals and plans. Cloning is cheap, and clones share their tools, rate limits and journal.
#[derive(Clone)]
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
    pub(crate) scope: Scope,
    /// Holds the instructions and the caller's data.
    pub(crate) context: Context,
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

    pub(crate) fn new(shared: Shared, context: Context) -> Self {
        Self { shared: Arc::new(shared), scope: Scope::default(), context }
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
        self.services().check(draft)
    }

    /// Has a plan written and checked, to edit, keep and run later. Nothing runs, and nothing is journaled.
    pub async fn plan(&self, goal: impl Into<Job>) -> Result<Plan, Error> {
        // A run under review stops with its first plan.
        let job = goal.into().settings(|settings| (settings.review, settings.evaluate) = (true, false));
        let owned = Owned::unstored(self.shared.clone(), &self.context, self.launch(job).await?, false)?;
        let report = RunHandle::spawn(owned, Mode::default()).finish_or_cancel().await?;
        match report.plan().filter(|_| report.status == RunStatus::Waiting) {
            Some(mut draft) => {
                draft.continues = report.revisions.iter().any(|revision| revision.plan.continues);
                Ok(self.check(draft)?)
            }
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
        self.create(job.into(), false).await?.finish_or_cancel().await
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
        self.create(job.into(), true).await
    }

    /// Carries on with a run that was waiting, cancelled or killed. A run that is over just gives its report.
    pub async fn resume(&self, run: impl Into<Resume>) -> Result<Report, Error> {
        self.claim(run.into(), false).await?.finish_or_cancel().await
    }

    /// Like [`resume`](Self::resume), and gives a handle as [`start`](Self::start) does.
    pub async fn start_resume(&self, run: impl Into<Resume>) -> Result<RunHandle, Error> {
        self.claim(run.into(), true).await
    }

    /// Carries on with a run that has ended, until it ends again or can only wait for a person. See [`Retry`].
    ///
    /// For a handle with its events, use [`Runs::retry`](crate::Runs::retry).
    pub async fn retry(&self, run: impl Into<Retry>) -> Result<Report, Error> {
        let retry: Retry = run.into();
        self.resume(retry).await
    }

    async fn create(&self, job: Job, events: bool) -> Result<RunHandle, Error> {
        let mode = Mode { attended: job.is_attended(), events };
        let owned =
            Owned::create(self.shared.clone(), &self.context, self.launch(job).await?, events).await?;
        Ok(RunHandle::spawn(owned, mode))
    }

    async fn claim(&self, resume: Resume, events: bool) -> Result<RunHandle, Error> {
        let (mode, key) = (Mode { attended: resume.is_attended(), events }, self.key(resume.id()));
        Ok(RunHandle::spawn(
            Owned::claim(self.shared.clone(), &self.context, key, resume, events).await?,
            mode,
        ))
    }

    async fn launch(&self, job: Job) -> Result<Launch, Error> {
        let earlier = job.earlier_run().cloned();
        let mut launch = self.services().launch(job)?;
        launch.scope = self.scope.clone();
        if let Some(earlier) = earlier {
            let history = self.history(&earlier).await?;
            let answers = self.shared.journal.answers(&self.key(&earlier)).await?;
            launch.after = Some(history.into_handover(answers, pae_core::MAX_RESULT_BYTES));
        }
        Ok(launch)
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
