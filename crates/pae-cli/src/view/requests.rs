//! What a run asks of a person, and the commands that answer it.

use std::fmt::Write;

use pae::{Report, Request, RequestKind, RunStatus};
use pae_report::requests::{self, Table};

use super::{
    request_table::{LEAST_ROWS, describe_table},
    retry_advice::how_to_finish,
};
use crate::{args::Common, text};

/// The rest are left to `pae show`.
const REQUESTS_SHOWN: usize = 20;
/// A row of a table takes up about this much less than a request on its own.
const ROWS_PER_REQUEST: usize = 10;

/// All that a person needs in order to decide. Nothing is cut, since an approval covers the whole call.
pub(crate) fn describe_request(request: &Request) -> String {
    let mut lines = format!("{}: {}", request.id, request.kind);
    if let Some(step) = &request.step {
        let _ = write!(lines, ", step `{step}`");
    }
    if let Some(tool) = &request.tool {
        let _ = write!(lines, ", tool `{}`", text::line(tool, usize::MAX));
    }
    // Indented, so that no line of it can pass for one of pae's own.
    let _ = write!(lines, "\n  | {}", request.message.trim().replace('\n', "\n  | "));
    if request.kind != RequestKind::Question && !request.params.is_null() {
        let _ = write!(lines, "\n  params: {}", request.params);
    }
    if !request.untrusted_sources.is_empty() {
        let sources: Vec<String> = request.untrusted_sources.iter().map(|step| format!("`{step}`")).collect();
        let _ = write!(lines, "\n  untrusted text came from: {}", sources.join(", "));
    }
    if !request.untrusted_params.is_empty() {
        let _ = write!(lines, "\n  it reached: {}", text::exact_line(&request.untrusted_params.join(", ")));
    }
    for step in request.plan.iter().flat_map(|plan| &plan.steps) {
        let _ = write!(lines, "\n  step: {}", serde_json::json!(step));
    }
    if let Some(output) = request.plan.as_ref().and_then(|plan| plan.output.as_ref()) {
        let _ = write!(lines, "\n  output: {output}");
    }
    text::exact(&lines).into_owned()
}

/// The open requests, in about the room of `limit` single ones, and how to carry on.
pub(crate) fn next_moves(common: &Common, report: &Report, limit: usize) -> Vec<String> {
    let run = report.run_id.as_str();
    let (tables, mut singles) = requests::group(&report.requests);
    let (tables, short): (Vec<_>, Vec<_>) =
        tables.into_iter().partition(|table| table.rows.len() >= LEAST_ROWS);
    singles.extend(short.into_iter().flat_map(|table| table.rows));
    singles.sort_by_key(|(at, _)| *at);

    let (mut lines, mut shown) = (Vec::new(), singles.len().min(limit));
    let rows = (limit.saturating_mul(ROWS_PER_REQUEST) / tables.len().max(1)).max(LEAST_ROWS);
    for table in tables.iter().take(limit) {
        lines.push(format!("\n{}", describe_table(table, rows)));
        // No command is offered that would approve rows which were not shown.
        lines.extend(approve_all(common, run, table).filter(|_| table.rows.len() <= rows));
        lines.extend(commands(common, table.kind, run, "REQUEST"));
        shown += table.rows.len().min(rows);
    }
    for (_, request) in singles.iter().take(limit) {
        lines.push(format!("\n{}", describe_request(request)));
        lines.extend(commands(common, request.kind, run, request.id.as_str()));
    }
    if report.requests.len() > shown {
        let (more, show) = (report.requests.len() - shown, common.command("show", &[run], ""));
        lines.push(format!("\n{more} more: {show}"));
    }
    if matches!(report.status, RunStatus::Waiting | RunStatus::Cancelled) {
        lines.push(if common.keeps_nothing() {
            "\nThis run was not kept (--store :memory:), so it cannot be resumed.".into()
        } else {
            format!("\nTo carry on:\n    {}", common.command("resume", &[run], ""))
        });
    }
    if matches!(report.status, RunStatus::Partial | RunStatus::Failed) && !common.keeps_nothing() {
        lines.extend(how_to_finish(common, report));
    }
    lines
}

/// The commands that answer a request.
fn commands(common: &Common, kind: RequestKind, run: &str, request: &str) -> Vec<String> {
    let ways: &[_] = match kind {
        _ if common.keeps_nothing() => &[],
        RequestKind::Question => &[("answer", "'TEXT'"), ("deny", "")],
        RequestKind::InDoubt => &[("settle", "--retry"), ("settle", "--done 'JSON'"), ("settle", "--failed")],
        _ => &[("approve", ""), ("deny", "")],
    };
    ways.iter().map(|(name, rest)| format!("    {}", common.command(name, &[run, request], rest))).collect()
}

fn approve_all(common: &Common, run: &str, table: &Table) -> Option<String> {
    let flags = format!("--all --tool {}", shlex::try_quote(table.tool).ok()?);
    let applies = table.kind == RequestKind::Approval && !common.keeps_nothing();
    applies.then(|| format!("    {}", common.command("approve", &[run], &flags)))
}

/// What is said at the end of a run even under `--quiet`: why it did not complete, and what to do next.
pub(crate) fn closing(common: &Common, report: &Report) -> Vec<String> {
    let why = match &report.reason {
        _ if report.status == RunStatus::Completed => None,
        Some(reason) => Some(format!("{}: {reason}", report.status)),
        None => common.quiet.then(|| format!("run {} is {}", report.run_id, report.status)),
    };
    why.into_iter().chain(next_moves(common, report, REQUESTS_SHOWN)).collect()
}

impl Common {
    /// A command for a POSIX shell that reaches the same runs as this one, from any folder. `rest` is not quoted.
    pub(crate) fn command(&self, name: &str, operands: &[&str], rest: &str) -> String {
        let quote = |word: &str| shlex::try_quote(word).map_or_else(|_| word.to_owned(), Into::into);
        let store = self.store_to_suggest();
        let options = [("--store", &store), ("--scope", &self.scope), ("--temporal", &self.temporal)];
        let options = options.into_iter().filter_map(|(flag, value)| {
            let value = value.as_ref()?;
            Some(format!("{flag}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quote(value)))
        });
        let mut options: Vec<String> = options.collect();
        let looks_like_a_flag = operands.iter().any(|operand| operand.starts_with('-'));
        let mut operands: Vec<String> = operands.iter().map(|operand| quote(operand)).collect();
        match rest {
            "" => {}
            flag if flag.starts_with('-') => options.insert(0, flag.into()),
            operand => operands.push(operand.into()),
        }
        let words = if looks_like_a_flag {
            [options, vec!["--".into()], operands].concat()
        } else {
            [operands, options].concat()
        };
        format!("pae {name} {}", words.join(" ")).trim_end().to_owned()
    }
}
