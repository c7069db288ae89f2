//! What the guided planner sends and reads. The facade's tests run its plans.

use pae_core::Action;
use pae_planner::GuidedPlanner;
use serde_json::json;

use crate::support::{Script, draft, read, request};

#[test]
fn a_whole_plan_is_understood_and_prose_goes_back_for_repair() {
    let plan = json!({"tasks": [{"id": 1, "toolName": "search", "args": {"query": "q"}}]});
    let script = Script::texts(["I think so.".into(), plan.to_string(), format!("```json\n{plan}\n```")]);
    let mut request = request("Is it so?", [read("search", "", json!({"query": "string"}), json!({}))]);
    let Action::Unreadable(rejection) = script.plan(&GuidedPlanner::default(), &request).action else {
        panic!()
    };
    assert_eq!(draft(&script.plan(&GuidedPlanner::default(), &request)).steps[0].id, "1");
    request.rejected = Some(rejection);
    assert_eq!(draft(&script.plan(&GuidedPlanner::default(), &request)).steps[0].id, "1");
}

#[test]
fn nothing_of_a_goal_is_in_the_fixed_messages() {
    let script = Script::texts(["", ""]);
    for goal in ["Where is Ines?", "Who is Omar?"] {
        script.plan(&GuidedPlanner::default(), &request(goal, []));
    }
    let [first, second] = &script.log().requests[..] else { panic!() };
    assert_eq!(first.fixed_messages, first.messages.len() - 1);
    assert_eq!(first.messages[..first.fixed_messages], second.messages[..second.fixed_messages]);
}
