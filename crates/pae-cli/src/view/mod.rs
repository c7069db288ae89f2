//! What a person sees of a run, on standard error: a board that is redrawn on a terminal, plain lines elsewhere.

mod board;
mod log_lines;
mod request_table;
mod requests;
mod retry_advice;
mod rows;
mod screen;

use std::time::Instant;

use pae::{Event, EventKind, Report, RunId, RunStatus, StepStatus, Usage};
use pae_report::answers::decisions;

use self::{
    board::Board,
    rows::{Format, Tone},
    screen::Screen,
};
pub(crate) use self::{
    request_table::{LEAST_ROWS, describe_table},
    requests::{closing, describe_request, next_moves},
};
use crate::{output, text};

/// How many steps a listing that stays on the screen may have. `pae show` lists them all.
const LISTED: usize = 60;
/// Past this many lines about steps, a log gets only failures, and past twice as many only a count now and then.
const LOGGED: usize = 500;
const COUNT_EVERY_MS: f64 = 5000.0;
/// The width of lines that no window limits.
const PLAIN_WIDTH: usize = 400;

pub(crate) struct View {
    mode: Mode,
    board: Board,
    /// Lines that are to stay, and have yet to be written.
    unwritten: Vec<String>,
    run: Option<RunId>,
    status: RunStatus,
    usage: Usage,
    /// The run's clock at the latest event, and ours.
    clock: (f64, Instant),
    /// The answer, as far as it is written.
    answer: String,
}

enum Mode {
    Silent,
    Plain { logged: usize, counted_at_ms: f64 },
    Live(Screen),
}

impl View {
    pub(crate) fn new(silent: bool) -> Self {
        let plain = Mode::Plain { logged: 0, counted_at_ms: 0.0 };
        Self {
            mode: if silent { Mode::Silent } else { Screen::open().map_or(plain, Mode::Live) },
            board: Board::default(),
            unwritten: Vec::new(),
            run: None,
            status: RunStatus::Created,
            usage: Usage::default(),
            clock: (0.0, Instant::now()),
            answer: String::new(),
        }
    }

    /// Starts from what a run did before it was resumed.
    pub(crate) fn recall(&mut self, report: &Report) {
        if !matches!(self.mode, Mode::Silent) {
            self.board = Board::of(report);
            (self.status, self.usage, self.clock.0) = (report.status, report.usage, report.elapsed_ms);
        }
    }

    pub(crate) fn begin(&mut self, run: &RunId) {
        (self.run, self.clock.1) = (Some(run.clone()), Instant::now());
        if matches!(self.mode, Mode::Plain { .. }) {
            self.unwritten.push(format!("run {}", text::line(run.as_str(), PLAIN_WIDTH)));
        }
    }

    pub(crate) fn take(&mut self, event: &Event) {
        let is_plain = match self.mode {
            Mode::Silent => return,
            Mode::Plain { .. } => true,
            Mode::Live(_) => false,
        };
        self.clock = (event.at_ms, Instant::now());
        let format = self.format();
        self.unwritten.extend(log_lines::of(&event.kind, &format));
        match &event.kind {
            EventKind::Status { status } => self.status = *status,
            EventKind::Usage { usage } => self.usage = *usage,
            EventKind::AnswerText { text } if !is_plain => self.answer += text,
            EventKind::Expanded { step, instances } => self.board.expand(step, *instances),
            EventKind::Plan { revision } => {
                self.board.adopt(revision);
                if is_plain && revision.number == 1 && revision.parent.is_none() {
                    let rest =
                        if revision.plan.continues { ", and the rest is planned after them" } else { "" };
                    self.unwritten.push(format!("plan: {}{rest}", self.board.size()));
                    self.unwritten.extend(rows::lines(&self.board, LISTED, &format));
                }
            }
            EventKind::Step { step } => {
                self.board.update(step);
                if let Mode::Plain { logged, .. } = &mut self.mode
                    && (*logged < LOGGED || (*logged < 2 * LOGGED && step.status == StepStatus::Failed))
                {
                    *logged += 1;
                    self.unwritten.push(log_lines::step(step, &format));
                    if *logged == LOGGED {
                        self.unwritten.push("from here on, only failures and counts are listed".into());
                    }
                }
            }
            _ => {}
        }
    }

