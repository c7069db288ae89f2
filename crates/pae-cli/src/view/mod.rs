//! What a person sees of a run, on standard error.

mod requests;

use pae::{Event, EventKind, Report, RunId};

pub(crate) use self::requests::{closing, describe_request, next_moves};
use crate::output;

pub(crate) struct View(bool);

impl View {
    pub(crate) fn new(quiet: bool) -> Self {
        Self(quiet)
    }
    pub(crate) fn recall(&mut self, _: &Report) {}
    pub(crate) fn begin(&mut self, _: &RunId) {}
    pub(crate) fn take(&mut self, event: &Event) {
        if let (EventKind::Step { step }, false) = (&event.kind, self.0) {
            output::note(format_args!("{} {}", step.status, step.id));
        }
    }
    pub(crate) fn draw(&mut self) {}
    pub(crate) fn clear(&mut self) {}
    pub(crate) fn end(&mut self, report: &Report) {
        if !self.0 {
            output::note(overview(report).join("\n"));
        }
    }
}

pub(crate) fn overview(report: &Report) -> Vec<String> {
    vec![format!("run {} {}", report.run_id, report.status)]
}
