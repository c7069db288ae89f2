//! A server across connections: one that died or hangs is replaced before the next call. No call is ever sent twice
//! from here; whether to retry is for the run to decide.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use pae_core::{ToolError, ToolErrorKind, text::Secrets};
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResult, Tool},
};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout_at},
};

use super::{
    connection::{Connection, Endpoint},
    failure,
};

const MAX_PAGES: usize = 1000;

pub(super) struct Server {
    name: String,
    endpoint: Endpoint,
    start_timeout: Duration,
    /// Calls in flight share the connection, so replacing it does not cut them off.
    connection: Mutex<Option<Arc<Connection>>>,
    /// A call got no result, so the server must show that it is alive before it gets another.
    suspect: AtomicBool,
}

impl Server {
    /// Connects, and lists the tools.
    pub(super) async fn start(
        name: &str,
        endpoint: Endpoint,
        limit: Duration,
    ) -> Result<(Self, Vec<Tool>), String> {
        let deadline = Instant::now() + limit;
        let secrets = endpoint.secrets();
        let connection = endpoint.connect(limit).await.map_err(|problem| secrets.redact(&problem))?;
        let listed =
            match timeout_at(deadline, connection.client.list_all_tools_with_max_pages(MAX_PAGES)).await {
                Ok(listed) => listed
                    .map_err(|error| format!("it did not list its tools: {}", failure::of_call(&error).1)),
                Err(_) => Err(failure::too_slow(limit)),
            };
        let tools = match listed {
            Ok(listed) => listed.items,
            Err(problem) => return Err(secrets.redact(&problem) + &connection.last_words(secrets).await),
        };
        let connection = Mutex::new(Some(Arc::new(connection)));
        Ok((
            Self { name: name.to_owned(), endpoint, start_timeout: limit, connection, suspect: false.into() },
            tools,
        ))
    }

    pub(super) fn secrets(&self) -> &Secrets {
        self.endpoint.secrets()
    }

    /// Dropping the future sends the server a cancellation.
    pub(super) async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult, ToolError> {
        let connection = self.connection().await.map_err(|problem| {
            ToolError::nothing_happened(self.message(&format!("it is not available: {problem}")))
        })?;
        let unanswered = SetOnDrop(&self.suspect);
        let error = match connection.client.call_tool(request).await {
            Ok(result) => {
                unanswered.disarm();
                return Ok(result);
            }
            Err(error) => error,
        };
        let (kind, mut cause) = failure::of_call(&error);
        if !matches!(error, ServiceError::McpError(_)) {
            cause += &connection.last_words(self.secrets()).await;
        }
        let message = self.message(&cause);
        let failed = match kind {
            ToolErrorKind::NothingHappened => ToolError::nothing_happened(message),
            ToolErrorKind::Failed => ToolError::failed(message),
            ToolErrorKind::UnusableResult => ToolError::unusable_result(message),
            _ => ToolError::unknown(message),
        };
        Err(failure::retry_after(&error).into_iter().fold(failed, ToolError::with_retry_after))
    }

    fn message(&self, cause: &str) -> String {
        self.secrets().redact(&format!("the MCP server `{}`: {cause}", self.name))
    }

    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut current = self.connection.lock().await;
        if let Some(connection) = current.as_ref().filter(|connection| !connection.is_closed())
            && (!self.suspect.load(Ordering::Relaxed) || connection.answers().await)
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
