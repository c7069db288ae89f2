//! Why a CRM could not be set up.

use std::path::{Path, PathBuf};

/// Why the CRM tools could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CrmError {
    /// The `[crm]` table is incomplete or contradicts itself.
    #[error("[crm]: {0}")]
    Config(String),
    /// An export cannot be read, or could be read in more than one way.
    #[error("{}{}: {problem}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
    #[non_exhaustive]
    Export {
        /// The file.
        path: PathBuf,
        /// The line or row, from 1.
        line: Option<u64>,
        /// What is wrong, and the setting that mends it if there is one.
        problem: String,
    },
    /// The imported database or the notes cannot be used.
    #[error("{}: {problem}", path.display())]
    #[non_exhaustive]
    Store {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
}

impl CrmError {
    pub(super) fn store(path: &Path, problem: impl ToString) -> Self {
        Self::Store { path: path.to_owned(), problem: problem.to_string() }
    }
}
