//! Measures an embedded model: `cargo run --release -p pae-llm --features local --example local_speed -- SPEC`.

use std::time::Instant;

use pae_core::{BoxError, Message, Model, ModelRequest, ModelRole};
use pae_llm::ModelConfig;
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let spec =
        std::env::args().nth(1).ok_or("give a spec, such as local:HuggingFaceTB/SmolLM2-135M-Instruct")?;
    let config = ModelConfig::new(spec);
    let start = Instant::now();
    config.prepare().await?;
    println!("prepared in {:.1?}", start.elapsed());

    let model = config.connect()?;
    let orders: String =
        (1..=50).map(|n| format!("Order {} came to {}.50 euros.\n", 1000 + n, n * 7)).collect();
    let order = json!({
        "type": "object",
        "properties": {"order_number": {"type": "integer"}, "total_in_euros": {"type": "number"}},
        "required": ["order_number", "total_in_euros"],
    });
    time(&model, "load", "Say hello.", None).await?;
    time(&model, "short prompt", "Explain at length how tides work.", None).await?;
    time(&model, "long prompt", &format!("{orders}Describe these orders at length."), None).await?;
    time(&model, "another prompt", "What is the capital of France?", None).await?;
    time(&model, "shared prefix", &format!("{orders}Give order 1012 as JSON."), Some(order)).await
}

async fn time(model: &dyn Model, label: &str, prompt: &str, schema: Option<Value>) -> Result<(), BoxError> {
    let mut request = ModelRequest::new(ModelRole::Step, vec![Message::User(prompt.into())]);
    (request.schema, request.max_tokens) = (schema, Some(48));
    let start = Instant::now();
    let mut first = None;
    let reply = model.complete(&request, &mut |_| first = first.or(Some(start.elapsed()))).await?;
    let (first, all) = (first.unwrap_or_default(), start.elapsed());
    let (input, output) = (reply.tokens.input, reply.tokens.output);
    println!("{label}: {input} tokens in, first text after {first:.2?}; {output} out, done after {all:.2?}");
    println!("    {:?}", reply.text);
    Ok(())
}
