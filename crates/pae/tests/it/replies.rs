//! Sound and unsound replies to a request for a plan.

use pae::{FinishReason, ModelReply, ModelRole::*, RunStatus, ScriptedReply};
use serde_json::json;

use crate::support::*;

/// Gives `bad` and then a sound plan, checks that only the latter ran, and returns what the repair request said.
async fn repair_of(bad: impl Into<ScriptedReply>) -> String {
    let world = World::replying([bad.into(), plan([step("a", "mail", "sound")]), "Done.".into()]);
    let report = world.complete("Send the mail.").await;
    assert_eq!((world.calls("mail"), report.replans), (vec![json!("sound")], 0));
    format!("{:?}", world.model.requests()[1].messages.last().unwrap())
}

#[tokio::test]
async fn a_plain_goal_costs_two_model_calls() {
    let steps =
        [step("a", "look", "owls"), step("b", "look", "${a.result.found}"), step("c", "look", "bats")];
    let world = World::replying([plan(steps), "They fly.".into()]);
    let report = world.complete("What do owls and bats do?").await;
    assert_eq!((&*report.answer(), report.usage.model_calls), ("They fly.", 2));
    assert_eq!(world.calls("look").len(), 3, "a read that started early is not made again");
    assert_holds(&world.prompts(Synthesizer)[0], ["all about all about owls", "all about bats"]);
}

#[tokio::test]
async fn an_invented_tool_late_in_a_plan_stops_all_of_it() {
    let bad = plan([step("a", "mail", "early"), after("a", step("b", "teleport", ""))]);
    assert_holds(&repair_of(bad).await, ["teleport", "charge", "publish"]);
}

#[tokio::test]
async fn two_plans_in_one_reply_are_never_merged() {
    let [first, second] =
        [("a", "one"), ("b", "two")].map(|(id, text)| json!({"steps": [step(id, "mail", text)]}));
    assert_holds(&repair_of(format!("{first}\nOr perhaps better:\n{second}")).await, ["plans"]);
}

#[tokio::test]
async fn a_cut_off_reply_is_never_completed() {
    let whole_step = step("a", "mail", "first");
    for finish in [FinishReason::Length, FinishReason::Stop] {
        let mut reply = ModelReply::from_text(format!(
            r#"{{"steps": [{whole_step}, {{"id": "b", "tool": "mail", "params": {{"text": "out/cache"#
        ));
        reply.finish = finish;
        assert_holds(&repair_of(reply).await, ["cut off"]);
    }
}

#[tokio::test]
async fn prose_in_place_of_the_schema_is_repaired() {
    assert_holds(&repair_of("Certainly! First I will send the mail.").await, ["JSON"]);
}

#[tokio::test]
async fn repairs_end_after_two() {
    let world = World::replying(["Hm.", "Well.", "So.", "Never asked for."]);
    assert_status(&world.run("Send the mail.").await, RunStatus::Failed);
    assert_eq!(world.model.remaining(), 1);
    assert!(world.model.requests().iter().all(|request| request.schema.is_some()));
}

#[tokio::test]
async fn a_model_step_that_ignores_its_schema_is_repaired() {
    let schema = json!({"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]});
    let pick = json!({"id": "pick", "tool": "llm", "params": {"task": "Pick someone.", "schema": schema}});
    let replies = ["I would pick Bo.", r#"{"to": "Bo"}"#, "Done."].map(ScriptedReply::from);
    let world =
        World::replying([plan([pick, step("b", "mail", "${pick.result.to}")])].into_iter().chain(replies));
    world.complete("Mail someone.").await;
    assert_eq!(world.calls("mail"), ["Bo"]);
}

#[tokio::test]
async fn a_declined_goal_runs_nothing() {
    let world = World::replying([json!({"steps": [], "decline": "no tool can fly"})]);
    let report = world.run("Fly me to Oslo.").await;
    assert_status(&report, RunStatus::Failed);
    assert_holds(&report.reason.unwrap(), ["no tool can fly"]);
    assert_eq!(report.usage.model_calls, 1);
}

#[tokio::test]
async fn a_chinese_goal_arrives_whole_everywhere() {
    let goal = "查一下杭州的天气，并写一句出行建议。";
    let advice = json!({"id": "建议", "description": "根据${天气.result.found}写一句建议"});
    let replies =
        [plan([step("天气", "look", "杭州"), advice]), "记得带伞。".into(), "杭州有雨，记得带伞。".into()];
    let world = World::replying(replies);
    assert_eq!(world.complete(goal).await.answer(), "杭州有雨，记得带伞。");
    assert!(world.model.prompts().iter().all(|prompt| prompt.contains(goal)));
    assert_holds(&world.prompts(Step)[0], ["根据all about 杭州写一句建议"]);
    assert_holds(&world.prompts(Synthesizer)[0], ["记得带伞。", "language of the goal"]);
}
