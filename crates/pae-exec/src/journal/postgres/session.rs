//! The one connection through which a process owns its runs, and the statements that it sends.

use std::time::Duration;

use foldhash::HashSet;
use pae_core::{JournalError, Notice, RunKey};
use pae_postgres::{Connection, Notifications};
use tokio_postgres::{Row, types::Type};

use super::{
    options::Options,
    pool::Pool,
    random_number,
    statement::{Columns, Parameters, TIMEOUT, send, send_script},
    text::escape,
    write::{Owner, Write},
};

/// How long a notification may take before the connection is taken to lead through a pooler.
const PROBE_WAIT: Duration = Duration::from_secs(3);

pub(super) struct Session {
    connection: Connection,
    pub(super) notifications: Notifications,
    /// The advisory lock that shows this process to be alive. A pooler would hand it, and `LISTEN`, on to other
    /// clients, so behind one there is neither.
    lock: Option<i64>,
    options: Options,
}

impl Session {
    pub(super) async fn open(pool: &Pool) -> Result<Self, JournalError> {
        let (connection, notifications) = pool.connect().await?;
        let mut session = Self { connection, notifications, lock: None, options: pool.options.clone() };
        if session.has_own_backend(pool).await? {
            let lock = random_number();
            let sql = format!("UNLISTEN *; LISTEN {{s}}; SELECT pg_advisory_lock({lock})");
            send_script(&session.connection.client, &session.options.qualify(&sql)).await?;
            session.lock = Some(lock);
        }
        Ok(session)
    }

    /// Only a connection that keeps its backend between statements is notified while it is idle.
    async fn has_own_backend(&mut self, pool: &Pool) -> Result<bool, JournalError> {
        let sql = "SELECT pg_backend_pid()";
        let backend = |rows: Vec<Row>| rows.first().map(|row| row.value::<i32>(0)).transpose();
        // A pooler usually gives itself away here, which spares the wait.
        if backend(self.query(sql, &[]).await?)? == backend(pool.query(sql, &[]).await?)? {
            return Ok(false);
        }
        let channel = format!("pae_probe_{}", random_number());
        send_script(&self.connection.client, &format!("LISTEN {channel}")).await?;
        pool.query(&format!("NOTIFY {channel}"), &[]).await?;
        Ok(matches!(tokio::time::timeout(PROBE_WAIT, self.notifications.recv()).await, Ok(Some(_))))
    }

    pub(super) fn is_notified(&self) -> bool {
        self.lock.is_some()
    }

    async fn query(&self, sql: &str, parameters: &Parameters<'_>) -> Result<Vec<Row>, JournalError> {
        send(&self.connection.client, &self.options.qualify(sql), parameters, TIMEOUT).await
    }

