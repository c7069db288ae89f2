//! Every configurable family of tools in one place, as `pae.toml` lists them.

use std::{collections::BTreeSet, path::Path};

use pae_core::Tool;
use serde::Deserialize;

use crate::ToolsError;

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

    #[cfg(feature = "mcp")]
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
    /// will be called, only the servers that may have one of them are started.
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
        #[cfg(feature = "mcp")]
        self.start_servers(base, data_dir, wanted, &mut loaded).await?;
        Ok(loaded)
    }

    #[cfg(feature = "mcp")]
    async fn start_servers(
        &self,
        base: &Path,
        data_dir: &Path,
        wanted: Option<&BTreeSet<String>>,
        loaded: &mut Loaded,
    ) -> Result<(), ToolsError> {
        let missing = wanted.map(|tools| tools.iter().filter(|tool| !loaded.has(tool)).collect::<Vec<_>>());
        // A name that no server can have is misspelt, and it takes every tool to suggest the right one.
        let missing = missing.filter(|tools| {
            tools.iter().all(|tool| self.mcp.iter().any(|(name, server)| server.may_offer(name, tool)))
        });
        let missing = missing.as_ref();
        let servers = self.mcp.iter().map(|(name, server)| async move {
            if missing.is_none_or(|tools| tools.iter().any(|tool| server.may_offer(name, tool))) {
                server.load(name, base, Some(data_dir)).await
            } else {
                Ok(server.left_out(name))
            }
        });
        futures::future::try_join_all(servers).await?.into_iter().for_each(|server| loaded.extend(server));
        Ok(())
    }
}
