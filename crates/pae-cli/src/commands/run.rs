//! `run`, `resume`, `retry` and `plan`.

use std::sync::Arc;

use pae::{
    CheckOptions, Job, ModelRole, PlanDraft, Report, Resume, Retry, RunTime, Runs, Settings, SettingsChange,
    Strategy,
};
use pae_config::Config;
use serde_json::{Map, Value};

use crate::{
    args::{Common, ModelArgs, PlanArgs, ResumeArgs, RetryArgs, RunArgs, WorkArgs},
    backend,
    exit::{Exit, Failure, Outcome},
    output,
    plan_file::PlanFile,
    session::Session,
    setup::{ModelUse, Notes, Setup},
    signals::Signals,
};

/// A saved plan, with its file and the values of `--input`.
struct SavedPlan {
    file: PlanFile,
    draft: PlanDraft,
    inputs: Map<String, Value>,
}

/// What drives a run, and what the flags change in its settings.
type Runner = (Arc<dyn Runs>, SettingsChange);

pub(super) async fn run(common: &Common, args: RunArgs) -> Outcome {
    let (config, work) = (Config::load(common.config.as_deref())?, &args.work);
    let plan = match args.plan.as_deref().map(PlanFile::read).transpose()? {
        Some((file, draft)) => Some(SavedPlan { inputs: file.inputs(&draft, &args.input)?, file, draft }),
        None => None,
    };
    let now = given_time(&config, args.now.as_deref())?;
    // A saved plan runs as written, whatever strategy the configuration has for goals.
    let as_written = plan.is_some() && !args.replan;
    let strategy = args.strategy.unwrap_or(if as_written { Strategy::Plan } else { config.strategy });
    let mut session = Session::new(common, work)?;
    let (runs, flags) = match common.temporal {
        Some(_) => cluster(common, &config, work).await?,
        None => engine_for_job(common, config, &args, plan.as_ref(), strategy).await?,
    };
    let (job, file) = match plan {
        Some(SavedPlan { file, draft, inputs }) => (
            inputs.into_iter().fold(Job::plan(draft), |job, (name, value)| job.input(name, value)),
            Some(file),
        ),
        None => (Job::goal(args.goal.clone().unwrap_or_default()), None),
    };
    let job = args.run_id.clone().into_iter().fold(job, Job::id);
    let job = now.into_iter().fold(job, Job::now);
    let job = args.after.clone().into_iter().fold(job, Job::after);
    match (session.run(&*runs, job.strategy(strategy).change(args.change()).change(flags)).await, file) {
        (Ok(report), _) => session.conclude(common, work, &report),
        (Err(pae::Error::Invalid(problems)), Some(file)) => Err(file.refuse(problems)),
        (Err(error), _) => Err(backend::explain(common, "", error)),
    }
}

pub(super) async fn resume(common: &Common, args: ResumeArgs) -> Outcome {
    let stored = backend::runs(common).await?;
    let so_far = stored.report(&args.run.as_str().into()).await;
    let so_far = so_far.map_err(|error| backend::explain(common, &args.run, error))?;
    if so_far.status.is_final() {
        let mut session = Session::new(common, &args.work)?;
        session.read_model_calls(&*stored, &so_far).await;
        return session.conclude(common, &args.work, &so_far);
    }
    carry_on(common, stored, &so_far, &args.work, Resume::new(&so_far.run_id), None).await
}

pub(super) async fn retry(common: &Common, RetryArgs { resume: args, from, plan }: RetryArgs) -> Outcome {
    let plan = plan.as_deref().map(PlanFile::read).transpose()?;
    let stored = backend::runs(common).await?;
    let so_far = stored.report(&args.run.as_str().into()).await;
    let so_far = so_far.map_err(|error| backend::explain(common, &args.run, error))?;
    let retry = from.iter().fold(Retry::new(&so_far.run_id), |retry, step| retry.from(step.as_str()));
    let retry = plan.iter().fold(retry, |retry, (_, draft)| retry.plan(draft.clone()));
    carry_on(common, stored, &so_far, &args.work, retry.into(), plan).await
}

