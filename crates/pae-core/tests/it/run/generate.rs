//! Random runs. All that a scripted part does follows from the seed and from what it is asked.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    panic::{AssertUnwindSafe, catch_unwind},
    rc::Rc,
};

use fastrand::Rng;
use pae_core::{
    Judgement, Occasion, PlanDraft, PlanRequest, Proposal, Repeat, RunKind, StepDraft, StepId, StepStatus,
};
use serde_json::{Value, json};

use super::sim::{Script, verdict};

/// Tries `usual` seeds, or the range `PAE_SEEDS=FROM..TO`, and names the first that fails.
pub(super) fn for_seeds(usual: u64, test: impl Fn(u64)) {
    let seeds = std::env::var("PAE_SEEDS").map_or(0..usual, |range| {
        let (from, to) = range.split_once("..").expect("PAE_SEEDS is written FROM..TO");
        from.parse().unwrap()..to.parse().unwrap()
    });
    for seed in seeds {
        let passed = catch_unwind(AssertUnwindSafe(|| test(seed))).is_ok();
        assert!(passed, "to see this again, set PAE_SEEDS={seed}..{}", seed + 1);
    }
}

/// A run whose outcome does not hang on timing. Its planner, if it may re-plan, mends whatever failed.
pub(super) fn steady(seed: u64) -> Script {
    let mut dice = Rng::with_seed(seed);
    let mends = dice.bool();
    let script = common(&mut dice).limits(|limits| (limits.replans, limits.model_calls) = (1000, 10_000));
    let script = script.planner(move |request| {
        Ok(match request.trigger {
            Some(_) => Proposal::replace(mended(request)),
            None => opening(seed, request),
        })
    });
    if mends { script } else { script.policy(pae_core::ReplanPolicy::Never) }
}

/// A run with tight budgets, a fickle monitor and a planner that may propose anything.
pub(super) fn wild(seed: u64) -> Script {
    let mut dice = Rng::with_seed(seed);
    let mut script = common(&mut dice).limits(|limits| {
        limits.replans = dice.u32(0..8);
        match dice.u8(0..12) {
            0 => limits.model_calls = dice.u64(0..8),
            1 => limits.tokens = dice.u64(0..800),
            2 => limits.steps = dice.usize(1..25),
            3 => limits.seconds = dice.u64(0..3),
            4 => limits.turns = dice.u32(0..3),
            _ => {}
        }
    });
    let on_failure = script.monitor.clone();
    script.monitor = Rc::new(move |seen| {
        let mut dice = dice_for((seed, seen.steps.iter().filter(|step| step.finished_ms.is_some()).count()));
        let mut verdict = match dice.u8(0..16) {
            0 => return Err("garbled".into()),
            1 => verdict(Judgement::OffTrack),
            _ if seen.occasion == Occasion::Failure => on_failure(seen)?,
            2..8 => verdict(Judgement::NeedsAdjustment),
            _ => verdict(Judgement::OnTrack),
        };
        verdict.question = (dice.u8(0..8) == 0).then(|| "well?".into());
        Ok(verdict)
    });
    script.planner(move |request| {
        let turn = request.state.as_u64().unwrap_or(0) + 1;
        let mut dice = dice_for((seed, &request.goal, turn));
        let proposal = match dice.u8(0..30) {
            0 => return Err("no reply".into()),
            1 => Proposal::decline("cannot"),
            2 => Proposal::done(dice.bool().then(|| "enough".into())),
            _ if request.trigger.is_none() => opening(seed, request),
            3..7 => Proposal::extend(reshuffled(&mut dice, request, turn)),
            _ => Proposal::replace(reshuffled(&mut dice, request, turn)),
        };
        Ok(proposal.with_state(turn.into()))
    })
}

fn common(dice: &mut Rng) -> Script {
    let mut script = Script::new().diligent_person().synthesizer(Ok("answer".into())).settings(|settings| {
        settings.concurrency = dice.choice([1, 1, 2, 3, 32]);
        (settings.adaptive, settings.review) = (dice.u8(0..4) == 0, dice.u8(0..6) == 0);
        settings.evaluate = dice.u8(0..6) == 0;
    });
    script.jitter = Some(dice.u64(..));
    if dice.bool() { script.allow("mail") } else { script }
}

