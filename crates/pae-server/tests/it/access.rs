//! Tokens, rights and scopes on every route, and the checks of `Host` and `Origin`.

use std::sync::Arc;

use pae_server::{Options, Server};
use serde_json::{Value, json};

use crate::support::{World, document, payment};

#[tokio::test]
async fn every_documented_route_wants_its_token_right_and_scope() {
    let world = World::new();
    let server = world.serve(json!({})).await;
    server.run("r", payment(json!({}))).await;
    let document = document();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap().iter().filter(|(_, it)| it["security"].is_null())
        {
            let line = format!(
                "{} {}",
                method.to_uppercase(),
                path.replace("{run}", "r").replace("{request}", "q1")
            );
            let body = match path.rsplit('/').next() {
                Some("{request}") => json!({"answer": "approve"}),
                Some("requests") if method == "post" => {
                    json!({"answers": [{"request": "q1", "answer": "approve"}]})
                }
                _ => Value::Null,
            };
            server.call("wrong", &line, body.clone(), 401).await;
            for (user, right) in [("viewer", "`view`"), ("runner", "`run`")] {
                let summary = operation["summary"].as_str().unwrap();
                if summary.contains("Needs") && !summary.contains(right) {
                    server.call(user, &line, body.clone(), 403).await;
                }
            }
            if path.contains("{run}") {
                server.call("rival", &line, body, 404).await;
            }
        }
    }
    assert_eq!(server.call("rival", "GET /v1/requests", Value::Null, 200).await["requests"], json!([]));
    assert_eq!(server.get("/v1/runs/r").await["requests"][0]["id"], "q1");
    let seen = server.call("runner", "POST /v1/runs/r/cancel", Value::Null, 200).await;
    assert_eq!(seen, json!({"run_id": "r", "status": "cancelled"}));
}

#[tokio::test]
async fn host_and_origin_must_be_the_servers_own() {
    let world = World::new();
    let server = world.serve(json!({"url": "https://pae.example", "hosts": ["pae-internal"]})).await;
    for (header, value, status) in [
        ("host", "localhost:1", 200),
        ("host", "pae.example", 200),
        ("host", "PAE-internal:7420", 200),
        ("host", "other.example", 403),
        ("origin", &server.url, 200),
        ("origin", "https://pae.example", 200),
        ("origin", "https://other.example", 403),
        ("origin", "null", 403),
    ] {
        let reply = server.request("ops", "GET /v1/runs").header(header, value).send().await.unwrap();
        assert_eq!(reply.status(), status, "{header}: {value}");
    }
}

#[tokio::test]
async fn a_server_starts_only_if_it_can_tell_users_apart() {
    let world = World::new();
    let start = |address: &str, tokens: &[&str]| {
        let users = tokens.iter().map(|name| json!({"name": "u", "token_env": name, "can": []}));
        let mut options = Options::new(address.parse().unwrap());
        options.config = serde_json::from_value(json!({"users": users.collect::<Value>()})).unwrap();
        options.variables = Arc::new(|name| (name == "SET").then(|| "t".into()));
        Server::new(Arc::new(world.engine()), options)
            .map_or_else(|error| error.to_string(), |server| server.link())
    };
    assert!(start("127.0.0.1:1", &[]).starts_with("http://127.0.0.1:1/#token="));
    assert_ne!(start("127.0.0.1:1", &[]), start("127.0.0.1:1", &[]));
    assert!(start("0.0.0.0:1", &[]).contains("no users are configured"));
    assert_eq!(start("0.0.0.0:1", &["SET"]), "http://localhost:1/");
    assert!(start("0.0.0.0:1", &["SET", "SET"]).contains("the same token"));
    let unset = start("0.0.0.0:1", &["pasted-secret"]);
    assert!(unset.contains("token_env") && !unset.contains("pasted"), "{unset}");
}
