//! pae inside an axum service: start a run, stream its events and approve a step, with a scope for each tenant.
//!
//! The header `x-tenant` stands in for your authentication. Runs are kept in memory; with `.store(path)` on the
//! builder they outlive the process, and `start_resume` takes them up again.

use axum::{
    Json, Router,
    extract::{FromRequestParts, Path},
    http::{StatusCode, header::LOCATION, request::Parts},
    response::{IntoResponse, Response, Sse, sse},
    routing::{get, post},
};
use futures::StreamExt;
use pae::{Agent, Answer, Context, Engine, Job, JournalError, Model, ModelRole, Report, ScriptedModel, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::net::TcpListener;

#[derive(Deserialize, JsonSchema)]
struct Cancel {
    order: u64,
}

fn app(model: impl Model + 'static) -> anyhow::Result<Router> {
    let cancel =
        Tool::write("cancel_order", "Cancels an order.", |args: Cancel, context: Context| async move {
            // The tenant comes from the run, so no plan can name another.
            anyhow::Ok(format!("cancelled order {} of {}", args.order, context.scope()))
        });
    Ok(Router::new()
        .route("/runs", post(start))
        .route("/runs/{run}", get(report))
        .route("/runs/{run}/requests/{request}", post(answer))
        .with_state(Agent::builder().model(model).tool(cancel).build()?))
}

/// The agent as one tenant sees it: the runs of others do not exist.
struct Tenant(Engine);

impl FromRequestParts<Agent> for Tenant {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, agent: &Agent) -> Result<Self, StatusCode> {
        let name = parts.headers.get("x-tenant").and_then(|name| name.to_str().ok());
        name.filter(|name| !name.is_empty())
            .map(|name| Self(agent.scoped(name)))
            .ok_or(StatusCode::UNAUTHORIZED)
    }
}

/// Streams the run's events. The run goes on if the client leaves, and, being attended, waits for approvals.
async fn start(Tenant(engine): Tenant, goal: String) -> Result<impl IntoResponse, Refusal> {
    let run = engine.start(Job::goal(goal).attended()).await?;
    let location = [(LOCATION, format!("/runs/{}", run.id()))];
    let events = run.map(|event| sse::Event::default().json_data(event));
    Ok((location, Sse::new(events).keep_alive(sse::KeepAlive::new())))
}

async fn report(Tenant(engine): Tenant, Path(run): Path<String>) -> Result<Json<Report>, Refusal> {
    Ok(Json(engine.report(run).await?))
}

async fn answer(
    Tenant(engine): Tenant,
    Path((run, request)): Path<(String, String)>,
    Json(answer): Json<Answer>,
) -> Result<StatusCode, Refusal> {
    engine.answer(run, request, answer).await?;
    Ok(StatusCode::NO_CONTENT)
}

struct Refusal(pae::Error);

impl From<pae::Error> for Refusal {
    fn from(error: pae::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        use pae::Error::{Invalid, Journal, UnknownRequest, WrongAnswer};
        let status = match self.0 {
            Journal(JournalError::Unknown(_)) | UnknownRequest { .. } => StatusCode::NOT_FOUND,
            Journal(JournalError::Answered(_)) => StatusCode::CONFLICT,
            Invalid(_) | WrongAnswer(_) => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, self.0.to_string()).into_response()
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let app = app(pae_examples::model_or(script())?)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    println!(
        r#"Start a run, and find its name in the `location` header:
  curl -iN -H 'x-tenant: acme' -d 'Cancel order 1077.' {url}/runs
Approve its step from another terminal:
  curl -H 'x-tenant: acme' --json '"approve"' {url}/runs/RUN/requests/q1"#
    );
    Ok(axum::serve(listener, app).await?)
}

fn script() -> ScriptedModel {
    let plan =
        serde_json::json!({"steps": [{"id": "cancel", "tool": "cancel_order", "params": {"order": 1077}}]});
    ScriptedModel::new()
        .on_role(ModelRole::Planner, plan)
        .on_role(ModelRole::Synthesizer, "Order 1077 has been cancelled.")
}

#[tokio::test]
async fn only_its_own_tenant_sees_and_approves_a_run() -> anyhow::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app(script())?).into_future());
    let client = reqwest::Client::builder().no_proxy().timeout(std::time::Duration::from_secs(60)).build()?;
    let start = || client.post(format!("{url}/runs")).body("Cancel order 1077.");
    assert_eq!(start().send().await?.status(), 401);

    let mut stream = start().header("x-tenant", "acme").send().await?;
    let run = format!("{url}{}", stream.headers()[LOCATION].to_str()?);
    let mut events = String::new();
    while !events.contains(r#""event":"asked""#) {
        events += str::from_utf8(&stream.chunk().await?.expect("the run should wait"))?;
    }
    assert!(!events.contains("cancelled order"));

    let look = |tenant| client.get(&run).header("x-tenant", tenant).send();
    let approve =
        |tenant| client.post(format!("{run}/requests/q1")).header("x-tenant", tenant).json("approve").send();
    assert_eq!(look("globex").await?.status(), 404);
    assert_eq!(approve("globex").await?.status(), 404);
    assert_eq!(approve("acme").await?.status(), 204);
    assert_eq!(approve("acme").await?.status(), 409);

    assert!(stream.text().await?.contains("cancelled order 1077 of acme"));
    assert_eq!(look("acme").await?.json::<Report>().await?.status, pae::RunStatus::Completed);
    Ok(())
}
