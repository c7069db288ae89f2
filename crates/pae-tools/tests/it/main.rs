//! The crate's integration tests, in one binary.

mod builtin;
#[cfg(feature = "crm")]
mod crm;
#[cfg(feature = "db")]
mod db;
#[cfg(feature = "fetch")]
mod fetch;
#[cfg(feature = "files")]
mod files;
#[cfg(feature = "hubspot")]
mod hubspot;
mod kit;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "openapi")]
mod openapi;
#[cfg(all(feature = "search", feature = "shell", feature = "mcp"))]
mod plans;
#[cfg(feature = "search")]
mod search;
#[cfg(all(unix, feature = "shell"))]
mod shell;