async fn carry_on(
    common: &Common,
    stored: Arc<dyn Runs>,
    so_far: &Report,
    work: &WorkArgs,
    run: Resume,
    plan: Option<(PlanFile, PlanDraft)>,
) -> Outcome {
    let explain = |error| backend::explain(common, so_far.run_id.as_str(), error);
    let (mut session, (file, draft)) = (Session::new(common, work)?, plan.unzip());
    let (runs, flags) = match common.temporal {
        Some(_) => cluster(common, &Config::load(common.config.as_deref())?, work).await?,
        None => {
            let settings = stored.settings(&so_far.run_id).await.map_err(explain)?;
            engine_for_run(common, work, &settings, so_far, draft.as_ref()).await?
        }
    };
    drop(stored);
    match (session.resume(&*runs, run.change(flags), so_far).await, file) {
        (Ok(report), _) => session.conclude(common, work, &report),
        (Err(pae::Error::Invalid(problems)), Some(file)) => Err(file.refuse(problems)),
        (Err(error), _) => Err(explain(error)),
    }
}

fn given_time(config: &Config, now: Option<&str>) -> Result<Option<RunTime>, Failure> {
    now.map(|text| config.timezone.read(text))
        .transpose()
        .map_err(|why| Failure::refused(format!("--now: {why}")))
}

impl RunArgs {
    /// The flags that only `run` has. One that is not given turns nothing off.
    fn change(&self) -> SettingsChange {
        let mut change = self.planner.map(SettingsChange::from).unwrap_or_default();
        [change.review, change.evaluate, change.replan] =
            [self.review, self.evaluate, self.replan].map(|given| given.then_some(true));
        change
    }
}

impl WorkArgs {
    fn change(&self) -> SettingsChange {
        let mut change = SettingsChange::default();
        (change.allow, change.concurrency) = (self.allow.clone(), self.concurrency.map(usize::from));
        change
    }
}

async fn cluster(common: &Common, config: &Config, work: &WorkArgs) -> Result<Runner, Failure> {
    backend::refuse_model_flags(&work.model)?;
    if work.memory {
        return Err(Failure::refused("--memory does not work with --temporal"));
    }
    Ok((backend::cluster(common, config).await?, work.change()))
}

/// An engine with the tools and models that a new run needs.
async fn engine_for_job(
    common: &Common,
    config: Config,
    args: &RunArgs,
    plan: Option<&SavedPlan>,
    strategy: Strategy,
) -> Result<Runner, Failure> {
    let (mut notes, work) = (Notes::default(), &args.work);
    let mut setup = Setup::new(common, config, &notes.choose(&work.model)?);
    match plan {
        None => setup.require_model(ModelRole::Planner, "a goal")?,
        Some(_) if args.replan => setup.require_model(ModelRole::Planner, "--replan")?,
        Some(_) if args.evaluate || strategy == Strategy::Adaptive => {}
        Some(plan) => {
            setup.model_use = ModelUse::of(&plan.draft);
            setup.want_plan(&plan.draft, &work.allow);
        }
    }
    if args.evaluate {
        setup.require_model(ModelRole::Monitor, "--evaluate")?;
    }
    let flags = finish_setup(common, &mut setup, work, notes)?;
    let agent = setup.build().await?;

    if let Some(SavedPlan { file, draft, inputs }) =
        plan.filter(|_| setup.has_local_model() && args.after.is_none())
    {
        // A slip in the plan should not cost a download.
        let options = CheckOptions::default().plain_steps(setup.config.plain_steps).inputs(inputs.clone());
        draft.clone().check_with(agent.tools(), &options).map_err(|problems| file.refuse(problems))?;
    }
    setup.prepare_models().await?;
    Ok((Arc::new(common.scoped(&agent)), setup.without_absent_tools(flags, &agent)))
}

