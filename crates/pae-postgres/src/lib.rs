//! Connects to Postgres from a URL, with `sslmode` and `sslrootcert` meaning what they do to libpq.
//!
//! No message repeats any part of the URL, which holds the password. Nothing here knows of tools or runs.
//!
//! It is shared by pae's other crates, and is not meant to be used alone: its API may change in any release.

mod tls;
mod url;

use std::{error::Error, future::poll_fn, path::Path, time::Duration};

use tokio::{sync::mpsc, task::AbortHandle};
use tokio_postgres::{AsyncMessage, Client, Config, Notification, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Where to connect, and how. It has no `Debug`, on purpose.
#[derive(Clone)]
pub struct Connector {
    config: Config,
    tls: MakeRustlsConnect,
}

/// An open connection. Dropping it closes the socket, even while a query runs.
pub struct Connection {
    /// Sends the statements.
    pub client: Client,
    task: AbortHandle,
}

/// What `LISTEN` brings. It closes when its connection does.
pub type Notifications = mpsc::UnboundedReceiver<Notification>;

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Connector {
    /// A relative `sslrootcert` counts from `base`.
    pub fn new(url: &str, base: &Path) -> Result<Self, String> {
        Self::from_url(Url::parse(url)?, base)
    }

    /// Like [`new`](Self::new), for a caller that has taken parameters of its own from the URL.
    pub fn from_url(mut url: Url<'_>, base: &Path) -> Result<Self, String> {
        let (mode, mut roots) = (url.take("sslmode"), url.take("sslrootcert"));
        let mut mode = mode.as_deref().unwrap_or("prefer");
        if roots.as_deref() == Some("system") && mode != "disable" {
            // Anybody can have a certificate from a public authority, so only its name proves anything.
            (mode, roots) = ("verify-full", None);
        }
        let mut config = url.config()?;
        config.ssl_mode(match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-full" => SslMode::Require,
            "verify-ca" if roots.is_some() => SslMode::Require,
            "verify-ca" => return Err("`sslmode=verify-ca` needs an `sslrootcert`".into()),
            _ => return Err("`sslmode` must be disable, prefer, require, verify-ca or verify-full".into()),
        });
        if config.get_application_name().is_none() {
            config.application_name("pae");
        }
        let roots = match roots {
            Some(file) => Some(tls::read_roots(&base.join(&*file))?),
            None => (mode == "verify-full").then(tls::system_roots),
        };
        Ok(Self { config, tls: tls::connector(roots, mode == "verify-full")? })
    }

    /// Opens a connection, which is served by a task on the current runtime.
    pub async fn connect(&self) -> Result<Connection, String> {
        Ok(self.connect_with_notifications().await?.0)
    }

    /// Like [`connect`](Self::connect), for a caller that will `LISTEN`.
    pub async fn connect_with_notifications(&self) -> Result<(Connection, Notifications), String> {
        // The library's own time-out covers the socket, but not a server that then says nothing.
        let limit = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let connected = tokio::time::timeout(limit, self.config.connect(self.tls.clone())).await;
        let (client, mut connection) =
            connected.map_err(|_| format!("no answer in {limit:?}"))?.map_err(|error| explain(&error))?;
        let (sender, notifications) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    // Nobody need be listening.
                    let _ = sender.send(notification);
                }
            }
        });
        Ok((Connection { client, task: task.abort_handle() }, notifications))
    }
}

/// The server's own words, or else the innermost cause.
pub fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => {
            let parts = [Some(error.message()), error.detail(), error.hint()];
            parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
