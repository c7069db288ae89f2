//! The journal that several machines share: a schema in a Postgres database.
//!
//! An owner holds a run by a lease, and each of its writes bears the token of its claim. The statement that stores a
//! write checks that token, so an owner that has been replaced records nothing, whatever it believes.

mod lists;
mod log;
mod options;
mod pool;
mod queues;
mod schema;
mod session;
mod statement;
mod text;
mod write;
mod writer;

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use pae_core::{
    Answer, Journal, JournalError, Memo, OpenRequest, Request, RequestFilter, RequestId, RunFilter, RunId,
    RunKey, RunLog, RunSummary, Scope, SeenResult, run::Record,
};
use pae_postgres::{Connector, Url};
use tokio_postgres::{Row, types::Type};

use self::{
    log::PostgresLog,
    options::Options,
    pool::Pool,
    statement::{Columns, Parameters, damaged, unavailable},
    text::escape,
    write::NewRun,
    writer::Mailbox,
};
use super::encoding::{read_lines, to_json};

/// A scope and an id share an index entry, which Postgres limits to about 2,700 bytes.
const LONGEST_NAME: usize = 1000;

/// Keeps runs in Postgres, where processes on many machines can share them. Clones share one writer, which batches
/// commits, and at most five connections.
#[derive(Clone)]
pub struct PostgresJournal {
    writer: Mailbox,
    pool: Arc<Pool>,
}

impl PostgresJournal {
    /// The store at a `postgres://` URL. It connects, and creates or migrates its tables, when it is first used.
    ///
    /// Beside libpq's usual parameters, such as `sslmode` and `sslrootcert`, the URL takes these:
    ///
    /// | Parameter | Default | |
    /// |---|---|---|
    /// | `schema` | `pae` | Where the tables are. It must hold no others. |
    /// | `lease_seconds` | 10 | How long an owner that is frozen or cut off keeps its runs. |
    /// | `retry_seconds` | 30 | How long a run waits for a database that is away, before it is interrupted. |
    pub fn open(url: &str) -> Result<Self, JournalError> {
        let mut url = Url::parse(url).map_err(unavailable)?;
        let options = Options::take_from(&mut url).map_err(unavailable)?;
        let connector = Connector::from_url(url, Path::new("")).map_err(unavailable)?;
        let (writer, pool) = writer::start(connector, options)?;
        Ok(Self { writer, pool })
    }

    /// A store's URL with `***` for its password, to show to people. `None` if it is no `postgres://` URL.
    #[doc(hidden)]
    pub fn masked_url(url: &str) -> Option<String> {
        Url::parse(url).ok().map(|url| url.masked())
    }

    fn log(&self) -> Box<PostgresLog> {
        Box::new(PostgresLog::new(self.writer.clone(), self.pool.options.lease))
    }

    /// `$1` is the scope, and `rest` follows.
    async fn in_scope(
        &self,
        scope: &Scope,
        sql: &str,
        rest: &Parameters<'_>,
    ) -> Result<Vec<Row>, JournalError> {
        let scope: &Parameters = &[(&escape(scope.as_str()), Type::TEXT)];
        self.pool.query(sql, &[scope, rest].concat()).await
    }

    /// `$1` and `$2` are the run's scope and id, and `rest` follows. The statement must give a row if the run exists.
    async fn of_run(&self, key: &RunKey, sql: &str, rest: &Parameters<'_>) -> Result<Vec<Row>, JournalError> {
        let id: &Parameters = &[(&escape(key.id.as_str()), Type::TEXT)];
        let rows = self.in_scope(&key.scope, sql, &[id, rest].concat()).await?;
        if rows.is_empty() { Err(JournalError::Unknown(key.id.clone())) } else { Ok(rows) }
    }
}

/// Not negative, so that it can be written into a name.
fn random_number() -> i64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    ((high ^ low) >> 1).cast_signed()
}

#[async_trait]
impl Journal for PostgresJournal {
    async fn create(
        &self,
        key: &RunKey,
        goal: Option<&str>,
        records: Vec<Record>,
    ) -> Result<Box<dyn RunLog>, JournalError> {
        // Postgres would refuse the whole commit, which other runs share.
        if [key.scope.as_str(), key.id.as_str()].iter().any(|name| escape(name).len() > LONGEST_NAME) {
            return Err(unavailable(format_args!("it takes scopes and ids of at most {LONGEST_NAME} bytes")));
        }
        let mut log = self.log();
        log.create(NewRun { key: key.clone(), goal: goal.map(str::to_owned) }, &records).await?;
        Ok(log)
    }

