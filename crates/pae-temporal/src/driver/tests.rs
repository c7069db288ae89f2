//! The driver alone, with the ends of its activities made up: the cases that a server does not give on demand.

use pae_core::{Approval, Catalog, RequestKind, StepReport, ToolSpec, run::Limits};
use serde_json::{Value, json};

use super::*;
use crate::wire::{ClientCommand, LARGEST_REPORT};

struct Harness {
    driver: Driver,
    under_way: VecDeque<(ActivityId, Task)>,
    at: HistoryPosition,
}

impl Harness {
    fn new(plan: Value, concurrency: usize) -> Self {
        let spec = |effect: Effect| {
            let mut spec = ToolSpec::new(effect.to_string(), "").with_effect(effect);
            (spec.approval, spec.retries) = (Approval::Never, 0);
            spec
        };
        let mut setup = WorkerSetup {
            now: None,
            settings: Settings::default(),
            tools: Catalog::new([Effect::Read, Effect::Idempotent, Effect::Write].map(spec)).unwrap(),
            limits: Limits::default(),
            plain_steps: Default::default(),
            has_planner: false,
            has_synthesizer: false,
            config: Config::default(),
            rules: pae_core::run::Rules::LATEST,
        };
        setup.limits.concurrency = concurrency;
        let mut launch = Launch::new("r".into(), "nonce");
        launch.plan = Some(serde_json::from_value(plan).unwrap());
        let at = HistoryPosition::default();
        let mut harness =
            Self { driver: Driver::start(launch, setup, at).unwrap(), under_way: VecDeque::new(), at };
        harness.turn(Vec::new());
        harness
    }

    fn one_step(tool: &str) -> Self {
        Self::new(json!([{"id": "a", "tool": tool}]), 1)
    }

    fn turn(&mut self, completions: Vec<Completion>) {
        self.at.events += 3 + 3 * completions.len() as u32;
        for order in self.driver.turn(self.at, completions) {
            if let WorkflowCommand::Start(id, activity) = order {
                self.under_way.push_back((id, activity.task));
            }
        }
    }

    fn end(&mut self, outcome: Outcome) {
        let (id, _) = self.under_way.pop_front().unwrap();
        self.turn(vec![Completion::ActivityEnded(id, outcome.into())]);
    }

    fn succeed(&mut self, result: Value) {
        let Work::Call(call) = &self.under_way[0].1.work else { panic!("not a call") };
        self.end(Outcome::Done(Input::Returned(call.ticket, Ok(result))));
    }

    fn command(&mut self, command: ClientCommand) -> Result<(), Refusal> {
        self.driver.execute(self.at, command)?;
        self.turn(Vec::new());
        Ok(())
    }

    fn step(&self, id: &str) -> StepReport {
        self.driver.report().step(id).unwrap().clone()
    }
}

fn lost() -> Outcome {
    Outcome::Lost("silence".into())
}

fn not_started() -> Outcome {
    Outcome::NotStarted("no worker".into())
}

#[test]
fn a_lost_write_is_in_doubt() {
    let mut harness = Harness::one_step("write");
    harness.end(lost());
    assert!(harness.under_way.is_empty() && harness.driver.is_paused());
    assert_eq!(harness.driver.report().requests[0].kind, RequestKind::InDoubt);
}

#[test]
fn what_is_safe_to_repeat_goes_again_unchanged_and_uses_no_retry() {
    for (tool, outcome) in [("read", lost()), ("idempotent", lost()), ("write", not_started())] {
        let mut harness = Harness::one_step(tool);
        let first = json!(harness.under_way[0].1);
        harness.end(outcome);
        assert_eq!(json!(harness.under_way[0].1), first);
        harness.succeed(json!(1));
        assert_eq!((harness.driver.report().status, harness.step("a").attempts), (RunStatus::Completed, 1));
    }
}

#[test]
fn a_read_that_kills_every_worker_fails_in_the_end() {
    let mut harness = Harness::one_step("read");
    (0..=MOST_LOSSES).for_each(|_| harness.end(lost()));
    assert!(harness.driver.has_ended());
    assert_eq!(harness.step("a").error.as_deref(), Some("silence"));
}

#[test]
fn a_cancel_doubts_only_the_writes_that_began() {
    let mut harness = Harness::new(json!([{"id": "w", "tool": "write", "for_each": [0, 1, 2, 3]}]), 3);
    harness.command(ClientCommand::Cancel).unwrap();
    harness.succeed(json!("done"));
    harness.end(lost());
    assert!(!harness.driver.is_paused());
    harness.end(not_started());
    assert!(harness.driver.is_cancelled() && harness.under_way.is_empty());
    let statuses = ["w[0]", "w[1]", "w[2]", "w[3]"].map(|id| harness.step(id).status.to_string());
    assert_eq!(statuses, ["completed", "in_doubt", "pending", "pending"]);

    let request = harness.driver.report().requests[0].id.clone();
    let settle = ClientCommand::Answer { request, answer: Answer::Done(json!("settled")) };
    harness.command(settle.clone()).unwrap();
    assert!(matches!(
        harness.command(settle),
        Err(Refusal::Answer(pae_core::run::AnswerRefusal::Answered(_)))
    ));
    harness.command(ClientCommand::Resume { settings: Settings::default() }).unwrap();
    (2..4).for_each(|n| harness.succeed(json!(n)));
    assert_eq!(*harness.step("w").result, json!(["done", "settled", 2, 3]));
}

#[test]
fn a_run_too_long_for_a_history_ends_partial_within_it() {
    let mut harness =
        Harness::new(json!([{"id": "r", "tool": "read", "for_each": Vec::from_iter(0..20_000)}]), 5000);
    while !harness.driver.has_ended() {
        assert!(harness.under_way.len() <= MOST_CONCURRENCY);
        harness.succeed(json!("ok"));
    }
    let report = harness.driver.report();
    assert_eq!(report.status, RunStatus::Partial);
    assert!(report.reason.as_ref().unwrap().contains("51200 events"), "{:?}", report.reason);
    assert!(harness.at.events < 50_000 && report.progress.completed > 7500, "{:?}", report.progress);
    assert!(size(&report) <= LARGEST_REPORT);
    assert!(report.warnings.iter().any(|warning| warning.contains("at most 128 calls")));
}

#[test]
fn a_report_fits_whatever_is_large_in_it() {
    let steps = (0..4).map(|n| json!({"id": n, "tool": "read"})).collect::<Value>();
    let mut harness =
        Harness::new(json!({"steps": steps, "output": ["${0.result}", "${1.result}", "${2.result}"]}), 1);
    (0..4).for_each(|_| harness.succeed(json!("é\"".repeat(250_000))));
    let mut report = harness.driver.report();
    assert!(size(&report) <= LARGEST_REPORT, "{}", size(&report));
    assert!(report.warnings[0].contains("the answer is shortened"), "{:?}", report.warnings);

    report.steps = vec![StepReport::new("step", "read"); 50_000];
    let report = truncate::report(report);
    assert!(size(&report) <= LARGEST_REPORT, "{}", size(&report));
    assert!(report.warnings[1].contains("only the first"), "{:?}", report.warnings);
}
