//! The service behind an API's tools: its address, its credentials, and what its replies mean.

use std::{sync::Arc, time::Duration};

use encoding_rs::{Encoding, UTF_8};
use pae_core::{Context, Effect, Tool, ToolError, ToolSpec, text::Secrets};
use reqwest::{
    Client, Method, StatusCode, Url,
    header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, LOCATION},
    redirect::Policy,
};
use serde_json::{Value, json};

use super::{
    body::{essence, is_json},
    operation::{BODY, Operation},
    paging,
};
use crate::support::{
    first_chars,
    http::{self, LazyClient, Reply},
};

const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_MESSAGE_CHARS: usize = 2000;
/// Below the keep-alive of common servers. A write sent just as one closes its connection would be in doubt.
const IDLE_TIMEOUT: Duration = Duration::from_millis(1500);

pub(super) struct Service {
    /// How messages name it.
    pub(super) peer: String,
    pub(super) base: Url,
    /// Sent with every request.
    pub(super) headers: HeaderMap,
    pub(super) idempotency_header: Option<HeaderName>,
    pub(super) secrets: Secrets,
    pub(super) client: LazyClient,
}

impl Service {
    pub(super) fn write_effect(&self) -> Effect {
        if self.idempotency_header.is_some() { Effect::Idempotent } else { Effect::Write }
    }

    /// Whether the configuration gives this header, so that no plan may.
    pub(super) fn sets(&self, header: &str) -> bool {
        self.headers.contains_key(header)
            || self.idempotency_header.as_ref().is_some_and(|name| name == header)
    }

    /// It follows no redirect, so credentials reach no address but the one that they were sent to.
    pub(super) fn client(&self) -> Result<Client, ToolError> {
        self.client.get(|client| {
            client
                .redirect(Policy::none())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .default_headers(self.headers.clone())
        })
    }

    pub(super) fn tool(self: &Arc<Self>, operation: Operation, mut spec: ToolSpec) -> Tool {
        spec.description = self.secrets.redact(&spec.description);
        let (service, operation) = (self.clone(), Arc::new(operation));
        Tool::new(spec, move |params, context| {
            let (service, operation) = (service.clone(), operation.clone());
            async move { service.call(&operation, &params, &context).await }
        })
    }

    async fn call(
        &self,
        operation: &Operation,
        params: &Value,
        context: &Context,
    ) -> Result<Value, ToolError> {
        let url = operation.url(&self.base, params).map_err(ToolError::refused)?;
        let mut request = self.client()?.request(operation.method.clone(), url.clone());
        request = request.headers(operation.headers(params).map_err(ToolError::refused)?);
        let value = params.get(BODY).filter(|value| !value.is_null()).or(operation.default_body.as_ref());
        request = match operation.body.as_ref().zip(value) {
            Some((body, value)) => {
                let (bytes, content_type) = body.encode(value).map_err(ToolError::refused)?;
                request.header(CONTENT_TYPE, content_type).body(bytes)
            }
            // Some servers refuse these methods without a length.
            None if matches!(operation.method, Method::POST | Method::PUT | Method::PATCH) => {
                request.header(CONTENT_LENGTH, 0)
            }
            None => request,
        };
        let key = self
            .idempotency_header
            .as_ref()
            .zip(context.idempotency_key())
            .filter(|_| !operation.method.is_safe());
        if let Some((header, key)) = key {
            request = request.header(header, key);
        }

        // Even a GET is taken to write, since `[tools.NAME]` may say that it does. A read is retried all the same.
        let reply = http::send(&self.peer, Effect::Write, request, MAX_REPLY_BYTES).await?;
        if key.is_some() && context.attempt() > 1 && reply.status == StatusCode::CONFLICT {
            // The usual answer while the first request with this key is still being worked on.
            return Err(ToolError::unknown(self.complaint(&reply)));
        }
        let mut result = self.result(operation, &reply)?;
        if operation.pages && params[paging::WITH_HEADERS] == true {
            result = paging::page(result, &reply.headers, &url, &operation.parameters);
        }
        Ok(self.secrets.redact_value(result))
    }

    fn result(&self, operation: &Operation, reply: &Reply) -> Result<Value, ToolError> {
        let is_read = operation.method.is_safe();
        let is_expected = operation.redirects.contains(&reply.status.as_u16())
            || (reply.status == StatusCode::SEE_OTHER && !is_read);
        match reply.status {
            StatusCode::NOT_MODIFIED => return Ok(Value::Null),
            _ if is_expected => return Ok(json!({"location": reply.header(LOCATION)})),
            status if !status.is_success() => return Err(reply.error(self.complaint(reply))),
            _ if reply.body.is_empty() => return Ok(Value::Null),
            _ => {}
        }
        let content_type = reply.header(CONTENT_TYPE).unwrap_or_default();
        let Some(text) = text_of(reply) else {
            // Binary content is named, not carried: it would fill the journal and mean nothing in a prompt.
            return Ok(format!("[{}: {} bytes]", essence(content_type), reply.body.len()).into());
        };
        if !is_json(content_type) && operation.accepts.is_none() {
            return Ok(text.into());
        }
        match serde_json::from_str(&text) {
            Ok(value) => Ok(value),
            // A write has succeeded whatever its reply holds, so that one is kept as text.
            Err(error) if is_read && is_json(content_type) => Err(ToolError::unusable_result(format!(
                "the reply of {} is not valid JSON: {error}",
                self.peer
            ))),
            Err(_) => Ok(text.into()),
        }
    }

    /// What the service said in a reply that is not a success.
    fn complaint(&self, reply: &Reply) -> String {
        let said = match reply.header(LOCATION).filter(|_| reply.status.is_redirection()) {
            Some(location) => format!("it redirects to {location}, and redirects are not followed"),
            None => text_of(reply).unwrap_or_default(),
        };
        // Read as JSON first, so that an escape cannot hide a secret.
        let said = match serde_json::from_str(&said) {
            Ok(value) => self.secrets.redact_value(value).to_string(),
            Err(_) => self.secrets.redact(&said).split_whitespace().collect::<Vec<_>>().join(" "),
        };
        let separator = if said.is_empty() { "" } else { ": " };
        format!("{} answered {}{separator}{}", self.peer, reply.status, first_chars(&said, MAX_MESSAGE_CHARS))
    }
}

/// The body, unless it is binary.
fn text_of(reply: &Reply) -> Option<String> {
    let content_type = reply.header(CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
    let label = content_type.split_once("charset=").and_then(|(_, rest)| rest.split(';').next());
    let encoding = label.and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
    let (text, _, malformed) = encoding.unwrap_or(UTF_8).decode(&reply.body);
    let is_text =
        content_type.starts_with("text/") || is_json(&content_type) || !(malformed || text.contains('\0'));
    is_text.then(|| text.into_owned())
}