fn dice_for(what: impl Hash) -> Rng {
    let mut hasher = DefaultHasher::new();
    what.hash(&mut hasher);
    Rng::with_seed(hasher.finish())
}

/// A first plan, or the next round of a loop.
fn opening(seed: u64, request: &PlanRequest) -> Proposal {
    let goal = &request.goal;
    let in_rounds =
        request.kind == RunKind::Agent || (request.kind == RunKind::Root && seed.is_multiple_of(5));
    let round = request.steps.iter().filter(|step| step.parent.is_none()).map(|step| step.revision).max();
    let round = round.unwrap_or(0);
    let mut dice = dice_for((seed, goal, round));
    let size = if request.kind == RunKind::Root && !in_rounds { dice.usize(2..9) } else { dice.usize(1..4) };
    let mut steps = Vec::new();
    (0..size).for_each(|n| add_step(&mut dice, &mut steps, format!("r{round}s{n}"), goal));
    dice.shuffle(&mut steps);
    match in_rounds {
        true if round >= 2 => Proposal::done(None),
        true if request.kind == RunKind::Root && seed % 2 == 1 => {
            let mut turn = PlanDraft::new(steps);
            turn.continues = round == 0;
            Proposal::replace(turn)
        }
        true => Proposal::extend(PlanDraft::new(steps)),
        false => Proposal::replace(PlanDraft::new(steps)),
    }
}

/// Adds a step that may use any of `steps`. No two calls of a run get the same parameters.
fn add_step(dice: &mut Rng, steps: &mut Vec<StepDraft>, id: String, goal: &str) {
    let mut tools = vec!["read", "read", "search", "rated", "put", "write", "write", "pay", "mail", "llm"];
    if goal.matches('/').count() < 2 && dice.bool() {
        tools.extend(["subplan", "agent", "ask_user"]);
    }
    let tool = dice.choice(tools).unwrap();
    let mut step = StepDraft::new(id.as_str(), tool, Value::Null);
    let mut name = format!("{goal}/{id}");
    let gives_object =
        |step: &&StepDraft| step.params.as_ref().is_some_and(|params| params["give"].is_object());
    let singles: Vec<_> = steps.iter().filter(gives_object).filter(|step| step.for_each.is_none()).collect();
    let groups: Vec<_> = steps.iter().filter(|step| step.for_each.is_some()).collect();
    let mut uses = Vec::new();
    match (dice.u8(0..8), dice.choice(&singles), dice.choice(&groups)) {
        (0, ..) => step.for_each = Some(items(dice)),
        (1, Some(source), _) => step.for_each = Some(format!("${{{}.result.list}}", source.id).into()),
        (2..5, _, Some(source)) => {
            step.for_each.clone_from(&source.for_each);
            uses.push(format!("${{{}.each}}", source.id));
        }
        _ => {}
    }
    for source in steps.iter() {
        match (dice.u8(0..14), singles.contains(&source)) {
            (0 | 1, _) => step.depends_on.push(source.id.clone()),
            (2, _) => uses.push(format!("${{{}.result}}", source.id)),
            (3, true) => uses.push(format!("${{{}.result.flag}}", source.id)),
            (4, true) => step.when = Some(format!("${{{}.result.flag}}", source.id)),
            (5, true) => step.unless = Some(format!("${{{}.result.flag}}", source.id)),
            _ => {}
        }
    }
    let mut params = behaviour(dice);
    if step.for_each.is_some() {
        name += "-${item.n}";
        if dice.bool() {
            params = json!({"fail": "${item.fail}", "times": "${item.times}", "lands": "${item.lands}"});
        }
    }
    params["give"] = json!({"name": name, "flag": dice.u8(0..4) > 0, "list": items(dice)});
    params["deny"] = (tool == "pay" && dice.u8(0..4) == 0).into();
    params["uses"] = json!(uses);
    step.params = Some(match tool {
        "subplan" | "agent" | "llm" => json!({"task": name}),
        "ask_user" => json!({"question": name}),
        _ => params,
    });
    if step.params.as_ref().is_some_and(|params| params["give"].is_object()) {
        step = match dice.u8(0..10) {
            0 => looped(dice, step),
            1 => grouped(dice, step),
            2 => {
                let own = if step.for_each.is_some() { "each" } else { "result" };
                step.expect = Some(format!("${{{id}.{own}.flag}} == true"));
                step
            }
            _ => step,
        };
    }
    step.optional = dice.u8(0..6) == 0;
    steps.push(step);
}

