//! Deletes runs without stopping those that are at work, and gives their space back to the disk.
//!
//! One transaction for a whole run would hold the write lock for longer than other writers wait, and need as much
//! free disk as the run takes. So a run goes in batches, with a pause after each. They use a connection of their own,
//! so that one that fails spoils no commit of the writer's.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use pae_core::RunKey;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{
    chunks,
    file::{Fault, LOCK_WAIT, StoreFile},
    find_unowned,
    owner::Owners,
};

/// The most that one batch removes, unless a single row is larger.
const LARGEST_BATCH: i64 = 4 << 20;
/// The batch to start again from on a full disk.
const SMALLEST_BATCH: i64 = 16 << 10;
/// A checkpoint keeps writers out while it waits for readers, so it does not wait long.
const CHECKPOINT_WAIT: Duration = Duration::from_millis(100);

/// Deletions take turns, and those that queue up share a connection and a last checkpoint.
#[derive(Default)]
pub(super) struct Deleter(Arc<Mutex<Option<Connection>>>);

impl Deleter {
    pub(super) async fn delete(
        &self,
        file: StoreFile,
        owners: Arc<Owners>,
        key: RunKey,
    ) -> Result<(), Fault> {
        let mut turn = self.0.clone().lock_owned().await;
        let deletion = tokio::task::spawn_blocking(move || {
            let mut connection = turn.take().map_or_else(|| connect(&file), Ok)?;
            let outcome = delete(&mut connection, &owners, &key);
            // The store holds one reference, this turn another, and each deletion that waits one more.
            if Arc::strong_count(OwnedMutexGuard::mutex(&turn)) > 2 {
                *turn = Some(connection);
            } else {
                checkpoint(&connection)?;
            }
            outcome
        });
        deletion.await.map_err(std::io::Error::other)?
    }
}

fn connect(file: &StoreFile) -> Result<Connection, Fault> {
    let connection = file.connect()?;
    // Checkpoints sync, which saves a sync for each of many small runs.
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON")?;
    checkpoint(&connection)?;
    Ok(connection)
}

fn delete(connection: &mut Connection, owners: &Owners, key: &RunKey) -> Result<(), Fault> {
    let (mut size, mut progress) = (LARGEST_BATCH, Progress::default());
    while !progress.is_deleted || progress.has_free_pages {
        let began = Instant::now();
        match batch(connection, owners, key, size, progress) {
            Ok(next) => (size, progress) = (LARGEST_BATCH.min(size * 2), next),
            Err(fault) if is_out_of_space(&fault) && size > SMALLEST_BATCH => size = SMALLEST_BATCH,
            Err(fault) => return Err(fault),
        }
        if !progress.is_deleted || progress.has_free_pages {
            checkpoint(connection)?;
        }
        // SQLite has no queue for its lock: a writer gets it only if it is free when that writer next looks.
        std::thread::sleep(began.elapsed().min(LOCK_WAIT));
    }
    Ok(())
}

#[derive(Clone, Copy, Default)]
struct Progress {
    is_deleted: bool,
    /// The file can still shrink. That comes before more rows go, since SQLite is slow with many free pages.
    has_free_pages: bool,
}

/// One transaction, which writes about `size` bytes.
fn batch(
    connection: &mut Connection,
    owners: &Owners,
    key: &RunKey,
    size: i64,
    before: Progress,
) -> Result<Progress, Fault> {
    // Overwriting a row takes as much free disk as the row. `FAST` overwrites only pages that change anyway.
    connection.pragma_update(None, "secure_delete", if size == LARGEST_BATCH { "ON" } else { "FAST" })?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let is_deleted = before.is_deleted
        || (!before.has_free_pages
            && delete_rows(&transaction, find_unowned(&transaction, owners, key)?, size)?);
    let number = |pragma| transaction.pragma_query_value(None, pragma, |row| row.get::<_, i64>(0));
    transaction.pragma(None, "incremental_vacuum", (size / number("page_size")?).max(1), |_| Ok(()))?;
    let has_free_pages = number("auto_vacuum")? != 0 && number("freelist_count")? > 0;
    transaction.commit()?;
    Ok(Progress { is_deleted, has_free_pages })
}

