//! Random mixes of failed writes, rounds, turns, re-plans, retries and follow-ups, over the same few writes.

use std::cell::{Cell, RefCell};

use fastrand::Rng;
use pae_core::{Answer, PlanDraft, Proposal, RequestKind, RunKind, RunStatus, run::Rerun};
use serde_json::{Value, json};

use super::{
    generate::for_seeds,
    sim::{Crash, Script, Sim},
};

const WRITES: usize = 5;

/// One of the few writes, spelt in any way. How it ends is fixed by the seed, and each may be repeated word for word.
fn write(seed: u64, n: usize, dice: &mut Rng) -> Value {
    let mut fixed = Rng::with_seed(seed * 100 + n as u64);
    let fail = fixed
        .choice([None, None, Some("exit 28"), Some("transient"), Some("rejected"), Some("timeout")])
        .unwrap();
    let lands = fail.is_some_and(|fail| fail != "rejected") && fixed.bool();
    json!({"n": dice.choice([json!(n), json!(n as f64), json!(n.to_string())]), "fail": fail, "lands": lands})
}

/// No write is in it twice, since a plan that asks for that means it.
fn random_plan(seed: u64, dice: &mut Rng, prefix: &str, may_nest: bool) -> PlanDraft {
    let mut unused = Vec::from_iter(0..WRITES);
    dice.shuffle(&mut unused);
    let mut steps: Vec<Value> = Vec::new();
    for index in 0..dice.usize(1..5) {
        let mut next = |dice: &mut Rng| unused.pop().map(|n| write(seed, n, dice));
        let id = format!("{prefix}{index}");
        let mut step = match (dice.u8(0..10), next(dice)) {
            (0, _) if may_nest => json!({"tool": "subplan", "params": {"task": "t"}}),
            (0..3, Some(first)) => {
                json!({"tool": "write", "params": "${item}", "for_each": Vec::from_iter(next(dice).into_iter().chain([first]))})
            }
            (3..7, Some(params)) => json!({"tool": "write", "params": params}),
            (7 | 8, Some(params)) => {
                let inner = json!([
                    {"id": "left", "tool": "read", "params": {"rounds": [1, 0]}},
                    {"id": "do", "tool": "write", "params": params, "depends_on": ["left"]},
                ]);
                // The second round repeats the first one's write.
                let repeat = json!({"while": format!("${{{id}.last.left}}"), "max": dice.u8(1..3)});
                json!({"steps": inner, "repeat": repeat})
            }
            _ => json!({"tool": "read", "params": {"fail": dice.bool().then_some("E42"), "at": prefix}}),
        };
        step["id"] = json!(id);
        step["depends_on"] =
            json!(Vec::from_iter(steps.iter().filter(|_| dice.u8(0..3) == 0).map(|step| &step["id"])));
        steps.push(step);
    }
    PlanDraft::from_value(json!({"steps": steps, "continue": dice.u8(0..6) == 0})).unwrap()
}

/// The surroundings of one process: a planner and a tool that may be down, and a person of uncertain temper.
fn surroundings(seed: u64, dice: &mut Rng) -> Script {
    let (planner, person) = (RefCell::new(dice.fork()), RefCell::new(dice.fork()));
    let script = Script::new().synthesizer(Ok("answer".into())).slots(dice.usize(1..4));
    let script = script.planner(move |request| {
        let dice = &mut *planner.borrow_mut();
        let prefix = format!("s{}_", dice.u32(..));
        let plan = random_plan(seed, dice, &prefix, request.kind == RunKind::Root);
        if dice.u8(0..4) == 0 { Err("503".into()) } else { Ok(Proposal::replace(plan)) }
    });
    let mut script = script.person(move |request, _| {
        let choices = match request.kind {
            RequestKind::InDoubt => [Answer::Done("ok".into()), Answer::Failed, Answer::Failed],
            _ => [Answer::Approve, Answer::Approve, Answer::Deny],
        };
        person.borrow_mut().choice(choices)
    });
    script.jitter = Some(dice.u64(..));
    if dice.u8(0..5) == 0 { script.down("write") } else { script }
}

#[test]
fn no_call_that_may_have_happened_is_made_again_without_a_person() {
    let repeats = Cell::new(0);
    for_seeds(150, |seed| {
        let dice = &mut Rng::with_seed(seed);
        let mut sim = Sim::run(surroundings(seed, dice));
        for _ in 0..5 {
            let (report, script, mut rerun) = (sim.report(), surroundings(seed, dice), Rerun::default());
            let ids =
                Vec::from_iter(report.steps.iter().filter(|step| step.parent.is_none() && !step.replaced));
            match dice.u8(0..5) {
                0 => rerun.from = dice.choice(ids).map(|step| step.id.clone()),
                1 => rerun.plan = Some(random_plan(seed, dice, "mine", true)),
                _ => {}
            }
            sim = if dice.u8(0..4) == 0 || rerun.check(report.status).is_err() {
                repeats.set(repeats.get() + sim.world.assert_repeats_were_approved());
                sim.follow_up(script)
            } else {
                let crash = Crash(sim.journal.len() + dice.usize(3..40));
                let dead = sim.start_retry(script.clone(), rerun).unwrap().die(crash);
                dead.resume_from(dice.usize(dead.synced..=dead.journal.len()), script).unwrap().finish()
            };
            assert_ne!(sim.report().status, RunStatus::Waiting, "{}", sim.story());
        }
        repeats.set(repeats.get() + sim.world.assert_repeats_were_approved());
    });
    assert!(repeats.get() > 0, "the mixes never tried to repeat a write");
}
