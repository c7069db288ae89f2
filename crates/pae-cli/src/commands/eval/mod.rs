//! `eval`: how many goals a model answers, and at what cost, by strategy and planner.

mod goals;

use console::Alignment::{Left, Right};
use pae::{Engine, Job, ModelRole, PlannerKind, Report, RunId, RunStatus, Strategy, Usage};
use pae_config::Config;
use serde::Serialize;
use serde_json::{Value, json};

use self::goals::Goal;
use crate::{
    args::{Common, EvalArgs},
    exit::{Exit, Failure, Outcome},
    output,
    setup::{Notes, Setup},
    signals::{Interrupt, Signals},
    text,
};

/// One way of working. ReAct has a planner of its own.
#[derive(Clone, Copy, PartialEq, Serialize)]
struct Method {
    strategy: Strategy,
    planner: Option<PlannerKind>,
}

#[derive(Clone, Copy, Serialize)]
struct Cost {
    #[serde(flatten)]
    usage: Usage,
    elapsed_ms: f64,
}

/// One goal under one method.
#[derive(Serialize)]
struct Trial {
    #[serde(flatten)]
    method: Method,
    line: usize,
    kind: Option<String>,
    goal: String,
    answered: bool,
    missing: Vec<String>,
    run_id: RunId,
    status: RunStatus,
    reason: Option<String>,
    answer: Value,
    #[serde(flatten)]
    cost: Cost,
}

/// All goals under one method.
#[derive(Serialize)]
struct Score {
    #[serde(flatten)]
    method: Method,
    goals: usize,
    answered: usize,
    share: f64,
    #[serde(flatten)]
    cost: Cost,
}

pub(super) async fn eval(common: &Common, args: EvalArgs) -> Outcome {
    let signals = Signals::listen();
    let choice = Notes::default().choose(&args.model)?;
    let mut setup = Setup::new(common, Config::load(common.config.as_deref())?, &choice);
    let goals = goals::read(&args.goals)?;
    setup.require_model(ModelRole::Planner, "eval")?;
    // With memory, a goal's score would depend on the goals before it.
    setup.memory = false;
    if common.store.is_some() {
        setup.store = common.store_location()?;
    }
    let engine = common.scoped(&setup.build().await?);
    setup.prepare_models().await?;

    let (methods, mut interrupt) = (methods(&args, &setup), signals.intercept());
    let (mut trials, mut exit) = (Vec::new(), Exit::Done);
    for (method, goal) in methods.iter().flat_map(|method| goals.iter().map(move |goal| (*method, goal))) {
        let report = attempt(&engine, method, goal, &mut interrupt).await?;
        if report.status == RunStatus::Cancelled {
            exit = Exit::Cancelled;
            break;
        }
        let trial = Trial::new(method, goal, report);
        if !common.quiet {
            let (number, all) = (trials.len() + 1, methods.len() * goals.len());
            output::note(format_args!("{number}/{all} {}: {}", trial.verdict(), text::line(&goal.goal, 80)));
        }
        trials.push(trial);
    }

    let scores: Vec<Score> = trials.chunk_by(|a, b| a.method == b.method).map(Score::new).collect();
    let model = setup.model(ModelRole::Planner).map(pae::ModelConfig::spec);
    let results = json!({"model": model, "summary": scores, "results": trials});
    output::either(common.json, &results, &tables(&trials, &scores)).map(|_| exit)
}

fn methods(args: &EvalArgs, setup: &Setup) -> Vec<Method> {
    let model = setup.model(ModelRole::Planner).and_then(|model| model.connect().ok());
    let is_small = model.is_some_and(|model| model.profile().small);
    let usual =
        [setup.config.planner.unwrap_or(if is_small { PlannerKind::Guided } else { PlannerKind::Whole })];
    let planners = if args.planner.is_empty() { &usual[..] } else { &args.planner };
    let usual = [setup.config.strategy];
    let strategies = if args.strategy.is_empty() { &usual[..] } else { &args.strategy };
    let mut methods = Vec::new();
    for &strategy in strategies {
        for &planner in planners {
            let method = Method { strategy, planner: (strategy != Strategy::React).then_some(planner) };
            if !methods.contains(&method) {
                methods.push(method);
            }
        }
    }
    methods
}

