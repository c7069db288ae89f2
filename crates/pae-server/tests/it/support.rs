//! A server on a free port, and clients that hold every reply against the OpenAPI document.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use pae_core::{Effect, PlanDraft, Tool, ToolSpec, check_value};
use pae_exec::{Engine, SqliteJournal};
use pae_server::{Options, Server};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{net::TcpListener, sync::oneshot, task::JoinHandle};

/// Tools and a store that outlive any one server.
pub(crate) struct World {
    folder: TempDir,
    /// The parameters of each call to `pay`.
    pub(crate) payments: Arc<Mutex<Vec<Value>>>,
}

impl World {
    pub(crate) fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), payments: Arc::default() }
    }

    pub(crate) fn paid(&self) -> Vec<Value> {
        self.payments.lock().unwrap().clone()
    }

    /// Lets the calls with `"hold": true` end.
    pub(crate) fn release(&self) {
        std::fs::write(self.folder.path().join("released"), "").unwrap();
    }

    /// `read` and `pay` give their parameters back, or fail with `"fail": true` until the release.
    pub(crate) fn engine(&self) -> Engine {
        let tools = [("read", Effect::Read), ("pay", Effect::Write)].map(|(name, effect)| {
            let (payments, released) = (self.payments.clone(), self.folder.path().join("released"));
            Tool::new(ToolSpec::new(name, "").with_effect(effect), move |params, _| {
                let (payments, released) = (payments.clone(), released.clone());
                async move {
                    payments.lock().unwrap().extend((name == "pay").then(|| Value::clone(&params)));
                    while params["hold"] == true && !released.exists() {
                        tokio::time::sleep(Duration::from_millis(10)).await;
                    }
                    if params["fail"] == true && !released.exists() {
                        return Err(pae_core::ToolError::failed("it is down"));
                    }
                    Ok(Value::clone(&params))
                }
            })
        });
        let journal = SqliteJournal::open(self.folder.path().join("runs.db")).unwrap();
        Engine::builder().tools(tools).journal(journal).build().unwrap()
    }

    /// Each user's token is their name. `config` adds to the `[server]` table.
    pub(crate) async fn serve(&self, config: Value) -> Served {
        self.serve_with(config, |_| {}).await
    }

    pub(crate) async fn serve_with(&self, mut config: Value, change: impl FnOnce(&mut Options)) -> Served {
        let user =
            |name, scope, can: &[&str]| json!({"name": name, "token_env": name, "scope": scope, "can": can});
        let all = ["view", "run", "answer"];
        config["users"] = json!([
            user("ops", "acme", &all),
            user("rival", "other", &all),
            user("viewer", "acme", &["view"]),
            user("runner", "acme", &["run"]),
        ]);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut options = Options::new(listener.local_addr().unwrap());
        (options.config, options.has_model) = (serde_json::from_value(config).unwrap(), false);
        options.variables = Arc::new(|name| Some(name.to_owned()));
        let refund = json!({"goal": "Refunds an order.", "inputs": {"amount": 5},
            "steps": [{"id": "p", "tool": "pay", "params": {"order": "${input.order}", "amount": "${input.amount}"}}],
            "output": "${p.result.amount}"});
        options.plans.insert("refund".into(), PlanDraft::from_value(refund).unwrap());
        change(&mut options);
        let url = format!("http://{}", options.address);
        let server = Server::new(Arc::new(self.engine()), options).unwrap();
        let (stop, stopped) = oneshot::channel::<()>();
        let task =
            tokio::spawn(async move { server.serve(listener, async { drop(stopped.await) }).await.unwrap() });
        Served { url, http: reqwest::Client::builder().no_proxy().build().unwrap(), stop, task }
    }
}

pub(crate) struct Served {
    pub(crate) url: String,
    http: reqwest::Client,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Served {
    /// `line` is such as `GET /v1/runs`.
    pub(crate) fn request(&self, token: &str, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.http.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.url)).bearer_auth(token)
    }

    /// Expects this status, and gives the body.
    pub(crate) async fn call(&self, token: &str, line: &str, body: Value, status: u16) -> Value {
        let request = self.request(token, line);
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        let (actual, media) = (reply.status(), reply.headers()["content-type"].to_str().unwrap().to_owned());
        let reply: Value = reply.json().await.unwrap();
        assert_eq!(actual, status, "{line}: {reply}");
        assert_documented(line, status, &media, &reply);
        reply
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        self.call("ops", &format!("GET {path}"), Value::Null, 200).await
    }

    /// Starts a plan, and waits until it has ended or can only wait.
    pub(crate) async fn run(&self, id: &str, plan: Value) -> Value {
        self.call("ops", "POST /v1/runs?wait=60", json!({"run_id": id, "plan": plan}), 201).await
    }

    pub(crate) async fn approve(&self, run: &str, request: &str) {
        let line = format!("POST /v1/runs/{run}/requests/{request}");
        self.call("ops", &line, json!({"answer": "approve"}), 200).await;
    }

    /// Begins the shutdown, and gives what waits for its end.
    pub(crate) fn stop(self) -> JoinHandle<()> {
        drop(self.stop);
        self.task
    }
}

pub(crate) fn document() -> Value {
    serde_json::from_str(include_str!("../../src/api/openapi.json")).unwrap()
}

fn assert_documented(line: &str, status: u16, media: &str, body: &Value) {
    let (document, (method, path)) = (document(), line.split_once(' ').unwrap());
    let parts: Vec<&str> = path.split('?').next().unwrap().split('/').collect();
    let matches = |template: &str| {
        template.split('/').count() == parts.len()
            && template
                .split('/')
                .zip(&parts)
                .all(|(wanted, part)| wanted.starts_with('{') || wanted == *part)
    };
    let (_, item) =
        document["paths"].as_object().unwrap().iter().find(|(path, _)| matches(path)).expect(line);
    let response = &item[method.to_lowercase()]["responses"][status.to_string()];
    let response = response["$ref"].as_str().map_or(response, |to| document.pointer(&to[1..]).unwrap());
    let schema = &response["content"][media]["schema"];
    assert!(schema.is_object(), "{line} is not documented to give {status} as {media}");
    check_value(&json!({"allOf": [schema], "components": document["components"]}), body).expect(line);
}

pub(crate) fn payment(params: Value) -> Value {
    json!([{"id": "p", "tool": "pay", "params": params}])
}

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..6000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never came to hold");
}
