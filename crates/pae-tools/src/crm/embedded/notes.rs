//! The notes on customers. Unlike an import they cannot be made again, so the file's format is versioned: every
//! later release must open it, and this one leaves a newer one alone.

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use pae_core::{BoxError, Context, ToolError};
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params};

use super::cache::{create_private, create_private_folder};
use crate::crm::{CrmError, Note};

/// "paeN", in SQLite's `application_id`.
const APPLICATION: i32 = 0x7061_654e;
/// In SQLite's `user_version`.
const FORMAT: i32 = 1;

const SCHEMA: &str = "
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
        notes.of("")?;
        Ok(notes)
    }

    pub(super) fn of(&self, customer_id: &str) -> Result<Vec<Note>, CrmError> {
        let read = || -> Result<_, BoxError> {
            if !self.path.try_exists()? {
                return Ok(Vec::new());
            }
            let connection = self.connect()?;
            if is_blank(&connection)? {
                return Ok(Vec::new());
            }
            let mut select = connection
                .prepare("SELECT note_id, created, text FROM notes WHERE customer_id = ? ORDER BY note_id")?;
            Ok(select.query_map([customer_id], note)?.collect::<Result<_, _>>()?)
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
        let note = insert(&connection, customer_id, text, context.idempotency_key()).map_err(not_saved)?;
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
    key: Option<&str>,
) -> Result<Note, BoxError> {
    connection.execute_batch("PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE")?;
    if is_blank(connection)? {
        connection.execute_batch(SCHEMA)?;
        connection.pragma_update(None, "application_id", APPLICATION)?;
        connection.pragma_update(None, "user_version", FORMAT)?;
    }
    // The update changes nothing; it makes the statement return the note that already has the key.
    let insert = "INSERT INTO notes (customer_id, created, text, idempotency_key)
                  VALUES (?, strftime('%Y-%m-%dT%H:%M:%SZ'), ?, ?)
                  ON CONFLICT (idempotency_key) DO UPDATE SET text = text
                  RETURNING note_id, created, text";
    Ok(connection.query_row(insert, params![customer_id, text, key], note)?)
}

/// Whether nothing has been written to the file yet. It is an error if the file is not notes of this format.
fn is_blank(connection: &Connection) -> Result<bool, BoxError> {
    let marks = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    match connection.query_row(marks, [], |row| <(i32, i32, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(true),
        (APPLICATION, FORMAT, _) => Ok(false),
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
