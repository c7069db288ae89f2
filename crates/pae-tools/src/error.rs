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
}
