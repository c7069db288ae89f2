//! HTTP for tools that only read: a lazy client, bounded bodies, and what each failure means for a retry.

use std::{error::Error, sync::OnceLock, time::Duration};

use pae_core::ToolError;
use reqwest::{Client, ClientBuilder, Response, StatusCode, Url, header::RETRY_AFTER};

/// A client that is built on first use, since loading the root certificates takes milliseconds.
#[derive(Default)]
pub(crate) struct LazyClient(OnceLock<Result<Client, ToolError>>);

impl LazyClient {
    pub(crate) fn get(
        &self,
        configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Result<Client, ToolError> {
        let build = || {
            let builder = Client::builder()
                .user_agent(concat!("pae/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(Duration::from_secs(10));
            configure(builder)
                .build()
                .map_err(|e| ToolError::failed(format!("no HTTP client: {}", root_cause(&e))))
        };
        self.0.get_or_init(build).clone()
    }
}

/// Parses an `http` or `https` URL. The error does not repeat the text, which may hold a password.
pub(crate) fn web_url(text: &str) -> Result<Url, String> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err("`url` must start with http:// or https://".into()),
        Err(error) => Err(format!("`url` is not a full http:// or https:// address: {error}")),
    }
}

/// An error and its causes, outermost first.
pub(crate) fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The innermost cause, which is the one that says what happened, and holds no URL.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    chain(error).last().unwrap_or(error).to_string()
}

/// Classifies a request to `peer` that got no complete reply.
pub(crate) fn request_error(peer: &str, error: reqwest::Error) -> ToolError {
    let error = error.without_url();
    let cause = root_cause(&error);
    if error.is_connect() {
        ToolError::nothing_happened(format!("cannot reach {peer}: {cause}"))
    } else if error.is_builder() || error.is_redirect() {
        ToolError::failed(format!("cannot ask {peer}: {cause}"))
    } else {
        ToolError::transient(format!("no complete reply from {peer}: {cause}"))
    }
}

/// Classifies a reply whose status is not a success. Give it its message later, once the body is read.
pub(crate) fn status_error(response: &Response) -> impl FnOnce(String) -> ToolError + use<> {
    let status = response.status();
    let wait = retry_after(response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()));
    move |message| {
        let error = match status {
            StatusCode::TOO_MANY_REQUESTS => ToolError::nothing_happened(message),
            _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
                ToolError::transient(message)
            }
            _ => return ToolError::failed(message),
        };
        wait.into_iter().fold(error, ToolError::with_retry_after)
    }
}

/// Reads a `Retry-After` header that gives seconds.
pub(crate) fn retry_after(header: Option<&str>) -> Option<Duration> {
    header?.trim().parse().ok().map(Duration::from_secs)
}

/// The body, or `None` as soon as it proves longer than `limit`.
pub(crate) async fn body(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Ok(None);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
