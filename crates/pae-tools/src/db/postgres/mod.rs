//! A Postgres database: a few connections, and the transactions that keep a query from writing.

mod bind;
mod lexer;
mod statement;

use std::{
    collections::HashSet,
    path::Path,
    sync::{Mutex, PoisonError},
};

use pae_core::{Context, ToolError};
use pae_postgres::{Connection, Connector, explain};
use tokio::sync::Semaphore;
use tokio_postgres::{
    Client,
    error::{DbError, Severity, SqlState},
};

use self::lexer::Statement;
use super::{Change, Changed, Limits, NO_TRANSACTIONS, Values, rows::Rows, tables::Table};
use crate::builtin::sql::ONLY_SELECT;

const MAX_CONNECTIONS: usize = 8;
/// Ends a transaction, and with it whatever a statement left in the session.
const RESET: &str = "ROLLBACK; RESET ALL; RESET ROLE; DISCARD TEMP; SELECT pg_advisory_unlock_all()";
/// The native functions that are declared to have side effects, less those that have none. A read-only transaction
/// does not stop them from writing files, ending sessions or using another connection, as `dblink` does.
const SIDE_EFFECTS: &str = "
    SELECT DISTINCT lower(proname) FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
    WHERE provolatile = 'v' AND lanname IN ('c', 'internal') AND NOT 'internal'::regtype = ANY(proargtypes)
      AND proname !~ '^(random|gen_random_|uuid|clock_timestamp$|timeofday$|pg_sleep$|pg_is_in_recovery$|pg_.*_size$)'";

pub(super) struct Postgres {
    connector: Connector,
    idle: Mutex<Vec<Connection>>,
    slots: Semaphore,
    limits: Limits,
    side_effects: HashSet<String>,
}

impl Postgres {
    pub(super) async fn open(url: &str, base: &Path, limits: Limits) -> Result<Self, String> {
        let mut database = Self {
            connector: Connector::new(url, base)
                .map_err(|problem| format!("the database's URL: {problem}"))?,
            idle: Mutex::default(),
            slots: Semaphore::new(MAX_CONNECTIONS),
            limits,
            side_effects: HashSet::new(),
        };
        let found = database.catalog(SIDE_EFFECTS).await.map_err(|error| error.to_string())?;
        database.side_effects = found.iter().map(|row| row.get(0)).collect();
        Ok(database)
    }

    pub(super) async fn tables(&self) -> Result<Vec<Table>, ToolError> {
        let found = self.catalog(include_str!("tables.sql")).await?;
        let tables = found.iter().map(|row| Table {
            name: row.get("name"),
            comment: row.get("comment"),
            columns: row.get("columns"),
            keys: row.get("keys"),
        });
        Ok(tables.collect())
    }

    async fn catalog(&self, sql: &str) -> Result<Vec<tokio_postgres::Row>, ToolError> {
        let lease = self.begin("READ ONLY", Limits::default(), &Context::default()).await?;
        let found = lease.client().query(sql, &[]).await.map_err(|error| failure(&error, |message| message));
        lease.release(found).await
    }

    pub(super) async fn query(
        &self,
        sql: &str,
        values: &Values,
        context: &Context,
    ) -> Result<Rows, ToolError> {
        let statements = lexer::statements(sql);
        let statement = match &statements[..] {
            [only] if statement::is_select(only) => only,
            _ => return Err(ToolError::refused(ONLY_SELECT)),
        };
        self.check_functions(sql)?;
        let lease = self.begin("READ ONLY", self.limits, context).await?;
        let rows = statement::select(lease.client(), statement, values, self.limits).await;
        lease.release(rows).await
    }

    /// Looks at every word, quoted or not, since some functions run the SQL that a string holds.
    fn check_functions(&self, sql: &str) -> Result<(), ToolError> {
        let sql = sql.to_lowercase();
        if sql.contains("u&\"") {
            return Err(ToolError::refused("write names without Unicode escapes"));
        }
        match sql.split(|c| !lexer::continues_word(c)).find(|word| self.side_effects.contains(*word)) {
            Some(name) => Err(ToolError::refused(format!(
                "a query cannot name `{name}`, a function with side effects; if it is only text, pass it in `values`"
            ))),
            None => Ok(()),
        }
    }

