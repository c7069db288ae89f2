//! A server across connections: one that died or hangs is replaced before the next call. No call is ever sent twice
//! from here; whether to retry is for the run to decide.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use pae_core::{Context, ToolError, ToolErrorKind, text::Secrets};
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResult},
};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout, timeout_at},
};

use super::{
    backlog::Backlog,
    connection::{Connection, Endpoint, PING_TIMEOUT},
    failure,
    listing::Listing,
};

pub(super) struct Server {
    name: String,
    endpoint: Endpoint,
    start_timeout: Duration,
    /// Calls in flight share the connection, so replacing it does not cut them off.
    connection: Mutex<Option<Arc<Connection>>>,
    /// A call got no result, so the server must show that it is alive before it gets another.
    suspect: AtomicBool,
    backlog: Backlog,
}

impl Server {
    /// Connects, and lists the tools.
    pub(super) async fn start(
        name: &str,
        endpoint: Endpoint,
        limit: Duration,
    ) -> Result<(Self, Listing), String> {
        let deadline = Instant::now() + limit;
        let connection =
            endpoint.connect(limit).await.map_err(|problem| endpoint.secrets().redact(&problem))?;
        let listing = match timeout_at(deadline, Listing::read(&connection.client)).await {
            Ok(listing) => listing.map_err(|problem| format!("it did not list its tools: {problem}")),
            Err(_) => Err(failure::too_slow(limit)),
        };
        let secrets = endpoint.secrets();
        let listing = match listing {
            Ok(listing) => listing,
            Err(problem) => return Err(secrets.redact(&problem) + &connection.last_words(&secrets).await),
        };
        let server = Self {
            name: name.to_owned(),
            endpoint,
            start_timeout: limit,
            connection: Mutex::new(Some(Arc::new(connection))),
            suspect: false.into(),
            backlog: Backlog::default(),
        };
        Ok((server, listing))
    }

    pub(super) fn secrets(&self) -> Secrets {
        self.endpoint.secrets()
    }

    /// Dropping the future sends the server a cancellation.
    pub(super) async fn call(
        &self,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResult, ToolError> {
        // Nothing has been sent yet, so a slow restart must not end in a time-out, which puts a write in doubt.
        let connection = timeout(self.start_timeout + PING_TIMEOUT * 2, self.connection());
        let connection = context.untimed(connection).await;
        let connection = connection.unwrap_or_else(|_| Err(failure::too_slow(self.start_timeout)));
        let connection = connection.map_err(|problem| {
            ToolError::nothing_happened(self.message(&format!("it is not available: {problem}")))
        })?;
        let unanswered = SetOnDrop(&self.suspect);
        let error = match self.backlog.track(context, connection.client.call_tool(request)).await {
            Ok(result) => {
                unanswered.disarm();
                self.suspect.store(false, Ordering::Relaxed);
                return Ok(result);
            }
            Err(error) => error,
        };
        let (kind, mut cause) = failure::of_call(&error);
        if !matches!(error, ServiceError::McpError(_)) {
            cause += &connection.last_words(&self.secrets()).await;
        }
        let message = self.message(&cause);
        let failed = match kind {
            ToolErrorKind::NothingHappened => ToolError::nothing_happened(message),
            ToolErrorKind::Refused => ToolError::refused(message),
            ToolErrorKind::Failed => ToolError::failed(message),
            ToolErrorKind::UnusableResult => ToolError::unusable_result(message),
            _ => ToolError::unknown(message),
        };
        Err(failure::retry_after(&error).into_iter().fold(failed, ToolError::with_retry_after))
    }

    pub(super) fn message(&self, cause: &str) -> String {
        self.secrets().redact(&format!("the MCP server `{}`: {cause}", self.name))
    }

    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut current = self.connection.lock().await;
        let is_cleared = || !self.suspect.load(Ordering::Relaxed);
        // The ping may wait behind other calls, whose results show just as well that the server is alive.
        if let Some(connection) = current.as_ref().filter(|connection| !connection.is_closed())
            && (is_cleared() || connection.answers().await || is_cleared())
        {
            self.suspect.store(false, Ordering::Relaxed);
            return Ok(connection.clone());
        }
        // The old process goes first, since it may hold a lock or a port that the new one needs.
        *current = None;
        let connection = Arc::new(self.endpoint.connect(self.start_timeout).await?);
        self.suspect.store(false, Ordering::Relaxed);
        Ok(current.insert(connection).clone())
    }
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl SetOnDrop<'_> {
    fn disarm(self) {
        std::mem::forget(self);
    }
}

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