/// An engine like the one that a stored run last had.
async fn engine_for_run(
    common: &Common,
    work: &WorkArgs,
    settings: &Settings,
    so_far: &Report,
    new_plan: Option<&PlanDraft>,
) -> Result<Runner, Failure> {
    let (mut setup, notes) = setup_of_run(common, &work.model, settings)?;
    setup.model_use = new_plan.map_or(setup.model_use, |plan| setup.model_use.max(ModelUse::of(plan)));
    let added = new_plan.into_iter().flat_map(PlanDraft::all_steps).filter_map(|step| step.tool.as_deref());
    limit_tools(&mut setup, work, tools_of(so_far).chain(added));
    let flags = finish_setup(common, &mut setup, work, notes)?;
    let agent = setup.build().await?;
    setup.prepare_models().await?;
    Ok((Arc::new(common.scoped(&agent)), setup.without_absent_tools(flags, &agent)))
}

/// The configuration and models that a stored run last had, unless flags name others.
pub(super) fn setup_of_run<'a>(
    common: &'a Common,
    model: &ModelArgs,
    settings: &Settings,
) -> Result<(Setup<'a>, Notes), Failure> {
    let mut notes = Notes::of(settings);
    let config = match (&common.config, &notes.config) {
        (None, Some(kept)) if !kept.exists() => {
            let gone = format!("the run's configuration, {}, is gone: give --config", kept.display());
            return Err(Failure::refused(gone));
        }
        (given, kept) => Config::load(given.as_deref().or(kept.as_deref()))?,
    };
    let mut setup = Setup::new(common, config, &notes.choose(model)?);
    // Another program's run left no notes, so it may need whatever there is.
    setup.model_use = notes.model_use.unwrap_or(ModelUse::Required);
    if notes.model_use == Some(ModelUse::Required) && !setup.has_model() {
        setup.require_model(ModelRole::Planner, "this run")?;
    }
    Ok((setup, notes))
}

/// The tools that a run names. The steps of a group that has not begun are only in the plan.
pub(super) fn tools_of(report: &Report) -> impl Iterator<Item = &str> {
    let planned = report.revisions.iter().flat_map(|revision| revision.plan.all_steps());
    planned.filter_map(|step| step.tool.as_deref()).chain(report.steps.iter().map(|step| &*step.tool))
}

/// Where no model can choose further tools, only those that are named need be started.
fn limit_tools<'a>(setup: &mut Setup, work: &'a WorkArgs, named: impl Iterator<Item = &'a str>) {
    if setup.model_use != ModelUse::Required {
        setup.want_only(named.chain(work.allow.iter().map(String::as_str)));
    }
}

/// Gives `setup` its store and memory, and returns what the flags change in the run's settings.
fn finish_setup(
    common: &Common,
    setup: &mut Setup,
    work: &WorkArgs,
    mut notes: Notes,
) -> Result<SettingsChange, Failure> {
    notes.memory |= work.memory;
    notes.config.clone_from(&setup.config.path);
    notes.model_use = Some(setup.model_use).filter(|used| *used != ModelUse::Required || setup.has_model());
    setup.memory |= notes.memory;
    setup.store = common.store_location()?;
    let mut change = work.change();
    notes.save(&mut change);
    Ok(change)
}

pub(super) async fn plan(common: &Common, args: PlanArgs) -> Outcome {
    let _signals = Signals::listen();
    let choice = Notes::default().choose(&args.model)?;
    let mut setup = Setup::new(common, Config::load(common.config.as_deref())?, &choice);
    setup.require_model(ModelRole::Planner, "a goal")?;
    let job =
        given_time(&setup.config, args.now.as_deref())?.into_iter().fold(Job::goal(args.goal), Job::now);
    setup.config.planner = args.planner.or(setup.config.planner);
    setup.memory |= args.memory;
    if setup.memory {
        setup.store = common.existing_store()?;
    }
    let agent = setup.build().await?;
    setup.prepare_models().await?;

    let plan = common.scoped(&agent).plan(job).await?;
    if !common.quiet {
        plan.warnings().iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    }
    if plan.draft().continues {
        output::note(
            "note: this plan is only a start (`continue`); `pae run GOAL` would plan the rest from its results",
        );
    }
    output::json(plan.draft())?;
    Ok(Exit::Done)
}
