//! Open requests: a table for each tool's calls, and a card for each question or review.

use std::borrow::Cow;

use pae_core::{Request, RequestKind, RunId};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Mode;
use crate::{
    excerpt::{self, Listing, label, note},
    requests::{self, Column, Table},
    text,
};

/// The requests to show, each with its run.
struct Requests<'a> {
    open: &'a [(&'a RunId, &'a Request)],
    mode: Mode,
    /// The most rows of one table.
    rows: usize,
    /// The most bytes of one parameter.
    room: usize,
}

pub(super) fn view(open: &[(&RunId, &Request)], mode: Mode) -> Value {
    let (tables, others) = requests::group(open.iter().map(|(_, request)| *request));
    let rows = (excerpt::TABLE_ROWS / tables.len().max(1)).max(10);
    let cells = tables.iter().map(|table| table.rows.len().min(rows) * table.columns.len()).sum();
    let requests = Requests { open, mode, rows, room: excerpt::share(cells) };
    json!({
        "count": open.len(),
        "tables": Listing::new(&tables, |table| requests.table(table)),
        "cards": Listing::new(others, |(at, _)| requests.card(at)),
    })
}

impl Requests<'_> {
    fn table(&self, table: &Table) -> Value {
        let is_doubt = table.kind == RequestKind::InDoubt;
        let column = |column: &Column| {
            let mut values = table.rows.iter().filter_map(|(_, request)| column.value(request));
            json!({"name": note(&column.name()), "is_numeric": values.all(Value::is_number)})
        };
        let shared = |column: &Column| json!({"name": note(&column.name()), "value": self.cell(column, table.rows[0].1)});
        let row = |&(at, request): &(usize, &Request)| {
            let mut row = self.heading(at);
            row["cells"] = table.columns.iter().map(|column| self.cell(column, request)).collect();
            row
        };
        let count = table.rows.len();
        json!({
            "is_live": self.mode != Mode::Page,
            "has_runs": self.mode == Mode::Inbox,
            "anchor": format!("{}-{}", table.kind, table.tool),
            "tool": table.tool,
            "is_doubt": is_doubt,
            "summary": if is_doubt { format!("{count} in doubt") } else { text::count(count, "approval") },
            "reason": table.reason().map(|reason| note(&text::exact(reason))),
            "has_untrusted": table.has_untrusted(),
            "shared": table.shared.iter().map(shared).collect::<Value>(),
            "columns": table.columns.iter().map(column).collect::<Value>(),
            "rows": Listing::of_at_most(self.rows, &table.rows, row),
        })
    }

    fn cell(&self, column: &Column, request: &Request) -> Value {
        let Some(value) = column.value(request) else { return Value::Null };
        let mut cell = cell(value, self.room);
        cell["is_untrusted"] = column.is_untrusted(request).into();
        cell
    }

    fn card(&self, at: usize) -> Value {
        let (mut card, request) = (self.heading(at), self.open[at].1);
        card["is_live"] = json!(self.mode != Mode::Page);
        card["has_runs"] = json!(self.mode == Mode::Inbox);
        card["kind"] = json!(label(request.kind));
        card["is_question"] = json!(request.kind == RequestKind::Question);
        card["plan"] = json!(request.plan.as_ref().and_then(|_| excerpt::subject(request)));
        card
    }

    fn heading(&self, at: usize) -> Value {
        let (run, request) = self.open[at];
        json!({
            "run": run,
            "id": request.id,
            "key": format!("{}-{}", link(run), request.id),
            "link": link(run),
            "step": request.step,
            "message": note(&text::exact(&request.message)),
            "sources": note(&requests::sources(request)),
        })
    }
}

/// Where a console shows `run`.
pub(super) fn link(run: &RunId) -> String {
    format!("#/runs/{}", utf8_percent_encode(run.as_str(), NON_ALPHANUMERIC))
}

/// A parameter in at most about `room` bytes. Plain text keeps its lines; anything else is JSON.
fn cell(value: &Value, room: usize) -> Value {
    let kept = pae_core::abridge(value, room);
    let plain = kept.as_str().filter(|text| text::is_plain(text));
    let shown = plain.map_or_else(|| kept.to_string(), String::from);
    let exact = text::exact(&shown);
    json!({
        "text": exact,
        "is_json": plain.is_none() && !value.is_number(),
        "is_number": value.is_number(),
        "has_hidden": matches!(exact, Cow::Owned(_)),
        "is_cut": matches!(kept, Cow::Owned(_)),
    })
}
