//! HTTP for tools: a lazy client, bounded bodies, secret headers, and what each failure says about a call's effect.

use std::{collections::BTreeMap, error::Error, sync::OnceLock, time::Duration};

use pae_core::{Effect, ToolError, text::Secrets};
use reqwest::{
    Client, ClientBuilder, RequestBuilder, Response, StatusCode, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
};

/// The longest body that is read from a reply that is not a success.
const MAX_ERROR_BYTES: usize = 256 << 10;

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

/// A whole reply, of any status.
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
    effect: Effect,
}

impl Reply {
    pub(crate) fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The error for a status that is not a success.
    pub(crate) fn error(&self, message: String) -> ToolError {
        status_error(self.effect, self.status, &self.headers, message)
    }
}

/// Sends a request that has `effect` to `peer`, once, and reads a reply of at most `limit` bytes.
pub(crate) async fn send(
    peer: &str,
    effect: Effect,
    request: RequestBuilder,
    limit: usize,
) -> Result<Reply, ToolError> {
    let lost = |error| request_error(peer, effect, error);
    let mut response = request.send().await.map_err(lost)?;
    let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
    let body = if status.is_success() {
        let too_large = || format!("the reply of {peer} is too large: over {} MiB", limit >> 20);
        body(response, limit).await.map_err(lost)?.ok_or_else(|| ToolError::unusable_result(too_large()))?
    } else {
        // The status has already said what happened.
        body(response, MAX_ERROR_BYTES).await.ok().flatten().unwrap_or_default()
    };
    Ok(Reply { status, headers, body, effect })
}

/// Classifies a request to `peer` that got no complete reply.
pub(crate) fn request_error(peer: &str, effect: Effect, error: reqwest::Error) -> ToolError {
    let error = error.without_url();
    let cause = root_cause(&error);
    if error.is_connect() {
        ToolError::nothing_happened(format!("cannot reach {peer}: {cause}"))
    } else if error.is_builder() || error.is_redirect() {
        ToolError::failed(format!("cannot ask {peer}: {cause}"))
    } else {
        unfinished(effect, format!("no complete reply from {peer}: {cause}"))
    }
}

/// Classifies a status that is not a success.
pub(crate) fn status_error(
    effect: Effect,
    status: StatusCode,
    headers: &HeaderMap,
    message: String,
) -> ToolError {
    let error = match status {
        StatusCode::TOO_MANY_REQUESTS => ToolError::nothing_happened(message),
        // Some servers answer 408 when their own handler is slow, so it does not show that nothing happened.
        _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => unfinished(effect, message),
        // A 302 may lead to a login page, or to the result of a form that was accepted.
        _ if effect == Effect::Read || status == StatusCode::FOUND => return ToolError::failed(message),
        _ => return ToolError::refused(message),
    };
    let wait = retry_after(headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()));
    wait.into_iter().fold(error, ToolError::with_retry_after)
}

/// A request that may have been carried out: a read is tried again, and a write is in doubt.
fn unfinished(effect: Effect, message: String) -> ToolError {
    if effect == Effect::Read { ToolError::transient(message) } else { ToolError::unknown(message) }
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

/// The headers that `token_env` and `headers_env` stand for. Their values are added to `secrets`.
pub(crate) fn secret_headers(
    token_env: Option<&str>,
    headers_env: &BTreeMap<String, String>,
    secrets: &mut Secrets,
) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (header, variable) in headers_env {
        let name = header_name(header, "headers_env")?;
        headers.insert(name, secret_value(secrets.read(variable, "headers_env")?, variable)?);
    }
    if let Some(variable) = token_env {
        let token = secrets.read(variable, "token_env")?;
        headers.insert(AUTHORIZATION, secret_value(format!("Bearer {token}"), variable)?);
    }
    Ok(headers)
}

pub(crate) fn header_name(name: &str, setting: &str) -> Result<HeaderName, String> {
    name.parse().map_err(|_| format!("`{name}` in `{setting}` is not a header's name"))
}

/// A header's value that no log shows. `source` says where it came from.
pub(crate) fn secret_value(text: String, source: &str) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| format!("the value of {source} cannot be sent in a header"))?;
    value.set_sensitive(true);
    Ok(value)
}
