//! The file that holds one server's tokens.
//!
//! It is named by the server's URL, not by its name in the configuration, so a `pae.toml` that reuses the name for
//! another address is never given the tokens.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use oauth2::TokenResponse;
use reqwest::Url;
use rmcp::transport::auth::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{blocking, mcp::connection::SharedSecrets};

#[derive(Clone)]
pub(super) struct TokenFile {
    path: PathBuf,
    secrets: SharedSecrets,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    /// The secret that the server gave this client when it registered.
    pub(super) client_secret: Option<String>,
    pub(super) credentials: StoredCredentials,
}

impl TokenFile {
    pub(super) fn new(data_dir: &Path, url: &Url, secrets: SharedSecrets) -> Self {
        let host = url.host_str().unwrap_or_default().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let digest: String =
            Sha256::digest(url.as_str())[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        Self { path: data_dir.join(format!("logins/{host:.100}-{digest}.json")), secrets }
    }

    pub(super) fn read(&self) -> Result<Option<Stored>, AuthError> {
        let bytes = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(|error| self.error(error))?,
        };
        // The parser's message may quote a token.
        let stored = serde_json::from_slice(&bytes).map_err(|_| self.error("it is damaged; log in again"))?;
        self.keep_secret(&stored);
        Ok(Some(stored))
    }

    /// Replaces the file in one step, since a refresh token that is lost cannot be had again.
    pub(super) fn write(&self, stored: &Stored) -> Result<(), AuthError> {
        self.keep_secret(stored);
        let write = || {
            // Only its owner can read a temporary file.
            let mut file = tempfile::NamedTempFile::new_in(self.folder()?)?;
            serde_json::to_writer(&mut file, stored)?;
            file.as_file().sync_all()?;
            file.persist(&self.path).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| self.error(error))
    }

    pub(super) fn remove(&self) -> Result<bool, AuthError> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| self.error(error)),
        }
    }

    fn folder(&self) -> io::Result<&Path> {
        let folder = self.path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(folder).map(|()| folder)
    }

    fn keep_secret(&self, stored: &Stored) {
        let tokens = stored.credentials.token_response.iter().flat_map(|tokens| {
            [Some(tokens.access_token().secret()), tokens.refresh_token().map(|token| token.secret())]
        });
        tokens.flatten().chain(&stored.client_secret).for_each(|secret| self.secrets.add(secret));
    }

    fn error(&self, problem: impl std::fmt::Display) -> AuthError {
        AuthError::CredentialStoreError(format!("{}: {problem}", self.path.display()))
    }
}

#[async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read()?.map(|stored| stored.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let client_secret = self.read()?.and_then(|stored| stored.client_secret);
        self.write(&Stored { client_secret, credentials })
    }

    /// `rmcp` asks for this when the server names another issuer, which a failed discovery can look like. The tokens
    /// are not used then, but only a login or a logout replaces them.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    /// A refresh token may be good for one use only, so processes refresh one at a time.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let path = self.path.with_extension("lock");
        let lock = blocking(move || fs::File::create(path).and_then(|file| file.lock().map(|()| file))).await;
        Ok(Some(CredentialRefreshGuard::new(lock.map_err(|error| self.error(error))?)))
    }
}
