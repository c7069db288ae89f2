//! The journal that survives crashes: one SQLite file, which several processes may share.

mod chunks;
mod deletion;
mod file;
mod index;
mod owner;
mod schema;
mod writer;

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use pae_core::{
    Answer, Journal, JournalError, Memo, OpenRequest, Request, RequestFilter, RequestId, RunFilter, RunId,
    RunKey, RunLog, RunStatus, RunSummary, Scope, SeenResult, run::Record,
};
use rusqlite::{Connection, OptionalExtension, params};

use self::{
    chunks::parse,
    deletion::Deleter,
    file::{Fault, StoreFile},
    owner::Owners,
    writer::{SqliteLog, Writer},
};
use super::{encoding::to_json, lock, unix_millis};

/// Keeps runs in a SQLite file that only its owner can read. Clones share one writer, which batches commits.
#[derive(Clone)]
pub struct SqliteJournal(Arc<Store>);

struct Store {
    // Dropped in this order: the last records are written before the lock file goes.
    writer: Writer,
    reader: Mutex<Option<Connection>>,
    deleter: Deleter,
    owners: Arc<Owners>,
    file: StoreFile,
}

impl SqliteJournal {
    /// Opens the store at `path`, creating it and its folder if need be.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        let (file, connection) = StoreFile::open(path.as_ref())?;
        let owners = Arc::new(Owners::beside(file.path()));
        let writer = Writer::start(connection, file.clone()).map_err(|error| file.explain(&error.into()))?;
        Ok(Self(Arc::new(Store {
            writer,
            reader: Mutex::default(),
            deleter: Deleter::default(),
            owners,
            file,
        })))
    }

    /// Reads from one snapshot, off the async threads. Readers never wait for a writer.
    async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection, &Owners) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, JournalError> {
        let store = self.0.clone();
        let read = tokio::task::spawn_blocking(move || {
            let mut reader = lock(&store.reader);
            let connection = match &mut *reader {
                Some(connection) => connection,
                None => reader.insert(store.file.connect()?),
            };
            query(&*connection.transaction()?, &store.owners)
        });
        let outcome = read.await.unwrap_or_else(|lost| Err(std::io::Error::other(lost).into()));
        outcome.map_err(|fault| self.0.file.explain(&fault))
    }

    async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection, &Arc<Owners>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, JournalError> {
        let owners = self.0.owners.clone();
        self.0.writer.commit(move |connection| change(connection, &owners)).await
    }
}

/// A run's number and owner.
fn find(connection: &Connection, key: &RunKey) -> Result<(i64, Option<String>), Fault> {
    let mut select =
        connection.prepare_cached("SELECT number, owner FROM runs WHERE scope = ? AND id = ?")?;
    let row = select
        .query_row([key.scope.as_str(), key.id.as_str()], |row| Ok((row.get(0)?, row.get(1)?)))
        .optional()?;
    row.ok_or_else(|| JournalError::Unknown(key.id.clone()).into())
}

fn find_unowned(connection: &Connection, owners: &Owners, key: &RunKey) -> Result<i64, Fault> {
    let (number, owner) = find(connection, key)?;
    if owners.is_owned(number, owner.as_deref())? {
        Err(JournalError::Owned(key.id.clone()).into())
    } else {
        Ok(number)
    }
}

