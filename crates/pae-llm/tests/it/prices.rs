//! Cached and reasoning tokens, and what a reply costs.

use pae_core::Usd;
use pae_llm::{ModelConfig, Price};
use serde_json::{Value, json};

use crate::{ask, call, server::Server};

fn chat(usage: Value) -> Value {
    json!({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage})
}

/// 1,000 tokens in, of which 600 were cached, and 100 out, of which 40 were reasoning.
fn counted(provider: &str) -> Value {
    let details = json!({"reasoning_tokens": 40});
    match provider {
        "anthropic" => json!({"content": [], "stop_reason": "end_turn", "usage": {
            "input_tokens": 300, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 100,
            "output_tokens": 100, "output_tokens_details": {"thinking_tokens": 40},
        }}),
        "gemini" => json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": {
            "promptTokenCount": 1000, "cachedContentTokenCount": 600, "candidatesTokenCount": 60, "thoughtsTokenCount": 40,
        }}),
        "deepseek" => chat(json!({
            "prompt_tokens": 1000, "prompt_cache_hit_tokens": 600, "completion_tokens": 100, "completion_tokens_details": details,
        })),
        _ => chat(json!({
            "prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 600},
            "completion_tokens": 100, "completion_tokens_details": details,
        })),
    }
}

#[tokio::test]
async fn a_reply_costs_what_the_list_or_the_user_says_and_is_never_guessed() {
    let (new, own) = (ModelConfig::new, Price::new(2.0, 10.0).with_cached(0.2).with_cache_write(3.0));
    for (config, dollars) in [
        // Listed at $1, $0.05 and $5 for a million.
        (new("openai:gpt-6.1-terra"), Some(0.000_93)),
        (new("openai:gpt-6.1-terra").price(own), Some(0.001_92)),
        (new("anthropic:m").price(own), Some(0.002_02)),
        (new("gemini:m").price(Price::new(2.0, 10.0)), Some(0.003)),
        (new("deepseek:m"), None),
        (new("openai:m"), None),
        (new("llamacpp:m"), Some(0.0)),
    ] {
        let spec = config.spec().to_owned();
        let server = Server::trickling(counted(spec.split(':').next().unwrap()).to_string()).await;
        let model = config.base_url(&server.url).connect().unwrap();
        let reply = call(&model, &ask("Go")).await.unwrap();
        let tokens = reply.tokens;
        assert_eq!(
            (tokens.input, tokens.cached, tokens.output, tokens.reasoning),
            (1000, 600, 100, 40),
            "{spec}"
        );
        assert_eq!(
            (reply.cost_usd, model.has_price()),
            (dollars.and_then(Usd::new), dollars.is_some()),
            "{spec}"
        );
    }
}

#[tokio::test]
async fn a_reply_without_counts_has_no_known_cost() {
    let server = Server::trickling(chat(Value::Null).to_string()).await;
    let model = server.config("openai").price(Price::new(1.0, 1.0)).connect().unwrap();
    assert_eq!(call(&model, &ask("Go")).await.unwrap().cost_usd, None);
}

/// Nothing is contacted.
#[test]
fn the_list_goes_by_the_service_and_knows_context_sizes() {
    let model = ModelConfig::new(pae_llm::EXAMPLE_MODEL).api_key("unused");
    let official = model.connect().unwrap();
    assert!(official.has_price() && official.profile().context_tokens > Some(100_000));
    let at = |url: &str| model.clone().base_url(url).connect().unwrap();
    assert!(at("https://mine.openai.azure.com/openai/v1").has_price());
    assert!(!at("https://reseller.example/v1").has_price());
    assert!(model.price(Price::new(-1.0, 0.0)).connect().is_err());
}
