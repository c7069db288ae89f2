//! Why configured tools could not be built.

/// Why configured tools could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolsError {
    /// A setting is missing, contradicts another, or names something that is not there.
    #[error("[{table}]: {problem}")]
    #[non_exhaustive]
    Config {
        /// The table of `pae.toml`, such as `search`.
        table: String,
        /// What is wrong, and the remedy.
        problem: String,
    },
    /// The CRM could not be set up.
    #[cfg(feature = "crm")]
    #[error(transparent)]
    Crm(#[from] crate::crm::CrmError),
    /// An MCP server did not start, or did not list its tools.
    #[error("the MCP server `{server}` is not available: {problem}")]
    #[non_exhaustive]
    Mcp {
        /// The server's name in the configuration.
        server: String,
        /// What happened, with the end of the server's standard error.
        problem: String,
    },
    /// A login to an MCP server did not succeed.
    #[error("the login to the MCP server `{server}` failed: {problem}")]
    #[non_exhaustive]
    Login {
        /// The server's name in the configuration.
        server: String,
        /// What happened.
        problem: String,
    },
}

impl ToolsError {
    #[cfg(any(
        feature = "search",
        feature = "fetch",
        feature = "files",
        feature = "mcp",
        feature = "openapi",
        feature = "db"
    ))]
    pub(crate) fn config(table: &str, problem: impl Into<String>) -> Self {
        Self::Config { table: table.to_owned(), problem: problem.into() }
    }
}
