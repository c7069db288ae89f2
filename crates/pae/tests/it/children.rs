//! `subplan` and `agent` steps, and steps that have only a description.

use pae::{Answer, Limits, ModelRole::*, PlainSteps, RunStatus};
use serde_json::{Value, json};

use crate::support::*;

fn child(kind: &str, params: Value) -> Value {
    json!({"id": "child", "tool": kind, "params": params})
}

#[tokio::test]
async fn a_subplan_builds_on_its_parents_results_and_answers_it() {
    let world = World::replying([
        plan([
            step("a", "look", "owls"),
            after("a", child("subplan", json!({"task": "Dig deeper."}))),
            step("tell", "mail", "${child.result}"),
        ]),
        plan([step("a", "look", "${input.a.found}")]),
        "Dug.".into(),
        "Told.".into(),
    ]);
    let report = world.complete("Study owls.").await;
    assert_holds(&world.prompts(Planner)[1], ["Goal: Dig deeper.", "all about owls"]);
    assert_eq!(report.step("child/a").unwrap().result["found"], "all about all about owls");
    assert_eq!(world.calls("mail"), ["Dug."]);
}

#[tokio::test]
async fn an_agent_has_only_the_tools_it_was_given() {
    let world = World::replying([
        plan([child("agent", json!({"task": "Study owls.", "tools": ["look"]}))]),
        call("mail", "not mine to send"),
        call("look", "owls"),
        "They hoot.".into(),
        "Owls hoot.".into(),
    ]);
    let report = world.complete("Study birds.").await;
    assert_eq!(*report.step("child").unwrap().result, "They hoot.");
    assert!(world.calls("mail").is_empty());
    for request in &world.model.requests()[1..4] {
        assert_eq!(Vec::from_iter(request.tools.iter().map(|tool| &tool.name)), ["look"]);
    }
}

#[tokio::test]
async fn a_childs_write_waits_for_approval_and_its_answer_has_a_type() {
    let schema = json!({"type": "object", "properties": {"url": {"type": "string"}}, "required": ["url"]});
    let world = World::replying([
        plan([
            child("agent", json!({"task": "Publish.", "schema": schema})),
            step("b", "mail", "${child.result.url}"),
        ]),
        call("publish", "post"),
        json!({"url": "/post"}).into(),
        "Done.".into(),
    ]);
    let agent = world.agent().build().unwrap();
    let waiting = agent.run("Publish, and mail the link.").await.unwrap();
    assert_eq!(waiting.requests[0].step.as_ref().unwrap().as_str(), "child/call_1");
    assert!(world.calls("publish").is_empty());

    agent.answer(&waiting.run_id, &waiting.requests[0].id, Answer::Approve).await.unwrap();
    assert_status(&agent.resume(&waiting.run_id).await.unwrap(), RunStatus::Completed);
    assert_eq!([world.calls("publish"), world.calls("mail")], [["post"], ["/post"]]);
}

#[tokio::test]
async fn a_child_spends_its_parents_budget() {
    let rounds = ["a", "b", "c", "d"].map(|text| call("look", text));
    let world = World::replying([plan([child("agent", json!({"task": "Look."}))])].into_iter().chain(rounds));
    let mut limits = Limits::default();
    limits.model_calls = 3;
    let report = world.agent().limits(limits).build().unwrap().run("Look around.").await.unwrap();
    assert_eq!(world.model.requests().len(), 3);
    assert_holds(&report.reason.unwrap(), ["limits.model_calls"]);
}

#[tokio::test]
async fn plain_steps_use_tools_only_if_asked_to() {
    let subtasks = json!({"subtasks": [
        {"id": 1, "description": "Study owls."},
        {"id": 2, "description": "Sum it up.", "depends_on": [1]},
    ]});
    for (plain_steps, tool, calls) in
        [(PlainSteps::default(), "llm", None), (PlainSteps::Agent, "agent", Some("owls"))]
    {
        let replies = calls.map(|text| call("look", text)).into_iter();
        let replies = replies.chain(["They hoot.", "Hoots.", "Owls hoot."].map(Into::into));
        let world = World::replying([subtasks.clone().into()].into_iter().chain(replies));
        let report =
            world.agent().plain_steps(plain_steps).build().unwrap().run("Report on owls.").await.unwrap();
        assert_status(&report, RunStatus::Completed);
        assert_eq!((&*report.step("1").unwrap().tool, &*report.answer()), (tool, "Owls hoot."));
        assert_eq!(world.calls("look"), calls.as_slice());
        assert_holds(world.model.prompts().iter().nth_back(1).unwrap(), ["Sum it up.", "They hoot."]);
    }
}
