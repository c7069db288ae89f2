//! A SQLite file. Each call opens its own connection, and a query's is read-only.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use pae_core::{BoxError, Context, ToolError};
use rusqlite::{
    Batch, Connection, ErrorCode, OpenFlags, Statement,
    config::DbConfig,
    fallible_iterator::FallibleIterator,
    hooks::{AuthAction, AuthContext, Authorization},
    types::{Value as Cell, ValueRef},
};
use serde_json::{Number, Value};

use super::{
    Change, Changed, Limits, NO_TRANSACTIONS, Values,
    rows::{self, Rows},
    tables::Table,
};
use crate::builtin::sql::{self, ONLY_SELECT};

/// How long a call waits for another program's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const INSTRUCTIONS_PER_CHECK: i32 = 1000;
const COLUMNS: &str = r#"
    SELECT iif(name GLOB '*[^A-Za-z0-9_]*', format('"%w"', name), name) || rtrim(' ' || lower(type))
           || iif("notnull", ' not null', '') || iif(dflt_value IS NULL, '', ' default')
    FROM pragma_table_xinfo(?1) WHERE hidden <> 1"#;
const KEYS: &str = r#"
    SELECT 'PRIMARY KEY (' || group_concat(name, ', ' ORDER BY pk) || ')'
    FROM pragma_table_info(?1) WHERE pk HAVING count(*)
    UNION ALL
    SELECT 'FOREIGN KEY (' || group_concat("from", ', ' ORDER BY seq) || ') REFERENCES ' || "table"
           || coalesce('(' || group_concat("to", ', ' ORDER BY seq) || ')', '')
    FROM pragma_foreign_key_list(?1) GROUP BY id"#;

#[derive(Clone)]
pub(super) struct Sqlite {
    pub(super) path: PathBuf,
    pub(super) limits: Limits,
}