/// The step in up to three rounds, each with other parameters.
fn looped(dice: &mut Rng, mut step: StepDraft) -> StepDraft {
    let params = step.params.as_mut().unwrap();
    (params["name"], params["give"], params["round"]) =
        (params["give"]["name"].clone(), Value::Null, 0.into());
    params["rounds"] = json!([2, 1, 0][dice.usize(0..3)..]);
    step.repeat = repeat(dice, format!("${{{}.last}}", step.id));
    step.repeat.as_mut().unwrap().add.insert("round".into(), 1.into());
    step
}

/// A group that takes over the step's `for_each` and conditions, with a read and then the step. It may have rounds.
fn grouped(dice: &mut Rng, mut step: StepDraft) -> StepDraft {
    let (id, left) = (step.id.clone(), format!("{}-left", step.id));
    let mut group = StepDraft::group(id.clone(), []);
    (group.for_each, group.when, group.unless) = (step.for_each.take(), step.when.take(), step.unless.take());
    let mut count = json!({});
    if dice.bool() {
        count["rounds"] = json!([2, 1, 0][dice.usize(0..3)..]);
        group.repeat = repeat(dice, format!("${{{id}.last['{left}']}}"));
    }
    step.id = format!("{id}-do").into();
    step.params.as_mut().unwrap()["round"] = format!("${{{left}.result}}").into();
    group.steps = Some(vec![step, StepDraft::new(left, "read", count)]);
    group
}

fn repeat(dice: &mut Rng, left: String) -> Option<Box<Repeat>> {
    let mut repeat = Repeat::default();
    (repeat.r#while, repeat.wait_ms) = (Some(format!("{left} > 0")), dice.choice([0, 0, 150]).unwrap());
    Some(Box::new(repeat))
}

fn items(dice: &mut Rng) -> Value {
    let item = |n| {
        let mut item = behaviour(dice);
        item["n"] = json!(n);
        item
    };
    [0, 1, 2].map(item)[..dice.usize(0..=3)].into()
}

/// Faults that pass are those that every effect survives, so that an attempt lost in a crash changes no outcome.
fn behaviour(dice: &mut Rng) -> Value {
    let (fail, times) = match dice.u8(0..12) {
        0 | 1 => (dice.choice(["E42", "E42", "transient", "refused", "unknown", "timeout"]), None),
        2 | 3 => (dice.choice(["refused", "unknown", "timeout"]), Some(1)),
        _ => (None, None),
    };
    json!({"fail": fail, "times": times, "lands": times.is_some() && fail != Some("refused") && dice.bool()})
}

/// The plan in force, with the cause of every failure taken out.
fn mended(request: &PlanRequest) -> PlanDraft {
    let mut plan = request.plan.clone();
    for step in &mut plan.steps {
        let latest = request.steps.iter().rfind(|report| report.id == step.id);
        if !step.optional && latest.is_some_and(|report| report.status == StepStatus::Failed) {
            mend(step);
        }
    }
    plan
}

fn mend(step: &mut StepDraft) {
    step.expect = None;
    step.steps.iter_mut().flatten().for_each(mend);
    if let Some(params) = step.params.as_mut().filter(|params| params.get("give").is_some()) {
        // Instances that did not fail keep their parameters, and so are not run again.
        (params["times"], params["deny"]) =
            (if step.for_each.is_some() { Value::Null } else { 0.into() }, false.into());
        (params["fail"], params["lands"]) = (Value::Null, false.into());
    }
}

/// The plan in force with steps dropped, changed, renamed and added. It is often invalid.
fn reshuffled(dice: &mut Rng, request: &PlanRequest, turn: u64) -> PlanDraft {
    let mut steps = Vec::new();
    for mut step in mended(request).steps {
        match dice.u8(0..24) {
            0..4 => continue,
            4 => step.id = StepId::from(format!("{}t{turn}", step.id)),
            5 => step.tool = Some("nonesuch".into()),
            6 | 7 => {
                add_step(dice, &mut steps, step.id.to_string(), &format!("{}t{turn}", request.goal));
                continue;
            }
            _ => {}
        }
        steps.push(step);
    }
    (0..dice.u8(0..3)).for_each(|n| add_step(dice, &mut steps, format!("t{turn}s{n}"), &request.goal));
    PlanDraft::new(steps)
}
