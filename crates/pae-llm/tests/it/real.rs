//! SmolLM2-135M under real servers, and in process. `.ci/models.sh` sets these up.
//!
//! So small a model tests the wire, not the answers.

use pae_core::{FinishReason, Message, Model, ModelErrorKind};
use pae_llm::ModelConfig;
use serde_json::{Value, json};

use crate::{ask, ask_for, call, needed, next_turn, object, offer};

const OLLAMA: &str = "PAE_TEST_OLLAMA";
const LLAMA_SERVER: &str = "PAE_TEST_LLAMA_SERVER";

fn served(provider: &str, server: &str, path: &str) -> ModelConfig {
    ModelConfig::new(format!("{provider}:smol135")).base_url(needed(server) + path).temperature(0.0)
}

fn responses(server: &str) -> std::sync::Arc<dyn Model> {
    served("openai", server, "/v1/responses").connect().unwrap()
}

async fn check_text(model: &dyn Model) {
    let mut request = ask("Tell a long story.");
    request.messages.insert(0, Message::System("You tell stories.".into()));
    request.max_tokens = Some(16);
    let reply = call(model, &request).await.unwrap();
    assert!(!reply.text.is_empty() && reply.tokens.input > 10, "{reply:?}");
    assert_eq!((reply.finish, reply.tokens.output), (FinishReason::Length, 16), "{reply:?}");
}

/// The schema has what llama.cpp refuses or drops unless it is rewritten.
async fn check_schema(model: &dyn Model) {
    let schema = object(json!({
        "zone": {"enum": ["north", "south"]},
        "code": {"type": "string", "pattern": "^\\d+$", "maxLength": 2},
        "extra": {"type": "array", "items": true, "maxItems": 0},
    }));
    let mut request = ask_for("Pick a zone.", schema);
    request.max_tokens = Some(100);
    let reply = call(model, &request).await.unwrap();
    let value: Value = serde_json::from_str(&reply.text).unwrap_or_else(|_| panic!("{reply:?}"));
    assert_eq!(value.as_object().unwrap().keys().collect::<Vec<_>>(), ["zone", "code", "extra"]);
    assert!(value["zone"] == "north" || value["zone"] == "south", "{value}");
}

/// The server must take an offer of tools, and a history with a call and its result.
async fn check_tools(model: &dyn Model) {
    let mut request = ask("What is the weather in Oslo?");
    request.tools = vec![offer("weather.now", object(json!({"city": {"enum": ["Oslo"]}, "meta": true})))];
    request.max_tokens = Some(8);
    let mut reply = call(model, &request).await.unwrap();
    let before = reply.tokens.input;
    reply.tool_calls = vec![pae_core::ToolCall::new("call_1", "weather.now", json!({"city": "Oslo"}))];
    assert!(call(model, &next_turn(&request, &reply)).await.unwrap().tokens.input > before);
}

async fn check_overflow(model: &dyn Model) {
    let error = call(model, &ask(&"one two three ".repeat(4000))).await.unwrap_err();
    assert_eq!(error.kind(), ModelErrorKind::TooLarge, "{error}");
}

#[tokio::test]
#[ignore = "needs ollama: run .ci/models.sh"]
async fn model_under_ollama() {
    let native = served("ollama", OLLAMA, "").context_tokens(2048).connect().unwrap();
    check_overflow(&native).await;
    for model in [native, served("openai", OLLAMA, "/v1").connect().unwrap(), responses(OLLAMA)] {
        check_text(&model).await;
        check_schema(&model).await;
        check_tools(&model).await;
    }
    let anthropic = served("anthropic", OLLAMA, "").connect().unwrap();
    check_text(&anthropic).await;
    check_tools(&anthropic).await;

    let absent = ModelConfig::new("ollama:absent").base_url(needed(OLLAMA)).connect().unwrap();
    let error = call(&absent, &ask("Hello")).await.unwrap_err();
    assert!(error.kind() == ModelErrorKind::Invalid && error.to_string().contains("not found"), "{error}");
}

#[tokio::test]
#[ignore = "needs llama-server: run .ci/models.sh"]
async fn model_under_llama_server() {
    for provider in ["llamacpp", "openai", "anthropic"] {
        let model = served(provider, LLAMA_SERVER, "/v1").connect().unwrap();
        check_text(&model).await;
        check_tools(&model).await;
        check_overflow(&model).await;
        // It ignores a schema that comes in Anthropic's protocol.
        if provider != "anthropic" {
            check_schema(&model).await;
        }
    }
    // It ignores a schema in this protocol too.
    check_text(&responses(LLAMA_SERVER)).await;
    check_tools(&responses(LLAMA_SERVER)).await;
}

/// The prompt's tokens and the first words of the answer.
#[cfg(feature = "local")]
async fn capital(model: &dyn Model) -> (u64, String) {
    let mut request = ask("What is the capital of France?");
    request.messages.insert(0, Message::System("Be brief.".into()));
    request.max_tokens = Some(8);
    let reply = call(model, &request).await.unwrap();
    (reply.tokens.input, reply.text)
}

#[cfg(feature = "local")]
#[tokio::test]
#[ignore = "needs the model hub and ollama: run .ci/models.sh"]
async fn model_in_process() {
    let cache = tempfile::TempDir::new().unwrap();
    let hub = ModelConfig::new("local:HuggingFaceTB/SmolLM2-135M-Instruct").cache_dir(cache.path());
    assert!(hub.download_size().await.unwrap().unwrap() > 200_000_000);
    let hub = hub.connect().unwrap();
    let gguf = ModelConfig::new(format!("local:{}", needed("PAE_TEST_GGUF"))).connect().unwrap();

    let (expected_tokens, _) = capital(&served("llamacpp", LLAMA_SERVER, "/v1").connect().unwrap()).await;
    for model in [&hub, &gguf] {
        let (tokens, text) = capital(model).await;
        assert!(tokens == expected_tokens && text.contains("Paris"), "{}: {tokens} {text}", model.name());
    }
    check_schema(&hub).await;
    check_overflow(&hub).await;
}
