//! Sending one statement, and what its failure means.
//!
//! Every statement is its own transaction, unnamed and sent in one piece. So it takes one round trip, passes through
//! any pooler, and a process that freezes leaves no row locked.

use std::{fmt::Display, pin::pin, time::Duration};

use futures::TryStreamExt;
use pae_core::JournalError;
use serde::de::DeserializeOwned;
use tokio_postgres::{
    Client, Row,
    error::SqlState,
    types::{FromSql, ToSql, Type},
};

use super::text::unescape;
use crate::journal::encoding::from_json;

/// How long the database may be silent before it counts as away.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
/// Postgres ends a deadlock, or a conflict under a stricter isolation level, by undoing one of the statements.
const CONFLICT_RETRIES: usize = 10;

pub(super) type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

/// `timeout` is for each row, so a long result may take longer.
pub(super) async fn send(
    client: &Client,
    sql: &str,
    parameters: &Parameters<'_>,
    timeout: Duration,
) -> Result<Vec<Row>, JournalError> {
    for _ in 0..CONFLICT_RETRIES {
        match send_once(client, sql, parameters, timeout).await {
            Err(Fault::Postgres(error)) if is_conflict(&error) => {}
            outcome => return Ok(outcome?),
        }
    }
    Ok(send_once(client, sql, parameters, timeout).await?)
}

async fn send_once(
    client: &Client,
    sql: &str,
    parameters: &Parameters<'_>,
    timeout: Duration,
) -> Result<Vec<Row>, Fault> {
    let sent = within(timeout, client.query_typed_raw(sql, parameters.to_vec())).await?;
    let (mut stream, mut rows) = (pin!(sent), Vec::new());
    while let Some(row) = within(timeout, stream.try_next()).await? {
        rows.push(row);
    }
    Ok(rows)
}

/// Sends several statements without parameters, as one transaction.
pub(super) async fn send_script(client: &Client, sql: &str) -> Result<(), JournalError> {
    Ok(within(TIMEOUT, client.batch_execute(sql)).await?)
}

enum Fault {
    Postgres(tokio_postgres::Error),
    Silent(Duration),
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Fault> {
    tokio::time::timeout(limit, work).await.map_err(|_| Fault::Silent(limit))?.map_err(Fault::Postgres)
}

fn is_conflict(error: &tokio_postgres::Error) -> bool {
    [Some(&SqlState::T_R_DEADLOCK_DETECTED), Some(&SqlState::T_R_SERIALIZATION_FAILURE)]
        .contains(&error.code())
}

impl From<Fault> for JournalError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Postgres(error) => unavailable(pae_postgres::explain(&error)),
            Fault::Silent(limit) => unavailable(format_args!("no answer in {} s", limit.as_secs())),
        }
    }
}

pub(super) fn unavailable(cause: impl Display) -> JournalError {
    JournalError::Unavailable(format!("the Postgres store cannot be used: {cause}"))
}

pub(super) fn damaged(cause: impl Display) -> JournalError {
    JournalError::Unreadable(format!("the Postgres store is damaged ({cause}); restore it from a backup"))
}

/// The columns of a row. One of another type than expected is damage, not a panic.
pub(super) trait Columns {
    fn value<'a, T: FromSql<'a>>(&'a self, column: usize) -> Result<T, JournalError>;

    fn text<T: From<String>>(&self, column: usize) -> Result<T, JournalError> {
        Ok(unescape(self.value(column)?).into())
    }

    /// SQL's null reads as JSON's.
    fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T, JournalError> {
        from_json(self.value::<Option<&str>>(column)?.unwrap_or("null").as_bytes()).map_err(damaged)
    }
}

impl Columns for Row {
    fn value<'a, T: FromSql<'a>>(&'a self, column: usize) -> Result<T, JournalError> {
        self.try_get(column).map_err(|error| damaged(pae_postgres::explain(&error)))
    }
}