/// Nobody attends the run, so one that needs a person ends as `waiting`.
async fn attempt(
    engine: &Engine,
    method: Method,
    goal: &Goal,
    interrupt: &mut Interrupt,
) -> Result<Report, Failure> {
    let job = Job::goal(&goal.goal).settings(move |settings| {
        method.strategy.apply(settings);
        method.planner.into_iter().for_each(|planner| planner.apply(settings));
    });
    let handle = engine.start(job).await?;
    let (canceller, mut finish) = (handle.canceller(), std::pin::pin!(handle.finish()));
    tokio::select! {
        biased;
        () = interrupt.wait() => canceller.cancel(),
        report = &mut finish => return Ok(report?),
    }
    Ok(finish.await?)
}

impl Trial {
    fn new(method: Method, goal: &Goal, report: Report) -> Self {
        // Without an answer, `Report::answer` lists raw results, which would hold the facts by accident.
        let missing = goal.missing_from(&if report.answer.is_null() { "".into() } else { report.answer() });
        let Report { run_id, status, reason, answer, usage, elapsed_ms, .. } = report;
        Self {
            method,
            line: goal.line,
            kind: goal.kind.clone(),
            goal: goal.goal.clone(),
            answered: missing.is_empty(),
            missing,
            run_id,
            status,
            reason,
            answer: std::sync::Arc::unwrap_or_clone(answer),
            cost: Cost { usage, elapsed_ms },
        }
    }

    fn verdict(&self) -> String {
        match &self.reason {
            _ if self.answered => "answered".into(),
            Some(reason) => format!("missed ({}: {})", self.status, text::line(reason, 160)),
            None if self.answer.is_null() => format!("missed ({})", self.status),
            None => format!("missed (lacks {})", text::line(&self.missing.join(", "), 160)),
        }
    }
}

impl Score {
    /// `trials` is not empty.
    fn new(trials: &[Trial]) -> Self {
        let costs = || trials.iter().map(|trial| trial.cost);
        let answered = trials.iter().filter(|trial| trial.answered).count();
        Self {
            method: trials[0].method,
            goals: trials.len(),
            answered,
            share: answered as f64 / trials.len() as f64,
            cost: Cost {
                usage: costs().map(|cost| cost.usage).sum(),
                elapsed_ms: costs().map(|cost| cost.elapsed_ms).sum(),
            },
        }
    }
}

fn tables(trials: &[Trial], scores: &[Score]) -> String {
    let table = |last: &str, rows: Vec<(Method, String, Cost, String)>| {
        let head = ["STRATEGY", "PLANNER", "ANSWERED", "CALLS", "TOKENS", "CACHED", "COST", "TIME", last]
            .map(String::from);
        let rows = rows.into_iter().map(|(method, answered, cost, goal)| {
            [
                text::name(method.strategy),
                method.planner.map_or("-".into(), text::name),
                answered,
                cost.usage.model_calls.to_string(),
                (cost.usage.input_tokens + cost.usage.output_tokens).to_string(),
                cost.usage.cached_tokens.to_string(),
                cost.usage.cost_usd.map_or("?".into(), |cost| cost.to_string()),
                text::duration(cost.elapsed_ms),
                goal,
            ]
        });
        let rows: Vec<_> = std::iter::once(head).chain(rows).collect();
        text::table(&rows, [Left, Left, Left, Right, Right, Right, Right, Right, Left]).join("\n")
    };
    let trials = trials.iter().map(|trial| {
        let answered = if trial.answered { "yes".into() } else { format!("no ({})", trial.status) };
        (trial.method, answered, trial.cost, text::line(&trial.goal, 60))
    });
    let scores = scores.iter().map(|score| {
        let answered = format!("{}/{} ({:.0}%)", score.answered, score.goals, score.share * 100.0);
        (score.method, answered, score.cost, String::new())
    });
    format!("{}\n\n{}", table("GOAL", trials.collect()), table("", scores.collect()))
}
