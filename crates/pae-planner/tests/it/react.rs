use pae_core::{
    Action, FinishReason, Message, ModelReply, ModelRequest, PlanRequest, Rejection, ToolCall, ToolSpec,
};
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

/// The requests of 16 rounds with large results, of which the fifth wrongly calls a tool that was not offered.
fn long_conversation(context_tokens: Option<u32>) -> Vec<ModelRequest> {
    let script = Script::from_fn(|_, round| {
        let mut reply = match round {
            4 => calls(&[("call_tool", json!({"name": "rare99", "params": {}}))]),
            _ => calls(&[("look", json!({"at": round}))]),
        };
        reply.provider_state = json!({"signature": round});
        reply
    });
    let script = script.with_profile(|profile| profile.context_tokens = context_tokens);
    let rare = (0..100).map(|n| read(&format!("rare{n}"), "Is rare.", json!({"key": "string"}), json!({})));
    let mut request = request("look", start().tools.specs().iter().cloned().chain(rare));
    for number in 0..16 {
        let round = script.plan(&ReactPlanner::default(), &request);
        let step = &draft(&round).steps[0];
        request.steps.push(match step.tool.as_deref().unwrap() {
            "rare99" => failed(step.id.as_str(), "rare99", "no key"),
            tool => completed(step.id.as_str(), tool, json!(format!("page {number} {}", "x".repeat(30_000)))),
        });
        request.state = round.state;
    }
    script.log().requests
}

fn extends(pair: &[ModelRequest]) -> bool {
    pair[1].messages.starts_with(&pair[0].messages) && pair[1].tools == pair[0].tools
}

#[test]
fn each_request_starts_with_the_one_before() {
    let requests = long_conversation(None);
    assert!(requests.windows(2).all(extends));
    assert!(text_of(requests[5].messages.last().unwrap()).contains("- rare99 {key}"));
}

#[test]
fn a_full_context_is_compacted_once_without_the_replies() {
    let requests = long_conversation(Some(60_000));
    let changes: Vec<usize> = (1..16).filter(|at| !extends(&requests[at - 1..=*at])).collect();
    let [at] = changes[..] else { panic!("{changes:?}") };
    let [Message::System(_), Message::User(summary)] = &requests[at].messages[..] else { panic!() };
    assert!((0..at).all(|round| round == 4 || summary.contains(&format!("page {round} "))));
}

#[test]
fn a_call_left_in_the_text_is_never_the_answer() {
    let action = |text: &str| Script::texts([text]).plan(&ReactPlanner::default(), &start()).action;
    for call in [
        r#"<tool_call>{"name": "person"}</tool_call>"#,
        "Let me see. <function=look>{}</function>",
        r#"{"name": "look", "arguments": {}}"#,
    ] {
        assert!(matches!(action(call), Action::Unreadable(_)), "{call}");
    }
    for answer in ["Qwen wraps a look-up in `<tool_call>` tags, as a look shows.", r#"{"name": "look"}"#] {
        assert_eq!(action(answer), Action::Done(Some(answer.into())));
    }
}

#[test]
fn both_planners_see_a_servers_instructions_once_and_a_note_beside_a_result() {
    let mut tools = [read("look", "", json!({}), json!({})), read("find", "", json!({}), json!({}))];
    tools.iter_mut().for_each(|tool| tool.instructions = Some("Paths are absolute.".into()));
    let (script, mut request) = (Script::from_fn(|_, _| calls(&[("look", json!({}))])), request("g", tools));
    request.state = script.plan(&ReactPlanner::default(), &request).state;
    request.steps = vec![completed("call_1", "look", json!({"file": "memo.txt"}))];
    request.steps[0].note = Some("Pay by Friday.".into());
    script.plan(&ReactPlanner::default(), &request);
    script.plan(&pae_planner::WholePlanner::default(), &request);
    for prompt in [script.prompt(1), script.prompt(2)] {
        assert_eq!(prompt.matches("About look, find: Paths are absolute.").count(), 1);
        assert!(prompt.contains("Pay by Friday."));
    }
}
