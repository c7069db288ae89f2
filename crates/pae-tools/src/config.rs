//! Every configurable family of tools in one place, as `pae.toml` lists them.

use std::path::Path;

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

impl ToolsConfig {
    /// Builds every tool that is configured. The built-in tools are not among them.
    ///
    /// Relative paths count from `base`. Indexes and imported data are kept under `data_dir`.
    #[allow(unused_mut, unused_variables, reason = "what is used depends on the features")]
    pub async fn tools(&self, base: &Path, data_dir: &Path) -> Result<Vec<Tool>, ToolsError> {
        let mut tools = Vec::new();
        #[cfg(feature = "crm")]
        if let Some(crm) = &self.crm {
            tools.extend(crm.tools(base, data_dir).await?);
        }
        #[cfg(feature = "search")]
        if let Some(search) = &self.search {
            tools.extend(search.tools(base, data_dir)?);
        }
        #[cfg(feature = "fetch")]
        if let Some(fetch) = &self.fetch {
            tools.extend(fetch.tools()?);
        }
        #[cfg(feature = "shell")]
        if let Some(shell) = &self.shell {
            tools.extend(shell.tools(base)?);
        }
        // Last, so that a slip in another table is reported before any server is started.
        #[cfg(feature = "mcp")]
        {
            let servers = self.mcp.iter().map(|(name, server)| server.tools(name, base));
            tools.extend(futures::future::try_join_all(servers).await?.into_iter().flatten());
        }
        Ok(tools)
    }
}
