//! What a server is started with.

use std::{collections::BTreeMap, net::SocketAddr, num::NonZeroU32, sync::Arc};

use pae_core::{
    PlanDraft, Scope,
    run::{Settings, SettingsChange},
};
use serde::{Deserialize, Serialize};

/// The key in [`Settings::notes`] by which a server knows its runs, unless it is told another way.
const NOTE: &str = "server";

/// The `[server]` table of `pae.toml`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Who may use the server. With none, it makes one token, and listens on loopback only.
    pub users: Vec<UserConfig>,
    /// Where to report that a run needs a person or has ended.
    pub webhook: Option<WebhookConfig>,
    /// The address at which people reach the server, such as `https://pae.example.com`. Links start with it.
    pub url: Option<String>,
    /// Further names that the `Host` header may hold. `localhost`, IP addresses and the host of `url` always may.
    pub hosts: Vec<String>,
    /// Goals and inputs that come through MCP are not marked as untrusted.
    pub trust_mcp: bool,
    /// The largest request body, in KiB.
    pub max_body_kib: NonZeroU32,
    /// Runs at work at once. Those that wait for a person do not count.
    pub max_runs: NonZeroU32,
    /// Event streams, and `GET` requests that wait, at once.
    pub max_streams: NonZeroU32,
}

impl Default for Config {
    fn default() -> Self {
        let limit = |n| NonZeroU32::new(n).unwrap_or(NonZeroU32::MIN);
        Self {
            users: Vec::new(),
            webhook: None,
            url: None,
            hosts: Vec::new(),
            trust_mcp: false,
            max_body_kib: limit(4096),
            max_runs: limit(1000),
            max_streams: limit(1000),
        }
    }
}

impl Config {
    pub(crate) fn max_body_bytes(&self) -> usize {
        (self.max_body_kib.get() as usize).saturating_mul(1024)
    }
}

/// One `[[server.users]]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct UserConfig {
    /// It is journaled with the user's answers.
    pub name: String,
    /// The environment variable that holds the user's token.
    pub token_env: String,
    /// The only scope whose runs the user can reach. By default, [`Options::scope`].
    #[serde(default)]
    pub scope: Option<Scope>,
    /// What the user may do.
    pub can: Vec<Right>,
}

/// Something that a user may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Right {
    /// Read runs, events, requests and metrics.
    View,
    /// Start, cancel, resume and retry runs.
    Run,
    /// Answer requests.
    Answer,
}

/// `server.webhook`
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct WebhookConfig {
    /// Where messages are posted.
    pub url: String,
    /// The environment variable that holds the key which signs them.
    pub secret_env: String,
}

/// A [`Config`], and what only the program around the server knows.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The `[server]` table.
    pub config: Config,
    /// The address that the routes are served on.
    pub address: SocketAddr,
    /// The scope of users who name none.
    pub scope: Scope,
    /// The plans that clients may run by name.
    pub plans: BTreeMap<String, PlanDraft>,
    /// Whether goals can be planned. If not, only plans are offered.
    pub has_model: bool,
    /// What every job changes in the settings, before its client's choices.
    pub settings: SettingsChange,
    /// Whether a run with these settings is this server's to resume. By default, those that a server started.
    pub resumes: Arc<dyn Fn(&Settings) -> bool + Send + Sync>,
    /// Looks up the variables that hold tokens and secrets. By default, in the process's environment.
    #[allow(clippy::type_complexity, reason = "an alias would hide the signature from callers")]
    pub variables: Arc<dyn Fn(&str) -> Option<String> + Send + Sync>,
}

impl Options {
    /// The defaults, for a server at `address`.
    pub fn new(address: SocketAddr) -> Self {
        let mut settings = SettingsChange::default();
        settings.notes.insert(NOTE.into(), true.into());
        Self {
            config: Config::default(),
            address,
            scope: Scope::default(),
            plans: BTreeMap::new(),
            has_model: true,
            settings,
            resumes: Arc::new(|settings| settings.notes.contains_key(NOTE)),
            variables: Arc::new(|name| std::env::var(name).ok()),
        }
    }

    /// The error does not repeat `variable`, which may be a secret that was pasted in place of a name.
    pub(crate) fn secret(&self, variable: &str, setting: &str) -> Result<String, ConfigError> {
        let value = (self.variables)(variable).map(|value| value.trim().to_owned());
        value.filter(|value| !value.is_empty()).ok_or_else(|| {
            ConfigError(format!("{setting} must name an environment variable that is set and not empty"))
        })
    }
}

/// Why a server cannot start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);
