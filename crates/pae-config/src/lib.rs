//! Reads a `pae.toml`, and builds the [`Agent`](pae::Agent) that it describes.
//!
//! [`Config::builder`] starts everything in the file. [`Setup`] is for programs that need only part of it, or that
//! let their users name another model.

mod config;
pub mod files;
mod models;
mod plans;
mod setup;

pub use config::{Config, DEFAULT_FILE, TEMPLATE};
pub use models::{ModelChoice, anchor_spec};
pub use setup::{ModelUse, Setup, data_dir};

/// Why a configuration cannot be used. The message names the file, line and key where they are known.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(message: impl std::fmt::Display) -> Self {
        Self(message.to_string())
    }
}
