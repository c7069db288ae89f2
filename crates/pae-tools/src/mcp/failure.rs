//! What an `rmcp` error says about a call: that it never left, that it failed, or that nobody knows.

use std::{io, time::Duration};

use pae_core::ToolErrorKind::{self, Failed, NothingHappened, Unknown, UnusableResult};
use rmcp::{
    ServiceError,
    model::ErrorCode,
    service::ClientInitializeError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

use crate::support::{first_chars, http};

type HttpError = StreamableHttpError<reqwest::Error>;

const UNAUTHORIZED: &str = "it wants a valid key; see `token_env` and `headers_env`";

pub(super) fn too_slow(limit: Duration) -> String {
    format!("it did not answer within {limit:?} (`start_timeout_ms`)")
}

/// Why a handshake failed.
pub(super) enum NoSession {
    Exited,
    TooSlow,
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
            other => Self::Other(other.to_string()),
        }
    }
}

pub(super) fn of_call(error: &ServiceError) -> (ToolErrorKind, String) {
    match error {
        ServiceError::McpError(error) => {
            // An internal error may come after the effect, and `rmcp` also gives a lost HTTP stream this code.
            let is_unknown = error.code == ErrorCode::INTERNAL_ERROR;
            (if is_unknown { Unknown } else { Failed }, format!("{} (error {})", error.message, error.code.0))
        }
        ServiceError::TransportSend(error) => of_transport(error),
        ServiceError::TransportClosed => (Unknown, "the connection was lost before it answered".into()),
        ServiceError::ResponseTooLarge { max_line_length } => too_large(*max_line_length),
        ServiceError::UnexpectedResponse | ServiceError::ResponseDecode { .. } => {
            (UnusableResult, format!("its answer cannot be read: {error}"))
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
        Some(HttpError::AuthRequired(_) | HttpError::InsufficientScope(_)) => (Failed, UNAUTHORIZED.into()),
        Some(HttpError::ResponseBodyTooLarge { max_size }) => too_large(*max_size),
        // `rmcp` gives the other statuses only as text, followed by a body that may be a whole web page.
        Some(HttpError::UnexpectedServerResponse(text)) if text.starts_with("HTTP 4") => {
            let status = first_chars(text, "HTTP 400".len());
            let advice =
                if matches!(status, "HTTP 401" | "HTTP 403") { UNAUTHORIZED } else { "check its `url`" };
            (Failed, format!("{status}: {advice}"))
        }
        _ => (Unknown, error.error.to_string()),
    }
}

fn too_large(limit: usize) -> (ToolErrorKind, String) {
    (UnusableResult, format!("its answer is larger than {} MiB", limit >> 20))
}
