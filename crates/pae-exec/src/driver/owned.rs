//! Becoming the owner of a run: creating it, or claiming it from the journal.

use std::{sync::Arc, time::SystemTime};

use pae_core::{
    Context, RunKey, RunLog, RunStatus,
    run::{Environment, History, Launch, Rerun, Run, Settings},
};
use tokio::time::Instant;

use crate::{Error, Resume, shared::Shared};

/// A run that this process owns.
pub(crate) struct Owned {
    pub(super) shared: Arc<Shared>,
    /// Names the run, and holds the caller's data.
    pub(super) context: Context,
    pub(crate) key: RunKey,
    pub(super) settings: Settings,
    pub(super) run: Run,
    /// `None` for a run that only plans, and is not kept.
    pub(super) log: Option<Box<dyn RunLog>>,
    pub(super) began: Instant,
}

impl Owned {
    /// A new run that is not journaled.
    pub(crate) fn unstored(
        shared: Arc<Shared>,
        data: &Context,
        launch: Launch,
        events: bool,
    ) -> Result<Self, Error> {
        shared.services.supports(&launch)?;
        let key = RunKey { scope: launch.scope.clone(), id: launch.id.clone() };
        let (settings, began) = (launch.settings.clone(), Instant::now());
        let run = Run::start(launch, environment(&shared, events))?;
        let context = data.clone().with_run(key.scope.clone(), key.id.clone());
        Ok(Self { shared, context, key, settings, run, log: None, began })
    }

    pub(crate) async fn create(
        shared: Arc<Shared>,
        data: &Context,
        launch: Launch,
        events: bool,
    ) -> Result<Self, Error> {
        let goal = launch.goal.clone().or_else(|| launch.plan.as_ref()?.goal.clone());
        let mut owned = Self::unstored(shared, data, launch, events)?;
        let records = owned.run.take_batch().records;
        owned.log = Some(owned.shared.journal.create(&owned.key, goal.as_deref(), records).await?);
        Ok(owned)
    }

    pub(crate) async fn claim(
        shared: Arc<Shared>,
        data: &Context,
        key: RunKey,
        mut resume: Resume,
        events: bool,
    ) -> Result<Self, Error> {
        let (mut log, records) = shared.journal.claim(&key).await?;
        let reopened = async {
            let history = History::replay(&records)?;
            if history.status() == RunStatus::Cancelled && !resume.restarts_cancelled() {
                return Err(Error::Unsupported(format!("run `{}` is cancelled", key.id)));
            }
            let rerun = resume.take_rerun();
            let settings = resume.apply(history.settings().clone());
            settings
                .check(history.settings(), &shared.services.environment().tools)
                .map_err(Error::Unsupported)?;
            let restarts = rerun.is_some() || history.status() == RunStatus::Cancelled;
            let env = environment(&shared, events);
            let mut run = match rerun {
                Some(rerun) => retry(history, settings.clone(), rerun, env, &key)?,
                None => {
                    let answers = shared.journal.answers(&key).await?;
                    Run::resume(history, settings.clone(), answers, env).map_err(Error::Stale)?
                }
            };
            if restarts {
                // Whoever is given the handle must not find the run still ended or cancelled.
                log.append(run.take_batch().records, run.status())?;
                log.sync().await?;
            }
            Ok((run, settings))
        };
        match reopened.await {
            Ok((run, settings)) => {
                let context = data.clone().with_run(key.scope.clone(), key.id.clone());
                Ok(Self { shared, context, key, settings, run, log: Some(log), began: Instant::now() })
            }
            Err(refusal) => {
                log.close().await?;
                Err(refusal)
            }
        }
    }
}

fn retry(
    history: History,
    settings: Settings,
    rerun: Rerun,
    env: Environment,
    key: &RunKey,
) -> Result<Run, Error> {
    rerun.check(history.status()).map_err(|reason| Error::NotRetryable { run: key.id.clone(), reason })?;
    let refusal = if rerun.from.is_some() || rerun.plan.is_some() { Error::Invalid } else { Error::Stale };
    Run::retry(history, settings, rerun, env).map_err(refusal)
}

fn environment(shared: &Shared, events: bool) -> Environment {
    let mut env = shared.services.environment().clone();
    (env.events, env.clock_origin) = (events, Some(SystemTime::now()));
    env
}