#[async_trait]
impl Journal for SqliteJournal {
    async fn create(
        &self,
        key: &RunKey,
        goal: Option<&str>,
        records: Vec<Record>,
    ) -> Result<Box<dyn RunLog>, JournalError> {
        let (key, goal) = (key.clone(), goal.map(str::to_owned));
        let created = self.change(move |connection, owners| {
            let sql = "INSERT OR IGNORE INTO runs (scope, id, goal, status, created_ms, updated_ms, owner)
                       VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6)";
            let (status, now) = (RunStatus::Created.to_string(), unix_millis() as i64);
            let row = params![key.scope.as_str(), key.id.as_str(), goal, status, now, owners.token()?];
            if connection.prepare_cached(sql)?.execute(row)? == 0 {
                return Err(JournalError::Exists(key.id).into());
            }
            let number = connection.last_insert_rowid();
            Ok((owners.own(number), chunks::write(connection, number, 0, &records)?))
        });
        let (ownership, next_chunk) = created.await?;
        Ok(Box::new(SqliteLog::new(self.clone(), ownership, next_chunk)))
    }

    async fn claim(&self, key: &RunKey) -> Result<(Box<dyn RunLog>, Vec<Record>), JournalError> {
        let key = key.clone();
        let claimed = self.change(move |connection, owners| {
            let number = find_unowned(connection, owners, &key)?;
            connection
                .execute("UPDATE runs SET owner = ? WHERE number = ?", params![owners.token()?, number])?;
            connection.prepare_cached("DELETE FROM cancel_requests WHERE run = ?")?.execute([number])?;
            Ok(owners.own(number))
        });
        let ownership = claimed.await?;
        let number = ownership.run();
        let read = self.query(move |connection, _| chunks::read(connection, number, 0)).await;
        // Even a run that cannot be read gets a log, since dropping that is what gives up the claim.
        let log =
            SqliteLog::new(self.clone(), ownership, read.as_ref().map_or(0, |(_, next_chunk)| *next_chunk));
        Ok((Box::new(log), read?.0))
    }

    async fn read(&self, key: &RunKey) -> Result<Vec<Record>, JournalError> {
        Ok(self.read_from(key, 0).await?.0)
    }

    async fn read_from(&self, key: &RunKey, position: u64) -> Result<(Vec<Record>, u64), JournalError> {
        let (key, chunk) = (key.clone(), position.try_into().unwrap_or(u32::MAX));
        let read =
            self.query(move |connection, _| chunks::read(connection, find(connection, &key)?.0, chunk));
        read.await.map(|(records, next_chunk)| (records, next_chunk.into()))
    }

    async fn answer(&self, key: &RunKey, request: &RequestId, answer: &Answer) -> Result<(), JournalError> {
        let (key, request, answer) = (key.clone(), request.clone(), to_json(answer));
        self.change(move |connection, _| {
            let run = find(connection, &key)?.0;
            let sql = "INSERT OR IGNORE INTO answers (run, request, answer) VALUES (?, ?, ?)";
            if connection.prepare_cached(sql)?.execute(params![run, request.as_str(), answer])? == 0 {
                return Err(JournalError::Answered(request).into());
            }
            let sql = "UPDATE requests SET answered = 1 WHERE run = ? AND request = ?";
            connection.prepare_cached(sql)?.execute(params![run, request.as_str()])?;
            Ok(())
        })
        .await
    }

    async fn answers(&self, key: &RunKey) -> Result<Vec<(RequestId, Answer)>, JournalError> {
        let key = key.clone();
        self.query(move |connection, _| {
            let mut select = connection
                .prepare_cached("SELECT request, answer FROM answers WHERE run = ? ORDER BY rowid")?;
            let read =
                |row: &rusqlite::Row| Ok((row.get::<_, String>(0)?.into(), parse(row.get::<_, String>(1)?)?));
            select.query_and_then([find(connection, &key)?.0], read)?.collect()
        })
        .await
    }

    async fn list(&self, scope: &Scope, filter: &RunFilter) -> Result<Vec<RunSummary>, JournalError> {
        let (scope, filter) = (scope.clone(), filter.clone());
        self.query(move |connection, owners| index::runs(connection, owners, &scope, &filter)).await
    }

    async fn requests(
        &self,
        scope: &Scope,
        filter: &RequestFilter,
    ) -> Result<Vec<OpenRequest>, JournalError> {
        let (scope, filter) = (scope.clone(), filter.clone());
        self.query(move |connection, _| index::requests(connection, &scope, &filter)).await
    }

    async fn indexed_request(&self, key: &RunKey, id: &RequestId) -> Result<Option<Request>, JournalError> {
        let (key, id) = (key.clone(), id.clone());
        self.query(move |connection, _| index::request(connection, find(connection, &key)?.0, &id)).await
    }

    async fn runnable(&self, scope: &Scope) -> Result<Vec<RunId>, JournalError> {
        let scope = scope.clone();
        self.query(move |connection, owners| index::runnable(connection, owners, &scope)).await
    }

    async fn request_cancel(&self, key: &RunKey) -> Result<(), JournalError> {
        let key = key.clone();
        self.change(move |connection, _| {
            connection
                .execute("INSERT OR IGNORE INTO cancel_requests VALUES (?)", [find(connection, &key)?.0])?;
            Ok(())
        })
        .await
    }

    async fn cancel_requests(&self) -> Result<Vec<RunKey>, JournalError> {
        self.query(|connection, _| {
            let sql = "SELECT scope, id FROM cancel_requests CROSS JOIN runs ON number = run";
            let read = |row: &rusqlite::Row| {
                Ok(RunKey { scope: row.get::<_, String>(0)?.into(), id: row.get::<_, String>(1)?.into() })
            };
            connection.prepare_cached(sql)?.query_and_then([], read)?.collect()
        })
        .await
    }

    async fn delete(&self, key: &RunKey) -> Result<(), JournalError> {
        let Store { writer, deleter, owners, file, .. } = &*self.0;
        // A run whose log was dropped stays owned until the writer has come to that.
        writer.commit(|_| Ok(())).await?;
        deleter.delete(file.clone(), owners.clone(), key.clone()).await.map_err(|fault| file.explain(&fault))
    }

    async fn remember(&self, key: &RunKey, memo: &Memo) -> Result<(), JournalError> {
        let (key, memo) = (key.clone(), to_json(memo));
        self.change(move |connection, _| {
            connection.execute(
                "UPDATE runs SET memo = ? WHERE number = ?",
                params![memo, find(connection, &key)?.0],
            )?;
            Ok(())
        })
        .await
    }

    async fn memos(&self, scope: &Scope, limit: usize) -> Result<Vec<Memo>, JournalError> {
        let scope = scope.clone();
        self.query(move |connection, _| {
            let sql = "SELECT memo FROM runs WHERE scope = ? AND memo IS NOT NULL ORDER BY number DESC";
            let mut select = connection.prepare_cached(sql)?;
            select
                .query_and_then([scope.as_str()], |row| parse(row.get::<_, String>(0)?))?
                .take(limit)
                .collect()
        })
        .await
    }

    async fn keep_seen_result(&self, scope: &Scope, seen: &SeenResult) -> Result<(), JournalError> {
        let row = [scope.as_str().into(), seen.tool.clone(), seen.spec_hash.clone(), seen.schema.to_string()];
        let sql = "INSERT OR REPLACE INTO seen_results VALUES (?, ?, ?, ?)";
        self.change(move |connection, _| Ok(connection.execute(sql, row).map(drop)?)).await
    }

    async fn seen_results(&self, scope: &Scope) -> Result<Vec<SeenResult>, JournalError> {
        let scope = scope.clone();
        self.query(move |connection, _| {
            let sql = "SELECT tool, spec_hash, schema FROM seen_results WHERE scope = ?";
            let mut select = connection.prepare_cached(sql)?;
            let rows = select.query_and_then([scope.as_str()], |row| {
                let text = |column| row.get::<_, String>(column);
                Ok(SeenResult::new(text(0)?, text(1)?, parse(text(2)?)?))
            });
            rows?.collect()
        })
        .await
    }

    async fn forget(&self, scope: &Scope) -> Result<usize, JournalError> {
        let scope = scope.clone();
        let sql = "UPDATE runs SET memo = NULL WHERE scope = ? AND memo IS NOT NULL";
        self.change(move |connection, _| {
            connection.execute("DELETE FROM seen_results WHERE scope = ?", [scope.as_str()])?;
            Ok(connection.execute(sql, [scope.as_str()])?)
        })
        .await
    }
}

impl std::fmt::Debug for SqliteJournal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SqliteJournal").field(&self.0.file.path()).finish()
    }
}
