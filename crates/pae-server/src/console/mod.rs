//! The web console: static files, and the HTML fragments that they show.
//!
//! The fragments are made by the templates of the HTML report. They are no part of the API, and change with the
//! console. Every action goes through the API, so the console can do nothing that its user's token cannot.

use std::sync::Arc;

use axum::{
    Router,
    http::{
        StatusCode,
        header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY},
    },
    middleware::map_response,
    response::{AppendHeaders, Html, IntoResponse, Response},
    routing::get,
};
use pae_core::{RequestFilter, RequestId, RunId};
use pae_report::fragment;

use crate::{
    api::extract::{Path, Viewer},
    app::App,
    problem::Problem,
};

/// Only the console's own files may run or load, no page may frame it, and only `dom.js` may turn text into HTML.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types fragment";
/// The rest appear as these are answered.
const INBOX_REQUESTS: usize = 1000;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const FILES: [(&str, &str, &str); 12] = [
    ("api.js", SCRIPT, include_str!("api.js")),
    ("dom.js", SCRIPT, include_str!("dom.js")),
    ("forms.js", SCRIPT, include_str!("forms.js")),
    ("live.js", SCRIPT, include_str!("live.js")),
    ("main.js", SCRIPT, include_str!("main.js")),
    ("requests.js", SCRIPT, include_str!("requests.js")),
    ("run.js", SCRIPT, include_str!("run.js")),
    ("runs.js", SCRIPT, include_str!("runs.js")),
    ("start.js", SCRIPT, include_str!("start.js")),
    ("report.css", STYLE, fragment::STYLE),
    ("console.css", STYLE, include_str!("console.css")),
    ("icon.svg", "image/svg+xml", include_str!("icon.svg")),
];

pub(crate) fn routes() -> Router<Arc<App>> {
    let files = FILES.into_iter().fold(Router::new(), |router, (name, kind, content)| {
        router.route(&format!("/console/{name}"), get(async move || ([(CONTENT_TYPE, kind)], content)))
    });
    files
        .route(
            "/",
            get(async || Html(include_str!("index.html").replace("<!-- icons -->", &fragment::icons()))),
        )
        .route("/console/inbox", get(inbox))
        .route("/console/runs/{run}", get(run))
        .route("/console/runs/{run}/calls", get(model_calls))
        .route("/console/runs/{run}/requests/{request}", get(fields))
        .route_layer(map_response(async |response: Response| {
            let headers = [(CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "no-referrer")];
            (AppendHeaders(headers), response).into_response()
        }))
}

async fn run(Viewer(user): Viewer, Path(run): Path<RunId>) -> Result<Html<String>, Problem> {
    let report = user.runs.report(&run).await?;
    render(move || fragment::run(&report)).await
}

async fn model_calls(Viewer(user): Viewer, Path(run): Path<RunId>) -> Result<Html<String>, Problem> {
    let calls = user.runs.model_calls(&run).await?;
    render(move || fragment::model_calls(&calls)).await
}

async fn inbox(Viewer(user): Viewer) -> Result<Html<String>, Problem> {
    let mut filter = RequestFilter::default();
    filter.limit = Some(INBOX_REQUESTS + 1);
    let open = user.runs.requests(&filter).await?;
    render(move || {
        let shown: Vec<_> =
            open.iter().take(INBOX_REQUESTS).map(|open| (&open.run_id, &open.request)).collect();
        let more = "<p class=\"aside\">More requests are open. They appear as these are answered.</p>";
        fragment::inbox(&shown) + if open.len() > INBOX_REQUESTS { more } else { "" }
    })
    .await
}

async fn fields(
    Viewer(user): Viewer,
    Path((run, id)): Path<(RunId, RequestId)>,
) -> Result<Html<String>, Problem> {
    let request = user.runs.report(&run).await?.requests.into_iter().find(|request| request.id == id);
    let request =
        request.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, format!("request `{id}` is not open")))?;
    render(move || fragment::fields(&request)).await
}

/// A large run takes too long to render on a thread that drives runs.
async fn render(make: impl FnOnce() -> String + Send + 'static) -> Result<Html<String>, Problem> {
    let html = tokio::task::spawn_blocking(make).await;
    html.map(Html).map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}
