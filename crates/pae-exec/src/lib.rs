//! The tokio runner of pae, with its in-memory and SQLite journals.