impl Sqlite {
    fn open(&self, access: OpenFlags) -> rusqlite::Result<Connection> {
        let connection = Connection::open_with_flags(&self.path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        Ok(connection)
    }

    pub(super) fn tables(&self) -> Result<Vec<Table>, ToolError> {
        let read = || {
            let connection = self.open(OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            let texts = |sql: &str, argument: &str| -> rusqlite::Result<Vec<String>> {
                connection.prepare_cached(sql)?.query_map([argument], |row| row.get(0))?.collect()
            };
            let listing =
                "SELECT name FROM pragma_table_list WHERE type <> 'shadow' AND name NOT GLOB ?1 ORDER BY 1";
            // A view over a dropped table, or a table of a missing extension, must not hide the others.
            let tables = texts(listing, "sqlite_*")?.into_iter().filter_map(|name| {
                Some(Table {
                    columns: texts(COLUMNS, &name).ok()?,
                    keys: texts(KEYS, &name).ok()?,
                    name,
                    comment: None,
                })
            });
            Ok(tables.collect())
        };
        read().map_err(failure)
    }

    pub(super) fn query(&self, sql: &str, values: &Values, context: Context) -> Result<Rows, ToolError> {
        let mut connection =
            self.open(OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(|error| failure(error.into()))?;
        let rows = sql::confined(&mut connection, context, self.limits.time, |connection| {
            let mut statement = sql::prepare(connection, sql)?;
            if statement.column_count() == 0 || !statement.readonly() {
                return Err(ONLY_SELECT.into());
            }
            let mut rows = Rows::default();
            self.run(&mut statement, values, &mut rows)?;
            Ok(rows)
        });
        rows.map_err(failure)
    }

    pub(super) fn execute(&self, change: &Change, context: Context) -> Result<Changed, ToolError> {
        self.commit(change, context).map_err(failure)
    }

    fn commit(&self, change: &Change, context: Context) -> Result<Changed, BoxError> {
        let mut connection = self.open(OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, true)?;
        // Otherwise a misspelt "column" is silently a string.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        connection.execute_batch("BEGIN IMMEDIATE")?;
        let deadline = Instant::now() + self.limits.time;
        connection.progress_handler(
            INSTRUCTIONS_PER_CHECK,
            Some(move || context.is_cancelled() || Instant::now() > deadline),
        )?;
        connection.authorizer(Some(|asked: AuthContext<'_>| match asked.action {
            AuthAction::Transaction { .. } | AuthAction::Savepoint { .. } | AuthAction::Attach { .. } => {
                Authorization::Deny
            }
            AuthAction::Pragma { pragma_value: Some(_), .. } => Authorization::Deny,
            _ => Authorization::Allow,
        }))?;

        // On any error, closing the connection rolls back.
        let (mut rows, mut count) = (Rows::default(), 0);
        let mut statements = Batch::new(&connection, &change.sql);
        while let Some(mut statement) = statements.next()? {
            let before = connection.total_changes();
            self.run(&mut statement, &change.values, &mut rows)?;
            // After a statement that changes no rows, `changes` still tells of an earlier one.
            count += connection.changes().min(connection.total_changes() - before);
        }
        let changed = change.check(count, rows)?;
        connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
        connection.execute_batch("COMMIT")?;
        Ok(changed)
    }

    /// A statement with `RETURNING` makes all its changes before its first row, so stopping early loses none.
    fn run(&self, statement: &mut Statement<'_>, values: &Values, rows: &mut Rows) -> Result<(), BoxError> {
        for index in 1..=statement.parameter_count() {
            let name = statement.parameter_name(index).filter(|name| !name.starts_with('?'));
            let value = super::value_of(values, &name.ok_or("write `:name` in place of `?`")?[1..])?;
            statement.raw_bind_parameter(index, cell(value))?;
        }
        let types: Vec<String> =
            statement.columns().map(|column| column.decl_type().unwrap_or_default().to_lowercase()).collect();
        let keys = rows::keys(statement.column_names());
        let mut cursor = statement.raw_query();
        while let Some(found) = cursor.next()? {
            let cells =
                types.iter().enumerate().map(|(index, declared)| Ok(json(found.get_ref(index)?, declared)));
            let cells = cells.collect::<rusqlite::Result<Vec<_>>>()?;
            let bytes = serde_json::to_vec(&cells)?.len();
            rows.push(&keys, cells, bytes, self.limits);
            if rows.truncated {
                break;
            }
        }
        Ok(())
    }
}

/// Lists and objects are stored as JSON text, as other programs expect of the file.
fn cell(value: &Value) -> Cell {
    match sql::cell(value) {
        Cell::Blob(_) => Cell::Text(value.to_string()),
        plain => plain,
    }
}

/// A cell of a column whose declared type is `declared`.
fn json(cell: ValueRef<'_>, declared: &str) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(bit @ (0 | 1)) if declared.starts_with("bool") => (bit == 1).into(),
        ValueRef::Integer(whole) => whole.into(),
        ValueRef::Real(x) => Number::from_f64(x).map_or_else(|| x.to_string().into(), Value::Number),
        ValueRef::Text(bytes) => {
            let text = String::from_utf8_lossy(bytes);
            let parsed = declared.starts_with("json").then(|| rows::exact_json(&text).ok());
            parsed.flatten().unwrap_or_else(|| text.into())
        }
        // As Postgres spells bytes.
        ValueRef::Blob(bytes) => {
            let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
            "\\x"
                .chars()
                .chain(digits.filter_map(|digit| char::from_digit(digit.into(), 16)))
                .collect::<String>()
                .into()
        }
    }
}

/// Nothing is committed after any error of SQLite's but a failing disk's.
fn failure(error: BoxError) -> ToolError {
    let Some(error) = error.downcast_ref::<rusqlite::Error>() else { return ToolError::refused(error) };
    let message = sql::message_of(error);
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => ToolError::nothing_happened(message),
        Some(ErrorCode::SystemIoFailure) => ToolError::unknown(message),
        Some(ErrorCode::OperationInterrupted) => {
            ToolError::refused("stopped at the time limit, and rolled back")
        }
        _ if message == "not authorized" => {
            ToolError::refused(format!("BEGIN, COMMIT, ATTACH and PRAGMA are not allowed: {NO_TRANSACTIONS}"))
        }
        _ => ToolError::refused(message),
    }
}
