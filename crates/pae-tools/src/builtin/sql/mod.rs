//! Runs one query that a plan wrote, and turns its rows into JSON. `list` and the CRM share it.
//!
//! SQLite has no booleans, lists or objects. A column of booleans is declared [`BOOLEAN`], and the others travel
//! as blobs of JSON text, which SQLite's JSON functions read and which no string can be mistaken for.

mod guard;
pub(super) mod numeric;
mod slow;
mod sum;

use std::collections::HashSet;

use pae_core::{Context, ToolError};
use rusqlite::{
    Connection, ErrorCode, Statement,
    types::{Value as Cell, ValueRef},
};
use serde_json::{Map, Value};

pub(crate) use self::{
    guard::{ONLY_SELECT, confined, prepare},
    sum::make_sums_exact,
};
use super::{TIME_LIMIT, number};

/// The declared type of a column whose 0 and 1 come back as `false` and `true`.
pub(super) const BOOLEAN: &str = "BOOLEAN";
/// The most that the rows of one result may weigh.
const MAX_RESULT_BYTES: usize = 32 << 20;

pub(crate) type Row = Map<String, Value>;

pub(crate) struct Query<'a> {
    sql: &'a str,
    values: &'a Map<String, Value>,
    /// The bits of floats that came in with more than 15 digits. Any other such float is arithmetic noise.
    long_floats: HashSet<u64>,
}

impl<'a> Query<'a> {
    pub(crate) fn new(sql: &'a str, values: &'a Map<String, Value>) -> Self {
        let mut query = Self { sql, values, long_floats: HashSet::new() };
        values.values().for_each(|value| query.keep_digits_of(value));
        query
    }

    /// Lets the numbers in `value` come back with every digit.
    pub(super) fn keep_digits_of(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.keep_digits_of(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.keep_digits_of(field)),
            _ if value.is_f64() => {
                self.long_floats.extend(value.as_f64().filter(|&x| number::tidy(x) != x).map(f64::to_bits));
            }
            _ => {}
        }
    }

    pub(crate) fn run(&self, connection: &mut Connection, context: Context) -> Result<Vec<Row>, ToolError> {
        make_sums_exact(connection).map_err(ToolError::failed)?;
        let rows = confined(connection, context, TIME_LIMIT, |connection| self.rows(connection));
        rows.map_err(|error| explain(&error, connection))
    }

    fn rows(&self, connection: &Connection) -> Result<Vec<Row>, pae_core::BoxError> {
        let mut statement = prepare(connection, self.sql)?;
        if statement.column_count() == 0 || !statement.readonly() {
            return Err(ONLY_SELECT.into());
        }
        self.bind(&mut statement)?;
        let columns = self.columns(&statement);
        let (mut rows, mut weight) = (Vec::new(), 0);
        let mut cursor = statement.raw_query();
        while let Some(found) = cursor.next()? {
            let mut row = Row::with_capacity(columns.len());
            for (index, (name, reading)) in columns.iter().enumerate() {
                let cell = found.get_ref(index)?;
                // A cell takes more room in memory than as text, and memory is what the limit is for.
                weight += 24 + name.len() + cell.as_bytes().map_or(0, <[u8]>::len);
                if weight > MAX_RESULT_BYTES {
                    return Err("the result is too large; add a LIMIT, or select fewer columns".into());
                }
                row.insert(name.clone(), self.json(cell, *reading));
            }
            rows.push(row);
        }
        Ok(rows)
    }

    fn bind(&self, statement: &mut Statement<'_>) -> Result<(), pae_core::BoxError> {
        for index in 1..=statement.parameter_count() {
            let name = statement.parameter_name(index).ok_or("write `:name` in place of `?`")?;
            let value = self.values.get(&name[1..]).ok_or_else(|| format!("`{name}` is not in `values`"))?;
            statement.raw_bind_parameter(index, cell(value))?;
        }
        Ok(())
    }

    fn columns(&self, statement: &Statement<'_>) -> Vec<(String, Reading)> {
        let makes_json = self.sql.contains("->") || self.sql.to_ascii_lowercase().contains("json");
        let mut taken = HashSet::new();
        let columns = statement.columns().map(|column| {
            let reading = match column.decl_type() {
                Some(BOOLEAN) => Reading::Boolean,
                None if makes_json => Reading::MaybeJson,
                _ => Reading::Plain,
            };
            (unique_name(&numeric::without_casts(column.name()), &mut taken), reading)
        });
        columns.collect()
    }

    fn json(&self, cell: ValueRef<'_>, reading: Reading) -> Value {
        match (cell, reading) {
            (ValueRef::Null, _) => Value::Null,
            (ValueRef::Integer(bit @ (0 | 1)), Reading::Boolean) => (bit == 1).into(),
            (ValueRef::Integer(whole), _) => whole.into(),
            (ValueRef::Real(x), _) if self.long_floats.contains(&x.to_bits()) => x.into(),
            (ValueRef::Real(x), _) => number::tidy(x).into(),
            (ValueRef::Blob(bytes), _) | (ValueRef::Text(bytes @ [b'[' | b'{', ..]), Reading::MaybeJson) => {
                serde_json::from_slice(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into())
            }
            (ValueRef::Text(bytes), _) => String::from_utf8_lossy(bytes).into(),
        }
    }
}

