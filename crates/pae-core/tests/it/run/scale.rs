//! Large runs on a small stack. Nothing is timed, but work that grew with the square would take hours.

use pae_core::{Answer, PlanDraft, Proposal, RunStatus, StepDraft, run::Input};
use serde_json::{Value, json};

use super::sim::{Script, Sim, plan};

const LARGE: usize = 100_000;
const MANY: usize = 10_000;

fn run(status: RunStatus, steps: usize, sim: impl FnOnce(Script) -> Sim + Send + 'static) {
    let work = move || {
        let mut script = Script::new().limits(|limits| {
            (limits.steps, limits.model_calls, limits.tokens) = (usize::MAX, u64::MAX, u64::MAX)
        });
        script.env.limits.seconds = u64::MAX;
        script.bare = true;
        let report = sim(script).report();
        assert_eq!((report.status, report.steps.len()), (status, steps), "{:?}", report.reason);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

fn chain(length: usize, first: Value) -> PlanDraft {
    let rest = (1..length)
        .map(|n| StepDraft::new(format!("s{n}"), "read", json!({})).after([format!("s{}", n - 1)]));
    PlanDraft::new(std::iter::once(StepDraft::new("s0", "read", first)).chain(rest))
}

/// A plan whose steps may go over `${input.list}`.
fn over_list(mut script: Script, length: usize, steps: &str) -> Script {
    script.launch.inputs.insert("list".into(), (0..length).collect());
    script.saved(plan(steps))
}

#[test]
fn a_long_chain() {
    run(RunStatus::Completed, LARGE, |script| Sim::run(script.saved(chain(LARGE, json!({})))));
}

#[test]
fn a_long_chain_is_skipped_and_replaced() {
    run(RunStatus::Completed, MANY + 1, |script| {
        let mended = Proposal::replace(chain(MANY, json!({})));
        Sim::run(script.saved(chain(MANY, json!({"fail": "E42"}))).proposals([mended]))
    });
}

#[test]
fn a_wide_fan_in() {
    run(RunStatus::Completed, LARGE + 1, |script| {
        let mut plan = PlanDraft::new((0..LARGE).map(|n| StepDraft::new(format!("s{n}"), "read", json!({}))));
        plan.steps.push(StepDraft::new("end", "read", json!({})).after((0..LARGE).map(|n| format!("s{n}"))));
        Sim::run(script.saved(plan))
    });
}

#[test]
fn a_long_pipeline_with_a_rate_limit_and_a_model() {
    let steps = "a rated {'give': '${item}', 'ms': 250} {'for_each': '${input.list}'};
        b llm {'task': 'x ${a.each}'} {'for_each': '${input.list}'}; c write {'n': '${b.each}'} {'for_each': '${input.list}'}";
    run(RunStatus::Completed, 3 * MANY + 3, |script| Sim::run(over_list(script, MANY, steps).slots(3)));
}

#[test]
fn many_open_requests() {
    run(RunStatus::Completed, MANY + 1, |script| {
        let script = over_list(
            script,
            MANY,
            "a write {'n': '${item}', 'fail': 'unknown'} {'for_each': '${input.list}'}",
        );
        let settle =
            |sim: Sim, n| sim.at(100_000, Input::Answered(format!("q{n}").into(), Answer::Done(Value::Null)));
        (1..=MANY).fold(Sim::start(script).unwrap(), settle).finish()
    });
}

#[test]
fn many_child_runs() {
    run(RunStatus::Completed, MANY + 1, |script| {
        let script = over_list(script, MANY, "c agent {'task': 'x ${item}'} {'for_each': '${input.list}'}");
        Sim::run(script.planner(|_| Ok(Proposal::done(Some("done".into())))))
    });
}
