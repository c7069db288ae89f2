//! One session with a server, and the process behind it if there is one.

use std::{
    collections::HashMap,
    ffi::OsString,
    io,
    path::PathBuf,
    process::Stdio,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use pae_core::text::Secrets;
use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
    redirect::Policy,
};
use rmcp::{
    RoleClient, ServiceError,
    model::{
        ClientCapabilities, ClientConfig, ClientRequest, ErrorCode, Implementation, PingRequest,
        ProtocolVersion,
    },
    service::{ClientLifecycleMode, RunningService, serve_client_with_lifecycle},
    transport::{
        StreamableHttpClientTransport, Transport, auth::AuthClient, common::client_side_sse::FixedInterval,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{
    process::{Child, Command},
    time::{Instant, timeout, timeout_at},
};

use super::{
    failure::{self, NoSession},
    oauth::Account,
    pipes::Pipes,
};
use crate::support::{
    capture::{Capture, drain},
    environment::Environment,
    http::LazyClient,
    process::{self, Group},
};

pub(super) const PING_TIMEOUT: Duration = Duration::from_secs(3);
const STDERR_BYTES: usize = 3000;
/// The last revision that starts with `initialize`. Servers may answer with an older one.
const OLD_ERA: ProtocolVersion = ProtocolVersion::V_2025_11_25;
const NEW_ERA: ProtocolVersion = ProtocolVersion::V_2026_07_28;

type Client = RunningService<RoleClient, ClientConfig>;

/// How a server is reached.
pub(super) enum Endpoint {
    Stdio {
        program: PathBuf,
        args: Vec<OsString>,
        dir: PathBuf,
        environment: Environment,
    },
    Http {
        url: Url,
        headers: HashMap<HeaderName, HeaderValue>,
        account: Option<Box<Account>>,
        secrets: SharedSecrets,
    },
}

/// Secrets that grow in number, as tokens are refreshed.
#[derive(Clone)]
pub(super) struct SharedSecrets(Arc<Mutex<Secrets>>);

impl SharedSecrets {
    pub(super) fn new(secrets: Secrets) -> Self {
        Self(Arc::new(Mutex::new(secrets)))
    }

    pub(super) fn add(&self, secret: &str) {
        lock(&self.0).add(secret);
    }

    pub(super) fn get(&self) -> Secrets {
        lock(&self.0).clone()
    }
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
    pub(super) fn secrets(&self) -> Secrets {
        match self {
            Self::Stdio { environment, .. } => environment.secrets.clone(),
            Self::Http { secrets, .. } => secrets.get(),
        }
    }

    pub(super) async fn connect(&self, limit: Duration) -> Result<Connection, String> {
        // Revision 2026-07-28 dropped `initialize`; this tries the new way, then the old.
        let either_era =
            ClientLifecycleMode::Auto { preferred_versions: vec![NEW_ERA], legacy_version: Some(OLD_ERA) };
        let deadline = Instant::now() + limit;
        let mut outcome = self.attempt(either_era, deadline).await;
        // Some older servers exit when the first message is not `initialize`.
        if matches!(outcome, Err((NoSession::Exited, _))) {
            outcome = self.attempt(ClientLifecycleMode::Initialize, deadline).await;
        }
        outcome.map_err(|(cause, last_words)| {
            let cause = match cause {
                NoSession::Exited => "it closed the connection while starting".into(),
                NoSession::TooSlow => failure::too_slow(limit),
                NoSession::NewEra(problem) | NoSession::Other(problem) => problem,
            };
            cause + &last_words
        })
    }

    /// A failure comes with the last words of the process, if there was one.
    async fn attempt(
        &self,
        lifecycle: ClientLifecycleMode,
        deadline: Instant,
    ) -> Result<Connection, (NoSession, String)> {
        match self {
            Self::Stdio { program, args, dir, environment } => {
                let mut command = environment.command(program);
                let (process, pipes) =
                    Process::start(command.args(args).current_dir(dir)).map_err(|error| {
                        (
                            NoSession::Other(format!("cannot start `{}`: {error}", program.display())),
                            String::new(),
                        )
                    })?;
                match by(deadline, handshake(|| pipes.clone(), lifecycle)).await {
                    Ok(client) => Ok(Connection { client, process: Some(process) }),
                    Err(cause) => Err((cause, process.last_words(&environment.secrets).await)),
                }
            }
            Self::Http { url, headers, account, .. } => {
                let client = by(deadline, http_session(url, headers, account.as_deref(), lifecycle)).await;
                Ok(Connection { client: client.map_err(|cause| (cause, String::new()))?, process: None })
            }
        }
    }
}

async fn by(
    deadline: Instant,
    session: impl Future<Output = Result<Client, NoSession>>,
) -> Result<Client, NoSession> {
    timeout_at(deadline, session).await.unwrap_or(Err(NoSession::TooSlow))
}

async fn http_session(
    url: &Url,
    headers: &HashMap<HeaderName, HeaderValue>,
    account: Option<&Account>,
    lifecycle: ClientLifecycleMode,
) -> Result<Client, NoSession> {
    // A redirect would carry the headers, which are keys, to another host.
    let client = LazyClient::default().get(|client| client.redirect(Policy::none()));
    let client = client.map_err(|error| NoSession::Other(error.to_string()))?;
    let mut config =
        StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers.clone());
    // By default a broken stream is resumed for ever, and a call to a dead server would hang.
    let mut resumption = FixedInterval::default();
    resumption.max_times = Some(2);
    config.retry_config = Arc::new(resumption);
    // The run limits concurrency; a second limit here would count against calls' time-outs.
    config.max_concurrent_requests = 1024;
    let login = match account {
        Some(account) => account.restore().await.map_err(NoSession::Other)?,
        None => None,
    };
    if let Some(login) = login {
        let client = AuthClient::new(client, login);
        handshake(|| StreamableHttpClientTransport::with_client(client.clone(), config.clone()), lifecycle)
            .await
    } else {
        handshake(|| StreamableHttpClientTransport::with_client(client.clone(), config.clone()), lifecycle)
            .await
    }
}

async fn handshake<T: Transport<RoleClient> + 'static>(
    transport: impl Fn() -> T,
    lifecycle: ClientLifecycleMode,
) -> Result<Client, NoSession> {
    let us = Implementation::new("pae", env!("CARGO_PKG_VERSION"));
    let us = ClientConfig::new(ClientCapabilities::default(), us).with_protocol_version(OLD_ERA);
    let greet = |lifecycle| {
        let client = serve_client_with_lifecycle(us.clone(), transport(), lifecycle).boxed();
        client.map(|client| client.map_err(|error| NoSession::from(&error)))
    };
    match greet(lifecycle).await {
        // `rmcp` waits ten seconds for an answer to the new greeting, and then sends the old one. A server that was
        // only slow to start reads both, and refuses the second.
        Err(refusal @ NoSession::NewEra(_)) => {
            greet(ClientLifecycleMode::Discover { preferred_versions: vec![NEW_ERA] }).await.or(Err(refusal))
        }
        outcome => outcome,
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

    /// Whether the server still answers. Newer revisions have no `ping`, but a refusal is a sign of life too.
    pub(super) async fn answers(&self) -> bool {
        let ping = self.client.send_request(ClientRequest::PingRequest(PingRequest::default()));
        match timeout(PING_TIMEOUT, ping).await {
            Ok(Ok(_)) => true,
            // Over HTTP, any other refusal may mean that the server has forgotten our session.
            Ok(Err(ServiceError::McpError(error))) => {
                self.process.is_some() || error.code == ErrorCode::METHOD_NOT_FOUND
            }
            _ => false,
        }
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
    fn start(command: &mut Command) -> io::Result<(Self, Pipes)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) = process::spawn(command)?;
        let (stdout, stdin) = child.stdout.take().zip(child.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let stderr = Arc::new(Mutex::new(Capture::new(STDERR_BYTES)));
        let sink = stderr.clone();
        let reader = tokio::spawn(drain(child.stderr.take(), move |bytes| lock(&sink).push(bytes)));
        let stderr_closed = reader.map(drop).boxed().shared();
        Ok((
            Self { child: Mutex::new(child), stderr, stderr_closed, _group: group },
            Pipes::new(stdout, stdin),
        ))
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
