//! The tokio runner of pae, with its in-memory and SQLite journals.

mod resolver;

pub use resolver::JsonPathResolver;