    async fn claim(&self, key: &RunKey) -> Result<(Box<dyn RunLog>, Vec<Record>), JournalError> {
        let mut log = self.log();
        log.claim(key).await?;
        match self.read(key).await {
            Ok(records) => Ok((log, records)),
            // A damaged run must be free at once, so that it can be deleted.
            Err(damage @ JournalError::Unreadable(_)) => log.close().await.and(Err(damage)),
            Err(error) => Err(error),
        }
    }

    async fn read(&self, key: &RunKey) -> Result<Vec<Record>, JournalError> {
        Ok(self.read_from(key, 0).await?.0)
    }

    async fn read_from(&self, key: &RunKey, position: u64) -> Result<(Vec<Record>, u64), JournalError> {
        let sql = "SELECT chunks, place, checksum, records
                   FROM {s}.runs LEFT JOIN {s}.chunks c ON run = number AND place >= $3
                   WHERE scope = $1 AND id = $2 ORDER BY place";
        let first = i32::try_from(position).unwrap_or(i32::MAX);
        let rows = self.of_run(key, sql, &[(&first, Type::INT4)]).await?;
        let (end, mut records) = (rows[0].value::<i32>(0)?, Vec::new());
        let mut rows = rows.into_iter();
        for place in first..end {
            let changed = || damaged(format_args!("part {place} of the run is missing or changed"));
            let row = rows.next().filter(|row| row.value(1) == Ok(place)).ok_or_else(changed)?;
            let lines: &[u8] = row.value(3)?;
            if row.value::<i64>(2)? != i64::from(crc32fast::hash(lines)) {
                return Err(changed());
            }
            read_lines(lines, &mut records).map_err(damaged)?;
        }
        Ok((records, end.unsigned_abs().into()))
    }

