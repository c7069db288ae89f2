//! The notes on customers. Unlike an import they cannot be made again, so the file's format is versioned: every
//! later release must open it, and this one leaves a newer one alone.

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use pae_core::{BoxError, Context, Scope, ToolError};
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params};

use super::cache::{create_private, create_private_folder};
use crate::crm::{CrmError, Note};

/// "paeN", in SQLite's `application_id`.
const APPLICATION: i32 = 0x7061_654e;
/// In SQLite's `user_version`.
const FORMAT: usize = MIGRATIONS.len();

/// What brings a file from each format to the next, from a blank one on. A note of format 1 has no scope, and is
/// seen in all.
const MIGRATIONS: [&str; 2] = [FORMAT_1, "ALTER TABLE notes ADD COLUMN scope TEXT"];

const FORMAT_1: &str = "
    CREATE TABLE notes (
        note_id INTEGER PRIMARY KEY,
        customer_id TEXT NOT NULL,
        created TEXT NOT NULL,
        text TEXT NOT NULL,
        idempotency_key TEXT UNIQUE
    );
    CREATE INDEX notes_by_customer ON notes (customer_id);";

pub(super) struct Notes {
    path: PathBuf,
    /// Writers of one process queue here, since SQLite's own waiting is by polling, and unfair.
    turn: Mutex<()>,
}

impl Notes {
    /// Checks the file if there is one. The first note creates it.
    pub(super) fn open(path: PathBuf) -> Result<Self, CrmError> {
        let notes = Self { path, turn: Mutex::default() };
        notes.of("", &Scope::default())?;
        Ok(notes)
    }

    pub(super) fn of(&self, customer_id: &str, scope: &Scope) -> Result<Vec<Note>, CrmError> {
        let read = || -> Result<_, BoxError> {
            if !self.path.try_exists()? {
                return Ok(Vec::new());
            }
            let connection = self.connect()?;
            // One snapshot, so that the file is not migrated between the two reads.
            connection.execute_batch("BEGIN")?;
            let scopes = match format(&connection)? {
                0 => return Ok(Vec::new()),
                1 => "NULL",
                _ => "scope",
            };
            // Format 1 kept the apostrophe that Shopify puts before an id.
            let mut select = connection.prepare(&format!(
                "SELECT note_id, created, text FROM notes
                 WHERE customer_id IN (?1, '''' || ?1) AND coalesce({scopes} = ?2, true) ORDER BY note_id"
            ))?;
            Ok(select.query_map([customer_id, scope.as_str()], note)?.collect::<Result<_, _>>()?)
        };
        read().map_err(|error| CrmError::store(&self.path, error))
    }

    pub(super) fn add(&self, customer_id: &str, text: &str, context: &Context) -> Result<Note, ToolError> {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let not_saved = |error: BoxError| {
            let busy = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code)
                == Some(ErrorCode::DatabaseBusy);
            let error = CrmError::store(&self.path, error);
            if busy { ToolError::nothing_happened(error) } else { ToolError::failed(error) }
        };
        let connection = self.create().map_err(not_saved)?;
        let note = insert(&connection, customer_id, text, context).map_err(not_saved)?;
        if context.is_cancelled() {
            return Err(ToolError::nothing_happened("cancelled"));
        }
        connection
            .execute_batch("COMMIT")
            .map_err(|error| ToolError::unknown(CrmError::store(&self.path, error)))?;
        Ok(note)
    }

    fn create(&self) -> Result<Connection, BoxError> {
        // Closing any handle on the file would drop the locks that SQLite holds on it in this process.
        if !self.path.try_exists()? {
            self.path.parent().map(create_private_folder).transpose()?;
            create_private(&self.path)?;
        }
        Ok(self.connect()?)
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        let connection = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        Ok(connection)
    }
}

/// Begins a transaction and adds the note in it. Closing the connection without a commit undoes that.
fn insert(
    connection: &Connection,
    customer_id: &str,
    text: &str,
    context: &Context,
) -> Result<Note, BoxError> {
    connection.execute_batch("PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE")?;
    let found = format(connection)?;
    if found < FORMAT {
        MIGRATIONS[found..].iter().try_for_each(|migration| connection.execute_batch(migration))?;
        connection.pragma_update(None, "application_id", APPLICATION)?;
        connection.pragma_update(None, "user_version", FORMAT as u32)?;
    }
    // The update changes nothing; it makes the statement return the note that already has the key.
    let insert = "INSERT INTO notes (customer_id, created, text, idempotency_key, scope)
                  VALUES (?, strftime('%Y-%m-%dT%H:%M:%SZ'), ?, ?, ?)
                  ON CONFLICT (idempotency_key) DO UPDATE SET text = text
                  RETURNING note_id, created, text";
    Ok(connection.query_row(
        insert,
        params![customer_id, text, context.idempotency_key(), context.scope().as_str()],
        note,
    )?)
}

/// The file's format, or 0 if nothing has been written to it. It is an error if this release cannot read it.
fn format(connection: &Connection) -> Result<usize, BoxError> {
    let marks = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    match connection.query_row(marks, [], |row| <(i32, u16, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION, known, _) if usize::from(known) <= FORMAT => Ok(known.into()),
        (APPLICATION, newer, _) => Err(format!(
            "these notes are in format {newer}, and this release reads format {FORMAT}; upgrade pae"
        )
        .into()),
        _ => Err("this is not a file of notes; set `notes` in [crm] to another path".into()),
    }
}

fn note(row: &Row<'_>) -> rusqlite::Result<Note> {
    Ok(Note { note_id: row.get::<_, i64>(0)?.to_string(), created: row.get(1)?, text: row.get(2)? })
}
