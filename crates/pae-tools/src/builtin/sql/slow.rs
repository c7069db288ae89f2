//! Guards the functions of SQLite whose time grows with the product of their arguments' lengths.
//!
//! Nothing can stop a call once it has begun, and one `instr` on two long texts takes minutes. Each is replaced by a
//! function that looks at the lengths and the clock, and then has SQLite's own do the work on another connection.

use std::sync::Weak;

use rusqlite::{
    Connection, Error, Result,
    functions::{Context, FunctionFlags},
    params_from_iter,
    types::Value as Cell,
};

/// About a second's work.
const MAX_PRODUCT: usize = 1 << 28;
/// How SQLite marks text as JSON for the function around it.
const JSON_SUBTYPE: u32 = b'J' as u32;

/// Each with its number of arguments. The first two are the ones that multiply.
const FUNCTIONS: [(&str, usize); 11] = [
    ("instr", 2),
    ("replace", 3),
    ("trim", 2),
    ("ltrim", 2),
    ("rtrim", 2),
    ("unhex", 2),
    ("like", 2),
    ("like", 3),
    ("glob", 2),
    ("json_patch", 2),
    ("jsonb_patch", 2),
];

thread_local! {
    static PLAIN: Result<Connection> = Connection::open_in_memory();
}

/// `must_stop` is asked before each call, for as long as it lives.
pub(super) fn guard(connection: &Connection, must_stop: &Weak<dyn Fn() -> bool + Send + Sync>) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8
        | FunctionFlags::SQLITE_DETERMINISTIC
        | FunctionFlags::SQLITE_INNOCUOUS
        | FunctionFlags::SQLITE_RESULT_SUBTYPE;
    FUNCTIONS.into_iter().try_for_each(|(name, count)| {
        let (must_stop, sql) = (must_stop.clone(), format!("SELECT {name}({})", vec!["?"; count].join(", ")));
        connection.create_scalar_function(name, count as i32, flags, move |call| {
            let length = |index| call.get_raw(index).as_bytes().map_or(1, <[u8]>::len);
            if length(0).saturating_mul(length(1)) > MAX_PRODUCT {
                return Err(refusal(format!(
                    "the texts given to `{name}` are too long; shorten one of them"
                )));
            } else if must_stop.upgrade().is_some_and(|must_stop| must_stop()) {
                return Err(refusal("interrupted"));
            }
            Ok((call_plain(&sql, call)?, (name == "json_patch").then_some(JSON_SUBTYPE)))
        })
    })
}

fn call_plain(sql: &str, call: &Context<'_>) -> Result<Cell> {
    PLAIN.with(|plain| {
        let mut select = plain.as_ref().map_err(refusal)?.prepare_cached(sql)?;
        let arguments = (0..call.len()).map(|index| call.get_raw(index));
        select.query_row(params_from_iter(arguments), |row| row.get(0))
    })
}

fn refusal(why: impl ToString) -> Error {
    Error::UserFunctionError(why.to_string().into())
}