    /// Makes `owner` the run's owner, unless it has a living one. The outer error is the connection's.
    pub(super) async fn claim(
        &self,
        key: &RunKey,
        owner: Owner,
    ) -> Result<Result<(), JournalError>, JournalError> {
        let sql = "WITH claimed AS (
                       UPDATE {s}.runs r SET owner = $3, serial = 0, session_lock = $4, cancel_requested = false,
                           lease = make_interval(secs => $5), renewed = clock_timestamp()
                       WHERE scope = $1 AND id = $2 AND NOT {s}.is_owned(r, $4) RETURNING 1
                   )
                   SELECT EXISTS (SELECT FROM claimed) FROM {s}.runs WHERE scope = $1 AND id = $2";
        let parameters: &Parameters = &[
            (&escape(key.scope.as_str()), Type::TEXT),
            (&escape(key.id.as_str()), Type::TEXT),
            (&owner, Type::INT8),
            (&self.lock, Type::INT8),
            (&self.options.lease.as_secs_f64(), Type::FLOAT8),
        ];
        Ok(match self.query(sql, parameters).await?.first().map(|row| row.value(0)).transpose()? {
            Some(true) => Ok(()),
            Some(false) => Err(JournalError::Owned(key.id.clone())),
            None => Err(JournalError::Unknown(key.id.clone())),
        })
    }

    /// Commits one write of each of many owners, and gives those whose writes were taken. It can be repeated.
    pub(super) async fn append(&self, writes: &[(Owner, Write)]) -> Result<HashSet<Owner>, JournalError> {
        fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
            rows.iter().map(field).collect()
        }
        let new: Vec<_> =
            writes.iter().filter_map(|(owner, write)| Some((*owner, write.new_run.as_ref()?))).collect();
        let mut requests = Vec::new();
        for (owner, write) in writes {
            requests.extend(
                write.requests.iter().map(|(id, body)| (*owner, escape(id.as_str()), body.as_deref())),
            );
        }
        let parameters: &Parameters = &[
            (&self.lock, Type::INT8),
            (&self.options.lease.as_secs_f64(), Type::FLOAT8),
            (&column(&new, |(owner, _)| *owner), Type::INT8_ARRAY),
            (&column(&new, |(_, run)| escape(run.key.scope.as_str())), Type::TEXT_ARRAY),
            (&column(&new, |(_, run)| escape(run.key.id.as_str())), Type::TEXT_ARRAY),
            (&column(&new, |(_, run)| run.goal.as_deref().map(escape)), Type::TEXT_ARRAY),
            (&column(writes, |(owner, _)| *owner), Type::INT8_ARRAY),
            (&column(writes, |(_, write)| write.serial), Type::INT8_ARRAY),
            (&column(writes, |(_, write)| &write.lines[..]), Type::BYTEA_ARRAY),
            (&column(writes, |(_, write)| i64::from(crc32fast::hash(&write.lines))), Type::INT8_ARRAY),
            (&column(writes, |(_, write)| write.status.map(|status| status.to_string())), Type::TEXT_ARRAY),
            (&column(writes, |(_, write)| write.usage.as_deref()), Type::TEXT_ARRAY),
            (&column(writes, |(_, write)| write.releases), Type::BOOL_ARRAY),
            (&column(&requests, |(owner, ..)| *owner), Type::INT8_ARRAY),
            (&column(&requests, |(_, id, _)| id), Type::TEXT_ARRAY),
            (&column(&requests, |(.., body)| *body), Type::TEXT_ARRAY),
        ];
        let sql = "SELECT {s}.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16),
                          {s}.commit_durably()";
        // A second more for each megabyte.
        let bytes: usize = writes.iter().map(|(_, write)| write.lines.len()).sum();
        let timeout = TIMEOUT + Duration::from_micros(bytes as u64);
        let rows = send(&self.connection.client, &self.options.qualify(sql), parameters, timeout).await?;
        let taken = rows.first().map(|row| row.value::<Vec<Owner>>(0)).transpose()?;
        Ok(taken.into_iter().flatten().collect())
    }

    /// The requests to cancel, and the answers not yet recorded, that wait for these owners.
    pub(super) async fn notices(&self, owners: &[Owner]) -> Result<Vec<(Owner, Notice)>, JournalError> {
        let sql = "SELECT owner, NULL, NULL, 0 FROM {s}.runs WHERE cancel_requested AND owner = ANY ($1)
                   UNION ALL
                   SELECT owner, request, answer, a.number
                   FROM {s}.requests JOIN {s}.answers a USING (run, request) JOIN {s}.runs r ON r.number = run
                   WHERE answered AND owner = ANY ($1)
                   ORDER BY 4";
        let read = |row: &Row| {
            let notice = match row.value::<Option<&str>>(1)? {
                None => Notice::CancelRequested,
                // A damaged answer stops its own run alone.
                Some(_) => match row.json(2) {
                    Ok(answer) => Notice::Answered(row.text(1)?, answer),
                    Err(damage) => Notice::Lost(damage),
                },
            };
            Ok((row.value(0)?, notice))
        };
        self.query(sql, &[(&owners, Type::INT8_ARRAY)]).await?.iter().map(read).collect()
    }
}
