//! Reads a provider's error, in any of their shapes, and says what would cure it.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use pae_core::{ModelError, ModelErrorKind};
use reqwest::{Response, header::HeaderMap};
use serde_json::Value;

use super::json::{items, text};

const MAX_ERROR_BYTES: usize = 64 * 1024;
const MAX_MESSAGE_BYTES: usize = 600;

const SPENT: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "usage_limit_exceeded",
    "credit balance is too low",
    "billing_error",
    "arrearage",
];
const TOO_LARGE: &[&str] = &[
    "context_length_exceeded",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "request too large",
    "request_too_large",
    "input token count",
    "range of input length",
    "token limit reached",
];
const BAD_KEY: &[&str] = &["api_key_invalid", "invalid_api_key", "authentication_error", "permission_error"];
/// Faults of the server's set-up or of the request, which llama.cpp and Ollama report as 500.
const PERMANENT: &[&str] =
    &["requires --", "not support", "unsupported", "invalid json schema", "schema conversion", "grammar"];

pub(super) struct Failure {
    /// The HTTP status, or the one that an error inside a 200 states.
    pub(super) status: Option<u16>,
    message: String,
    /// The message with the error's codes, in lower case.
    evidence: String,
    body: Value,
    headers: HeaderMap,
}

impl Failure {
    /// Reads a response whose status is no success.
    pub(super) async fn read(mut response: Response, patience: Duration) -> Self {
        let mut bytes = Vec::new();
        // The status alone still says a lot, so a body that breaks off or stalls is no further error.
        let _ = tokio::time::timeout(patience, async {
            while bytes.len() < MAX_ERROR_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                bytes.extend_from_slice(&chunk);
            }
        })
        .await;
        let body = match serde_json::from_slice(&bytes) {
            Ok(Value::Array(mut errors)) if !errors.is_empty() => errors.swap_remove(0),
            Ok(body) => body,
            Err(_) => match String::from_utf8_lossy(&bytes).trim() {
                page if page.is_empty() || page.starts_with('<') => {
                    response.status().canonical_reason().into()
                }
                line => line.into(),
            },
        };
        Self::new(Some(response.status().as_u16()), body, response.headers().clone())
    }

    /// The error that an event of a successful response holds, if any.
    pub(super) fn within(event: &Value) -> Option<Self> {
        let holder = [event, &event["choices"][0], &event["response"]].into_iter().find(
            |holder| match &holder["error"] {
                Value::Object(error) => !error.is_empty(),
                other => !text(other).is_empty(),
            },
        );
        let holder = holder.or((event["object"] == "error" || event["type"] == "error").then_some(event))?;
        let error = holder.get("error").unwrap_or(holder);
        let mut codes = [&error["status_code"], &error["code"]].into_iter().filter_map(Value::as_u64);
        let status = codes.find(|code| (400..600).contains(code)).map(|code| code as u16);
        Some(Self::new(status, holder.clone(), HeaderMap::new()))
    }

    fn new(status: Option<u16>, body: Value, headers: HeaderMap) -> Self {
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(&body);
        let said = [&error["message"], error, &body["detail"]].into_iter().find_map(Value::as_str);
        let mut message = said.map_or_else(|| body.to_string(), str::to_owned);
        // OpenRouter says only "Provider returned error", and puts the cause here.
        if let Some(cause) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {cause}");
        }
        let codes = [&error["type"], &error["code"], &error["param"], &error["details"]["error_code"]];
        let reasons = items(&error["details"]).iter().map(|detail| &detail["reason"]);
        let codes: Vec<_> = codes.into_iter().chain(reasons).map(text).collect();
        let evidence = format!("{message} {}", codes.join(" ")).to_lowercase();
        Self { status, message, evidence, body, headers }
    }

    /// Whether the error holds any of these lower-case phrases.
    pub(super) fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.evidence.contains(phrase))
    }

    pub(super) fn kind(&self) -> ModelErrorKind {
        use ModelErrorKind::{Auth, Invalid, Quota, RateLimited, TooLarge, Transient};
        let kind = match self.status {
            Some(402) => Quota,
            _ if self.says(SPENT) || self.is_daily_quota() => Quota,
            Some(401 | 403) => Auth,
            _ if self.says(BAD_KEY) => Auth,
            Some(413) => TooLarge,
            _ if self.says(TOO_LARGE) => TooLarge,
            Some(429) => RateLimited,
            Some(500) if self.says(PERMANENT) => Invalid,
            Some(501) => Invalid,
            Some(408 | 409 | 500..) => Transient,
            Some(_) => Invalid,
            None if self.says(&["rate_limit", "rate limit"]) => RateLimited,
            None if self.says(&["invalid_request", "not_found"]) => Invalid,
            None => Transient,
        };
        match (self.header("x-should-retry"), kind) {
            // No wait makes room for a request that is larger than the whole allowance.
            (Some("false"), RateLimited) => TooLarge,
            (Some("false"), Transient) => Invalid,
            (Some("true"), Invalid) => Transient,
            _ => kind,
        }
    }

    pub(super) fn error(&self, message: String) -> ModelError {
        let error = ModelError::new(self.kind(), message);
        match self.retry_after() {
            Some(wait) if error.is_retryable() => error.with_retry_after(wait),
            _ => error,
        }
    }

    /// The longest of the waits asked for: Azure sends a zero in one header and a second in the other.
    fn retry_after(&self) -> Option<Duration> {
        let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
        let until = |date| httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).ok();
        let in_headers = [
            self.header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000),
            self.header("retry-after").and_then(|value| seconds(value).or_else(|| until(value))),
        ];
        let in_body = self.details().map(|detail| seconds(text(&detail["retryDelay"]).trim_end_matches('s')));
        in_headers.into_iter().chain(in_body).flatten().max()
    }

    /// Gemini suggests a delay of seconds even when the day's quota is spent.
    fn is_daily_quota(&self) -> bool {
        let mut violations = self.details().flat_map(|detail| items(&detail["violations"]));
        violations.any(|violation| text(&violation["quotaId"]).contains("PerDay"))
    }

    fn details(&self) -> impl Iterator<Item = &Value> {
        items(&self.body["error"]["details"]).iter()
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "HTTP {status}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// `message` on one line of bounded length, with nothing that a terminal would act on.
pub(super) fn shorten(message: &str) -> String {
    let kept = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
    kept.replace(char::is_control, " ") + if kept.len() < message.len() { "…" } else { "" }
}
