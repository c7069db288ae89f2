//! `list`: loads lists into a private in-memory SQLite and runs one query over them.

use std::collections::{BTreeMap, HashSet};

use pae_core::{Context, Tool, ToolError};
use rusqlite::{Connection, params_from_iter, types::Value as Cell};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Deadline,
    sql::{self, Query, numeric, quote},
};
use crate::blocking;

/// The column of the items that are not objects.
const VALUE: &str = "value";
const MAX_COLUMNS: usize = 500;
const MAX_CELLS: usize = 20_000_000;

#[derive(Deserialize, JsonSchema)]
struct Select {
    /// A SQLite query, such as `SELECT name FROM items WHERE total > :least ORDER BY total DESC`.
    sql: String,
    /// The table `items`. Fields are columns; a plain item is in the column `value`.
    #[serde(default)]
    items: Option<Vec<Value>>,
    /// More tables, by name.
    #[serde(default)]
    lists: BTreeMap<String, Vec<Value>>,
    /// The value of each `:name` in the query.
    #[serde(default)]
    values: Map<String, Value>,
}

pub(super) fn tool() -> Tool {
    let description =
        "Filters, sorts, groups, joins and sums lists with SQL. The result is the list of rows.";
    Tool::read("list", description, |select: Select, context| blocking(move || run(&select, context)))
        .configure(|spec| {
            spec.output_schema = Some(json!({"type": "array"}));
            spec.code_params = vec!["sql".into()];
        })
}

fn run(select: &Select, context: Context) -> Result<Vec<Value>, ToolError> {
    let mut connection = Connection::open_in_memory().map_err(ToolError::failed)?;
    numeric::add_collation(&connection).map_err(ToolError::failed)?;
    let mut data = select.items.iter().chain(select.lists.values()).flatten().chain(select.values.values());
    let sql = if data.any(numeric::holds_numeric_text) {
        numeric::cast_compared_numbers(&select.sql, &select.values)
    } else {
        select.sql.as_str().into()
    };
    let mut query = Query::new(&sql, &select.values);
    let named = select.lists.iter().map(|(name, items)| (name.as_str(), items));
    let (mut empty, loading) = (Vec::new(), Deadline::start(context.clone()));
    for (name, items) in select.items.iter().map(|items| ("items", items)).chain(named) {
        load(&connection, name, items, &loading)
            .map_err(|e| ToolError::failed(format!("list `{name}`: {e}")))?;
        items.iter().for_each(|item| query.keep_digits_of(item));
        if items.iter().all(Value::is_null) {
            empty.push(name);
        }
    }
    if !empty.is_empty() {
        supply_columns(&mut connection, &empty, &select.sql, &loading).map_err(ToolError::failed)?;
    }
    let rows = query.run(&mut connection, context)?;
    let plain = |mut row: sql::Row| {
        if row.len() == 1 && row.contains_key(VALUE) { row[VALUE].take() } else { row.into() }
    };
    Ok(rows.into_iter().map(plain).collect())
}

fn load(
    connection: &Connection,
    name: &str,
    items: &[Value],
    deadline: &Deadline,
) -> Result<(), pae_core::BoxError> {
    deadline.check()?;
    let columns = columns_of(items);
    if columns.len() > MAX_COLUMNS || columns.len() * items.len() > MAX_CELLS {
        return Err(format!("it has more than {MAX_COLUMNS} different fields or {MAX_CELLS} cells").into());
    }
    let types: Vec<_> = columns.iter().map(|column| declared_type(items, column)).collect();
    let definitions: Vec<_> =
        std::iter::zip(&columns, &types).map(|(column, kind)| format!("{} {kind}", quote(column))).collect();
    let transaction = connection.unchecked_transaction()?;
    connection.execute(&format!("CREATE TABLE {} ({})", quote(name), definitions.join(", ")), [])?;
    let slots = vec!["?"; columns.len()].join(", ");
    let mut insert = connection.prepare(&format!("INSERT INTO {} VALUES ({slots})", quote(name)))?;
    for item in items {
        deadline.check()?;
        let cells = std::iter::zip(&columns, &types).map(|(column, &kind)| match field(item, column) {
            // Among other values, 0 and 1 could not be told from numbers on the way back.
            truth @ Value::Bool(_) if kind != sql::BOOLEAN => Cell::Blob(truth.to_string().into_bytes()),
            value => sql::cell(value),
        });
        insert.execute(params_from_iter(cells))?;
    }
    Ok(transaction.commit()?)
}

/// A type under which SQLite stores every value of the column as it is. `BLOB` always does, but a numeric type lets the
/// column be compared with numeric text.
fn declared_type(items: &[Value], column: &str) -> &'static str {
    let values = || items.iter().map(|item| field(item, column)).filter(|value| !value.is_null());
    if values().all(Value::is_boolean) {
        sql::BOOLEAN
    } else if values().all(Value::is_f64) {
        "REAL"
    } else if values().all(|value| value.is_i64() || value.as_f64().is_some_and(|x| x.fract() != 0.0)) {
        "NUMERIC"
    } else if values().all(|value| value == "" || numeric::is_numeric_text(value)) {
        numeric::NUMERIC_TEXT
    } else {
        "BLOB"
    }
}

/// Every field of any item, in the order first seen.
fn columns_of(items: &[Value]) -> Vec<&str> {
    let (mut columns, mut seen) = (Vec::new(), HashSet::new());
    for item in items.iter().filter(|item| !item.is_null()) {
        let fields = item.as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str));
        columns.extend(fields.chain((!item.is_object()).then_some(VALUE)).filter(|name| seen.insert(*name)));
    }
    if columns.is_empty() { vec![VALUE] } else { columns }
}

fn field<'a>(item: &'a Value, column: &str) -> &'a Value {
    if !item.is_object() && column == VALUE { item } else { &item[column] }
}

/// An empty list cannot show its fields, so it is given those that the query misses. Otherwise a plan that works
/// for one item would fail for none.
fn supply_columns(
    connection: &mut Connection,
    empty: &[&str],
    query: &str,
    deadline: &Deadline,
) -> Result<(), pae_core::BoxError> {
    while let Some(column) = sql::missing_column(connection, query)? {
        deadline.check()?;
        let add = |table: &&str| {
            connection
                .execute(&format!("ALTER TABLE {} ADD COLUMN {}", quote(table), quote(&column)), [])
                .is_ok()
        };
        if !empty.iter().any(add) {
            break;
        }
    }
    Ok(())
}
