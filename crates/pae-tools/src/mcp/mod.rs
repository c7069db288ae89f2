//! Tools of Model Context Protocol servers, over stdio or streamable HTTP.

mod connection;
mod failure;
mod server;
mod tool;

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use pae_core::{Tool, text::Secrets};
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use serde::Deserialize;

use self::{connection::Endpoint, server::Server};
use crate::{
    ToolsError,
    support::{environment::Environment, http, paths},
};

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
    /// What goes before each tool's name. The server's name and `_` by default.
    pub prefix: Option<String>,
    /// The tools to offer, by the server's names for them. All by default.
    pub only: Option<Vec<String>>,
    /// Believe the server's `readOnlyHint` and `idempotentHint`, and treat its output as trusted.
    pub trust: bool,
    /// How long the server may take to start and list its tools. A minute by default.
    pub start_timeout_ms: Option<u64>,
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
    /// A stdio server runs until the last of its tools is dropped, or this process dies.
    pub async fn tools(&self, name: &str, base: &Path) -> Result<Vec<Tool>, ToolsError> {
        let misconfigured = |problem| ToolsError::config(&format!("mcp.{name}"), problem);
        let endpoint = self.endpoint(base).map_err(misconfigured)?;
        let timeout = Duration::from_millis(self.start_timeout_ms.unwrap_or(60_000));
        let (server, mut listed) = Server::start(name, endpoint, timeout)
            .await
            .map_err(|problem| ToolsError::Mcp { server: name.to_owned(), problem })?;

        if let Some(only) = &self.only {
            let offered: Vec<&str> = listed.iter().map(|tool| &*tool.name).collect();
            if let Some(missing) = only.iter().find(|name| !offered.contains(&name.as_str())) {
                let offered = offered.join(", ");
                return Err(misconfigured(format!(
                    "`only` holds `{missing}`, but the server has: {offered}"
                )));
            }
            listed.retain(|tool| only.iter().any(|name| *name == tool.name));
        }
        let prefix = self.prefix.clone().unwrap_or_else(|| format!("{name}_"));
        let server = Arc::new(server);
        Ok(listed
            .into_iter()
            .map(|listed| tool::adapt(server.clone(), listed, &prefix, self.trust))
            .collect())
    }

    fn endpoint(&self, base: &Path) -> Result<Endpoint, String> {
        let has_stdio_keys = self.dir.is_some() || !self.env.is_empty() || !self.set_env.is_empty();
        let has_http_keys = self.token_env.is_some() || !self.headers_env.is_empty();
        match (self.command.split_first(), &self.url) {
            (Some(_), None) if has_http_keys => {
                Err("`token_env` and `headers_env` go with a `url`; a `command` gets variables from `env`"
                    .into())
            }
            (None, Some(_)) if has_stdio_keys => {
                Err("`dir`, `env` and `set_env` go with a `command`; a `url` gets its key from `token_env`"
                    .into())
            }
            (Some((program, args)), None) => {
                let expand = |arg: &String| {
                    if arg.starts_with("~/") { paths::resolve(base, arg.as_ref()).into() } else { arg.into() }
                };
                Ok(Endpoint::Stdio {
                    program: paths::program(base, program),
                    args: args.iter().map(expand).collect(),
                    dir: paths::existing_folder(base, self.dir.as_deref().unwrap_or(".".as_ref()), "dir")?,
                    environment: Environment::new(&self.env, &self.set_env, Vec::new())?,
                })
            }
            (None, Some(url)) => {
                let mut secrets = Secrets::default();
                secrets.consider("url", url);
                let url = http::web_url(url)?;
                url.query_pairs().for_each(|(name, value)| secrets.consider(&name, &value));
                Ok(Endpoint::Http { url, headers: self.headers(&mut secrets)?, secrets })
            }
            _ => Err("give either a `command` or a `url`".into()),
        }
    }

    fn headers(&self, secrets: &mut Secrets) -> Result<HashMap<HeaderName, HeaderValue>, String> {
        let sensitive = |variable: &str, text: String| {
            let mut value = HeaderValue::try_from(text)
                .map_err(|_| format!("the value of {variable} cannot be sent in a header"))?;
            value.set_sensitive(true);
            Ok::<_, String>(value)
        };
        let mut headers = HashMap::new();
        for (header, variable) in &self.headers_env {
            let name =
                header.parse().map_err(|_| format!("`{header}` in `headers_env` is not a header's name"))?;
            headers.insert(name, sensitive(variable, secrets.read(variable, "headers_env")?)?);
        }
        if let Some(variable) = &self.token_env {
            let token = secrets.read(variable, "token_env")?;
            headers.insert(AUTHORIZATION, sensitive(variable, format!("Bearer {token}"))?);
        }
        Ok(headers)
    }
}
