//! The marks that have a provider cache the tool catalogue.

use pae_core::{Message, ModelRequest};
use pae_llm::{ModelConfig, OpenAiApi};
use serde_json::{Value, json};

use crate::{
    ask, call, offer,
    server::{Server, completion, refusal, sent},
};

fn with_catalogue(goal: &str) -> ModelRequest {
    let mut request = ask(goal);
    request.messages.insert(0, Message::System("- a tool\n".repeat(200)));
    request
}

#[tokio::test]
async fn all_up_to_the_mark_is_the_same_across_goals() {
    type Adjust = fn(ModelConfig) -> ModelConfig;
    let cases: [(_, Adjust, _, _); 4] = [
        ("anthropic", |config| config, "/system", "cache_control"),
        ("openai", |config| config.api(OpenAiApi::Responses), "/input/0/content", "prompt_cache_breakpoint"),
        ("openai", |config| config.prompt_cache(true), "/messages/0/content", "prompt_cache_breakpoint"),
        ("openrouter", |config| config.prompt_cache(true), "/messages/0/content", "cache_control"),
    ];
    for (provider, adjust, place, mark) in cases {
        let first = sent(provider, adjust, &with_catalogue("first goal")).await;
        let second = sent(provider, adjust, &with_catalogue("second goal")).await;
        assert!(first.pointer(place).unwrap()[0][mark].is_object(), "{provider}");
        assert_eq!(first.to_string().replace("first goal", "second goal"), second.to_string());

        let off = sent(provider, |config| adjust(config).prompt_cache(false), &with_catalogue("goal")).await;
        assert!(!off.to_string().contains("cache"), "{provider}");
    }
    let compatible = sent("openai", |config| config, &with_catalogue("goal")).await;
    assert!(!compatible.to_string().contains("cache"));
}

#[tokio::test]
async fn only_a_conversation_is_cached_whole() {
    let (single, mut conversation) = (with_catalogue("goal"), with_catalogue("goal"));
    conversation.tools = vec![offer("t", json!({}))];
    for (request, is_whole) in [(single, false), (conversation, true)] {
        let claude = sent("anthropic", |config| config, &request).await;
        let gpt = sent("openai", |config| config.api(OpenAiApi::Responses), &request).await;
        assert_eq!(
            (claude["cache_control"].is_object(), gpt["prompt_cache_options"].is_null()),
            (is_whole, is_whole)
        );
    }
}

#[tokio::test]
async fn an_older_model_keeps_the_key_and_loses_the_breakpoint() {
    let server = Server::start(|seen| match seen.body.to_string().contains("breakpoint") {
        true => refusal(400, "prompt_cache_breakpoint is not supported on this model"),
        false => completion("ok"),
    })
    .await;
    let model = server.config("openai").prompt_cache(true).connect().unwrap();
    for _ in 0..2 {
        call(&model, &with_catalogue("goal")).await.unwrap();
    }
    let bodies = server.bodies();
    assert!(bodies.len() == 3 && bodies[2]["prompt_cache_key"].is_string());
    assert_eq!(bodies[2]["prompt_cache_options"], Value::Null);
}
