//! The adaptive and ReAct strategies, the closing evaluation, and memory.

use pae::{
    Answer, Judgement, Message, ModelReply, ModelRole::*, RunStatus, ScriptedReply, Strategy, ToolCall,
};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn adaptive_refines_the_rest_before_it_runs() {
    let world = World::replying([
        plan([step("a", "look", "owls"), after("a", step("b", "mail", "coarse"))]),
        json!({"verdict": "needs_adjustment", "reason": "Too vague.", "suggestion": "Quote the find."})
            .into(),
        plan([step("b", "mail", "${a.result.found}")]),
        verdict("on_track", "It is sent."),
        "Sent.".into(),
    ]);
    world.complete(goal_with(Strategy::Adaptive)).await;
    assert_eq!(world.calls("mail"), ["all about owls"]);
    assert_holds(&world.prompts(Monitor)[0], ["all about owls", "coarse"]);
    assert_holds(&world.prompts(Planner)[1], ["Too vague.", "Quote the find."]);
}

#[tokio::test]
async fn adaptive_stops_when_off_track() {
    let steps = [step("a", "look", "owls"), after("a", step("b", "mail", "news"))];
    let world = World::replying([plan(steps), verdict("off_track", "Wrong bird."), "Stopped.".into()]);
    let report = world.run(goal_with(Strategy::Adaptive)).await;
    assert_status(&report, RunStatus::Partial);
    assert_holds(&report.reason.unwrap(), ["Wrong bird."]);
    assert!(world.calls("mail").is_empty());
}

#[tokio::test]
async fn react_sees_each_rounds_results_and_errors() {
    let both = ScriptedReply::tool_calls(["owls", "dead"].map(|text| ("look", json!({"text": text}))));
    let world = World::replying([both, call("mail", "costs ${a.result}"), "Mailed.".into()]);
    let report = world.complete(goal_with(Strategy::React)).await;
    assert_eq!((&*report.answer(), report.replans, report.usage.model_calls), ("Mailed.", 0, 3));
    assert_holds(&world.prompts(Planner)[1], ["all about owls", "E42"]);
    assert_eq!(world.calls("mail"), ["costs ${a.result}"]);
}

#[tokio::test]
async fn react_is_told_of_a_faulty_call() {
    let world = World::replying([call("lok", "owls"), call("look", "owls"), "Found.".into()]);
    world.complete(goal_with(Strategy::React)).await;
    assert_holds(&world.prompts(Planner)[1], ["did you mean `look`"]);
}

#[tokio::test]
async fn react_stops_repeating_itself() {
    let world =
        World::replying([0; 3].map(|_| call("look", "owls")).into_iter().chain(["Only owls.".into()]));
    let report = world.run(goal_with(Strategy::React)).await;
    assert_status(&report, RunStatus::Partial);
    assert_holds(&report.reason.unwrap(), ["without progress"]);
}

#[tokio::test]
async fn provider_state_goes_back_also_after_a_resume() {
    let signed = |tool: &str| {
        let mut reply = ModelReply::default();
        reply.tool_calls = vec![ToolCall::new(format!("id-{tool}"), tool, json!({"text": "owls"}))];
        (reply.reasoning, reply.provider_state) = (format!("why {tool}"), json!({"signature": tool}));
        ScriptedReply::from(reply)
    };
    let world = World::replying([signed("look"), signed("publish"), "Published.".into()]);
    let folder = tempfile::tempdir().unwrap();
    let open = || world.agent().store(folder.path().join("runs.db")).build().unwrap();

    let waiting = open().run(goal_with(Strategy::React)).await.unwrap();
    assert_status(&waiting, RunStatus::Waiting);
    open().answer(&waiting.run_id, &waiting.requests[0].id, Answer::Approve).await.unwrap();
    assert_status(&open().resume(&waiting.run_id).await.unwrap(), RunStatus::Completed);

    let carried = |request: &pae::ModelRequest| -> Vec<String> {
        let replies = request.messages.iter().filter_map(|message| match message {
            Message::Assistant(reply) => Some(reply),
            _ => None,
        });
        replies.map(|r| format!("{}, {}, {}", r.tool_calls[0].id, r.reasoning, r.provider_state)).collect()
    };
    let look = r#"id-look, why look, {"signature":"look"}"#;
    let publish = r#"id-publish, why publish, {"signature":"publish"}"#;
    let sent: Vec<_> = world.model.requests().iter().map(carried).collect();
    assert_eq!(sent, [vec![], vec![look], vec![look, publish]]);
}

#[tokio::test]
async fn an_evaluation_judges_the_answer_and_sets_no_status() {
    let cases =
        [(verdict("off_track", "No bats."), Judgement::OffTrack), ("Fine!".into(), Judgement::Unreadable)];
    for (reply, judgement) in cases {
        let world = World::replying([plan([step("a", "look", "owls")]), "Owls hoot.".into(), reply]);
        let report =
            world.complete(goal_with(Strategy::Plan).settings(|settings| settings.evaluate = true)).await;
        assert_eq!(report.evaluation.unwrap().judgement, judgement);
        assert_holds(&world.prompts(Monitor)[0], ["Owls hoot.", "all about owls"]);
    }
}

#[tokio::test]
async fn memory_shows_a_similar_plan_within_its_scope_until_cleared() {
    let model = pae::ScriptedModel::new().on_role(Synthesizer, "Done.");
    let world = World::new(model.on_role(Planner, plan([step("remembered_step", "look", "owls")])));
    let recalls = async |engine: &pae::Engine, bird: &str| {
        assert_status(&engine.run(format!("Find the habits of {bird}")).await.unwrap(), RunStatus::Completed);
        world.prompts(Planner).last().unwrap().contains("remembered_step")
    };

    let forgetful = world.agent().build().unwrap();
    assert!(!recalls(&forgetful, "owls").await && !recalls(&forgetful, "larks").await);

    let agent = world.agent().memory(true).build().unwrap();
    assert!(!recalls(&agent, "owls").await);
    assert!(recalls(&agent, "larks").await);
    assert!(!recalls(&agent.scoped("another tenant"), "larks").await);
    agent.forget().await.unwrap();
    assert!(!recalls(&agent, "wrens").await);
}
