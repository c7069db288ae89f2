//! The scripted model.

use pae_core::{FinishReason, Model, ModelError, ModelErrorKind, ModelRole, Tokens};
use pae_llm::{ScriptedModel, ScriptedReply};
use serde_json::json;

use crate::{ask, call};

#[tokio::test]
async fn rules_come_before_the_queue_and_their_last_reply_repeats() {
    let model = ScriptedModel::from_replies(["first", "second"])
        .on_role(ModelRole::Planner, "plan")
        .on_prompt("pear", "one")
        .on_prompt("pear", "two");
    let mut texts = Vec::new();
    for prompt in ["a pear", "fig", "pears", "pear", "fig"] {
        texts.push(call(&model.clone(), &ask(prompt)).await.unwrap().text);
    }
    assert_eq!(texts, ["one", "first", "two", "two", "second"]);
    assert_eq!((model.prompts()[2].as_str(), model.remaining()), ("pears", 0));
    let error = call(&model, &ask("plum")).await.unwrap_err();
    assert_eq!(error.to_string(), "the script has no reply for request 6 (role Step), which ends: plum");
    assert!(!error.is_retryable());
}

#[tokio::test]
async fn a_script_can_call_tools_fail_and_be_cut_off() {
    let model = ScriptedModel::from_fn(|request| format!("{} message", request.messages.len()))
        .reply(ScriptedReply::tool_calls([("a", json!({})), ("b", json!({}))]))
        .reply(ModelError::new(ModelErrorKind::Quota, "spent"))
        .reply(ScriptedReply::cut_off("{"));
    let calls = call(&model, &ask("Go")).await.unwrap().tool_calls;
    assert_ne!(calls[0].id, calls[1].id);
    assert_eq!(call(&model, &ask("Go")).await.unwrap_err().kind(), ModelErrorKind::Quota);
    assert_eq!(call(&model, &ask("Go")).await.unwrap().finish, FinishReason::Length);
    assert_eq!(call(&model, &ask("Go")).await.unwrap().text, "1 message");
}

#[tokio::test]
async fn text_is_streamed_in_whole_characters_and_counted() {
    let model = ScriptedModel::new().reply("杭州今天天气晴");
    let mut pieces = Vec::new();
    let reply = model.complete(&ask("12345"), &mut |piece| pieces.push(piece.to_owned())).await.unwrap();
    assert_eq!(pieces, ["杭州今天天", "气晴"]);
    assert_eq!(reply.tokens, Tokens::new(2, 6));
}
