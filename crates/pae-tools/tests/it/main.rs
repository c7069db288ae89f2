//! The crate's integration tests, in one binary.

#[cfg(feature = "fetch")]
mod fetch;
#[cfg(feature = "files")]
mod files;
#[cfg(any(feature = "search", feature = "fetch", feature = "files", feature = "mcp"))]
mod kit;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "search")]
mod search;
#[cfg(all(unix, feature = "shell"))]
mod shell;
