//! Recorded exchanges with real providers, served from loopback.

use std::{collections::BTreeSet, fs, path::Path};

use axum::response::Response;
use pae_core::{ModelError, ModelReply};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    ask, call, needed,
    server::{Server, in_pieces},
};

#[tokio::test]
#[ignore = "needs the outside data, in PAE_DATA"]
async fn provider_traffic() {
    let folder = Path::new(&needed("PAE_DATA")).join("provider-traffic");
    let lines = include_str!("conformance.txt").lines().filter(|line| !line.starts_with('#'));
    let cases: Vec<_> = lines.map(|line| line.split_once(' ').unwrap()).collect();
    let listed: BTreeSet<_> = cases.iter().map(|(name, _)| folder.join(format!("{name}.json"))).collect();
    let entries =
        |folder: &Path| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let providers = entries(&folder).filter(|path| !path.ends_with("licenses") && !path.ends_with("tavily"));
    assert_eq!(providers.flat_map(|provider| entries(&provider)).collect::<BTreeSet<_>>(), listed);

    let mut wrong = Vec::new();
    for (name, expected) in &cases {
        let recording: Value =
            serde_json::from_slice(&fs::read(folder.join(format!("{name}.json"))).unwrap()).unwrap();
        for size in [usize::MAX, 1] {
            let response = recording["response"].clone();
            let server = Server::start(move |_| replay(&response, size)).await;
            let found = summary(call(&server.model(provider(name)), &ask("Hello")).await);
            if found != expected.trim() {
                wrong.push(format!("{name} in pieces of {size}: {found}, not {}", expected.trim()));
            }
        }
    }
    let replays = 2 * cases.len();
    println!(
        "provider-traffic: {} exchanges, {} of {replays} replays right",
        cases.len(),
        replays - wrong.len()
    );
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn provider(name: &str) -> &str {
    match name.split_once('/').unwrap() {
        (_, file) if file.starts_with("compat") => "openai",
        ("groq" | "mistral" | "other", _) => "openai",
        ("dashscope", _) => "qwen",
        (provider, _) => provider,
    }
}

fn replay(recorded: &Value, size: usize) -> Response {
    let mut response = Response::builder().status(recorded["status"].as_u64().unwrap() as u16);
    for (name, value) in recorded["headers"].as_object().unwrap() {
        response = response.header(name, value.as_str().unwrap());
    }
    response.body(in_pieces(recorded["body"].as_str().unwrap(), size)).unwrap()
}

fn summary(outcome: Result<ModelReply, ModelError>) -> String {
    let digest = |text: &str| match text {
        "" => "-".to_owned(),
        _ => Sha256::digest(text)[..4].iter().map(|byte| format!("{byte:02x}")).collect(),
    };
    match outcome {
        Ok(reply) => {
            assert!(reply.tool_calls.iter().all(|call| !call.id.is_empty()));
            let calls: String =
                reply.tool_calls.iter().map(|call| format!("{}{}", call.name, call.params)).collect();
            let [text, reasoning, calls] = [&reply.text, &reply.reasoning, &calls].map(|text| digest(text));
            let (finish, input, output) = (reply.finish, reply.tokens.input, reply.tokens.output);
            format!("{finish:?} in={input} out={output} text={text} reasoning={reasoning} calls={calls}")
        }
        Err(error) => match error.retry_after() {
            Some(wait) => format!("{:?} after {wait:?}", error.kind()),
            None => format!("{:?}", error.kind()),
        },
    }
}
