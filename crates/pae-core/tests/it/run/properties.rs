//! Random runs. The simulator asserts the rules that hold in every run; the rest are here.

use std::collections::HashSet;

use pae_core::{Answer, Effect, RequestKind, RunStatus, run::Input};

use super::{
    generate::{for_seeds, steady, wild},
    sim::{Sim, outline},
};

/// No write takes effect a second time unless a person approved the repeat.
pub(super) fn assert_no_quiet_repeat(sim: &Sim) {
    let (world, mut seen) = (&sim.world, HashSet::new());
    for call in world.effects.iter().filter(|call| call.effect == Effect::Write) {
        let approved = world.requests.iter().any(|request| {
            let yes = world.answers.contains(&(request.id.clone(), Answer::Approve));
            yes && request.kind == RequestKind::Approval && request.params == call.params
        });
        assert!(seen.insert(&call.params) || approved, "{} was repeated\n{}", call.step, sim.story());
    }
    // A write that a retry repeats with a person's approval keeps its key.
    let asked_again = |step| {
        world
            .requests
            .iter()
            .any(|request| request.step.as_ref() == Some(step) && request.message.contains("ran before"))
    };
    let once = world.effects.iter().filter(|call| !asked_again(&call.step));
    let keys: Vec<_> = once.map(|call| call.context(&Default::default())).collect();
    let distinct: HashSet<_> = keys.iter().map(|context| context.idempotency_key()).collect();
    assert_eq!(distinct.len(), keys.len(), "one call took effect twice\n{}", sim.story());
}

#[test]
fn every_run_ends_within_its_budgets_whatever_is_proposed() {
    for_seeds(150, |seed| {
        let limits = wild(seed).env.limits;
        let sim = Sim::run(wild(seed));
        let report = sim.report();
        assert!(report.status.is_final(), "{}", sim.story());
        assert!(report.replans <= limits.replans && report.steps.len() <= limits.steps);
        assert_eq!(report.usage.model_calls, sim.world.model_calls);
        assert_no_quiet_repeat(&sim);
    });
}

#[test]
fn the_order_of_completion_does_not_change_the_outcome() {
    for_seeds(50, |seed| {
        let first = Sim::run(steady(seed));
        let mut script = steady(seed).slots(1 + seed as usize % 4);
        script.jitter = Some(seed);
        let second = Sim::run(script);
        assert_eq!(
            outline(&first.report()),
            outline(&second.report()),
            "{}\n{}",
            first.story(),
            second.story()
        );
        assert_no_quiet_repeat(&first);
    });
}

#[test]
fn a_run_cancelled_at_any_time_can_be_resumed() {
    for_seeds(50, |seed| {
        let cancelled = Sim::start(steady(seed)).unwrap().at(seed * 37 % 1200, Input::Cancel).finish();
        let (whole, resumed) = (Sim::run(steady(seed)), cancelled.resume(steady(seed)));
        assert_eq!(
            outline(&whole.report()),
            outline(&resumed.report()),
            "{}\n{}",
            whole.story(),
            resumed.story()
        );
        assert_no_quiet_repeat(&resumed);
    });
}

#[test]
fn the_final_plan_of_a_completed_run_passes_the_checker() {
    for_seeds(100, |seed| {
        let script = if seed % 2 == 0 { wild(seed) } else { steady(seed) };
        let sim = Sim::run(script.clone());
        let report = sim.report();
        if let Some(plan) = report.plan().filter(|_| report.status == RunStatus::Completed) {
            let checked = plan.clone().check(&script.env.tools);
            assert!(checked.is_ok(), "{:?}\n{}\n{}", checked.err(), serde_json::json!(plan), sim.story());
        }
    });
}
