//! `/mcp`, spoken to in plain JSON-RPC.

use serde_json::{Value, json};

use crate::support::{Served, World};

async fn rpc(server: &Served, token: &str, method: &str, params: Value) -> Value {
    let request = (server.request(token, "POST /mcp"))
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2025-06-18")
        .json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
    request.send().await.unwrap().json::<Value>().await.unwrap()["result"].take()
}

async fn call(server: &Served, token: &str, tool: &str, arguments: Value) -> Value {
    rpc(server, token, "tools/call", json!({"name": tool, "arguments": arguments})).await
}

#[tokio::test]
async fn a_model_runs_a_saved_plan_and_gets_a_link_in_place_of_an_approval() {
    let world = World::new();
    let server = world.serve(json!({})).await;
    let tools = rpc(&server, "ops", "tools/list", json!({})).await["tools"].take();
    assert_eq!(
        tools.as_array().unwrap().iter().map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["get_run", "refund"]
    );
    assert_eq!(tools[1]["inputSchema"]["required"], json!(["order"]));

    let waiting = call(&server, "ops", "refund", json!({"order": 7})).await["structuredContent"].take();
    let run = waiting["run_id"].as_str().unwrap();
    assert_eq!(
        (&waiting["status"], &waiting["url"]),
        (&json!("waiting"), &json!(format!("{}/#/runs/{run}", server.url)))
    );
    server.approve(run, "q1").await;
    assert_eq!(
        call(&server, "ops", "get_run", json!({"run_id": run})).await["structuredContent"]["answer"],
        5
    );

    for (token, tool, arguments) in [
        ("rival", "get_run", json!({"run_id": run})),
        ("runner", "get_run", json!({"run_id": run})),
        ("viewer", "refund", json!({"order": 8})),
        ("ops", "refund", json!({})),
    ] {
        assert_eq!(call(&server, token, tool, arguments).await["isError"], true, "{token} {tool}");
    }
    assert_eq!(server.request("wrong", "POST /mcp").send().await.unwrap().status(), 401);
    assert_eq!(server.get("/v1/runs").await["runs"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_models_inputs_steer_no_allowed_write_unless_the_config_trusts_them() {
    for (config, status) in [(json!({}), "waiting"), (json!({"trust_mcp": true}), "completed")] {
        let world = World::new();
        let server = world.serve_with(config, |options| options.settings.allow.push("pay".into())).await;
        let result = call(&server, "ops", "refund", json!({"order": 7})).await;
        assert_eq!(result["structuredContent"]["status"], status);
    }
}
