//! Runs one statement inside a transaction, and reads its rows.
//!
//! The server writes each row as JSON, so every type comes back as Postgres itself spells it. It also applies the
//! limits, so that a huge value is never sent.

use futures::TryStreamExt;
use pae_core::ToolError;
use serde_json::Value;
use tokio_postgres::{Client, Column, error::SqlState, types::Type};

use super::{bind::Bound, failure, lexer::Statement};
use crate::db::{
    Limits, Values,
    rows::{self, Rows},
};

/// Runs a `SELECT`. As a subquery it can be nothing else, and is not computed beyond the limit on rows.
pub(super) async fn select(
    client: &Client,
    statement: &Statement<'_>,
    values: &Values,
    limits: Limits,
) -> Result<Rows, ToolError> {
    let call = Call::new(client, statement, values)?;
    let prepared = call.prepare(&statement.text).await?;
    let source = format!("({}\n) AS q{}", statement.text, aliases(prepared.columns()));
    let mut rows = Rows::default();
    call.read(
        &as_json(prepared.columns(), &source, "0::int8", limits),
        prepared.columns(),
        &mut rows,
        limits,
    )
    .await?;
    Ok(rows)
}

/// Runs any statement, adds what it returns to `rows`, and gives the number of rows that it changed.
pub(super) async fn execute(
    client: &Client,
    statement: &Statement<'_>,
    values: &Values,
    rows: &mut Rows,
    limits: Limits,
) -> Result<u64, ToolError> {
    let call = Call::new(client, statement, values)?;
    let prepared = call.prepare(&statement.text).await?;
    let columns = prepared.columns();
    if columns.is_empty() {
        return client.execute_raw(&prepared, &call.values).await.map_err(|error| call.failure(&error));
    }
    let select = as_json(columns, "pae_result", "count(*) OVER ()", limits);
    // A `WITH` clause that changes data must stay at the top level.
    let (clause, main) = statement.split_with();
    let start = clause.map_or_else(|| "WITH".into(), |clause| format!("{clause},"));
    let sql = format!("{start} pae_result{} AS ({main}\n) {select}", aliases(columns));
    let count = call.read(&sql, columns, rows, limits).await?;
    Ok(if is_select(statement) && statement.verb != "with" { 0 } else { count })
}

pub(super) fn is_select(statement: &Statement<'_>) -> bool {
    matches!(&*statement.verb, "select" | "with" | "values" | "table")
}

struct Call<'a> {
    client: &'a Client,
    names: &'a [&'a str],
    values: Vec<Bound<'a>>,
}

impl<'a> Call<'a> {
    fn new(client: &'a Client, statement: &'a Statement<'_>, values: &'a Values) -> Result<Self, ToolError> {
        let bind = |name: &&str| crate::db::value_of(values, name).map(Bound).map_err(ToolError::refused);
        Ok(Self {
            client,
            names: &statement.names,
            values: statement.names.iter().map(bind).collect::<Result<_, _>>()?,
        })
    }

    async fn prepare(&self, sql: &str) -> Result<tokio_postgres::Statement, ToolError> {
        let types: Vec<Type> = self.values.iter().map(Bound::declared_type).collect();
        let prepared = self.client.prepare_typed(sql, &types).await.map_err(|error| self.failure(&error))?;
        if prepared.params().len() > types.len() {
            return Err(ToolError::refused("write `:name` in place of `$1`"));
        }
        Ok(prepared)
    }

    /// Runs a query that [`as_json`] wrote, and gives its `total`.
    async fn read(
        &self,
        sql: &str,
        columns: &[Column],
        rows: &mut Rows,
        limits: Limits,
    ) -> Result<u64, ToolError> {
        let (prepared, keys) = (self.prepare(sql).await?, rows::keys(columns.iter().map(Column::name)));
        let stream =
            self.client.query_raw(&prepared, &self.values).await.map_err(|error| self.failure(&error))?;
        let (mut stream, mut total) = (std::pin::pin!(stream), 0);
        while let Some(row) = stream.try_next().await.map_err(|error| self.failure(&error))? {
            total = row.get::<_, i64>("total").unsigned_abs();
            let Some(json) = row.get::<_, Option<&str>>("json") else {
                rows.truncated = true;
                continue;
            };
            let Ok(Value::Object(cells)) = rows::exact_json(json) else {
                return Err(ToolError::refused("a value is nested too deeply; cast it to text"));
            };
            rows.push(&keys, cells.into_values().collect(), json.len(), limits);
        }
        Ok(total)
    }

    /// The server knows the placeholders by their numbers.
    fn failure(&self, error: &tokio_postgres::Error) -> ToolError {
        failure(error, |mut message| {
            if matches!(
                error.code(),
                Some(&(SqlState::INDETERMINATE_DATATYPE | SqlState::AMBIGUOUS_PARAMETER))
            ) {
                message += "; cast it where it first appears, as in `:name::text`";
            }
            let numbered = self.names.iter().enumerate().rev();
            numbered.fold(message, |message, (index, name)| {
                message.replace(&format!("${}", index + 1), &format!(":{name}"))
            })
        })
    }
}

/// `(c0, c1)`: names that are distinct and need no quoting.
fn aliases(columns: &[Column]) -> String {
    let names: Vec<String> = (0..columns.len()).map(|index| format!("c{index}")).collect();
    if names.is_empty() { String::new() } else { format!("({})", names.join(", ")) }
}

/// A query for the rows of `source` as `json`, which is null past the limit on bytes, each with `total`.
fn as_json(columns: &[Column], source: &str, total: &str, limits: Limits) -> String {
    let cells = columns.iter().enumerate().map(|(index, column)| match *column.type_() {
        // A JSON number would become a float, and lose digits.
        Type::NUMERIC => format!("c{index}::text"),
        Type::NUMERIC_ARRAY => format!("c{index}::text[]"),
        _ => format!("c{index}"),
    });
    format!(
        "SELECT CASE WHEN sum(octet_length(json)) OVER (ROWS UNBOUNDED PRECEDING) <= {} THEN json END AS json, total \
         FROM (SELECT to_json(ROW({}))::text AS json, {total} AS total FROM {source} LIMIT {}) AS r",
        limits.bytes,
        cells.collect::<Vec<_>>().join(", "),
        limits.rows + 1,
    )
}