    pub(crate) fn draw(&mut self) {
        if let Mode::Live(screen) = &mut self.mode {
            screen.measure();
        }
        let format = self.format();
        let Some(run) = &self.run else { return };
        let headline = |stage: &str| headline(run, stage, &self.board, format.now_ms, self.usage);
        match &mut self.mode {
            Mode::Silent => {}
            Mode::Plain { logged, counted_at_ms } => {
                if *logged >= LOGGED && format.now_ms - *counted_at_ms >= COUNT_EVERY_MS {
                    *counted_at_ms = format.now_ms;
                    self.unwritten.push(headline(&self.status.to_string()));
                }
                self.clear();
            }
            Mode::Live(screen) => {
                let answer = screen::tail(&self.answer, format.width, screen.height() / 2);
                let room = screen.height().saturating_sub(answer.len() + 1);
                let mut frame = rows::lines(&self.board, room, &format);
                let stage = match self.status {
                    _ if !answer.is_empty() => "answering".into(),
                    RunStatus::Created => "planning".into(),
                    status => status.to_string(),
                };
                frame.push(format!("{} {}", format.spinner(), format.paint(Tone::Strong, &headline(&stage))));
                frame.extend(answer);
                screen.show(&std::mem::take(&mut self.unwritten), &frame);
            }
        }
    }

    /// Writes the lines that are to stay, and takes the rest off the screen.
    pub(crate) fn clear(&mut self) {
        let unwritten = std::mem::take(&mut self.unwritten);
        match &mut self.mode {
            Mode::Live(screen) => screen.show(&unwritten, &[]),
            _ if unwritten.is_empty() => {}
            _ => output::draw(&(unwritten.join("\n") + "\n")),
        }
    }

    /// Leaves the outcome on the screen. The answer is not part of it: that goes to standard output.
    pub(crate) fn end(&mut self, report: &Report) {
        if matches!(self.mode, Mode::Silent) {
            return;
        }
        let (board, mut format) = (Board::of(report), self.format());
        // With no answer, the results are all that there is to see.
        format.results = report.answer.is_null() && report.status.is_final();
        format.now_ms = report.elapsed_ms;
        if format.results || matches!(self.mode, Mode::Live(_)) {
            self.unwritten.extend(rows::lines(&board, LISTED, &format));
        }
        let tone = match report.status {
            RunStatus::Completed => Tone::Good,
            RunStatus::Failed => Tone::Bad,
            _ => Tone::Notice,
        };
        self.unwritten.push(format.paint(tone, &outcome(report, &board)));
        self.clear();
    }

    fn format(&self) -> Format {
        let (at_ms, then) = self.clock;
        let since =
            if self.status == RunStatus::Waiting { 0.0 } else { then.elapsed().as_secs_f64() * 1000.0 };
        let (width, colour) = match &self.mode {
            Mode::Live(screen) => (screen.width(), console::colors_enabled_stderr()),
            _ => (PLAIN_WIDTH, false),
        };
        Format { width, colour, now_ms: at_ms + since, results: false }
    }
}

/// A stored run, with every step, as plain lines.
pub(crate) fn overview(report: &Report) -> Vec<String> {
    let board = Board::of(report);
    let format = Format { width: PLAIN_WIDTH, colour: false, now_ms: report.elapsed_ms, results: true };
    let mut lines = vec![outcome(report, &board)];
    lines.extend(report.goal.iter().map(|goal| format!("goal: {}", text::line(goal, format.width))));
    lines.extend(
        report.after.iter().map(|run| format!("follows up on: {}", text::line(run.as_str(), format.width))),
    );
    lines.extend(rows::lines(&board, usize::MAX, &format));
    lines.extend(report.revisions.iter().flat_map(|revision| log_lines::revision(revision, &format)));
    lines.extend(decisions(report).iter().flat_map(log_lines::decision));
    lines.extend(report.evaluation.iter().map(|verdict| log_lines::verdict(verdict, &format)));
    lines.extend(report.warnings.iter().map(|warning| log_lines::warning(warning, &format)));
    lines
}

fn outcome(report: &Report, board: &Board) -> String {
    headline(&report.run_id, &report.status.to_string(), board, report.elapsed_ms, report.usage)
}

fn headline(run: &RunId, stage: &str, board: &Board, elapsed_ms: f64, usage: Usage) -> String {
    let counts = board.counts();
    let some = |number: usize, what: &str| (number > 0).then(|| format!("{number} {what}"));
    let parts = [
        (counts.total > 0).then(|| format!("{}/{} done", counts.completed, counts.total)),
        some(counts.failed, "failed"),
        some(counts.skipped, "skipped"),
        Some(text::duration(elapsed_ms)),
        (usage.model_calls > 0).then(|| text::count(usage.model_calls, "model call")),
        (usage.model_calls > 0).then(|| text::count(usage.input_tokens + usage.output_tokens, "token")),
        usage.cost_usd.filter(|cost| *cost > pae::Usd::ZERO).map(|cost| cost.to_string()),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    format!("{stage}: {} (run {})", parts.join(", "), text::line(run.as_str(), PLAIN_WIDTH))
}
