//! The store's file: creating it, recognising it, and explaining what is wrong with it.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use pae_core::{JournalError, run::FORMAT_VERSION};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::schema;

/// "paeJ", in SQLite's header.
const APPLICATION_ID: i32 = 0x7061_654A;
pub(super) const LOCK_WAIT: Duration = Duration::from_secs(5);

/// What can go wrong inside the store, before it is put into words.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    /// The request was turned down before anything changed.
    #[error(transparent)]
    Refused(#[from] JournalError),
    #[error("{0}")]
    Damaged(String),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone)]
pub(super) struct StoreFile(PathBuf);

impl StoreFile {
    pub(super) fn open(path: &Path) -> Result<(Self, Connection), JournalError> {
        let open = || {
            // Two names for one file must lead to the same owners.
            let file = Self(create_private(path).and_then(|()| fs::canonicalize(path))?);
            let mut connection = file.connect()?;
            if file.format(&connection)? < FORMAT_VERSION {
                file.migrate(&mut connection)?;
            }
            connection.execute_batch(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON",
            )?;
            Ok((file, connection))
        };
        open().map_err(|fault| Self(path.to_owned()).explain(&fault))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn connect(&self) -> Result<Connection, Fault> {
        let connection = Connection::open_with_flags(
            &self.0,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?;
        connection.busy_timeout(LOCK_WAIT)?;
        connection.set_prepared_statement_cache_capacity(32);
        Ok(connection)
    }

    /// The format of a store that this release can read, 0 for a new file, and an error for anything else.
    fn format(&self, connection: &Connection) -> Result<u32, Fault> {
        let sql =
            "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
        let header: (i32, u32, u32) =
            connection.query_row(sql, [], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        let problem = match header {
            (0, 0, 0) => return Ok(0),
            (APPLICATION_ID, format @ 1..=FORMAT_VERSION, _) => return Ok(format),
            (APPLICATION_ID, newer, _) if newer > FORMAT_VERSION => {
                format!("has format {newer}, and this release reads up to {FORMAT_VERSION}; use a newer pae")
            }
            _ => "is a SQLite database, but not a store of runs; choose another path".to_owned(),
        };
        Err(JournalError::Unreadable(format!("the store {} {problem}", self.0.display())).into())
    }

    fn migrate(&self, connection: &mut Connection) -> Result<(), Fault> {
        #[cfg(unix)]
        if self.format(connection)? == 0 {
            fs::set_permissions(&self.0, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        }
        // Only a file with no tables yet can be made able to shrink. For others, that pragma does nothing.
        let modes = "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL";
        // SQLite does not wait for a lock when it changes the mode, and processes may start together.
        let began = std::time::Instant::now();
        while let Err(error) = connection.execute_batch(modes) {
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || began.elapsed() > LOCK_WAIT {
                return Err(error.into());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        schema::migrate(&transaction, self.format(&transaction)?)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        Ok(transaction.commit()?)
    }

    pub(super) fn explain(&self, fault: &Fault) -> JournalError {
        let store = format!("the store {}", self.0.display());
        let code = match fault {
            Fault::Refused(refusal) => return refusal.clone(),
            Fault::Damaged(_) => Some(ErrorCode::DatabaseCorrupt),
            Fault::Sqlite(error) => error.sqlite_error_code(),
            Fault::Io(error) => (error.kind() == io::ErrorKind::StorageFull).then_some(ErrorCode::DiskFull),
        };
        match code {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => JournalError::Unreadable(format!(
                "{store} is damaged, or is no store of runs ({fault}); restore it from a backup, or choose another path"
            )),
            Some(ErrorCode::DiskFull) => {
                JournalError::Unavailable(format!("the disk of {store} is full; free some space"))
            }
            // SQLite reports a spent quota or a limit on file sizes this way, and not as a full disk.
            Some(ErrorCode::SystemIoFailure) => JournalError::Unavailable(format!(
                "{store} cannot be used: {fault}; check its disk, your quota and any limit on file sizes"
            )),
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => JournalError::Unavailable(format!(
                "{store} has been locked by another program for {LOCK_WAIT:?}"
            )),
            _ => JournalError::Unavailable(format!("{store} cannot be used: {fault}")),
        }
    }
}

/// Creates a folder, and those above it, for the user alone.
pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// SQLite gives its other files the permissions of this one.
fn create_private(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_private_folder)?;
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // An existing file is not opened here: closing it would drop this process's SQLite locks on it.
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Ok(()),
    }
}