/// Deletes about `size` bytes of a run. True if that was all of it.
fn delete_rows(connection: &Connection, run: i64, mut size: i64) -> Result<bool, Fault> {
    let execute = |sql: &str, value: i64| connection.prepare_cached(sql)?.execute([value]);
    // If the deletion is interrupted, what is left cannot be resumed, and the next `prune` takes it.
    execute("UPDATE runs SET status = 'failed', memo = NULL WHERE number = ?", run)?;
    size -= chunks::delete_first(connection, run)?;
    for (table, column, filter) in [
        ("requests", "json", "run = ?1"),
        ("answers", "answer", "run = ?1"),
        // From the end, where the file is cut.
        ("chunks", "records", "place BETWEEN ?1 << 32 AND (?1 << 32) + 0xffffffff ORDER BY place DESC"),
    ] {
        let sql = format!("SELECT rowid, octet_length({column}) FROM {table} WHERE {filter} LIMIT 1");
        let next_row = || -> rusqlite::Result<Option<(i64, i64)>> {
            let mut select = connection.prepare_cached(&sql)?;
            select.query_map([run], |row| Ok((row.get(0)?, row.get(1)?)))?.next().transpose()
        };
        while let Some((row, bytes)) = next_row()? {
            if size <= 0 {
                return Ok(false);
            }
            execute(&format!("DELETE FROM {table} WHERE rowid = ?"), row)?;
            size -= bytes;
        }
    }
    execute("DELETE FROM cancel_requests WHERE run = ?", run)?;
    execute("DELETE FROM runs WHERE number = ?", run)?;
    Ok(true)
}

/// Moves the log into the file, so that the file shrinks and the next batch reuses the log's space.
fn checkpoint(connection: &Connection) -> Result<(), Fault> {
    connection.busy_timeout(CHECKPOINT_WAIT)?;
    let outcome = connection.pragma(None, "wal_checkpoint", "RESTART", |_| Ok(())).map_err(Fault::from);
    connection.busy_timeout(LOCK_WAIT)?;
    // It may need space that only the next batch frees.
    outcome.or_else(|fault| if is_out_of_space(&fault) { Ok(()) } else { Err(fault) })
}

/// SQLite reports a spent quota as a failure of I/O.
fn is_out_of_space(fault: &Fault) -> bool {
    let Fault::Sqlite(error) = fault else { return false };
    matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use pae_core::Scope;

    use super::*;

    /// A store with two runs of 12 MB. Deleting `old` moves all of `new`.
    fn store(folder: &Path) -> (StoreFile, Owners, RunKey) {
        let (file, connection) = StoreFile::open(&folder.join("runs.db")).unwrap();
        for (number, id) in [(1_i64, "old"), (2, "new")] {
            let sql = "INSERT INTO runs (number, scope, id, status, created_ms, updated_ms)
                       VALUES (?, ?, ?, 'waiting', 0, 0)";
            connection.execute(sql, (number, Scope::default().as_str(), id)).unwrap();
            for chunk in 0..12 {
                let sql = "INSERT INTO chunks VALUES (?, 0, zeroblob(1000000))";
                connection.execute(sql, [(number << 32) + chunk]).unwrap();
            }
        }
        let owners = Owners::beside(file.path());
        (file, owners, RunKey { scope: Scope::default(), id: "old".into() })
    }

    #[test]
    fn the_smallest_batches_need_under_100_kb_of_disk_and_free_all_of_the_run() {
        let folder = tempfile::tempdir().unwrap();
        let (file, owners, key) = store(folder.path());
        let size = |name: &str| fs::metadata(folder.path().join(name)).unwrap().len();
        let (mut connection, mut progress) = (connect(&file).unwrap(), Progress::default());
        connection.pragma_update(None, "synchronous", "OFF").unwrap();
        while !progress.is_deleted || progress.has_free_pages {
            progress = batch(&mut connection, &owners, &key, SMALLEST_BATCH, progress).unwrap();
            checkpoint(&connection).unwrap();
        }
        assert!(size("runs.db-wal") + size("runs.db-shm") < 100_000, "{}", size("runs.db-wal"));
        assert!((12_000_000..12_300_000).contains(&size("runs.db")), "{}", size("runs.db"));
    }

    #[test]
    fn an_interrupted_deletion_leaves_a_run_that_is_over_and_can_be_deleted_again() {
        let folder = tempfile::tempdir().unwrap();
        let (file, owners, key) = store(folder.path());
        let mut connection = connect(&file).unwrap();
        assert!(
            !batch(&mut connection, &owners, &key, LARGEST_BATCH, Progress::default()).unwrap().is_deleted
        );
        let left = |connection: &Connection| {
            let sql =
                "SELECT group_concat(id || ' ' || status, ', '), (SELECT count(*) FROM chunks) FROM runs";
            connection
                .query_row(sql, [], |row| Ok((row.get::<_, String>(0)?, row.get::<_, i64>(1)?)))
                .unwrap()
        };
        assert_eq!(left(&connection), ("old failed, new waiting".into(), 19));
        assert!(chunks::read(&connection, 1, 0).unwrap_err().to_string().contains("delete it again"));
        delete(&mut connection, &owners, &key).unwrap();
        assert_eq!(left(&connection), ("new waiting".into(), 12));
    }
}
