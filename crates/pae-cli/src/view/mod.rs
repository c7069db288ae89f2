//! What a person sees of a run, on standard error: a board that is redrawn on a terminal, plain lines elsewhere.

mod board;
mod news;
mod requests;
mod rows;
mod screen;

use std::time::Instant;

use pae::{Event, EventKind, Report, RunId, RunStatus, StepStatus, Usage};

pub(crate) use self::requests::{closing, describe_request, next_moves};
use self::{
    board::Board,
    rows::{Look, Paint},
    screen::Screen,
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
    news: Vec<String>,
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
            news: Vec::new(),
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
            self.news.push(format!("run {}", text::line(run.as_str(), PLAIN_WIDTH)));
        }
    }

    pub(crate) fn take(&mut self, event: &Event) {
        let is_plain = match self.mode {
            Mode::Silent => return,
            Mode::Plain { .. } => true,
            Mode::Live(_) => false,
        };
        self.clock = (event.at_ms, Instant::now());
        let look = self.look();
        self.news.extend(news::of(&event.kind, &look));
        match &event.kind {
            EventKind::Status { status } => self.status = *status,
            EventKind::Usage { usage } => self.usage = *usage,
            EventKind::AnswerText { text } if !is_plain => self.answer += text,
            EventKind::Expanded { step, instances } => self.board.expand(step, *instances),
            EventKind::Plan { revision } => {
                self.board.adopt(revision);
                if is_plain && revision.number == 1 && revision.parent.is_none() {
                    self.news.push(format!("plan: {}", self.board.size()));
                    self.news.extend(rows::lines(&self.board, LISTED, &look));
                }
            }
            EventKind::Step { step } => {
                self.board.update(step);
                if let Mode::Plain { logged, .. } = &mut self.mode
                    && (*logged < LOGGED || (*logged < 2 * LOGGED && step.status == StepStatus::Failed))
                {
                    *logged += 1;
                    self.news.push(news::step(step, &look));
                    if *logged == LOGGED {
                        self.news.push("from here on, only failures and counts are listed".into());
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
        let look = self.look();
        let Some(run) = &self.run else { return };
        let headline = |stage: &str| headline(run, stage, &self.board, look.now_ms, self.usage);
        match &mut self.mode {
            Mode::Silent => {}
            Mode::Plain { logged, counted_at_ms } => {
                if *logged >= LOGGED && look.now_ms - *counted_at_ms >= COUNT_EVERY_MS {
                    *counted_at_ms = look.now_ms;
                    self.news.push(headline(&self.status.to_string()));
                }
                self.clear();
            }
            Mode::Live(screen) => {
                let answer = screen::tail(&self.answer, look.width, screen.height() / 2);
                let room = screen.height().saturating_sub(answer.len() + 1);
                let mut frame = rows::lines(&self.board, room, &look);
                let stage = match self.status {
                    _ if !answer.is_empty() => "answering".into(),
                    RunStatus::Created => "planning".into(),
                    status => status.to_string(),
                };
                frame.push(format!("{} {}", look.spinner(), look.paint(Paint::Strong, &headline(&stage))));
                frame.extend(answer);
                screen.show(&std::mem::take(&mut self.news), &frame);
            }
        }
    }

    /// Writes the lines that are to stay, and takes the rest off the screen.
    pub(crate) fn clear(&mut self) {
        let news = std::mem::take(&mut self.news);
        match &mut self.mode {
            Mode::Live(screen) => screen.show(&news, &[]),
            _ if news.is_empty() => {}
            _ => output::draw(&(news.join("\n") + "\n")),
        }
    }

    /// Leaves the outcome on the screen. The answer is not part of it: that goes to standard output.
    pub(crate) fn end(&mut self, report: &Report) {
        if matches!(self.mode, Mode::Silent) {
            return;
        }
        let (board, mut look) = (Board::of(report), self.look());
        // With no answer, the results are all that there is to see.
        look.results = report.answer.is_null() && report.status.is_final();
        look.now_ms = report.elapsed_ms;
        if look.results || matches!(self.mode, Mode::Live(_)) {
            self.news.extend(rows::lines(&board, LISTED, &look));
        }
        let paint = match report.status {
            RunStatus::Completed => Paint::Good,
            RunStatus::Failed => Paint::Bad,
            _ => Paint::Notice,
        };
        self.news.push(look.paint(paint, &outcome(report, &board)));
        self.clear();
    }

    fn look(&self) -> Look {
        let (at_ms, then) = self.clock;
        let since =
            if self.status == RunStatus::Waiting { 0.0 } else { then.elapsed().as_secs_f64() * 1000.0 };
        let (width, colour) = match &self.mode {
            Mode::Live(screen) => (screen.width(), console::colors_enabled_stderr()),
            _ => (PLAIN_WIDTH, false),
        };
        Look { width, colour, now_ms: at_ms + since, results: false }
    }
}

/// A stored run, with every step, as plain lines.
pub(crate) fn overview(report: &Report) -> Vec<String> {
    let board = Board::of(report);
    let look = Look { width: PLAIN_WIDTH, colour: false, now_ms: report.elapsed_ms, results: true };
    let mut lines = vec![outcome(report, &board)];
    lines.extend(report.goal.iter().map(|goal| format!("goal: {}", text::line(goal, look.width))));
    lines.extend(rows::lines(&board, usize::MAX, &look));
    lines.extend(report.revisions.iter().flat_map(|revision| news::revision(revision, &look)));
    lines.extend(report.evaluation.iter().map(|verdict| news::verdict(verdict, &look)));
    lines.extend(report.warnings.iter().map(|warning| news::warning(warning, &look)));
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
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    format!("{stage}: {} (run {})", parts.join(", "), text::line(run.as_str(), PLAIN_WIDTH))
}
