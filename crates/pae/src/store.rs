//! From the name of a store, which is a path or a URL, to its journal.

use std::path::Path;

use pae_core::JournalError;
use pae_exec::EngineBuilder;

/// The name of a store as a URL, if it is one and not the path of a file.
///
/// Any scheme counts, so that a mistyped one is refused and its password does not become the name of a folder.
#[doc(hidden)]
pub fn store_url(store: &Path) -> Option<&str> {
    let name = store.to_str()?;
    let (scheme, _) = name.split_once("://")?;
    (scheme.len() > 1 && !scheme.contains(['/', '\\'])).then_some(name)
}

pub(crate) fn add_to(engine: EngineBuilder, store: &Path) -> Result<EngineBuilder, JournalError> {
    match store_url(store) {
        #[cfg(feature = "postgres")]
        Some(url) => Ok(engine.journal(pae_exec::PostgresJournal::open(url)?)),
        #[cfg(not(feature = "postgres"))]
        Some(_) => Err(JournalError::Unavailable("a store at a URL needs pae's feature `postgres`".into())),
        #[cfg(feature = "sqlite")]
        None => Ok(engine.journal(pae_exec::SqliteJournal::open(store)?)),
        #[cfg(not(feature = "sqlite"))]
        None => Err(JournalError::Unavailable("a store in a file needs pae's feature `sqlite`".into())),
    }
}
