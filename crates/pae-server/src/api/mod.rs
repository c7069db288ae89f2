//! The HTTP routes. `openapi.json` describes them, and a test keeps the two in step.

mod events;
pub(crate) mod extract;
mod requests;
mod runs;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::header::CONTENT_TYPE,
    response::IntoResponse,
    routing::{get, post},
};
use pae_core::PlanDraft;
use serde_json::{Value, json};

use self::extract::Viewer;
use crate::{app::App, auth::User};

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/v1/runs", post(runs::start).get(runs::list))
        .route("/v1/runs/{run}", get(runs::show))
        .route("/v1/runs/{run}/events", get(events::stream))
        .route("/v1/runs/{run}/cancel", post(runs::cancel))
        .route("/v1/runs/{run}/resume", post(runs::resume))
        .route("/v1/runs/{run}/retry", post(runs::retry))
        .route("/v1/runs/{run}/requests", post(requests::answer_several))
        .route("/v1/runs/{run}/requests/{request}", post(requests::answer))
        .route("/v1/requests", get(requests::list))
        .route("/v1/plans", get(plans))
        .route("/v1/me", get(me))
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || Json(json!({"status": "ok"}))))
        .route(
            "/openapi.json",
            get(async || ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"))),
        )
}

async fn me(State(app): State<Arc<App>>, user: User) -> Json<Value> {
    Json(
        json!({"name": user.name, "scope": user.scope, "can": user.rights, "has_model": app.options.has_model}),
    )
}

async fn plans(State(app): State<Arc<App>>, _: Viewer) -> Json<Value> {
    let describe = |(name, plan): (&String, &PlanDraft)| json!({"name": name, "goal": plan.goal, "inputs": plan.inputs, "input_schema": plan.input_schema()});
    Json(json!({"plans": app.options.plans.iter().map(describe).collect::<Value>()}))
}

async fn metrics(State(app): State<Arc<App>>, _: Viewer) -> impl IntoResponse {
    let text = app.metrics.render(app.supervisor.active_runs(), app.open_streams());
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
