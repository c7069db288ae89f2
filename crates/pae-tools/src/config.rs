//! Every configurable family of tools in one place, as `pae.toml` lists them.

use std::path::Path;

use pae_core::Tool;
use serde::Deserialize;

use crate::ToolsError;

/// The tool tables of `pae.toml`. Each field exists only with its cargo feature.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolsConfig {}

impl ToolsConfig {
    /// Builds every tool that is configured. The built-in tools are not among them.
    ///
    /// Relative paths count from `base`. Indexes and imported data are kept under `data_dir`.
    pub async fn tools(&self, base: &Path, data_dir: &Path) -> Result<Vec<Tool>, ToolsError> {
        let _ = (base, data_dir);
        Ok(Vec::new())
    }
}
