//! Tests of `pae-llm` through its public API, against servers on loopback.

mod caching;
mod clouds;
mod conformance;
#[cfg(feature = "local")]
mod download;
#[cfg(feature = "local")]
mod embedded;
mod failures;
mod negotiation;
mod prices;
mod protocols;
mod real;
mod responses;
mod scripted;
mod server;
#[cfg(feature = "local")]
mod tiny;

use pae_core::{Message, Model, ModelError, ModelReply, ModelRequest, ModelRole, ToolOffer};
use serde_json::{Value, json};

fn ask(text: &str) -> ModelRequest {
    ModelRequest::new(ModelRole::Step, vec![Message::User(text.into())])
}

fn ask_for(text: &str, schema: Value) -> ModelRequest {
    let mut request = ask(text);
    request.schema = Some(schema);
    request
}

/// The schema of an object that has all of these properties.
fn object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().unwrap().keys().collect();
    json!({"type": "object", "properties": properties, "required": required})
}

fn offer(name: &str, input_schema: Value) -> ToolOffer {
    let offer = json!({"name": name, "description": "Looks it up.", "input_schema": input_schema});
    serde_json::from_value(offer).unwrap()
}

/// Makes the call, and checks that the streamed pieces add up to the reply's text.
async fn call(model: &dyn Model, request: &ModelRequest) -> Result<ModelReply, ModelError> {
    let mut streamed = String::new();
    let reply = model.complete(request, &mut |piece| streamed += piece).await?;
    assert_eq!(streamed, reply.text);
    Ok(reply)
}

/// The turn after `reply`, which goes through JSON as it does when a run is resumed.
fn next_turn(request: &ModelRequest, reply: &ModelReply) -> ModelRequest {
    let mut next = request.clone();
    next.messages.push(Message::Assistant(reply.clone()));
    next.messages.extend(reply.tool_calls.iter().map(|call| Message::ToolResult {
        call_id: call.id.clone(),
        name: call.name.clone(),
        content: "sunny".into(),
        is_error: false,
    }));
    serde_json::from_str(&serde_json::to_string(&next).unwrap()).unwrap()
}

/// A variable that an ignored test needs.
fn needed(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("this test needs {variable}"))
}
