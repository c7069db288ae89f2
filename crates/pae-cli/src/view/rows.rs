//! The board as lines. A bracket joins the steps of a stage, which may run in parallel, and `←` names what a step needs.
//!
//! ```text
//! 1 ┌ ✓ who     crm_find_customer   12 ms
//!   └ ✓ news    search             3.0 ms
//! 2 ─ ✓ brief   llm                 1.2 s  340 tokens  ← who, news
//! ```

use console::{
    Alignment::{Left, Right},
    Style,
};
use pae::StepStatus;
use pae_report::Tally;
use serde::Serialize;

use super::{
    PLAIN_WIDTH,
    board::{Board, Row},
};
use crate::text;

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
/// In a narrower window, tools' names give way to status and time.
const NARROW: usize = 60;
const NEEDS_NAMED: usize = 6;
const CLAUSES_WIDTH: usize = 100;

/// How lines are drawn just now.
pub(super) struct Format {
    pub(super) width: usize,
    pub(super) colour: bool,
    /// On the run's clock.
    pub(super) now_ms: f64,
    /// Show the start of each result.
    pub(super) results: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Tone {
    Good,
    Bad,
    Notice,
    Busy,
    Faint,
    Strong,
}

impl Format {
    pub(super) fn paint(&self, tone: Tone, text: &str) -> String {
        let style = Style::new().force_styling(self.colour && !text.is_empty());
        let style = match tone {
            Tone::Good => style.green(),
            Tone::Bad => style.red(),
            Tone::Notice => style.yellow(),
            Tone::Busy => style.cyan(),
            Tone::Faint => style.dim(),
            Tone::Strong => style.bold(),
        };
        style.apply_to(text).to_string()
    }

    pub(super) fn spinner(&self) -> String {
        self.paint(Tone::Busy, SPINNER[(self.now_ms / 80.0) as usize % SPINNER.len()])
    }
}

/// At most `room` lines, the last of which counts the steps that were left out. Remarks may pass the width: a frame
/// is cut when it is drawn, while a listing that stays should give the whole cause of a failure.
pub(super) fn lines(board: &Board, room: usize, format: &Format) -> Vec<String> {
    let total = board.counts().total;
    let shown = board.select(if total <= room { total } else { room.saturating_sub(1) });
    let stage_of = |lineage: &Vec<&Row>| lineage[0].stage;
    let mut cells = Vec::new();
    for stage in shown.chunk_by(|a, b| stage_of(a) == stage_of(b)) {
        let last_root = stage.iter().rposition(|lineage| lineage.len() == 1).unwrap_or(0);
        for (at, lineage) in stage.iter().enumerate() {
            let bracket = match (at == 0, at.cmp(&last_root), lineage.len() == 1) {
                (true, std::cmp::Ordering::Equal, _) => "─",
                (true, ..) => "┌",
                (_, std::cmp::Ordering::Less, true) => "├",
                (_, std::cmp::Ordering::Less, false) => "│",
                (_, std::cmp::Ordering::Equal, _) => "└",
                _ => " ",
            };
            let number = if at == 0 { stage_of(lineage).to_string() } else { String::new() };
            let (row, indent) = (lineage[lineage.len() - 1], "  ".repeat(lineage.len() - 1));
            let id = text::line(row.id.as_str(), (format.width / 3).max(8));
            cells.push([
                format.paint(Tone::Faint, &format!("{number} {bracket}")),
                format!("{indent}{} {id}", mark(row.tally.shown(row.status), format)),
                if format.width < NARROW { String::new() } else { text::line(&row.tool, format.width / 4) },
                time(row, format),
                if row.tokens > 0 { text::count(row.tokens, "token") } else { String::new() },
                remarks(row, format),
            ]);
        }
    }
    let mut lines = text::table(&cells, [Right, Left, Left, Right, Right, Left]);
    if shown.len() < total && room > 0 {
        lines.push(
            format.paint(Tone::Faint, &format!("… and {}", text::count(total - shown.len(), "other step"))),
        );
    }
    lines
}

fn mark(status: StepStatus, format: &Format) -> String {
    match status {
        StepStatus::Running => format.spinner(),
        StepStatus::Completed => format.paint(Tone::Good, "✓"),
        StepStatus::Failed => format.paint(Tone::Bad, "✗"),
        StepStatus::Waiting => format.paint(Tone::Notice, "?"),
        StepStatus::InDoubt => format.paint(Tone::Notice, "!"),
        StepStatus::Skipped => format.paint(Tone::Faint, "-"),
        _ => format.paint(Tone::Faint, "·"),
    }
}

fn time(row: &Row, format: &Format) -> String {
    let end = row.finished_ms.or((row.status == StepStatus::Running).then_some(format.now_ms));
    row.started_ms.zip(end).map(|(start, end)| text::duration(end - start)).unwrap_or_default()
}

fn remarks(row: &Row, format: &Format) -> String {
    let tone = match row.status {
        StepStatus::Failed => Some(Tone::Bad),
        StepStatus::Waiting | StepStatus::InDoubt => Some(Tone::Notice),
        StepStatus::Skipped => Some(Tone::Faint),
        _ => None,
    };
    let problem = tone.map(|tone| {
        let why = row.error.as_ref().map(|error| format!(": {}", text::line(error, PLAIN_WIDTH)));
        let replaced = if row.replaced { ", replaced" } else { "" };
        format.paint(tone, &format!("{}{replaced}{}", row.status, why.unwrap_or_default()))
    });
    let needs = (!row.needs.is_empty()).then(|| {
        let named: Vec<&str> = row.needs.iter().take(NEEDS_NAMED).map(|need| need.as_str()).collect();
        let more = if row.needs.len() > NEEDS_NAMED { ", …" } else { "" };
        format.paint(Tone::Faint, &text::line(&format!("← {}{more}", named.join(", ")), format.width))
    });
    let attempts = (row.attempts > 1).then(|| format!("attempt {}", row.attempts));
    let result =
        row.result.as_ref().filter(|_| format.results).map(|result| format!("= {}", preview(result)));
    let needs_tally = row.tally.is_mixed() || row.tally.total() > Tally::FOLD_ABOVE;
    let has_rounds = row.control.as_ref().is_some_and(|control| control.has_rounds) && row.tally.total() > 0;
    let tally = match needs_tally {
        _ if has_rounds => Some(format!("({})", text::count(row.tally.total(), "round"))),
        true => Some(format!("({})", row.tally)),
        false => None,
    };
    let clauses = row.control.as_ref().filter(|control| !control.clauses.is_empty());
    let clauses = clauses
        .map(|control| format.paint(Tone::Faint, &text::line(&control.clauses.join("; "), CLAUSES_WIDTH)));
    [tally, problem, attempts, needs, clauses, result].into_iter().flatten().collect::<Vec<_>>().join("  ")
}

/// The start of a value as JSON. The rest, which may be megabytes, is never written.
pub(super) fn preview(value: &impl Serialize) -> String {
    let mut start = std::io::Cursor::new([0; 160]);
    let is_whole = serde_json::to_writer(&mut start, value).is_ok();
    let bytes = &start.get_ref()[..start.position() as usize];
    let json = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    text::line(json, usize::MAX) + if is_whole { "" } else { "…" }
}
