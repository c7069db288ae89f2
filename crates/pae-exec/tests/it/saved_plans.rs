//! Saved plans as tools.

use pae_core::{Answer, RunStatus, ToolOverride};
use pae_exec::{EngineBuilder, Job};
use serde_json::{Value, json};

use crate::support::{World, plan, statuses};

fn with_refund(world: &World) -> EngineBuilder {
    world.builder().saved_plan(
        "refund",
        plan(json!({
            "goal": "Refunds an order.",
            "inputs": {"amount": 5},
            "steps": [
                {"id": "a", "tool": "read", "params": {"n": "${input.order}"}},
                {"id": "g", "steps": [{"id": "p", "tool": "pay", "params": {"n": "${input.amount}"}}], "depends_on": ["a"]},
            ],
            "output": "${input.order}: ${g.result.p.n}",
        })),
    )
}

#[tokio::test]
async fn each_call_has_its_own_inputs_and_approvals_and_survives_a_resume() {
    let world = World::default();
    let engine = with_refund(&world).build().unwrap();
    let caller = plan(json!({
        "inputs": {"order": "outer", "amount": 99},
        "steps": [{"id": "a", "tool": "refund", "for_each": [{"order": 1}, {"order": 2, "amount": 7}], "params": "${item}"}],
        "output": "${a.result}",
    }));
    let waiting = engine.run(caller).await.unwrap();
    let asked = waiting.requests.iter().map(|request| json!([request.step, request.params["n"]]));
    let mut asked: Vec<String> = asked.map(|request| request.to_string()).collect();
    asked.sort();
    assert_eq!(asked, [r#"["a[0]/g/p",5]"#, r#"["a[1]/g/p",7]"#]);
    for request in &waiting.requests {
        engine.answer(&waiting.run_id, &request.id, Answer::Approve).await.unwrap();
    }
    assert_eq!(*engine.resume(&waiting.run_id).await.unwrap().answer, json!(["1: 5", "2: 7"]));
}

#[tokio::test]
async fn untrusted_text_stays_marked_in_the_input_that_it_reached() {
    let mut untrusted = ToolOverride::default();
    untrusted.untrusted = Some(true);
    let engine = with_refund(&World::default()).tool_override("put", untrusted).build().unwrap();
    for (params, status) in [
        (json!({"order": "${web.result.n}"}), RunStatus::Completed),
        (json!({"order": 1, "amount": "${web.result.n}"}), RunStatus::Waiting),
        (json!("${web.result.all}"), RunStatus::Waiting),
    ] {
        let caller = plan(json!([
            {"id": "web", "tool": "put", "params": {"n": 3, "all": {"order": 1, "amount": 3}}},
            {"id": "r", "tool": "refund", "params": params},
        ]));
        let report = engine.run(Job::plan(caller).allow("put").allow("pay")).await.unwrap();
        assert_eq!(report.status, status, "{params}: {}", statuses(&report));
    }
}

#[tokio::test]
async fn plans_call_each_other_in_any_order_but_not_in_a_circle() {
    let calls = |tool: &str, params: Value| plan(json!([{"id": "s", "tool": tool, "params": params}]));
    let builder = World::default().builder().saved_plan("outer", calls("inner", json!({"n": "${input.n}"})));
    let engine = builder.saved_plan("inner", calls("read", json!({"n": "${input.n}"}))).build().unwrap();
    let report = engine.run(calls("outer", json!({"n": 4}))).await.unwrap();
    assert_eq!(*report.steps[0].result, json!({"s": {"s": {"n": 4}}}));
    assert!(
        engine
            .check(calls("outer", json!({})))
            .unwrap_err()
            .to_string()
            .contains("does not fit tool `outer`")
    );

    let circle = World::default()
        .builder()
        .saved_plan("a", calls("b", json!({})))
        .saved_plan("b", calls("a", json!({})));
    assert!(circle.build().unwrap_err().to_string().contains("saved plan `a` is unsound"));
}
