//! Every configurable family of tools in one place, as `pae.toml` lists them.

use std::{collections::BTreeSet, path::Path};

use pae_core::Tool;
use serde::Deserialize;

use crate::{ToolsError, server::Server};

/// The tool tables of `pae.toml`. Each field exists only with its cargo feature.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolsConfig {
    /// `[crm]`
    #[cfg(feature = "crm")]
    pub crm: Option<crate::crm::CrmConfig>,
    /// `[search]`
    #[cfg(feature = "search")]
    pub search: Option<crate::search::SearchConfig>,
    /// `[fetch]`
    #[cfg(feature = "fetch")]
    pub fetch: Option<crate::fetch::FetchConfig>,
    /// `[shell]`, which also gives the file tools.
    #[cfg(feature = "shell")]
    pub shell: Option<crate::shell::ShellConfig>,
    /// `[api.NAME]`
    #[cfg(feature = "openapi")]
    pub api: std::collections::BTreeMap<String, crate::openapi::ApiConfig>,
    /// `[db.NAME]`
    #[cfg(feature = "db")]
    pub db: std::collections::BTreeMap<String, crate::db::DbConfig>,
    /// `[mcp.NAME]`
    #[cfg(feature = "mcp")]
    pub mcp: std::collections::BTreeMap<String, crate::mcp::McpConfig>,
}

/// The tools of a configuration, and what there is to say about those that are missing.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Loaded {
    /// The tools that are ready for use.
    pub tools: Vec<Tool>,
    /// For the user: each server or tool that was left out because something is wrong with it.
    pub warnings: Vec<String>,
    /// How the names of the tools that were left out begin.
    pub(crate) absent_prefixes: Vec<String>,
}

impl Loaded {
    /// Whether `name` may be a tool that was left out this time, so that a setting for it is no mistake.
    pub fn is_left_out(&self, name: &str) -> bool {
        self.absent_prefixes.iter().any(|prefix| name.starts_with(prefix)) && !self.has(name)
    }

    fn has(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.spec().name == name)
    }

    fn extend(&mut self, other: Self) {
        self.tools.extend(other.tools);
        self.warnings.extend(other.warnings);
        self.absent_prefixes.extend(other.absent_prefixes);
    }

    pub(crate) fn into_tools(self) -> Vec<Tool> {
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.tools
    }
}

impl ToolsConfig {
    /// Builds every tool that is configured, and logs any warnings. The built-in tools are not among them.
    ///
    /// Relative paths count from `base`. Indexes, imported data and logins are kept under `data_dir`.
    pub async fn tools(&self, base: &Path, data_dir: &Path) -> Result<Vec<Tool>, ToolsError> {
        Ok(self.load(base, data_dir, None).await?.into_tools())
    }

    /// Like [`tools`](Self::tools), and gives the warnings. With `wanted`, which names all the configured tools that
    /// will be called, only the servers, APIs and databases that may have one of them are contacted.
    #[allow(unused_mut, unused_variables, reason = "what is used depends on the features")]
    pub async fn load(
        &self,
        base: &Path,
        data_dir: &Path,
        wanted: Option<&BTreeSet<String>>,
    ) -> Result<Loaded, ToolsError> {
        let mut loaded = Loaded::default();
        #[cfg(feature = "crm")]
        if let Some(crm) = &self.crm {
            loaded.tools.extend(crm.tools(base, data_dir).await?);
        }
        #[cfg(feature = "search")]
        if let Some(search) = &self.search {
            loaded.tools.extend(search.tools(base, data_dir)?);
        }
        #[cfg(feature = "fetch")]
        if let Some(fetch) = &self.fetch {
            loaded.tools.extend(fetch.tools()?);
        }
        #[cfg(feature = "shell")]
        if let Some(shell) = &self.shell {
            loaded.tools.extend(shell.tools(base)?);
        }
        // Last, so that a slip in another table is reported before any server is started.
        self.load_servers(base, data_dir, wanted, &mut loaded).await?;
        Ok(loaded)
    }

    #[allow(unused_mut, reason = "what is used depends on the features")]
    fn servers(&self) -> Vec<(&str, &dyn Server)> {
        let mut servers: Vec<(&str, &dyn Server)> = Vec::new();
        #[cfg(feature = "openapi")]
        servers.extend(self.api.iter().map(|(name, api)| (name.as_str(), api as _)));
        #[cfg(feature = "db")]
        servers.extend(self.db.iter().map(|(name, db)| (name.as_str(), db as _)));
        #[cfg(feature = "mcp")]
        servers.extend(self.mcp.iter().map(|(name, mcp)| (name.as_str(), mcp as _)));
        servers
    }

    async fn load_servers(
        &self,
        base: &Path,
        data_dir: &Path,
        wanted: Option<&BTreeSet<String>>,
        loaded: &mut Loaded,
    ) -> Result<(), ToolsError> {
        let servers = self.servers();
        let missing = wanted.map(|tools| tools.iter().filter(|tool| !loaded.has(tool)).collect::<Vec<_>>());
        // A name that no server can have is misspelt, and it takes every tool to suggest the right one.
        let missing = missing.filter(|tools| {
            tools.iter().all(|tool| servers.iter().any(|(name, server)| server.may_offer(name, tool)))
        });
        let missing = missing.as_ref();
        let servers = servers.iter().map(|&(name, server)| async move {
            if missing.is_none_or(|tools| tools.iter().any(|tool| server.may_offer(name, tool))) {
                server.load(name, base, data_dir).await
            } else {
                Ok(Loaded { absent_prefixes: vec![server.prefix(name)], ..Loaded::default() })
            }
        });
        futures::future::try_join_all(servers).await?.into_iter().for_each(|server| loaded.extend(server));
        Ok(())
    }
}
