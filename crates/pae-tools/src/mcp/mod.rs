//! Tools of Model Context Protocol servers, over stdio or streamable HTTP.

mod backlog;
mod connection;
mod failure;
mod listing;
mod oauth;
mod pipes;
mod server;
mod tool;

use std::{
    collections::{BTreeMap, HashSet},
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use pae_core::{ConcurrencyLimit, Tool, text::Secrets};
use reqwest::header::AUTHORIZATION;
use serde::Deserialize;

pub use self::oauth::{Login, OAuthConfig};
use self::{
    connection::{Endpoint, SharedSecrets},
    listing::Listing,
    oauth::Account,
    server::Server,
};
use crate::{
    Loaded, ToolsError,
    support::{environment::Environment, http, paths},
};

/// Variables without which a server cannot reach the network from inside a company. Proxies are read in either case.
const NETWORK_VARIABLES: [&str; 19] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "UV_NATIVE_TLS",
    "NODE_EXTRA_CA_CERTS",
    "NODE_USE_ENV_PROXY",
    "NODE_USE_SYSTEM_CA",
    "DENO_CERT",
];

/// An `[mcp.NAME]` table: one server, with a `command` or a `url`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct McpConfig {
    /// The program and arguments of a stdio server.
    pub command: Vec<String>,
    /// The folder that the command runs in. The base folder by default.
    pub dir: Option<PathBuf>,
    /// Environment variables that are passed on to the command, if they are set.
    pub env: Vec<String>,
    /// Environment variables with fixed values, for the command.
    pub set_env: BTreeMap<String, String>,
    /// The address of a streamable HTTP server.
    pub url: Option<String>,
    /// The environment variable that holds a bearer token for `url`.
    pub token_env: Option<String>,
    /// Headers for `url`, each with the environment variable that holds its value.
    pub headers_env: BTreeMap<String, String>,
    /// How `pae login` signs in to `url`, where the defaults do not do.
    pub oauth: Option<OAuthConfig>,
    /// What goes before each tool's name. The server's name and `_` by default.
    pub prefix: Option<String>,
    /// The tools to offer, by the server's names for them. All by default.
    pub only: Option<Vec<String>>,
    /// Believe the server's `readOnlyHint` and `idempotentHint`, and treat its output as trusted.
    pub trust: bool,
    /// How long the server may take to start and list its tools. A minute by default.
    pub start_timeout_ms: Option<u64>,
    /// If the server does not start, warn and go on without its tools.
    pub optional: bool,
    /// At most this many calls to the server are under way at once, over all of its tools.
    pub concurrency: Option<NonZeroUsize>,
}

impl McpConfig {
    /// A stdio server.
    pub fn command(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// A streamable HTTP server.
    pub fn url(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::default() }
    }

    /// Connects to the server called `name` and builds its tools. Relative paths count from `base`.
    ///
    /// A stdio server runs until the last of its tools is dropped, or this process dies. Warnings are logged, and no
    /// [login](Self::login) is used; [`ToolsConfig::load`](crate::ToolsConfig::load) does better on both counts.
    pub async fn tools(&self, name: &str, base: &Path) -> Result<Vec<Tool>, ToolsError> {
        Ok(self.load(name, base, None).await?.into_tools())
    }

    /// Begins an OAuth login to the server called `name`. The tokens will be kept under `data_dir`.
    pub async fn login(&self, name: &str, data_dir: &Path) -> Result<Login, ToolsError> {
        let (account, secrets) = self.account(name, data_dir)?;
        let login =
            tokio::time::timeout(self.start_timeout(), Login::start(name, account, secrets.clone())).await;
        let login = login.unwrap_or_else(|_| Err(failure::too_slow(self.start_timeout())));
        login.map_err(|problem| ToolsError::Login {
            server: name.to_owned(),
            problem: secrets.get().redact(&problem),
        })
    }

    /// Deletes the tokens that a [login](Self::login) stored. False if there were none.
    pub fn logout(&self, name: &str, data_dir: &Path) -> Result<bool, ToolsError> {
        self.account(name, data_dir)?.0.forget().map_err(|problem| misconfigured(name, problem))
    }

    pub(crate) async fn load(
        &self,
        name: &str,
        base: &Path,
        data_dir: Option<&Path>,
    ) -> Result<Loaded, ToolsError> {
        self.check().map_err(|problem| misconfigured(name, problem))?;
        let started = match self.endpoint(base, data_dir) {
            Ok(endpoint) => Server::start(name, endpoint, self.start_timeout()).await,
            // Such as a key or a folder that this machine lacks.
            Err(problem) if self.optional => Err(problem),
            Err(problem) => return Err(misconfigured(name, problem)),
        };
        match started {
            Ok((server, listing)) => self.offer(name, Arc::new(server), listing),
            Err(problem) if self.optional => {
                let mut loaded = self.left_out(name);
                loaded.warnings.push(format!("going on without the optional MCP server `{name}`: {problem}"));
                Ok(loaded)
            }
            Err(problem) => Err(ToolsError::Mcp { server: name.to_owned(), problem }),
        }
    }

    /// What stands for the server when it is not running.
    pub(crate) fn left_out(&self, name: &str) -> Loaded {
        Loaded { absent_prefixes: vec![self.prefix(name)], ..Loaded::default() }
    }

    /// Whether the server could have a tool that plans call `tool`.
    pub(crate) fn may_offer(&self, name: &str, tool: &str) -> bool {
        let prefix = self.prefix(name);
        match &self.only {
            Some(only) => only.iter().any(|listed| tool::name(&prefix, listed) == tool),
            None => tool.starts_with(&prefix),
        }
    }

