use pae_core::{Action, FinishReason, Message, ModelReply, PlanRequest, Rejection, ToolCall, ToolSpec};
use pae_planner::ReactPlanner;
use serde_json::{Value, json};

use crate::support::{Script, completed, draft, ended, failed, read, request, text_of};

fn calls(calls: &[(&str, Value)]) -> ModelReply {
    let mut reply = ended("", FinishReason::ToolCalls);
    let call =
        |(n, (name, params)): (usize, &(&str, Value))| ToolCall::new(format!("c{n}"), *name, params.clone());
    reply.tool_calls = calls.iter().enumerate().map(call).collect();
    reply
}

fn start() -> PlanRequest {
    request(
        "g",
        [read("look", "Looks.", json!({"at?": {}}), json!({})), ToolSpec::agent(), ToolSpec::subplan()],
    )
}

#[test]
fn rounds_of_parallel_calls_end_in_an_answer() {
    let mut first = calls(&[("look", json!({"at": [{"deep": "${a.result}"}]})), ("look", json!({}))]);
    first.provider_state = json!({"signature": "s1"});
    let script = Script::replies([
        first.clone(),
        calls(&[("look", json!({"at": 2}))]),
        ModelReply::from_text("Done."),
    ]);
    let (planner, mut request) = (ReactPlanner::default(), start());

    let round = script.plan(&planner, &request);
    assert_eq!(draft(&round).steps[0].params, Some(json!({"at": [{"deep": "$${a.result}"}]})));
    request.steps =
        vec![completed("call_1", "look", json!("x".repeat(5_000_000))), failed("call_2", "look", "E42")];
    request.state = round.state;

    let round = script.plan(&planner, &request);
    assert!(matches!(&round.action, Action::Extend(plan) if plan.steps[0].id == "call_3"));
    request.steps.push(completed("call_3", "look", json!(3)));
    request.state = round.state;
    assert_eq!(script.plan(&planner, &request).action, Action::Done(Some("Done.".into())));

    let requests = script.log().requests;
    assert_eq!(requests[0].tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>(), ["look"]);
    assert_eq!(requests[1].messages[2], Message::Assistant(first));
    assert!(
        matches!(&requests[1].messages[4], Message::ToolResult { call_id, content, is_error: true, .. } if call_id == "c1" && content == "E42")
    );
    assert!(requests[2].messages.starts_with(&requests[1].messages) && script.prompt(2).len() < 20_000);
}

#[test]
fn rejected_calls_go_back_as_tool_errors() {
    for bad in [("lok", json!({})), ("look", json!("{not json")), ("agent", json!({"task": "t"}))] {
        let script = Script::replies([calls(&[("look", json!({})), bad]), calls(&[("look", json!({}))])]);
        let mut request = start();
        let round = script.plan(&ReactPlanner::default(), &request);
        request.rejected = Some(match round.action {
            Action::Extend(plan) => Rejection::new("", plan.check(&request.tools).unwrap_err()),
            Action::Unreadable(rejection) => rejection,
            other => panic!("{other:?}"),
        });
        request.state = round.state;
        assert_eq!(draft(&script.plan(&ReactPlanner::default(), &request)).steps[0].id, "call_3");
        let messages = &script.log().requests[1].messages;
        assert!(
            text_of(&messages[3]).contains("another call")
                && text_of(&messages[4]).starts_with("not called: ")
        );
    }
}

/// How many rounds of the same call are made, when each gives the next of `results`.
fn rounds_before_a_stop(results: &[u8]) -> usize {
    let (script, mut request) = (Script::from_fn(|_, _| calls(&[("look", json!({}))])), start());
    for (made, result) in results.iter().enumerate() {
        let round = script.plan(&ReactPlanner::default(), &request);
        if let Action::Decline(reason) = &round.action {
            assert!(reason.contains("`look` without progress"));
            return made;
        }
        request.steps.push(completed(draft(&round).steps[0].id.as_str(), "look", json!(result)));
        request.state = round.state;
    }
    results.len()
}

#[test]
fn repeating_a_call_ends_the_loop_unless_its_result_changes() {
    assert_eq!(rounds_before_a_stop(&[1, 1, 1, 1, 1]), 2);
    assert_eq!(rounds_before_a_stop(&[1, 2, 3, 4, 5]), 5);
}

#[test]
fn an_answer_that_is_cut_off_or_misfits_is_asked_for_again() {
    for bad in [
        ended("{\"value\": 7}", FinishReason::Length),
        ModelReply::from_text("Seven."),
        ModelReply::default(),
    ] {
        let (script, mut request) =
            (Script::replies([bad, ModelReply::from_text("{\"value\": 7}")]), start());
        request.answer_schema = Some(json!({"type": "integer"}));
        let first = script.plan(&ReactPlanner::default(), &request);
        let Action::Unreadable(rejection) = first.action else { panic!("{first:?}") };
        (request.rejected, request.state) = (Some(rejection), first.state);
        assert_eq!(script.plan(&ReactPlanner::default(), &request).action, Action::Done(Some(json!(7))));
        assert!(script.prompt(1).contains("That reply cannot be used"));
    }
}
