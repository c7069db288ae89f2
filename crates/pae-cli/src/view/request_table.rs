//! Many requests about one tool as a table. Nothing is cut, since an approval covers the whole call.

use console::{
    Alignment::{Left, Right},
    measure_text_width,
};
use pae::{Request, RequestKind};
use pae_report::requests::{self, Column, Table};
use serde_json::Value;

use crate::text;

/// Fewer requests about one tool are listed one by one.
pub(crate) const LEAST_ROWS: usize = 3;
/// A wider value goes on a line of its own, under its row.
const CELL_WIDTH: usize = 60;

/// The heading of `table`, and its first `limit` rows.
pub(crate) fn describe_table(table: &Table, limit: usize) -> String {
    let (rows, count) = (&table.rows[..table.rows.len().min(limit)], table.rows.len());
    let what = match table.kind {
        RequestKind::InDoubt => format!("{count} calls in doubt"),
        _ => text::count(count, "approval"),
    };
    let mut lines = vec![format!("{what}, tool `{}`", text::line(table.tool, usize::MAX))];
    lines.extend(table.reason().map(|reason| format!("  | {}", text::exact_line(reason))));
    for column in &table.shared {
        lines.push(format!("  in every call, {}: {}", column.name(), cell(column, table.rows[0].1)));
    }

    let is_untrusted = |column: &&Column| table.rows.iter().any(|(_, request)| column.is_untrusted(request));
    let untrusted: Vec<String> =
        table.shared.iter().chain(&table.columns).filter(is_untrusted).map(Column::name).collect();
    lines.extend(
        (!untrusted.is_empty()).then(|| format!("  untrusted text reached: {}", untrusted.join(", "))),
    );

    let is_numeric =
        |column: &Column| rows.iter().filter_map(|row| column.value(row.1)).all(Value::is_number);
    let (has_sources, has_reasons) = (table.has_untrusted(), table.reason().is_none());
    let mut head = vec![("REQUEST".to_owned(), Left), ("STEP".to_owned(), Left)];
    head.extend(
        table.columns.iter().map(|column| (column.name(), if is_numeric(column) { Right } else { Left })),
    );
    head.extend(has_sources.then(|| ("UNTRUSTED TEXT FROM".into(), Left)));
    head.extend(has_reasons.then(|| ("REASON".into(), Left)));
    let (names, align): (Vec<_>, Vec<_>) = head.into_iter().unzip();

    let (mut cells, mut below) = (vec![names.clone()], vec![String::new()]);
    for (_, request) in rows {
        let mut row = vec![request.id.to_string(), request.step.iter().map(ToString::to_string).collect()];
        row.extend(table.columns.iter().map(|column| cell(column, request)));
        row.extend(has_sources.then(|| requests::sources(request)));
        row.extend(has_reasons.then(|| text::exact_line(&request.message)));
        let wide = row.iter_mut().zip(&names).filter(|(cell, _)| measure_text_width(cell) > CELL_WIDTH);
        below.push(
            wide.map(|(cell, name)| format!("\n      {name}: {}", std::mem::replace(cell, "↓".into())))
                .collect(),
        );
        cells.push(row);
    }
    lines.extend(text::table(&cells, align).iter().zip(below).map(|(row, below)| format!("  {row}{below}")));
    lines.join("\n")
}

fn cell(column: &Column, request: &Request) -> String {
    column.value(request).map(text::literal).unwrap_or_default()
}
