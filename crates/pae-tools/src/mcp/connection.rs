//! One session with a server, and the process behind it if there is one.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::PathBuf,
    process::Stdio,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
    redirect::Policy,
};
use rmcp::{
    RoleClient,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion},
    service::{ClientLifecycleMode, RunningService, serve_client_with_lifecycle},
    transport::{
        IntoTransport, StreamableHttpClientTransport, common::client_side_sse::FixedInterval,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{process::Child, time::timeout};

use super::failure;
use crate::support::{
    capture::{Capture, drain},
    environment::Environment,
    http::LazyClient,
    process::{self, Group},
    secrets::Secrets,
};

const STDERR_BYTES: usize = 3000;

type Client = RunningService<RoleClient, ClientConfig>;

/// How a server is reached.
pub(super) enum Endpoint {
    Stdio { program: PathBuf, args: Vec<OsString>, dir: PathBuf, environment: Environment },
    Http { url: Url, headers: HashMap<HeaderName, HeaderValue>, secrets: Secrets },
}

pub(super) struct Connection {
    pub(super) client: Client,
    process: Option<Process>,
}

struct Process {
    child: Mutex<Child>,
    stderr: Arc<Mutex<Capture>>,
    stderr_closed: Shared<BoxFuture<'static, ()>>,
    _group: Group,
}

impl Endpoint {
    pub(super) fn secrets(&self) -> &Secrets {
        match self {
            Self::Stdio { environment, .. } => &environment.secrets,
            Self::Http { secrets, .. } => secrets,
        }
    }

    pub(super) async fn connect(&self, limit: Duration) -> Result<Connection, String> {
        match self {
            Self::Stdio { program, args, dir, environment } => {
                let mut command = environment.command(program);
                command.args(args).current_dir(dir);
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
                let (mut child, group) = process::spawn(&mut command)
                    .map_err(|error| format!("cannot start `{}`: {error}", program.display()))?;
                let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?;
                let process = Process::watch(child, group);
                match handshake(pipes, limit).await {
                    Ok(client) => Ok(Connection { client, process: Some(process) }),
                    Err(problem) => Err(problem + &process.last_words(self.secrets()).await),
                }
            }
            Self::Http { url, headers, .. } => {
                // A redirect would carry the headers, which are keys, to another host.
                let client = LazyClient::default().get(|client| client.redirect(Policy::none()));
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.clone());
                // By default a broken stream is resumed for ever, and a call to a dead server would hang.
                let mut resumption = FixedInterval::default();
                resumption.max_times = Some(2);
                config.retry_config = Arc::new(resumption);
                // The run limits concurrency; a second limit here would count against calls' time-outs.
                config.max_concurrent_requests = 1024;
                let transport =
                    StreamableHttpClientTransport::with_client(client.map_err(|e| e.to_string())?, config);
                Ok(Connection { client: handshake(transport, limit).await?, process: None })
            }
        }
    }
}

async fn handshake<E, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    limit: Duration,
) -> Result<Client, String>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let us = ClientConfig::new(
        ClientCapabilities::default(),
        Implementation::new("pae", env!("CARGO_PKG_VERSION")),
    );
    // Revision 2026-07-28 dropped `initialize`; this tries the new way, then the old.
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    };
    match timeout(limit, serve_client_with_lifecycle(us, transport, lifecycle)).await {
        Ok(client) => client.map_err(|error| failure::at_start(&error)),
        Err(_) => Err(failure::too_slow(limit)),
    }
}

impl Connection {
    pub(super) fn is_closed(&self) -> bool {
        self.client.is_transport_closed()
            || self
                .process
                .as_ref()
                .is_some_and(|process| matches!(lock(&process.child).try_wait(), Ok(Some(_))))
    }

    /// What to add to an error: how the process ended, and what it last printed.
    pub(super) async fn last_words(&self, secrets: &Secrets) -> String {
        match &self.process {
            Some(process) => process.last_words(secrets).await,
            None => String::new(),
        }
    }
}

impl Process {
    fn watch(mut child: Child, group: Group) -> Self {
        let stderr = Arc::new(Mutex::new(Capture::new(STDERR_BYTES)));
        let sink = stderr.clone();
        let reader = tokio::spawn(drain(child.stderr.take(), move |bytes| lock(&sink).push(bytes)));
        Self {
            child: Mutex::new(child),
            stderr,
            stderr_closed: reader.map(drop).boxed().shared(),
            _group: group,
        }
    }

    async fn last_words(&self, secrets: &Secrets) -> String {
        // The end of its output may be noticed before its last error has been read.
        let _ = timeout(Duration::from_millis(500), self.stderr_closed.clone()).await;
        let status = lock(&self.child).try_wait().ok().flatten();
        let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
        match lock(&self.stderr).text(secrets).trim() {
            "" => status,
            text => format!("{status}\nstderr:\n{text}"),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
