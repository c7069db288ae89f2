//! Errors as `application/problem+json` (RFC 9457).

use std::fmt::Display;

use axum::{
    http::{
        HeaderValue, StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use pae_core::{JournalError, Problems};
use pae_exec::Error;
use serde_json::json;

use crate::Config;

#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    pub(crate) detail: String,
    /// What is wrong with a plan.
    problems: Option<Problems>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Display) -> Self {
        Self { status, detail: detail.to_string(), problems: None }
    }

    pub(crate) fn bad_request(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(crate) fn conflict(detail: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub(crate) fn too_large(config: &Config) -> Self {
        let detail = format!("the body is larger than {} KiB (`server.max_body_kib`)", config.max_body_kib);
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::UnknownRequest { .. } | Error::Journal(JournalError::Unknown(_)) => StatusCode::NOT_FOUND,
            Error::Stale(_)
            | Error::NotRetryable { .. }
            | Error::Journal(JournalError::Exists(_) | JournalError::Owned(_) | JournalError::Answered(_)) => {
                StatusCode::CONFLICT
            }
            Error::Journal(JournalError::Unavailable(_))
            | Error::Interrupted { .. }
            | Error::Unreachable { .. } => StatusCode::SERVICE_UNAVAILABLE,
            Error::Journal(_) => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        if status.is_server_error() {
            // The cause names the store's path or the cluster's address, which are for the operator.
            tracing::error!("{error}");
            return Self::new(status, "the store of runs cannot be used; the server's log has the cause");
        }
        let mut problem = Self::new(status, &error);
        if let Error::Invalid(problems) | Error::Stale(problems) = error {
            problem.problems = Some(problems);
        }
        problem
    }
}

impl From<Problems> for Problem {
    fn from(problems: Problems) -> Self {
        Error::Invalid(problems).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, detail, problems } = self;
        let mut body =
            json!({"title": status.canonical_reason(), "status": status.as_u16(), "detail": detail});
        if let Some(problems) = problems {
            body["problems"] = json!(problems);
        }
        let mut response =
            (status, [(CONTENT_TYPE, "application/problem+json")], body.to_string()).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

pub(crate) async fn no_route() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them")
}

pub(crate) async fn wrong_method() -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
}
