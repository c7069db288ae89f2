//! Tools for pae: calculation, lists, CRM, search, shell, files and MCP.

mod builtin;
mod config;
mod error;

pub use self::{config::ToolsConfig, error::ToolsError};
pub use builtin::builtins;