    fn offer(&self, name: &str, server: Arc<Server>, listing: Listing) -> Result<Loaded, ToolsError> {
        let Listing { tools, unreadable, is_endless, instructions } = listing;
        let offered: Vec<&str> =
            tools.iter().map(|tool| &*tool.name).chain(unreadable.iter().map(|(name, _)| &**name)).collect();
        if let Some(missing) = self.only.iter().flatten().find(|name| !offered.contains(&name.as_str())) {
            let problem = format!("`only` holds `{missing}`, but the server has: {}", offered.join(", "));
            return Err(misconfigured(name, problem));
        }
        let is_wanted =
            |tool: &str| self.only.as_ref().is_none_or(|only| only.iter().any(|name| name == tool));
        // Instructions are obeyed, so only a trusted server gets to give any.
        let instructions = instructions.filter(|text| self.trust && !text.trim().is_empty());
        let instructions = instructions.map(|text| server.secrets().redact(&text));

        let (mut loaded, mut left_out, mut names) = (Loaded::default(), unreadable, HashSet::new());
        let limit = self.concurrency.map(|calls| ConcurrencyLimit::new(format!("mcp.{name}"), calls));
        let prefix = self.prefix(name);
        for listed in tools.into_iter().filter(|tool| is_wanted(&tool.name)) {
            if names.insert(tool::name(&prefix, &listed.name)) {
                let tool = tool::adapt(server.clone(), listed, &prefix, self.trust);
                loaded.tools.push(tool.configure(|spec| {
                    spec.instructions.clone_from(&instructions);
                    spec.concurrency.extend(limit.clone());
                }));
            } else {
                left_out
                    .push((listed.name.into(), "its name differs from another's only in punctuation".into()));
            }
        }
        for (tool, why) in left_out.iter().filter(|(tool, _)| is_wanted(tool)) {
            loaded.warnings.push(server.message(&format!("its tool `{tool}` is left out: {why}")));
            loaded.absent_prefixes.push(tool::name(&prefix, tool));
        }
        if is_endless {
            loaded.warnings.push(server.message("its list of tools never ends, so some may be missing"));
        }
        Ok(loaded)
    }

    pub(crate) fn prefix(&self, name: &str) -> String {
        self.prefix.as_ref().map_or_else(|| tool::name(name, "_"), |prefix| tool::name(prefix, ""))
    }

    fn start_timeout(&self) -> Duration {
        Duration::from_millis(self.start_timeout_ms.unwrap_or(60_000))
    }

    fn account(&self, name: &str, data_dir: &Path) -> Result<(Account, SharedSecrets), ToolsError> {
        let endpoint = self
            .check()
            .and_then(|()| self.url.as_ref().map(|url| self.http_endpoint(url, Some(data_dir))).transpose());
        match endpoint.map_err(|problem| misconfigured(name, problem))? {
            Some(Endpoint::Http { account: Some(account), secrets, .. }) => Ok((*account, secrets)),
            _ => Err(misconfigured(name, "a login is for a server with a `url` and no key of its own")),
        }
    }

    /// Refuses settings that contradict each other.
    fn check(&self) -> Result<(), String> {
        let has_stdio_keys = self.dir.is_some() || !self.env.is_empty() || !self.set_env.is_empty();
        let has_http_keys = self.token_env.is_some() || !self.headers_env.is_empty() || self.oauth.is_some();
        let problem = match &self.url {
            url if url.is_some() != self.command.is_empty() => "give either a `command` or a `url`",
            None if has_http_keys => {
                "`token_env`, `headers_env` and `oauth` go with a `url`; a `command` gets variables from `env`"
            }
            Some(_) if has_stdio_keys => {
                "`dir`, `env` and `set_env` go with a `command`; a `url` gets its key from `token_env`"
            }
            _ if self.oauth.is_some() && self.token_env.is_some() => "give either `oauth` or `token_env`",
            _ => return Ok(()),
        };
        Err(problem.into())
    }

    /// Expects settings that passed [`check`](Self::check).
    fn endpoint(&self, base: &Path, data_dir: Option<&Path>) -> Result<Endpoint, String> {
        let Some((program, args)) = self.command.split_first() else {
            return self.http_endpoint(self.url.as_deref().unwrap_or_default(), data_dir);
        };
        let expand = |arg: &String| {
            if arg.starts_with("~/") { paths::resolve(base, arg.as_ref()).into() } else { arg.into() }
        };
        let passed = [&NETWORK_VARIABLES.map(String::from), &self.env[..]].concat();
        Ok(Endpoint::Stdio {
            program: paths::program(base, program),
            args: args.iter().map(expand).collect(),
            dir: paths::existing_folder(base, self.dir.as_deref().unwrap_or(".".as_ref()), "dir")?,
            environment: Environment::new(&passed, &self.set_env, Vec::new())?,
        })
    }

    fn http_endpoint(&self, url: &str, data_dir: Option<&Path>) -> Result<Endpoint, String> {
        let mut secrets = Secrets::default();
        secrets.consider("url", url);
        let url = http::web_url(url)?;
        url.query_pairs().for_each(|(name, value)| secrets.consider(&name, &value));
        let headers = http::secret_headers(self.token_env.as_deref(), &self.headers_env, &mut secrets)?;
        let secrets = SharedSecrets::new(secrets);
        let account = data_dir.filter(|_| !headers.contains_key(AUTHORIZATION)).map(|data_dir| {
            Box::new(Account::new(&url, self.oauth.clone().unwrap_or_default(), data_dir, secrets.clone()))
        });
        let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok(Endpoint::Http { url, headers, account, secrets })
    }
}

fn misconfigured(name: &str, problem: impl Into<String>) -> ToolsError {
    ToolsError::config(&format!("mcp.{name}"), problem)
}
