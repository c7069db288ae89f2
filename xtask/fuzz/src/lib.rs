//! What the fuzz targets share: an engine whose tools touch nothing, on a clock that skips every wait.

use std::sync::LazyLock;

use pae_core::{PlanDraft, Report, Tool, run::Limits};
use pae_exec::{Engine, MemoryJournal};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap()
});

/// Has `sleep`, `calc`, `template`, and `any`, which gives its parameters back.
pub static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let any = Tool::read("any", "", |params: Value, _| async { Ok::<_, pae_core::ToolError>(params) });
    let mut limits = Limits::default();
    limits.steps = 200;
    // A query may rightly take ten seconds, which the fuzzer would report as a hang.
    let builtins = pae_tools::builtins().into_iter().filter(|tool| tool.spec().name != "list");
    Engine::builder()
        .tool(any)
        .tools(builtins)
        .limits(limits)
        .journal(MemoryJournal::default())
        .memory(false)
        .build()
        .unwrap()
});

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(work)
}

/// Values of every kind, under the names that the seeds use.
pub fn data() -> Value {
    json!({
        "n": 2, "total": 19.99, "price": "20.00", "paid": true, "none": null, "state": "DE", "城市": "杭州",
        "ids": [4, 9], "xs": [1, 2.5, "3"], "text": r#"{"items": [{"sku": "K-1"}]}"#,
        "rows": [{"id": 1, "total": 40, "tags": ["a"]}, {"id": 2, "total": 250, "tags": [[[]]]}],
    })
}

/// Checks and runs a plan. Whatever it is, the answer must be problems or a report.
pub fn run(plan: PlanDraft) -> Option<Report> {
    ENGINE.check(plan.clone()).ok()?;
    block_on(async {
        let report = ENGINE.run(plan).await.ok()?;
        let stored = ENGINE.report(&report.run_id).await.expect("a run that was stored can be read");
        assert_eq!(stored.status, report.status);
        ENGINE.delete(&report.run_id).await.unwrap();
        Some(report)
    })
}

/// Runs `step` as `b`, after a step `a` that gives [`data`].
pub fn run_after_data(mut step: Value) {
    step["id"] = "b".into();
    step["tool"] = "any".into();
    let steps = json!([{"id": "a", "tool": "any", "params": data()}, step]);
    if let Ok(plan) = PlanDraft::from_value(json!({"inputs": data(), "steps": steps})) {
        run(plan);
    }
}
