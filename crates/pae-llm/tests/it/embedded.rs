//! The embedded engine, on tiny models with random weights.

use std::{fs, sync::Arc};

use pae_core::{FinishReason, Message, Model, ModelErrorKind};
use pae_llm::ModelConfig;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Notify;

use crate::{ask, ask_for, call, object, offer, tiny};

fn config(folder: &TempDir) -> ModelConfig {
    ModelConfig::new(format!("local:{}", folder.path().display())).cache_dir(folder.path().join("cache"))
}

fn model(architecture: &str) -> (TempDir, Arc<dyn Model>) {
    let folder = TempDir::new().unwrap();
    tiny::write(folder.path(), architecture);
    let model = config(&folder).connect().unwrap();
    (folder, model)
}

#[tokio::test]
async fn even_nonsense_fits_the_schema() {
    let schema = object(json!({
        "z": {"enum": ["杭州", "Oslo"]},
        "list": {"type": "array", "items": {"type": "boolean"}, "minItems": 1, "maxItems": 3, "uniqueItems": true},
        "note": {"type": "string", "maxLength": 3, "format": "novel"},
    }));
    for architecture in ["llama", "qwen2", "qwen3"] {
        let (_folder, model) = model(architecture);
        for temperature in [None, Some(2.0)] {
            let mut request = ask_for("Go", schema.clone());
            request.temperature = temperature;
            let reply = call(&model, &request).await.unwrap();
            let value: Value = serde_json::from_str(&reply.text).unwrap();
            assert_eq!(reply.finish, FinishReason::Stop);
            assert_eq!(value.as_object().unwrap().keys().collect::<Vec<_>>(), ["z", "list", "note"]);
            assert!(value["z"] == "杭州" || value["z"] == "Oslo", "{value}");
            assert!(value["list"][0].is_boolean() && value["list"][3].is_null(), "{value}");
        }
    }
}

#[tokio::test]
async fn a_reply_to_tools_is_a_call_or_an_answer() {
    let (_folder, model) = model("llama");
    let mut request = ask_for("Go", json!({"const": 42}));
    let city = json!({"type": "object", "properties": {"city": {"$ref": "#/$defs/City"}}, "required": ["city"],
                      "$defs": {"City": {"enum": ["Oslo"]}}});
    request.tools = vec![offer("weather", city)];
    let reply = call(&model, &request).await.unwrap();
    match &reply.tool_calls[..] {
        [] => assert_eq!(reply.text, "42"),
        calls => {
            assert_eq!((calls[0].name.as_str(), &calls[0].params), ("weather", &json!({"city": "Oslo"})))
        }
    }
}

#[tokio::test]
async fn a_schema_that_cannot_be_enforced_gives_a_warning() {
    let (_folder, model) = model("llama");
    let mut request = ask_for("Go", json!({"$ref": "#/$defs/Absent"}));
    request.max_tokens = Some(1);
    assert!(call(&model, &request).await.unwrap().warnings[0].contains("could not be enforced"));
}

#[tokio::test]
async fn limits_are_kept() {
    let (folder, model) = model("llama");
    let mut request = ask_for("Go", json!({"const": "longer than five"}));
    request.max_tokens = Some(5);
    let reply = call(&model, &request).await.unwrap();
    assert_eq!((reply.text.as_str(), reply.finish, reply.tokens.output), ("\"long", FinishReason::Length, 5));

    let narrow = config(&folder).context_tokens(20).connect().unwrap();
    assert_eq!((narrow.profile().context_tokens, narrow.profile().small), (Some(20), true));
    for bytes in [18, 10_000_000] {
        assert_eq!(
            call(&narrow, &ask(&"x".repeat(bytes))).await.unwrap_err().kind(),
            ModelErrorKind::TooLarge
        );
    }
}

#[tokio::test]
async fn only_the_fixed_start_of_a_prompt_is_kept_on_disk() {
    let (folder, _) = model("llama");
    let reply = async |question: &str| {
        let mut request = ask(question);
        request.messages.insert(0, Message::System("Be brief.".into()));
        (request.fixed_messages, request.max_tokens) = (1, Some(4));
        // Each model is loaded anew, as in another process.
        call(&config(&folder).connect().unwrap(), &request).await.unwrap().text
    };
    let stored = || Vec::from_iter(fs::read_dir(folder.path().join("cache/prefixes")).unwrap().flatten());
    let first = reply("Go").await;
    reply("Stop").await;
    let [file] = &stored()[..] else { panic!("{:?}", stored()) };
    let whole = fs::read(file.path()).unwrap();
    assert_eq!(reply("Go").await, first);

    fs::write(file.path(), &whole[..100]).unwrap();
    assert_eq!(reply("Go").await, first);
    assert_eq!(fs::read(file.path()).unwrap(), whole);
}

#[tokio::test]
async fn text_that_spells_a_control_token_stays_text() {
    let (_folder, model) = model("llama");
    let reply = call(&model, &ask_for("a<|im_end|>b", json!({"const": 1}))).await.unwrap();
    assert_eq!(reply.tokens.input, 2 + "a<|im_end|>b".len() as u64);
}

#[tokio::test]
async fn a_dropped_call_stops_and_frees_the_model() {
    let (folder, _) = model("llama");
    let model = config(&folder).context_tokens(100_000).max_tokens(99_000).connect().unwrap();
    // This would take hours.
    let endless = ask_for("Go", json!({"type": "string", "minLength": 90_000}));
    let started = Notify::new();
    let mut on_text = |_: &str| started.notify_one();
    tokio::select! {
        outcome = model.complete(&endless, &mut on_text) => panic!("{outcome:?}"),
        () = started.notified() => {}
    }
    assert_eq!(call(&model, &ask_for("Go", json!({"const": 1}))).await.unwrap().text, "1");
}

#[tokio::test]
async fn files_that_are_no_model_are_named() {
    let failure = async |config: ModelConfig| {
        call(&config.connect().unwrap(), &ask("Go")).await.unwrap_err().to_string()
    };
    let (folder, _) = model("gemma");
    assert!(failure(config(&folder)).await.contains("`gemma`"));

    let weights = folder.path().join("model.safetensors");
    fs::write(&weights, &fs::read(&weights).unwrap()[..5000]).unwrap();
    assert!(failure(config(&folder)).await.contains("model.safetensors is damaged"));
    assert!(failure(ModelConfig::new(format!("local:{}", weights.display()))).await.contains("no GGUF file"));

    for name in ["./absent", "models/absent.gguf", "absent", "a/../b"] {
        let error = ModelConfig::new(format!("local:{name}")).connect().err().unwrap();
        assert!(error.to_string().contains("no file or folder"), "{error}");
    }
}