    pub(super) async fn execute(&self, change: &Change, context: &Context) -> Result<Changed, ToolError> {
        let statements = lexer::statements(&change.sql);
        let controls = |statement: &Statement<'_>| {
            [
                "abort",
                "begin",
                "commit",
                "copy",
                "end",
                "prepare",
                "release",
                "rollback",
                "savepoint",
                "start",
            ]
            .contains(&&*statement.verb)
        };
        if let Some(statement) = statements.iter().find(|statement| controls(statement)) {
            return Err(ToolError::refused(format!(
                "{} is not allowed: {NO_TRANSACTIONS}",
                statement.verb.to_uppercase()
            )));
        }
        let lease = self.begin("READ WRITE", self.limits, context).await?;
        let changed = self.commit(lease.client(), &statements, change).await;
        lease.release(changed).await
    }

    async fn commit(
        &self,
        client: &Client,
        statements: &[Statement<'_>],
        change: &Change,
    ) -> Result<Changed, ToolError> {
        let (mut rows, mut count) = (Rows::default(), 0);
        for statement in statements {
            count += statement::execute(client, statement, &change.values, &mut rows, self.limits).await?;
        }
        let changed = change.check(count, rows).map_err(ToolError::refused)?;
        match client.batch_execute("COMMIT").await {
            Ok(()) => Ok(changed),
            // A deferred constraint or a conflict, so the transaction was rolled back.
            Err(error) if error.as_db_error().is_some_and(is_of_statement) => {
                Err(failure(&error, |message| message))
            }
            Err(error) => Err(ToolError::unknown(format!(
                "the database did not confirm the commit: {}",
                explain(&error)
            ))),
        }
    }

    /// A connection with an open transaction.
    async fn begin(&self, access: &str, limits: Limits, context: &Context) -> Result<Lease<'_>, ToolError> {
        // A write must not time out, and so be in doubt, for having waited its turn.
        let slot = context.untimed(self.slots.acquire()).await.map_err(ToolError::refused)?;
        let idle = std::iter::from_fn(|| self.idle().pop()).find(|connection| !connection.client.is_closed());
        let connection = match idle {
            Some(connection) => connection,
            None => self.connector.connect().await.map_err(|problem| {
                ToolError::nothing_happened(format!("cannot connect to the database: {problem}"))
            })?,
        };
        // Once a query has run, even this `SELECT`, the transaction can no longer be made writable.
        let begin = format!(
            "BEGIN {access}; SET LOCAL statement_timeout = {}; SET LOCAL standard_conforming_strings = on; SELECT 1",
            limits.time.as_millis()
        );
        connection.client.batch_execute(&begin).await.map_err(|error| failure(&error, |message| message))?;
        Ok(Lease { database: self, connection, _slot: slot })
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A connection in use. If a call is abandoned, the connection is closed, and the server rolls back.
struct Lease<'a> {
    database: &'a Postgres,
    connection: Connection,
    _slot: tokio::sync::SemaphorePermit<'a>,
}

impl Lease<'_> {
    fn client(&self) -> &Client {
        &self.connection.client
    }

    /// Rolls back what was not committed, keeps the connection if it is sound, and passes `outcome` on.
    async fn release<T>(self, outcome: T) -> T {
        if self.client().batch_execute(RESET).await.is_ok() {
            self.database.idle().push(self.connection);
        }
        outcome
    }
}

/// Whether the error ended a statement, and not the session.
fn is_of_statement(error: &DbError) -> bool {
    error.parsed_severity() == Some(Severity::Error)
}

/// Classifies an error from before a commit, so nothing has happened. `reword` may improve its message.
fn failure(error: &tokio_postgres::Error, reword: impl FnOnce(String) -> String) -> ToolError {
    let message = reword(explain(error));
    match error.as_db_error().filter(|error| is_of_statement(error)).map(DbError::code) {
        None | Some(&(SqlState::T_R_SERIALIZATION_FAILURE | SqlState::T_R_DEADLOCK_DETECTED)) => {
            ToolError::nothing_happened(message)
        }
        Some(_) => ToolError::refused(message),
    }
}
