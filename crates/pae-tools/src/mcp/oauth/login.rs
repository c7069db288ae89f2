//! One login: the address for the browser, and the loopback listener that the browser comes back to.

use std::{fmt, net::Ipv4Addr, time::Duration};

use axum::{Router, extract::RawQuery, routing::get};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, OAuthClientConfig,
};
use tokio::{net::TcpListener, sync::mpsc, task::JoinSet, time::timeout};

use super::{Account, explain, store::Stored};
use crate::{ToolsError, mcp::connection::SharedSecrets};

const PATIENCE: Duration = Duration::from_secs(600);
const PAGE: &str = "pae has the server's answer. Close this page, and go back to the terminal.";

/// A login under way: send the user to [`url`](Self::url), await the [`callback`](Self::callback), and
/// [`finish`](Self::finish).
///
/// An earlier login to the server stays in force until this one succeeds.
pub struct Login {
    server: String,
    account: Account,
    secrets: SharedSecrets,
    manager: AuthorizationManager,
    received: InMemoryCredentialStore,
    /// The secret that the server gave this client when it registered.
    client_secret: Option<String>,
    url: Url,
    callbacks: mpsc::Receiver<String>,
    /// Dropping it stops the listener.
    _listener: JoinSet<std::io::Result<()>>,
}

impl Login {
    pub(in crate::mcp) async fn start(
        server: &str,
        account: Account,
        secrets: SharedSecrets,
    ) -> Result<Self, String> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, account.config.port.unwrap_or(0))).await;
        let listener = listener.map_err(|error| format!("cannot listen on `oauth.port`: {error}"))?;
        let redirect =
            format!("http://{}/callback", listener.local_addr().map_err(|error| error.to_string())?);

        let explain = |error| explain(&error);
        let mut manager = account.manager().await.map_err(explain)?;
        let received = InMemoryCredentialStore::new();
        manager.set_credential_store(received.clone());
        let found = manager.resolve_metadata().await.map_err(explain)?;
        manager.set_metadata(found.metadata);
        let scopes = match &account.config.scopes[..] {
            [] => manager.select_scopes(None, &[]),
            scopes => scopes.to_vec(),
        };
        let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
        let client_secret = if let Some(id) = &account.config.client_id {
            let mut client = OAuthClientConfig::new(id, &redirect);
            client.client_secret = account.configured_secret()?;
            client.client_secret.iter().for_each(|secret| secrets.add(secret));
            manager.configure_client(client).map_err(explain)?;
            None
        } else {
            let refused = |error: AuthError| {
                if found.source.is_discovered() {
                    format!("{error}; register a client by hand, and set `oauth.client_id`")
                } else {
                    "it does not offer OAuth; if it takes a key, see `token_env`".into()
                }
            };
            manager.register_client("pae", &redirect, &scopes).await.map_err(refused)?.client_secret
        };
        let url = manager.get_authorization_url(&scopes).await.map_err(explain)?;
        // The server chose this address, and it may be handed to the desktop to open.
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("its authorization endpoint is not a web address")?;

        let (sender, callbacks) = mpsc::channel(16);
        let callback = move |RawQuery(query): RawQuery| {
            let _ = sender.try_send(format!("{redirect}?{}", query.unwrap_or_default()));
            async { PAGE }
        };
        let mut task = JoinSet::new();
        task.spawn(axum::serve(listener, Router::new().route("/callback", get(callback))).into_future());
        let server = server.to_owned();
        Ok(Self {
            server,
            account,
            secrets,
            manager,
            received,
            client_secret,
            url,
            callbacks,
            _listener: task,
        })
    }

    /// The page on which the user grants access.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Waits up to ten minutes for the browser to come back, and gives the address at which it did.
    pub async fn callback(&mut self) -> Result<String, ToolsError> {
        let ours = async {
            // Any page can send a browser here, and must not be able to end the login by that.
            while let Some(address) = self.callbacks.recv().await {
                if self.is_ours(&address) {
                    return Some(address);
                }
            }
            None
        };
        let address = timeout(PATIENCE, ours).await.ok().flatten();
        address.ok_or_else(|| self.error("the browser did not come back within ten minutes"))
    }

    /// Stores the tokens, given the address to which the browser was sent back. This also serves where the browser
    /// is on another machine, and so cannot reach the listener.
    pub async fn finish(self, address: &str) -> Result<(), ToolsError> {
        if !self.is_ours(address) {
            return Err(self.error("that address is not the answer to this login"));
        } else if let Some(error) = parameter(address, "error") {
            let reason = parameter(address, "error_description").unwrap_or_default();
            return Err(self.error(format!("the server refused with `{error}` {reason}").trim_end()));
        }
        let code = parameter(address, "code").unwrap_or_default();
        let (state, issuer) = (parameter(address, "state").unwrap_or_default(), parameter(address, "iss"));
        let exchange = async {
            self.manager.exchange_code_for_token_with_issuer(&code, &state, issuer.as_deref()).await?;
            let credentials = self.received.load().await?.ok_or(AuthError::AuthorizationRequired)?;
            self.account.file.write(&Stored { client_secret: self.client_secret.clone(), credentials })
        };
        exchange.await.map_err(|error| self.error(&explain(&error)))
    }

    fn is_ours(&self, address: &str) -> bool {
        parameter(address, "state") == parameter(self.url(), "state")
    }

    fn error(&self, problem: &str) -> ToolsError {
        ToolsError::Login { server: self.server.clone(), problem: self.secrets.get().redact(problem) }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("server", &self.server).finish_non_exhaustive()
    }
}

fn parameter(address: &str, name: &str) -> Option<String> {
    let url = Url::parse(address.trim()).ok()?;
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
