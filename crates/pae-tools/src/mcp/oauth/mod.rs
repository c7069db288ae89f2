//! OAuth for a server at a URL. `rmcp` speaks the protocol: discovery, registration, PKCE and refresh. Here are the
//! settings, the file that keeps the tokens, and the browser's way back.

mod login;
mod store;

use std::path::Path;

use pae_core::text::Secrets;
use reqwest::Url;
use rmcp::transport::auth::{AuthError, AuthorizationManager, OAuthClientConfig};
use serde::Deserialize;

pub use self::login::Login;
use self::store::TokenFile;
use super::connection::SharedSecrets;

/// The `oauth` key of an `[mcp.NAME]` table. A server that lets clients register themselves needs none of it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OAuthConfig {
    /// The id of a client that was registered by hand.
    pub client_id: Option<String>,
    /// The environment variable that holds that client's secret.
    pub client_secret_env: Option<String>,
    /// The scopes to ask for. Those that the server names by default.
    pub scopes: Vec<String>,
    /// The port in `http://127.0.0.1:PORT/callback`, to which the browser returns. Any free one by default.
    pub port: Option<u16>,
    /// Lets the server name an authorization server at a private address.
    pub allow_private: bool,
}

/// A user's login to one server, whether or not it has been made yet.
pub(super) struct Account {
    url: Url,
    config: OAuthConfig,
    file: TokenFile,
}

impl Account {
    /// Every token that passes through the account is added to `secrets`.
    pub(super) fn new(url: &Url, config: OAuthConfig, data_dir: &Path, secrets: SharedSecrets) -> Self {
        Self { url: url.clone(), config, file: TokenFile::new(data_dir, url, secrets) }
    }

    /// What supplies and refreshes the tokens, if the user has logged in.
    pub(super) async fn restore(&self) -> Result<Option<AuthorizationManager>, String> {
        let Some(stored) = self.file.read().map_err(|error| error.to_string())? else { return Ok(None) };
        let secret = self.configured_secret()?.or(stored.client_secret);
        let restore = async {
            let mut manager = self.manager().await?;
            manager.set_credential_store(self.file.clone());
            if !manager.initialize_from_store().await? {
                return Ok(None);
            }
            let mut client = OAuthClientConfig::new(stored.credentials.client_id, self.url.as_str());
            client.client_secret = secret;
            manager.configure_client(client)?;
            Ok(Some(manager))
        };
        restore.await.map_err(|error: AuthError| format!("its login cannot be used: {}", explain(&error)))
    }

    /// Deletes the tokens. False if there were none.
    pub(super) fn forget(&self) -> Result<bool, String> {
        self.file.remove().map_err(|error| error.to_string())
    }

    async fn manager(&self) -> Result<AuthorizationManager, AuthError> {
        if self.config.allow_private {
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await
        } else {
            AuthorizationManager::new(self.url.clone()).await
        }
    }

    fn configured_secret(&self) -> Result<Option<String>, String> {
        let read = |variable| Secrets::default().read(variable, "client_secret_env");
        self.config.client_secret_env.as_deref().map(read).transpose()
    }
}

/// The error with its innermost cause, which `rmcp` leaves out.
pub(super) fn explain(error: &AuthError) -> String {
    match std::error::Error::source(error) {
        Some(cause) => format!("{error}: {}", crate::support::http::root_cause(cause)),
        None => error.to_string(),
    }
}
