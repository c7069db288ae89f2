//! The store's tables. A new store is made as format 1 and then migrated, so there is one way to reach each format.

use pae_core::run::FORMAT_VERSION;
use rusqlite::Connection;

use super::{chunks, file::Fault, index};

const FORMAT_1: &str = "
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        scope TEXT NOT NULL,
        id TEXT NOT NULL,
        goal TEXT,
        status TEXT NOT NULL,
        created_ms INTEGER NOT NULL,
        updated_ms INTEGER NOT NULL,
        owner TEXT,
        memo TEXT,
        UNIQUE (scope, id)
    );
    CREATE INDEX runs_by_age ON runs (scope, number);
    CREATE TABLE chunks (place INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, records BLOB NOT NULL);
    CREATE TABLE answers (run INTEGER NOT NULL, request TEXT NOT NULL, answer TEXT NOT NULL, UNIQUE (run, request));
";

const FORMAT_2: &str = "
    ALTER TABLE runs ADD COLUMN usage TEXT;
    CREATE INDEX runs_at_work ON runs (scope) WHERE status IN ('created', 'executing', 'replanning');
    CREATE TABLE seen_results (
        scope TEXT NOT NULL,
        tool TEXT NOT NULL,
        spec_hash TEXT NOT NULL,
        schema TEXT NOT NULL,
        PRIMARY KEY (scope, tool)
    );
    CREATE TABLE cancel_requests (run INTEGER PRIMARY KEY);
    CREATE TABLE requests (
        run INTEGER NOT NULL,
        request TEXT NOT NULL,
        answered INTEGER NOT NULL DEFAULT 0,
        json TEXT NOT NULL,
        UNIQUE (run, request)
    );
    CREATE INDEX requests_answered ON requests (run) WHERE answered;
";

/// Brings a store of format `from`, or a blank one at 0, to today's. It rewrites no record. Call it in a transaction.
pub(super) fn migrate(connection: &Connection, from: u32) -> Result<(), Fault> {
    if from < 1 {
        connection.execute_batch(FORMAT_1)?;
    }
    if from < 2 {
        connection.execute_batch(FORMAT_2)?;
        index_requests(connection)?;
    }
    Ok(connection.pragma_update(None, "user_version", FORMAT_VERSION)?)
}

fn index_requests(connection: &Connection) -> Result<(), Fault> {
    let sql = "SELECT number FROM runs WHERE status NOT IN ('completed', 'partial', 'failed')";
    let runs: Vec<i64> =
        connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    for run in runs {
        match chunks::read(connection, run, 0) {
            // One damaged run must not lock the others away. It is refused when it is opened.
            Err(Fault::Damaged(_)) => {}
            read => index::update(connection, run, &read?.0)?,
        }
    }
    let sql = "UPDATE requests SET answered = 1 WHERE (run, request) IN (SELECT run, request FROM answers)";
    Ok(connection.execute_batch(sql)?)
}
