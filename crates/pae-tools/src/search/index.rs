//! The FTS5 index of one folder. It is only a cache: deleting its file loses nothing.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    time::Duration,
};

use rusqlite::{Connection, OptionalExtension, Result, TransactionBehavior, params};

use super::{Hit, document::Document, terms};

/// Part of the file's name. Raise it when the schema or the indexed form of text changes.
pub(super) const VERSION: u32 = 2;
/// A passage's row id is its file's id times this, plus its place in the file.
const ROWS_PER_FILE: i64 = 1 << 20;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS files (
        id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, stamp TEXT, title TEXT NOT NULL, problem TEXT
    );
    CREATE VIRTUAL TABLE IF NOT EXISTS passages
        USING fts5(title, body, tokenize = 'porter unicode61 remove_diacritics 2');
";

pub(super) struct Index(Connection);

/// A change to one path: its new stamp and text, or `None` if it is gone.
pub(super) type Change = (String, Option<(Option<String>, Document)>);

impl Index {
    /// With no file, the index is kept in memory.
    pub(super) fn open(file: Option<&Path>) -> Result<Self> {
        let connection = file.map_or_else(Connection::open_in_memory, Connection::open)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        connection.execute_batch(SCHEMA)?;
        Ok(Self(connection))
    }

    /// The stamp that each file had when it was indexed.
    pub(super) fn stamps(&self) -> Result<HashMap<String, Option<String>>> {
        let mut select = self.0.prepare_cached("SELECT path, stamp FROM files")?;
        select.query_map([], |row| row.try_into())?.collect()
    }

    /// Each file that has a problem, and the problem.
    pub(super) fn problems(&self) -> Result<Vec<(String, String)>> {
        let mut select =
            self.0.prepare_cached("SELECT path, problem FROM files WHERE problem NOT NULL ORDER BY path")?;
        select.query_map([], |row| row.try_into())?.collect()
    }

    pub(super) fn apply(&mut self, changes: impl Iterator<Item = Change>) -> Result<()> {
        let db = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (path, content) in changes {
            let old: Option<i64> = db
                .prepare_cached("SELECT id FROM files WHERE path = ?")?
                .query_row([&path], |row| row.get(0))
                .optional()?;
            if let Some(id) = old {
                db.prepare_cached("DELETE FROM files WHERE id = ?")?.execute([id])?;
                db.prepare_cached("DELETE FROM passages WHERE rowid >= ? AND rowid < ?")?
                    .execute([id * ROWS_PER_FILE, (id + 1) * ROWS_PER_FILE])?;
            }
            let Some((stamp, document)) = content else { continue };
            let id = db
                .prepare_cached("INSERT INTO files (path, stamp, title, problem) VALUES (?, ?, ?, ?)")?
                .insert(params![path, stamp, document.title, document.problem])?;
            let title = terms::spread(&document.title);
            let mut insert =
                db.prepare_cached("INSERT INTO passages (rowid, title, body) VALUES (?, ?, ?)")?;
            for (passage, row) in document.passages().zip(id * ROWS_PER_FILE..) {
                insert.execute(params![row, title, terms::spread(passage)])?;
            }
        }
        db.commit()
    }

    /// The best passage of each of the best files, whole if it is short.
    ///
    /// A hit's `url` is its path in the folder.
    pub(super) fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>> {
        let Some(expression) = terms::expression(query) else { return Ok(Vec::new()) };
        // One snapshot for both statements, since another process may be refreshing the index.
        let db = self.0.unchecked_transaction()?;
        let mut ranked = db.prepare_cached(
            "SELECT rowid, -rank, iif(length(body) <= 800, body, snippet(passages, 1, '', '', '…', 64))
             FROM passages WHERE passages MATCH ? AND rank MATCH 'bm25(3.0, 1.0)' ORDER BY rank",
        )?;
        let mut file = db.prepare_cached("SELECT title, path FROM files WHERE id = ?")?;
        let mut rows = ranked.query([expression])?;
        let (mut hits, mut seen) = (Vec::new(), HashSet::new());
        while hits.len() < limit
            && let Some(row) = rows.next()?
        {
            let (passage, score, snippet): (i64, f64, String) = row.try_into()?;
            if seen.insert(passage / ROWS_PER_FILE) {
                let (title, url) = file.query_row([passage / ROWS_PER_FILE], |row| row.try_into())?;
                hits.push(Hit { title, url, snippet: terms::gather(&snippet), score });
            }
        }
        Ok(hits)
    }
}
