//! `crm_query`: SQL over the imported tables, for what the other tools do not answer.

use std::sync::Arc;

use pae_core::{Context, Tool, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::cache::Imported;
use crate::{
    blocking,
    builtin::sql::{Query, Row},
    crm::Part,
};

#[derive(Deserialize, JsonSchema)]
struct Select {
    /// One SQLite SELECT. Dates are 'YYYY-MM-DD'.
    sql: String,
    /// The value of each `:name` in the query.
    #[serde(default)]
    values: Map<String, Value>,
}

#[derive(Serialize, JsonSchema)]
struct Rows {
    row_count: usize,
    rows: Vec<Row>,
}

pub(super) fn tool(imported: Arc<Imported>) -> Tool {
    let description =
        format!("Read-only SQL, for what no other CRM tool answers. Tables: {}", imported.tables);
    let notes = imported.notes.clone();
    let has_tickets = imported.parts.contains(&Part::Tickets);
    Tool::read("crm_query", description, move |select: Select, context: Context| {
        let imported = imported.clone();
        imported.warn(&context);
        let sql = select.sql.to_lowercase();
        if imported.parts.contains(&Part::Currencies) && sql.contains("total") && !sql.contains("currency") {
            context.warn("the orders are in several currencies, and a query used `total` without `currency`");
        }
        blocking(move || {
            let query = Query::new(&select.sql, &select.values);
            let rows = imported.queries.with(|connection| query.run(connection, context))?;
            Ok::<_, ToolError>(Rows { row_count: rows.len(), rows })
        })
    })
    .configure(|spec| {
        spec.setup_notes = notes;
        spec.untrusted = has_tickets;
        spec.code_params = vec!["sql".into()];
    })
}
