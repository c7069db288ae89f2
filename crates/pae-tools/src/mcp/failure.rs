//! What an `rmcp` error says about a call: that it never left, that it failed, or that nobody knows.

use std::{io, time::Duration};

use pae_core::ToolErrorKind::{self, Failed, NothingHappened, Refused, Unknown, UnusableResult};
use rmcp::{
    ServiceError,
    model::ErrorCode,
    service::ClientInitializeError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

use super::oauth;
use crate::support::{first_chars, http};

type HttpError = StreamableHttpError<reqwest::Error>;

/// The code under which our own transport reports a reply that it cannot read. It is outside MCP's range.
pub(super) const UNREADABLE: ErrorCode = ErrorCode(-31_000);
/// Errors that may come while the work goes on, or after its effect: an internal error, which is also what `rmcp`
/// makes of a lost HTTP stream, and the SDKs' codes for a closed connection and a time-out, which gateways pass on.
const INCONCLUSIVE: [ErrorCode; 4] =
    [ErrorCode::INTERNAL_ERROR, ErrorCode(-32_000), ErrorCode(-32_001), ErrorCode(408)];
const UNAUTHORIZED: &str =
    "it wants a valid key or a login; see `token_env` and `headers_env`, or run `pae login` with its name";

pub(super) fn unreadable(problem: &str) -> String {
    format!("its answer cannot be read: {problem}")
}

pub(super) fn too_large(limit: usize) -> String {
    format!("its answer is larger than {} MiB", limit >> 20)
}

pub(super) fn too_slow(limit: Duration) -> String {
    format!("it did not answer within {limit:?} (`start_timeout_ms`)")
}

/// Why a handshake failed.
pub(super) enum NoSession {
    Exited,
    TooSlow,
    /// It does not take `initialize`, and said so in these words.
    NewEra(String),
    Other(String),
}

impl From<&ClientInitializeError> for NoSession {
    fn from(error: &ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => Self::from(&**fallback),
            ClientInitializeError::ConnectionClosed(_) => Self::Exited,
            ClientInitializeError::TransportError { error, .. } if error.error.is::<io::Error>() => {
                Self::Exited
            }
            ClientInitializeError::TransportError { error, .. } => Self::Other(of_transport(error).1),
            ClientInitializeError::JsonRpcError(refusal) => match refusal.code {
                UNREADABLE => Self::Other(refusal.message.to_string()),
                ErrorCode::UNSUPPORTED_PROTOCOL_VERSION | ErrorCode::METHOD_NOT_FOUND => {
                    Self::NewEra(error.to_string())
                }
                _ => Self::Other(error.to_string()),
            },
            other => Self::Other(other.to_string()),
        }
    }
}

pub(super) fn of_call(error: &ServiceError) -> (ToolErrorKind, String) {
    match error {
        ServiceError::McpError(error) if error.code == UNREADABLE => {
            (UnusableResult, error.message.to_string())
        }
        ServiceError::McpError(error) => {
            let kind = match error.code {
                code if INCONCLUSIVE.contains(&code) => Unknown,
                // Not "invalid params": an SDK also gives that for a result that misses its schema.
                ErrorCode::METHOD_NOT_FOUND => Refused,
                _ => Failed,
            };
            (kind, format!("{} (error {})", error.message, error.code.0))
        }
        ServiceError::TransportSend(error) => of_transport(error),
        ServiceError::TransportClosed => (Unknown, "the connection was lost before it answered".into()),
        ServiceError::UnexpectedResponse | ServiceError::ResponseDecode { .. } => {
            (UnusableResult, unreadable(&error.to_string()))
        }
        other => (Unknown, other.to_string()),
    }
}

pub(super) fn retry_after(error: &ServiceError) -> Option<Duration> {
    let ServiceError::TransportSend(error) = error else { return None };
    let HttpError::HttpStatus(status) = error.error.downcast_ref()? else { return None };
    http::retry_after(status.retry_after.as_deref())
}

fn of_transport(error: &DynamicTransportError) -> (ToolErrorKind, String) {
    if let Some(error) = error.error.downcast_ref::<io::Error>() {
        // A request is one line, and a server acts on none of it until its end is written.
        return (NothingHappened, format!("it no longer takes requests: {error}"));
    }
    match error.error.downcast_ref::<HttpError>() {
        Some(HttpError::Client(error)) if error.is_connect() => {
            (NothingHappened, format!("cannot connect: {}", http::root_cause(error)))
        }
        Some(HttpError::Client(error)) => {
            (Unknown, format!("the connection was lost: {}", http::root_cause(error)))
        }
        Some(HttpError::HttpStatus(error)) => {
            (if error.status == 429 { NothingHappened } else { Unknown }, format!("HTTP {}", error.status))
        }
        Some(HttpError::SessionExpired | HttpError::ReinitializationFailed(_)) => {
            (NothingHappened, "its session expired".into())
        }
        Some(HttpError::AuthRequired(_) | HttpError::InsufficientScope(_)) => (Refused, UNAUTHORIZED.into()),
        Some(HttpError::ResponseBodyTooLarge { max_size }) => (UnusableResult, too_large(*max_size)),
        // No token could be had, so the request was not sent, or was refused.
        Some(HttpError::Auth(error)) => (NothingHappened, oauth::explain(error)),
        Some(HttpError::UnexpectedServerResponse(text)) if text.starts_with("could not parse JSON") => {
            (UnusableResult, unreadable("it is not a JSON-RPC reply in valid JSON"))
        }
        // `rmcp` gives the other statuses only as text, followed by a body that may be a whole web page.
        Some(HttpError::UnexpectedServerResponse(text)) if text.starts_with("HTTP 4") => {
            let status = first_chars(text, "HTTP 400".len());
            let advice =
                if matches!(status, "HTTP 401" | "HTTP 403") { UNAUTHORIZED } else { "check its `url`" };
            (Refused, format!("{status}: {advice}"))
        }
        _ => (Unknown, error.error.to_string()),
    }
}
