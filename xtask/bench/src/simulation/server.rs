//! A scripted model behind OpenAI's streaming protocol, on loopback.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Json, Router,
    response::{Sse, sse::Event},
    routing::post,
};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{Source, record_id};

/// The same for every prompt, which is kind to ReAct's long ones.
pub(super) const FIRST_TOKEN: Duration = Duration::from_millis(600);
pub(super) const TOKENS_PER_SECOND: u32 = 80;
const BYTES_PER_TOKEN: usize = 4;
const ANSWER_TOKENS: usize = 250;

/// How the scripted model goes about the report. It writes no reasoning in any of them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Habit {
    OneCall,
    AllReadyCalls,
    WholePlan,
}

/// Gives the base URL.
pub(super) async fn start(habit: Habit, sources: Arc<[Source]>) -> Result<String> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let planned = Arc::new(std::sync::atomic::AtomicBool::new(false));
    let reply = async move |Json(request): Json<Value>| {
        let first = !planned.swap(true, std::sync::atomic::Ordering::Relaxed);
        let (deltas, finish) = match (habit, next_calls(habit, &sources, &request)) {
            (Habit::WholePlan, _) if first => (text(&whole_plan(&sources)), "stop"),
            (Habit::OneCall | Habit::AllReadyCalls, calls) if !calls.is_empty() => (calls, "tool_calls"),
            _ => (text(&"word".repeat(ANSWER_TOKENS)), "stop"),
        };
        let prompt_bytes = request["messages"].to_string().len()
            + request.get("tools").map_or(0, |tools| tools.to_string().len());
        Sse::new(paced(deltas, finish, prompt_bytes / BYTES_PER_TOKEN))
    };
    let router = Router::new().route("/v1/chat/completions", post(reply));
    tokio::spawn(async move { axum::serve(listener, router).await });
    Ok(url)
}

/// A piece of a reply, and how many tokens it takes.
type Delta = (Value, usize);

fn text(text: &str) -> Vec<Delta> {
    text.as_bytes()
        .chunks(BYTES_PER_TOKEN)
        .map(|token| (json!({"content": String::from_utf8_lossy(token)}), 1))
        .collect()
}

fn whole_plan(sources: &[Source]) -> String {
    let step = |source: &Source| json!({"id": source.name, "tool": source.name, "params": source.params(|need| format!("${{{need}.result.id}}"))});
    json!({"steps": sources.iter().map(step).collect::<Value>()}).to_string()
}

fn next_calls(habit: Habit, sources: &[Source], request: &Value) -> Vec<Delta> {
    let calls = request["messages"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|message| message["tool_calls"].as_array());
    let made: Vec<&Value> = calls.flatten().map(|call| &call["function"]["name"]).collect();
    let is_made = |name: &String| made.iter().any(|made| *made == name);
    let ready = sources.iter().filter(|source| !is_made(&source.name) && source.needs.iter().all(is_made));
    let call = |(index, source): (usize, &Source)| {
        let params = source.params(record_id);
        let tokens =
            json!({"name": source.name, "arguments": params}).to_string().len().div_ceil(BYTES_PER_TOKEN);
        let function = json!({"name": source.name, "arguments": params.to_string()});
        (
            json!({"tool_calls": [{"index": index, "id": source.name, "type": "function", "function": function}]}),
            tokens,
        )
    };
    ready.take(if habit == Habit::OneCall { 1 } else { usize::MAX }).enumerate().map(call).collect()
}

/// Sends each piece when its last token would have been written.
fn paced(
    deltas: Vec<Delta>,
    finish: &str,
    prompt_tokens: usize,
) -> impl Stream<Item = Result<Event, Infallible>> + use<> {
    let (began, mut written) = (Instant::now() + FIRST_TOKEN, 0);
    let mut chunks = Vec::new();
    for (delta, tokens) in deltas {
        written += tokens;
        chunks.push((written, json!({"choices": [{"index": 0, "delta": delta}]}).to_string()));
    }
    let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": written});
    let last = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage});
    chunks.extend([(written, last.to_string()), (written, "[DONE]".to_owned())]);
    stream::iter(chunks).then(move |(tokens, data)| async move {
        sleep_until(began + Duration::from_secs(tokens as u64) / TOKENS_PER_SECOND).await;
        Ok(Event::default().data(data))
    })
}
