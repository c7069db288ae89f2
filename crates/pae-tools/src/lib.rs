//! Tools for pae: calculation, lists, CRM, search, shell, files, MCP, REST APIs and databases.
//!
//! Each family is a cargo feature with a configuration type, which can be built in Rust or read from TOML.
//! [`ToolsConfig`] holds them all. The tools are plain [`pae_core::Tool`]s: time-outs, retries and approvals are
//! the business of the run that calls them.
//!
//! ```
//! # #[cfg(feature = "search")]
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use pae_core::Context;
//! use pae_tools::search::SearchConfig;
//! use serde_json::json;
//!
//! let base = tempfile::tempdir()?;
//! std::fs::create_dir(base.path().join("news"))?;
//! std::fs::write(base.path().join("news/acme.md"), "# Acme grows\nIt opened a plant in Oslo.")?;
//!
//! let tools = SearchConfig::folder("news").tools(base.path(), &base.path().join("data"))?;
//! let found = tools[0].call(json!({"query": "plants"}), Context::default()).await?;
//! assert_eq!(found["results"][0]["title"], "Acme grows");
//! # Ok(())
//! # }
//! # #[cfg(not(feature = "search"))]
//! # fn main() {}
//! ```

mod builtin;
mod config;
#[cfg(feature = "crm")]
pub mod crm;
#[cfg(feature = "db")]
pub mod db;
mod error;
#[cfg(feature = "fetch")]
pub mod fetch;
#[cfg(feature = "files")]
pub mod files;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "openapi")]
pub mod openapi;
#[cfg(feature = "search")]
pub mod search;
mod server;
#[cfg(feature = "shell")]
pub mod shell;
#[cfg(any(
    feature = "crm",
    feature = "search",
    feature = "fetch",
    feature = "files",
    feature = "mcp",
    feature = "openapi",
    feature = "db"
))]
mod support;

pub use self::{
    config::{Loaded, ToolsConfig},
    error::ToolsError,
};
pub use builtin::builtins;

/// Runs `work` off the async threads. A panic in it is passed on, for the caller of the tool to report.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| {
        std::panic::resume_unwind(
            error.try_into_panic().unwrap_or_else(|_| Box::new("the runtime shut down")),
        )
    })
}