#[derive(Clone, Copy)]
enum Reading {
    Plain,
    Boolean,
    /// Computed in a query that uses JSON functions, whose results SQLite gives as text.
    MaybeJson,
}

pub(crate) fn cell(value: &Value) -> Cell {
    match (value, value.as_i64(), value.as_f64()) {
        (Value::Null, ..) => Cell::Null,
        (Value::Bool(truth), ..) => Cell::Integer((*truth).into()),
        (Value::String(text), ..) => Cell::Text(text.clone()),
        (_, Some(whole), _) => Cell::Integer(whole),
        (_, _, Some(float)) if value.is_f64() => Cell::Real(float),
        _ => Cell::Blob(value.to_string().into_bytes()),
    }
}

/// Makes any text safe as the name of a table or a column.
pub(crate) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `name`, or else `name_2`, `name_3` and so on.
pub(crate) fn unique_name(name: &str, taken: &mut HashSet<String>) -> String {
    let mut unique = name.to_owned();
    let mut suffix = 1;
    while !taken.insert(unique.clone()) {
        suffix += 1;
        unique = format!("{name}_{suffix}");
    }
    unique
}

/// The first column that `sql` names and no table has.
pub(super) fn missing_column(connection: &mut Connection, sql: &str) -> rusqlite::Result<Option<String>> {
    guard::restrict(connection)?;
    let failure = guard::prepare(connection, sql).err();
    guard::release(connection)?;
    let message = failure.as_ref().map(message_of).unwrap_or_default();
    let name = message
        .strip_prefix("no such column: ")
        .or_else(|| message.strip_prefix("cannot join using column "));
    let name = name.and_then(|name| name.split(" - ").next()?.rsplit('.').next());
    Ok(name.map(|name| name.trim_matches('"').to_owned()))
}

/// SQLite's own words, without the query that rusqlite appends.
pub(crate) fn message_of(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        rusqlite::Error::MultipleStatement => ONLY_SELECT.into(),
        other if other.sqlite_error_code() == Some(ErrorCode::OutOfMemory) => guard::TOO_LARGE.into(),
        other => other.to_string(),
    }
}

fn explain(error: &pae_core::BoxError, connection: &Connection) -> ToolError {
    let message = error.downcast_ref().map_or_else(|| error.to_string(), message_of);
    if message.starts_with("no such column") || message.starts_with("no such table") {
        let tables = describe(connection).unwrap_or_default();
        return ToolError::failed(format!("{message}; the tables are: {tables:.2000}"));
    }
    ToolError::failed(message)
}

/// The tables as `name(column, …)`, leaving out those whose name starts with `_`.
pub(crate) fn describe(connection: &Connection) -> rusqlite::Result<String> {
    connection.query_row(
        "SELECT coalesce(group_concat(
             name || '(' || (SELECT group_concat(name, ', ') FROM pragma_table_info(t.name)) || ')', '; '), 'none')
         FROM sqlite_schema t WHERE type = 'table' AND name NOT GLOB '_*' AND name NOT GLOB 'sqlite_*'",
        [],
        |row| row.get(0),
    )
}
