//! What every request must pass before it is routed: its `Host`, its `Origin` and its size.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{
        HeaderValue, StatusCode,
        header::{CACHE_CONTROL, CONTENT_LENGTH, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS},
    },
    middleware::Next,
    response::Response,
};
use url::{Host, Url};

use crate::{app::App, problem::Problem};

pub(crate) async fn check(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    // Orchestrators probe under whatever name they like, and the reply tells nothing.
    if request.uri().path() != "/healthz" {
        check_headers(&app, &request)?;
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    Ok(response)
}

fn check_headers(app: &App, request: &Request) -> Result<(), Problem> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let forbidden = |detail| Err(Problem::new(StatusCode::FORBIDDEN, detail));
    let authority = header(HOST).or(request.uri().authority().map(|it| it.as_str())).unwrap_or_default();
    if !is_own_host(app, authority) {
        return forbidden(format!(
            "this server does not answer to `{authority}`; add its name to `server.hosts`"
        ));
    }
    if let Some(origin) = header(ORIGIN) {
        let is_public =
            app.public_url.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin);
        let is_same = origin.split_once("://").is_some_and(|(_, of)| of.eq_ignore_ascii_case(authority));
        if !is_public && !is_same {
            return forbidden(format!("pages from `{origin}` may not call this server"));
        }
    }
    let config = &app.options.config;
    match header(CONTENT_LENGTH).and_then(|length| length.parse::<usize>().ok()) {
        Some(length) if length > config.max_body_bytes() => Err(Problem::too_large(config)),
        _ => Ok(()),
    }
}

/// A stranger can point a name of theirs at this server, to pass a browser's same-origin rule. An IP address cannot
/// be pointed anywhere.
fn is_own_host(app: &App, authority: &str) -> bool {
    let Ok(url) = Url::parse(&format!("http://{authority}")) else { return false };
    let Some(Host::Domain(name)) = url.host() else { return true };
    let mut names = app.options.config.hosts.iter().map(String::as_str).chain(["localhost"]);
    names.any(|own| own.eq_ignore_ascii_case(name))
        || app.public_url.as_ref().and_then(Url::domain) == Some(name)
}
