//! Keeps a query from a plan to reading, and within limits of time and memory.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use pae_core::{BoxError, Context, ToolError};
use rusqlite::{
    Connection, Statement,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
};

use crate::builtin::Deadline;

pub(crate) const ONLY_SELECT: &str = "only one SELECT is allowed, with no PRAGMA, ATTACH or change of data";
pub(super) const TOO_LARGE: &str = "stopped at 256 MiB of memory";
const MAX_GROWTH_BYTES: i64 = 256 << 20;
const MAX_VALUE_BYTES: i32 = 8 << 20;
const MAX_SQL_BYTES: i32 = 64 << 10;
/// Few, since each instruction may allocate a whole value.
const INSTRUCTIONS_PER_CHECK: i32 = 100;

/// Runs `work` on a connection that can only read, and that stops it at a limit or when `context` is cancelled.
pub(crate) fn confined<T>(
    connection: &mut Connection,
    context: Context,
    time: Duration,
    work: impl FnOnce(&Connection) -> Result<T, BoxError>,
) -> Result<T, BoxError> {
    restrict(connection)?;
    let stopped = Arc::new(OnceLock::new());
    let (deadline, ceiling, reason) =
        (Deadline::after(time, context), memory_used() + MAX_GROWTH_BYTES, stopped.clone());
    let must_stop = move || {
        let too_large = || (memory_used() > ceiling).then(|| ToolError::failed(TOO_LARGE));
        deadline.check().err().or_else(too_large).map(|why| reason.set(why)).is_some()
    };
    let must_stop: Arc<dyn Fn() -> bool + Send + Sync> = Arc::new(must_stop);
    super::slow::guard(connection, &Arc::downgrade(&must_stop))?;
    connection.progress_handler(INSTRUCTIONS_PER_CHECK, Some(move || must_stop()))?;
    let outcome = work(connection);
    release(connection)?;
    outcome.map_err(|error| match stopped.get() {
        Some(why) => why.clone().into(),
        None if error.to_string().starts_with("not authorized") => ONLY_SELECT.into(),
        None => error,
    })
}

/// Compiles `sql` within the limit on memory.
///
/// The compiler copies subqueries and aliases into each place that uses them, so a short query can grow
/// exponentially, and it calls no handler meanwhile. Only a failed allocation stops it. SQLite's limit is for the whole
/// process, so it is in force for this moment alone, and others meet it only in the instant when a query does.
#[expect(unsafe_code, reason = "rusqlite has no wrapper for these functions")]
pub(crate) fn prepare<'c>(connection: &'c Connection, sql: &str) -> rusqlite::Result<Statement<'c>> {
    use rusqlite::ffi::{sqlite3_hard_heap_limit64 as hard_limit, sqlite3_soft_heap_limit64 as soft_limit};

    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    // SAFETY: the functions take and give integers, under SQLite's own mutex. A negative limit only reads.
    let (soft, hard) = unsafe { (soft_limit(-1), hard_limit(memory_used() + MAX_GROWTH_BYTES)) };
    let statement = connection.prepare(sql);
    // SAFETY: as above. Setting the hard limit moves the soft one, so that is restored last.
    unsafe { (hard_limit(hard), soft_limit(soft)) };
    statement.and_then(|statement| shorten_values(connection, &statement).map(|()| statement))
}

/// SQLite calls the progress handler only between rows, and a row may compute thousands of values. So the larger the
/// compiled query, the smaller each value must be, and one row stays within about 1 GiB.
fn shorten_values(connection: &Connection, statement: &Statement<'_>) -> rusqlite::Result<()> {
    const BYTES_PER_VALUE_COMPUTED: i32 = 100;
    let values = statement.get_status(rusqlite::StatementStatus::MemUsed) / BYTES_PER_VALUE_COMPUTED;
    let longest = ((1 << 30) / values.max(1)).clamp(10_000, MAX_VALUE_BYTES);
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, longest).map(drop)
}

pub(super) fn restrict(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    // Otherwise a misspelt "column" is silently a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    connection.set_limit(Limit::SQLITE_LIMIT_SQL_LENGTH, MAX_SQL_BYTES)?;
    connection.set_limit(Limit::SQLITE_LIMIT_EXPR_DEPTH, 200)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 1000)?;
    connection.set_limit(Limit::SQLITE_LIMIT_VDBE_OP, 100_000)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.authorizer(Some(|asked: AuthContext<'_>| match asked.action {
        AuthAction::Function {
            function_name: "load_extension" | "fts3_tokenizer" | "zeroblob" | "randomblob",
        } => Authorization::Deny,
        // A full-text table asks this as it opens.
        AuthAction::Pragma { pragma_name: "data_version", pragma_value: None } => Authorization::Allow,
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Recursive
        | AuthAction::Function { .. } => Authorization::Allow,
        _ => Authorization::Deny,
    }))
}

pub(super) fn release(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.progress_handler(0, None::<fn() -> bool>)?;
    connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)
}

/// What SQLite holds in this process. Its own heap limit is no use for a running query, which can stay near it long
/// enough to fail the journal's writes.
#[expect(unsafe_code, reason = "rusqlite has no wrapper for this function")]
fn memory_used() -> i64 {
    // SAFETY: the function takes no arguments, and reads a counter under SQLite's own mutex.
    unsafe { rusqlite::ffi::sqlite3_memory_used() }
}
