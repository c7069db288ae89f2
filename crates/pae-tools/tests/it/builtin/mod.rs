//! The built-in tools.

mod calc;
mod list;
mod template;

use std::time::Duration;

use futures::FutureExt;
use pae_core::{Context, Effect, Tool};
use serde_json::{Value, json};

use crate::kit::assert_says;

fn tool(name: &str) -> Tool {
    pae_tools::builtins().into_iter().find(|tool| tool.spec().name == name).unwrap()
}

async fn ok(name: &str, params: Value) -> Value {
    tool(name)
        .call(params.clone(), Context::default())
        .await
        .unwrap_or_else(|error| panic!("{params}: {error}"))
}

async fn fails(name: &str, params: Value, says: &str) {
    assert_says(&tool(name).call(params, Context::default()).await.expect_err(says).to_string(), says);
}

/// Checks that a call which would compute for hours stops once its context is cancelled.
async fn stops_when_cancelled(name: &str, params: Value) {
    let context = Context::default();
    assert!(tool("sleep").call(json!({"ms": 60_000}), context.clone()).now_or_never().is_none());
    assert_says(&tool(name).call(params, context).await.unwrap_err().to_string(), "cancelled");
}

#[test]
fn all_only_compute_and_declare_their_code() {
    let tools = pae_tools::builtins();
    assert!(tools.iter().all(|tool| tool.spec().effect == Effect::Read && tool.spec().computes));
    assert_eq!(tool("template").spec().code_params, ["template"]);
    assert_eq!(tool("list").spec().code_params, ["sql"]);
}

#[test]
fn a_sleep_of_nothing_needs_no_runtime() {
    assert_eq!(tool("sleep").call(json!({"ms": 0}), Context::default()).now_or_never(), Some(Ok(json!({}))));
}

#[tokio::test]
async fn a_sleep_lasts_and_is_not_cut_off() {
    let started = tokio::time::Instant::now();
    assert_eq!(ok("sleep", json!({"ms": 20})).await, json!({}));
    assert!(started.elapsed() >= Duration::from_millis(20));
    let longest = tool("sleep").spec().input_schema["properties"]["ms"]["maximum"].as_u64().unwrap();
    assert!(tool("sleep").spec().timeout > Duration::from_millis(longest));
    fails("sleep", json!({"ms": -1}), "from 0 to").await;
    fails("sleep", json!({"ms": 1e300}), "30 days").await;
}
