//! What several families of tools share.

// Each family uses only part of a module, so dead code is judged with all of them switched on.
#![cfg_attr(
    not(all(
        feature = "search",
        feature = "fetch",
        feature = "shell",
        feature = "mcp",
        feature = "openapi"
    )),
    allow(dead_code)
)]

#[cfg(any(feature = "shell", feature = "mcp"))]
pub(crate) mod capture;
#[cfg(any(feature = "shell", feature = "mcp"))]
pub(crate) mod environment;
#[cfg(any(feature = "hubspot", feature = "search", feature = "fetch", feature = "mcp", feature = "openapi"))]
pub(crate) mod http;
#[cfg(any(feature = "search", feature = "fetch"))]
pub(crate) mod page;
pub(crate) mod paths;
#[cfg(any(feature = "shell", feature = "mcp"))]
pub(crate) mod process;

/// A secret in a configuration, which `Debug` does not show.
#[derive(Clone)]
pub(crate) struct Hidden(pub(crate) String);

impl std::fmt::Debug for Hidden {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("[redacted]")
    }
}

/// The first `limit` characters of `text`.
pub(crate) fn first_chars(text: &str, limit: usize) -> &str {
    text.char_indices().nth(limit).map_or(text, |(end, _)| &text[..end])
}
