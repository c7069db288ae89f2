//! The three tools of a database: their parameters, their results and their descriptions.

use std::sync::Arc;

use pae_core::{Context, Tool, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Database, DbConfig, Limits, Values,
    rows::Rows,
    tables::{self, Table},
};
use crate::{builtin::sql::Row, server::Server};

#[derive(Deserialize, JsonSchema)]
struct Query {
    /// One SELECT, with `:name` for each value.
    sql: String,
    /// The value of each `:name`. References to results go here, never in `sql`.
    #[serde(default)]
    values: Values,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    rows: Vec<Row>,
    /// Whether more rows matched than were returned.
    truncated: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Words of table or column names. All tables by default.
    #[serde(default)]
    search: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Change {
    /// Statements separated by `;`, with `:name` for each value.
    pub(super) sql: String,
    /// The value of each `:name`. References to results go here, never in `sql`.
    #[serde(default)]
    pub(super) values: Values,
    /// Rolls back and fails unless exactly this many rows are changed.
    expect_rows: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Changed {
    rows_affected: u64,
    /// What RETURNING gave.
    rows: Vec<Row>,
    truncated: bool,
}

impl Change {
    /// The result, if changing `count` rows may be committed.
    pub(super) fn check(&self, count: u64, rows: Rows) -> Result<Changed, String> {
        match self.expect_rows {
            Some(expected) if expected != count => {
                Err(format!("rolled back: `expect_rows` is {expected}, but the statements affected {count}"))
            }
            _ => Ok(Changed { rows_affected: count, rows: rows.kept, truncated: rows.truncated }),
        }
    }
}

pub(super) fn build(
    name: &str,
    config: &DbConfig,
    limits: Limits,
    database: Database,
    tables: &[Table],
) -> Vec<Tool> {
    let (dialect, advice) = match database {
        Database::Postgres(_) => {
            ("PostgreSQL", "Match a list with `= ANY(:ids)`. Decimals come back as text.")
        }
        Database::Sqlite(_) => ("SQLite", "Match a list with `IN (SELECT value FROM json_each(:ids))`."),
    };
    let about = config.description.as_ref().map(|about| format!(" {}", about.trim())).unwrap_or_default();
    let subject = format!("the {dialect} database `{name}`");
    let [query, list, execute] = ["query", "tables", "execute"].map(|verb| config.prefix(name) + verb);
    let database = Arc::new(database);

    let describe_query = format!(
        "Reads {subject} with SQL.{about}\nAt most {} rows come back, so filter and aggregate in SQL. {advice} Tables:{}",
        limits.rows,
        tables::describe(tables, &list),
    );
    let describe_execute =
        format!("Changes {subject} with SQL, in one transaction.\nIts tables are those of `{query}`.");
    let mut tools = vec![
        query_tool(query, describe_query, database.clone(), limits),
        tables_tool(
            list,
            format!("Gives the tables of {subject}, with their columns and keys."),
            database.clone(),
        ),
    ];
    if config.write {
        let run = move |change: Change, context: Context| {
            let database = database.clone();
            async move { database.execute(change, context).await }
        };
        tools.push(Tool::write(execute, describe_execute, run));
    }
    let configure = |tool: Tool| {
        tool.configure(|spec| {
            // Only the tools that take SQL give rows. The schema is the owner's own text.
            if spec.input_schema["properties"].get("sql").is_some() {
                spec.code_params = vec!["sql".into()];
                spec.untrusted = !config.trust;
                // The database's own limit comes first, since it shows that nothing happened.
                spec.timeout = spec.timeout.max(limits.time * 2);
            }
        })
    };
    tools.into_iter().map(configure).collect()
}

fn query_tool(name: String, description: String, database: Arc<Database>, limits: Limits) -> Tool {
    let warning = format!("{name}: a result was cut at {} rows or {} bytes", limits.rows, limits.bytes);
    Tool::read(name, description, move |Query { sql, values }, context: Context| {
        let (database, warning) = (database.clone(), warning.clone());
        async move {
            let rows = database.query(sql, values, context.clone()).await?;
            if rows.truncated {
                context.warn(warning);
            }
            Ok::<_, ToolError>(Found { rows: rows.kept, truncated: rows.truncated })
        }
    })
}

fn tables_tool(name: String, description: String, database: Arc<Database>) -> Tool {
    Tool::read(name, description, move |Search { search }| {
        let database = database.clone();
        async move { Ok::<_, ToolError>(tables::search(database.tables().await?, &search)) }
    })
}
