//! `run`, `resume` and `plan`.

use pae::{CheckOptions, Job, ModelRole, PlanDraft, Resume, Settings, Strategy};
use pae_config::Config;
use serde_json::{Map, Value};

use crate::{
    args::{Common, PlanArgs, ResumeArgs, RunArgs, WorkArgs},
    backend,
    exit::{Exit, Failure, Outcome},
    output,
    plan_file::PlanFile,
    session::Session,
    setup::{ModelUse, Notes, Setup},
    signals::Signals,
};

pub(super) async fn run(common: &Common, args: RunArgs) -> Outcome {
    let (mut notes, work) = (Notes::default(), &args.work);
    let mut setup = Setup::new(common, Config::load(common.config.as_deref())?, &notes.choose(&work.model)?);
    let (file, draft) = args.plan.as_deref().map(PlanFile::read).transpose()?.unzip();
    let inputs = file.as_ref().zip(draft.as_ref()).map(|(file, draft)| file.inputs(draft, &args.input));
    let inputs = inputs.transpose()?.unwrap_or_default();

    // A saved plan runs as written, whatever strategy the configuration has for goals.
    let as_written = draft.as_ref().filter(|_| !args.replan);
    let strategy = args.strategy.unwrap_or(as_written.map_or(setup.config.strategy, |_| Strategy::Plan));
    match as_written {
        None if draft.is_none() => setup.require_model(ModelRole::Planner, "a goal")?,
        None => setup.require_model(ModelRole::Planner, "--replan")?,
        Some(_) if args.evaluate || strategy == Strategy::Adaptive => {}
        Some(draft) => setup.model_use = ModelUse::of(draft),
    }
    if args.evaluate {
        setup.require_model(ModelRole::Monitor, "--evaluate")?;
    }
    let named = draft.iter().flat_map(|draft| &draft.steps).filter_map(|step| step.tool.as_deref());
    limit_tools(&mut setup, work, named);
    let mut session = Session::new(common, work)?;
    let configure = finish_setup(common, &mut setup, work, notes)?;
    let agent = setup.build().await?;

    if let Some((file, draft)) = file.as_ref().zip(draft.as_ref()).filter(|_| setup.has_local_model()) {
        // A slip in the plan should not cost a download.
        let options = CheckOptions::default().plain_steps(setup.config.plain_steps).inputs(inputs.clone());
        draft.clone().check_with(agent.tools(), &options).map_err(|problems| file.refuse(problems))?;
    }
    setup.prepare_models().await?;

    let job = args.job(draft, inputs, strategy).settings(configure);
    match (backend::run(common, &agent, job, &mut session).await, file) {
        (Ok(report), _) => session.conclude(common, work, &report),
        (Err(pae::Error::Invalid(problems)), Some(file)) => Err(file.refuse(problems)),
        (Err(error), _) => Err(backend::explain(common, "", error)),
    }
}

impl RunArgs {
    /// The goal or the plan, with the flags that only `run` has.
    pub(crate) fn job(
        &self,
        draft: Option<PlanDraft>,
        inputs: Map<String, Value>,
        strategy: Strategy,
    ) -> Job {
        let Self { planner, review, evaluate, replan, .. } = *self;
        let job = draft.map_or_else(|| Job::goal(self.goal.clone().unwrap_or_default()), Job::plan);
        let job = inputs.into_iter().fold(job, |job, (name, value)| job.input(name, value));
        self.run_id.clone().into_iter().fold(job, Job::id).settings(move |settings| {
            strategy.apply(settings);
            planner.into_iter().for_each(|planner| planner.apply(settings));
            (settings.review, settings.evaluate, settings.replan) = (review, evaluate, replan);
        })
    }
}

pub(super) async fn resume(common: &Common, ResumeArgs { run, work }: ResumeArgs) -> Outcome {
    let explain = |error| backend::explain(common, &run, error);
    let store = backend::store(common)?;
    let so_far = store.report(&*run).await.map_err(explain)?;
    let mut session = Session::new(common, &work)?;
    if so_far.status.is_final() {
        return session.conclude(common, &work, &so_far);
    }
    let mut notes = Notes::of(&store.settings(&*run).await.map_err(explain)?);
    drop(store);

    let config = match (&common.config, &notes.config) {
        (None, Some(kept)) if !kept.exists() => {
            let gone = format!("the run's configuration, {}, is gone: give --config", kept.display());
            return Err(Failure::refused(gone));
        }
        (given, kept) => Config::load(given.as_deref().or(kept.as_deref()))?,
    };
    let mut setup = Setup::new(common, config, &notes.choose(&work.model)?);
    // Another program's run left no notes, so it may need whatever there is.
    setup.model_use = notes.model_use.unwrap_or(ModelUse::Required);
    if notes.model_use == Some(ModelUse::Required) && !setup.has_model() {
        setup.require_model(ModelRole::Planner, "this run")?;
    }
    limit_tools(&mut setup, &work, so_far.steps.iter().map(|step| &*step.tool));
    let configure = finish_setup(common, &mut setup, &work, notes)?;
    let agent = setup.build().await?;
    setup.prepare_models().await?;

    let resume = Resume::new(&*run).settings(configure);
    let report = session.resume(&common.scoped(&agent), resume, &so_far).await.map_err(explain)?;
    session.conclude(common, &work, &report)
}

/// Where no model can choose further tools, only those that are named need be started.
fn limit_tools<'a>(setup: &mut Setup, work: &'a WorkArgs, named: impl Iterator<Item = &'a str>) {
    if setup.model_use != ModelUse::Required {
        setup.want_only(named.chain(work.allow.iter().map(String::as_str)));
    }
}

/// Gives `setup` its store and memory, and returns what writes the flags into the run's settings.
fn finish_setup(
    common: &Common,
    setup: &mut Setup,
    work: &WorkArgs,
    mut notes: Notes,
) -> Result<impl FnOnce(&mut Settings) + use<>, Failure> {
    notes.memory |= work.memory;
    notes.config.clone_from(&setup.config.path);
    notes.model_use = Some(setup.model_use).filter(|used| *used != ModelUse::Required || setup.has_model());
    setup.memory |= notes.memory;
    setup.store = common.store_file()?;
    let (allow, concurrency) = (work.allow.clone(), work.concurrency);
    Ok(move |settings: &mut Settings| {
        notes.save(settings);
        settings.concurrency = concurrency.map(usize::from).or(settings.concurrency);
        settings.allow.extend(allow);
        settings.allow.sort();
        settings.allow.dedup();
    })
}

pub(super) async fn plan(common: &Common, args: PlanArgs) -> Outcome {
    let _signals = Signals::listen();
    let choice = Notes::default().choose(&args.model)?;
    let mut setup = Setup::new(common, Config::load(common.config.as_deref())?, &choice);
    setup.require_model(ModelRole::Planner, "a goal")?;
    setup.config.planner = args.planner.or(setup.config.planner);
    setup.memory |= args.memory;
    if setup.memory {
        setup.store = common.existing_store()?;
    }
    let agent = setup.build().await?;
    setup.prepare_models().await?;

    let plan = common.scoped(&agent).plan(args.goal).await?;
    if !common.quiet {
        plan.warnings().iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    }
    output::json(plan.draft())?;
    Ok(Exit::Done)
}
