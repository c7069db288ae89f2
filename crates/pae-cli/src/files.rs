//! Writing the files that users ask for.

use std::{fs, path::Path};

pub(crate) use pae_config::files::{is_standard_stream, name, read_text};

use crate::exit::Failure;

pub(crate) fn write(path: &Path, content: &str) -> Result<(), Failure> {
    fs::write(path, content).map_err(|error| cannot_write(path, error))
}

/// Refuses now a path that could not be written after the run.
pub(crate) fn check_writable(path: &Path) -> Result<(), Failure> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    match folder {
        Some(folder) if !folder.is_dir() => Err(cannot_write(path, "its folder does not exist")),
        _ if path.is_dir() => Err(cannot_write(path, "it is a folder")),
        _ => Ok(()),
    }
}

pub(crate) fn cannot_write(path: &Path, why: impl std::fmt::Display) -> Failure {
    Failure::refused(format!("cannot write {}: {why}", path.display()))
}