    async fn answer(&self, key: &RunKey, request: &RequestId, answer: &Answer) -> Result<(), JournalError> {
        let sql = "WITH found AS (
                       SELECT number FROM {s}.runs WHERE scope = $1 AND id = $2 FOR KEY SHARE
                   ), taken AS (
                       INSERT INTO {s}.answers (run, request, answer) SELECT number, $3, $4 FROM found
                       ON CONFLICT DO NOTHING RETURNING run
                   ), marked AS (
                       UPDATE {s}.requests q SET answered = true FROM taken WHERE q.run = taken.run AND request = $3
                   )
                   SELECT EXISTS (SELECT FROM taken), {s}.commit_durably(), pg_notify($5, '') FROM found";
        let parameters: &Parameters = &[
            (&escape(request.as_str()), Type::TEXT),
            (&to_json(answer), Type::TEXT),
            (&self.pool.options.schema, Type::TEXT),
        ];
        let is_taken = self.of_run(key, sql, parameters).await?[0].value(0)?;
        if is_taken { Ok(()) } else { Err(JournalError::Answered(request.clone())) }
    }

    async fn answers(&self, key: &RunKey) -> Result<Vec<(RequestId, Answer)>, JournalError> {
        let sql =
            "SELECT request, answer, run IS NULL FROM {s}.runs r LEFT JOIN {s}.answers a ON run = r.number
                   WHERE scope = $1 AND id = $2 ORDER BY a.number";
        let rows = self.of_run(key, sql, &[]).await?;
        rows.iter()
            .filter(|row| row.value(2) != Ok(true))
            .map(|row| Ok((row.text(0)?, row.json(1)?)))
            .collect()
    }

    async fn list(&self, scope: &Scope, filter: &RunFilter) -> Result<Vec<RunSummary>, JournalError> {
        lists::runs(&self.pool, scope, filter).await
    }

    async fn requests(
        &self,
        scope: &Scope,
        filter: &RequestFilter,
    ) -> Result<Vec<OpenRequest>, JournalError> {
        lists::requests(&self.pool, scope, filter).await
    }

    async fn indexed_request(&self, key: &RunKey, id: &RequestId) -> Result<Option<Request>, JournalError> {
        let sql = "SELECT body FROM {s}.runs LEFT JOIN {s}.requests ON run = number AND request = $3 AND NOT answered
                   WHERE scope = $1 AND id = $2";
        self.of_run(key, sql, &[(&escape(id.as_str()), Type::TEXT)]).await?[0].json(0)
    }

    async fn runnable(&self, scope: &Scope) -> Result<Vec<RunId>, JournalError> {
        lists::runnable(&self.pool, scope).await
    }

    async fn request_cancel(&self, key: &RunKey) -> Result<(), JournalError> {
        let sql = "UPDATE {s}.runs SET cancel_requested = true WHERE scope = $1 AND id = $2
                   RETURNING pg_notify($3, '')";
        self.of_run(key, sql, &[(&self.pool.options.schema, Type::TEXT)]).await.map(drop)
    }

    async fn cancel_requests(&self) -> Result<Vec<RunKey>, JournalError> {
        let rows = self.pool.query("SELECT scope, id FROM {s}.runs WHERE cancel_requested", &[]).await?;
        rows.iter().map(|row| Ok(RunKey { scope: row.text(0)?, id: row.text(1)? })).collect()
    }

    async fn delete(&self, key: &RunKey) -> Result<(), JournalError> {
        let sql = "WITH deleted AS (
                       DELETE FROM {s}.runs r WHERE scope = $1 AND id = $2 AND NOT {s}.is_owned(r, NULL) RETURNING 1
                   )
                   SELECT EXISTS (SELECT FROM deleted), {s}.commit_durably()
                   FROM {s}.runs WHERE scope = $1 AND id = $2";
        let is_deleted = self.of_run(key, sql, &[]).await?[0].value(0)?;
        if is_deleted { Ok(()) } else { Err(JournalError::Owned(key.id.clone())) }
    }

    async fn remember(&self, key: &RunKey, memo: &Memo) -> Result<(), JournalError> {
        let sql = "UPDATE {s}.runs SET memo = $3 WHERE scope = $1 AND id = $2 RETURNING 1";
        self.of_run(key, sql, &[(&to_json(memo), Type::TEXT)]).await.map(drop)
    }

    async fn memos(&self, scope: &Scope, limit: usize) -> Result<Vec<Memo>, JournalError> {
        let sql =
            "SELECT memo FROM {s}.runs WHERE scope = $1 AND memo IS NOT NULL ORDER BY number DESC LIMIT $2";
        let rows = self.in_scope(scope, sql, &[(&lists::limit(limit), Type::INT8)]).await?;
        rows.iter().map(|row| row.json(0)).collect()
    }

    async fn keep_seen_result(&self, scope: &Scope, seen: &SeenResult) -> Result<(), JournalError> {
        let sql = "INSERT INTO {s}.seen_results VALUES ($1, $2, $3, $4)
                   ON CONFLICT (scope, tool) DO UPDATE SET spec_hash = $3, schema = $4";
        let parameters: &Parameters = &[
            (&escape(&seen.tool), Type::TEXT),
            (&escape(&seen.spec_hash), Type::TEXT),
            (&seen.schema.to_string(), Type::TEXT),
        ];
        self.in_scope(scope, sql, parameters).await.map(drop)
    }

    async fn seen_results(&self, scope: &Scope) -> Result<Vec<SeenResult>, JournalError> {
        let sql = "SELECT tool, spec_hash, schema FROM {s}.seen_results WHERE scope = $1";
        let read =
            |row: &Row| Ok(SeenResult::new(row.text::<String>(0)?, row.text::<String>(1)?, row.json(2)?));
        self.in_scope(scope, sql, &[]).await?.iter().map(read).collect()
    }

    async fn forget(&self, scope: &Scope) -> Result<usize, JournalError> {
        let sql = "WITH seen AS (
                       DELETE FROM {s}.seen_results WHERE scope = $1
                   ), memos AS (
                       UPDATE {s}.runs SET memo = NULL WHERE scope = $1 AND memo IS NOT NULL RETURNING 1
                   )
                   SELECT count(*), {s}.commit_durably() FROM memos";
        let rows = self.in_scope(scope, sql, &[]).await?;
        rows.first().map_or(Ok(0), |row| Ok(row.value::<i64>(0)? as usize))
    }
}

impl std::fmt::Debug for PostgresJournal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PostgresJournal").field("schema", &self.pool.options.schema).finish_non_exhaustive()
    }
}
