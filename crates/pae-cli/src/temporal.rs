//! `pae worker`, and the commands that `--temporal` sends through a cluster. Only a worker has tools and models.

use pae::{Answer, Report, RunId, Settings, Strategy};
use pae_config::Config;
use pae_temporal::{Client, Error, Worker};

use crate::{
    args::{Common, ResumeArgs, RunArgs, WorkArgs, WorkerArgs},
    exit::{Exit, Failure, Outcome},
    output,
    plan_file::PlanFile,
    session::Session,
    setup::{Notes, Setup},
    signals::{Interrupt, Signals},
};

pub(crate) async fn worker(common: &Common, args: WorkerArgs) -> Outcome {
    let signals = Signals::listen();
    let mut config = Config::load(common.config.as_deref())?;
    config.temporal.task_queue = args.task_queue.unwrap_or(config.temporal.task_queue);
    let client = connect(common, &config).await?;
    let queue = config.temporal.task_queue.clone();
    let mut setup = Setup::new(common, config, &Notes::default().choose(&args.model)?);
    setup.memory = false;
    let agent = setup.build().await?;
    let worker = Worker::new(&client, (*agent).clone()).map_err(|error| setup.config.refuse(error))?;
    setup.prepare_models().await?;

    progress(common, format_args!("serving task queue `{queue}`"));
    let mut interrupt = signals.intercept();
    let shutdown = async {
        interrupt.wait().await;
        progress(common, "letting the calls under way end");
    };
    worker.run_until(shutdown).await.map_err(|error| Failure::new(Exit::Failed, error))?;
    Ok(Exit::Done)
}

pub(crate) async fn run(common: &Common, args: RunArgs) -> Outcome {
    let work = &args.work;
    refuse_local_flags(work)?;
    let config = Config::load(common.config.as_deref())?;
    let (file, draft) = args.plan.as_deref().map(PlanFile::read).transpose()?.unzip();
    let inputs = file.as_ref().zip(draft.as_ref()).map(|(file, draft)| file.inputs(draft, &args.input));
    let inputs = inputs.transpose()?.unwrap_or_default();
    let as_written = draft.is_some() && !args.replan;
    let strategy = args.strategy.unwrap_or(if as_written { Strategy::Plan } else { config.strategy });
    let job = args.job(draft, inputs, strategy).settings(flags(work));

    let session = Session::new(common, work)?;
    let client = connect(common, &config).await?;
    let interrupt = session.signals.intercept();
    let run = client.start(job).await?;
    let queue = &config.temporal.task_queue;
    progress(common, format_args!("run {run} is on task queue `{queue}`, for a `pae worker` to serve"));
    match (or_cancel(common, &client, &run, interrupt, client.follow(&run)).await, file) {
        (Ok(report), _) => session.conclude(common, work, &report),
        (Err(Error::Refused(pae::Error::Invalid(problems))), Some(file)) => Err(file.refuse(problems)),
        (Err(error), _) => Err(lost_sight(common, &run, error)),
    }
}

pub(crate) async fn resume(common: &Common, ResumeArgs { run, work }: ResumeArgs) -> Outcome {
    refuse_local_flags(&work)?;
    let (run, session) = (RunId::from(run), Session::new(common, &work)?);
    let client = client(common).await?;
    let resumed = client.resume_with(&run, flags(&work));
    let report = or_cancel(common, &client, &run, session.signals.intercept(), resumed).await;
    session.conclude(common, &work, &report.map_err(|error| lost_sight(common, &run, error))?)
}

pub(crate) async fn report(common: &Common, run: &str) -> Result<Report, Failure> {
    Ok(client(common).await?.report(run).await?)
}

pub(crate) async fn answer(common: &Common, run: &str, request: &str, answer: Answer) -> Result<(), Failure> {
    Ok(client(common).await?.answer(run, request, answer).await?)
}

async fn client(common: &Common) -> Result<Client, Failure> {
    connect(common, &Config::load(common.config.as_deref())?).await
}

async fn connect(common: &Common, config: &Config) -> Result<Client, Failure> {
    let client =
        Client::connect(common.temporal.as_deref().unwrap_or_default(), config.temporal.clone()).await?;
    Ok(client.scoped(common.scope.as_deref().unwrap_or_default()))
}

/// Ctrl-C cancels the run, as on one machine. A second one leaves it to the cluster.
async fn or_cancel(
    common: &Common,
    client: &Client,
    run: &RunId,
    mut interrupt: Interrupt,
    following: impl Future<Output = Result<Report, Error>>,
) -> Result<Report, Error> {
    tokio::select! {
        report = following => report,
        () = interrupt.wait() => {
            progress(common, "cancelling");
            client.cancel(run).await?;
            client.follow(run).await
        }
    }
}

fn flags(work: &WorkArgs) -> impl FnOnce(&mut Settings) + use<> {
    let (mut allow, concurrency) = (work.allow.clone(), work.concurrency);
    move |settings| {
        settings.concurrency = concurrency.map(usize::from).or(settings.concurrency);
        allow.retain(|tool| !settings.allow.contains(tool));
        settings.allow.extend(allow);
    }
}

fn refuse_local_flags(work: &WorkArgs) -> Result<(), Failure> {
    if work.model.model.is_some() || work.model.base_url.is_some() {
        return Err(Failure::refused("with --temporal, the workers call the model")
            .advise("Give --model and --base-url to `pae worker`."));
    }
    if work.memory || work.events.is_some() {
        return Err(Failure::refused("--memory and --events do not work with --temporal"));
    }
    Ok(())
}

/// The exit code must not say that nothing ran, when the run may well be going on.
fn lost_sight(common: &Common, run: &RunId, error: Error) -> Failure {
    match error {
        Error::Refused(refusal) => refusal.into(),
        Error::Ended { .. } => Failure::new(Exit::Failed, error),
        _ => Failure::new(Exit::Failed, error)
            .advise(format!("Follow the run again with: {}", common.command("resume", &[run.as_str()], ""))),
    }
}

fn progress(common: &Common, message: impl std::fmt::Display) {
    if !common.quiet {
        output::note(message);
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal.into(),
            error => Self::refused(error),
        }
    }
}
