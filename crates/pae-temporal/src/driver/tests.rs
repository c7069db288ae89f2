//! The driver alone, with the ends of its activities made up: the cases that a server does not give on demand.

use pae_core::{Approval, Catalog, RequestKind, StepReport, ToolSpec, run::Limits};
use serde_json::{Value, json};

use super::*;
use crate::wire::{LARGEST_REPORT, Wish};

struct Bench {
    driver: Driver,
    under_way: VecDeque<(ActivityId, Task)>,
    at: Moment,
}

impl Bench {
    fn new(plan: Value, concurrency: usize) -> Self {
        let spec = |effect: Effect| {
            let mut spec = ToolSpec::new(effect.to_string(), "").with_effect(effect);
            (spec.approval, spec.retries) = (Approval::Never, 0);
            spec
        };
        let mut terms = Terms {
            settings: Settings::default(),
            tools: Catalog::new([Effect::Read, Effect::Idempotent, Effect::Write].map(spec)).unwrap(),
            limits: Limits::default(),
            plain_steps: Default::default(),
            has_planner: false,
            has_synthesizer: false,
            config: Config::default(),
            rules: pae_core::run::Rules::LATEST,
        };
        terms.limits.concurrency = concurrency;
        let mut launch = Launch::new("r".into(), "nonce");
        launch.plan = Some(serde_json::from_value(plan).unwrap());
        let at = Moment::default();
        let mut bench =
            Self { driver: Driver::start(launch, terms, at).unwrap(), under_way: VecDeque::new(), at };
        bench.turn(Vec::new());
        bench
    }

    fn one_step(tool: &str) -> Self {
        Self::new(json!([{"id": "a", "tool": tool}]), 1)
    }

    fn turn(&mut self, happenings: Vec<Happening>) {
        self.at.events += 3 + 3 * happenings.len() as u32;
        for order in self.driver.turn(self.at, happenings) {
            if let Order::Start(id, activity) = order {
                self.under_way.push_back((id, activity.task));
            }
        }
    }

    fn end(&mut self, ending: Ending) {
        let (id, _) = self.under_way.pop_front().unwrap();
        self.turn(vec![Happening::Ended(id, ending.into())]);
    }

    fn succeed(&mut self, result: Value) {
        let Work::Call(call) = &self.under_way[0].1.work else { panic!("not a call") };
        self.end(Ending::Done(Input::Returned(call.ticket, Ok(result))));
    }

    fn wish(&mut self, wish: Wish) -> Result<(), Refusal> {
        self.driver.grant(self.at, wish)?;
        self.turn(Vec::new());
        Ok(())
    }

    fn step(&self, id: &str) -> StepReport {
        self.driver.report().step(id).unwrap().clone()
    }
}

fn lost() -> Ending {
    Ending::Lost("silence".into())
}

fn not_started() -> Ending {
    Ending::NotStarted("no worker".into())
}

#[test]
fn a_lost_write_is_in_doubt() {
    let mut bench = Bench::one_step("write");
    bench.end(lost());
    assert!(bench.under_way.is_empty() && bench.driver.is_at_rest());
    assert_eq!(bench.driver.report().requests[0].kind, RequestKind::InDoubt);
}

#[test]
fn what_is_safe_to_repeat_goes_again_unchanged_and_uses_no_retry() {
    for (tool, ending) in [("read", lost()), ("idempotent", lost()), ("write", not_started())] {
        let mut bench = Bench::one_step(tool);
        let first = json!(bench.under_way[0].1);
        bench.end(ending);
        assert_eq!(json!(bench.under_way[0].1), first);
        bench.succeed(json!(1));
        assert_eq!((bench.driver.report().status, bench.step("a").attempts), (RunStatus::Completed, 1));
    }
}

#[test]
fn a_read_that_kills_every_worker_fails_in_the_end() {
    let mut bench = Bench::one_step("read");
    (0..=MOST_LOSSES).for_each(|_| bench.end(lost()));
    assert!(bench.driver.has_ended());
    assert_eq!(bench.step("a").error.as_deref(), Some("silence"));
}

#[test]
fn a_cancel_doubts_only_the_writes_that_began() {
    let mut bench = Bench::new(json!([{"id": "w", "tool": "write", "for_each": [0, 1, 2, 3]}]), 3);
    bench.wish(Wish::Cancel).unwrap();
    bench.succeed(json!("done"));
    bench.end(lost());
    assert!(!bench.driver.is_at_rest());
    bench.end(not_started());
    assert!(bench.driver.is_cancelled() && bench.under_way.is_empty());
    let statuses = ["w[0]", "w[1]", "w[2]", "w[3]"].map(|id| bench.step(id).status.to_string());
    assert_eq!(statuses, ["completed", "in_doubt", "pending", "pending"]);

    let request = bench.driver.report().requests[0].id.clone();
    let settle = Wish::Answer { request, answer: Answer::Done(json!("settled")) };
    bench.wish(settle.clone()).unwrap();
    assert!(matches!(bench.wish(settle), Err(Refusal::Answered(_))));
    bench.wish(Wish::Resume { settings: Settings::default() }).unwrap();
    (2..4).for_each(|n| bench.succeed(json!(n)));
    assert_eq!(*bench.step("w").result, json!(["done", "settled", 2, 3]));
}

#[test]
fn a_run_too_long_for_a_history_ends_partial_within_it() {
    let mut bench =
        Bench::new(json!([{"id": "r", "tool": "read", "for_each": Vec::from_iter(0..20_000)}]), 5000);
    while !bench.driver.has_ended() {
        assert!(bench.under_way.len() <= MOST_CONCURRENCY);
        bench.succeed(json!("ok"));
    }
    let report = bench.driver.report();
    assert_eq!(report.status, RunStatus::Partial);
    assert!(report.reason.as_ref().unwrap().contains("51200 events"), "{:?}", report.reason);
    assert!(bench.at.events < 50_000 && report.progress.completed > 7500, "{:?}", report.progress);
    assert!(size(&report) <= LARGEST_REPORT);
    assert!(report.warnings.iter().any(|warning| warning.contains("at most 128 calls")));
}

#[test]
fn a_report_fits_whatever_is_large_in_it() {
    let steps = (0..4).map(|n| json!({"id": n, "tool": "read"})).collect::<Value>();
    let mut bench =
        Bench::new(json!({"steps": steps, "output": ["${0.result}", "${1.result}", "${2.result}"]}), 1);
    (0..4).for_each(|_| bench.succeed(json!("é\"".repeat(250_000))));
    let mut report = bench.driver.report();
    assert!(size(&report) <= LARGEST_REPORT, "{}", size(&report));
    assert!(report.warnings[0].contains("the answer is shortened"), "{:?}", report.warnings);

    report.steps = vec![StepReport::new("step", "read"); 50_000];
    let report = cut::report(report);
    assert!(size(&report) <= LARGEST_REPORT, "{}", size(&report));
    assert!(report.warnings[1].contains("only the first"), "{:?}", report.warnings);
}
