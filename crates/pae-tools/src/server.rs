//! The tables whose tools come from another program, which is contacted only if a run may need it.

use std::path::Path;

use async_trait::async_trait;

use crate::{Loaded, ToolsError};

/// The settings of a table such as `[api.NAME]`. Each method is given its `name`.
#[async_trait]
pub(crate) trait Server: Sync {
    /// How the names of its tools begin.
    fn prefix(&self, name: &str) -> String;

    /// Whether it could have a tool that plans call `tool`.
    fn may_offer(&self, name: &str, tool: &str) -> bool {
        tool.starts_with(&self.prefix(name))
    }

    async fn load(&self, name: &str, base: &Path, data_dir: &Path) -> Result<Loaded, ToolsError>;
}

#[cfg(feature = "mcp")]
#[async_trait]
impl Server for crate::mcp::McpConfig {
    fn prefix(&self, name: &str) -> String {
        self.prefix(name)
    }

    fn may_offer(&self, name: &str, tool: &str) -> bool {
        self.may_offer(name, tool)
    }

    async fn load(&self, name: &str, base: &Path, data_dir: &Path) -> Result<Loaded, ToolsError> {
        self.load(name, base, Some(data_dir)).await
    }
}
