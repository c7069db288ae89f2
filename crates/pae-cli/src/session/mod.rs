//! Staying with a run: showing its events, asking its requests in place, and cancelling it on Ctrl-C.

mod event_log;
mod prompter;

use std::time::Duration;

use futures::FutureExt;
use pae::{Event, Job, ModelCall, Report, Resume, RunHandle, Runs};

use self::{event_log::EventLog, prompter::Prompter};
use crate::{
    args::{Common, WorkArgs},
    exit::{Exit, Failure, Outcome},
    files, output,
    signals::{Interrupt, Signals},
    view::{self, View},
};

const REDRAW: Duration = Duration::from_millis(80);
/// How many events are taken in before signals and the keyboard get their turn.
const BATCH: usize = 4096;

pub(crate) struct Session {
    view: View,
    log: Option<EventLog>,
    /// `None` when there is no terminal to ask on.
    prompter: Option<Prompter>,
    signals: Signals,
    /// `None` unless a web page is to be written.
    model_calls: Option<Vec<ModelCall>>,
}

impl Session {
    /// Refuses now, before anything runs, the files that could not be written later.
    pub(crate) fn new(common: &Common, work: &WorkArgs) -> Result<Self, Failure> {
        work.html.as_deref().map(files::check_writable).transpose()?;
        let log = work.events.as_ref().map(|file| EventLog::open(file.as_deref())).transpose()?;
        let view = View::new(common.quiet || work.events == Some(None));
        let model_calls = work.html.is_some().then(Vec::new);
        Ok(Self { view, log, prompter: Prompter::at_terminal(), signals: Signals::listen(), model_calls })
    }

    pub(crate) async fn run(&mut self, runs: &dyn Runs, job: Job) -> Result<Report, pae::Error> {
        let interrupt = self.signals.intercept();
        let handle = runs.start(if self.prompter.is_some() { job.attended() } else { job }).await?;
        self.log.iter_mut().for_each(EventLog::start_over);
        self.follow(runs, handle, interrupt).await
    }

    pub(crate) async fn resume(
        &mut self,
        runs: &dyn Runs,
        run: Resume,
        so_far: &Report,
    ) -> Result<Report, pae::Error> {
        let interrupt = self.signals.intercept();
        let handle = runs.resume(if self.prompter.is_some() { run.attended() } else { run }).await?;
        self.view.recall(so_far);
        self.prompter.iter_mut().for_each(|prompter| prompter.restore(so_far));
        self.follow(runs, handle, interrupt).await
    }

    async fn follow(
        &mut self,
        runs: &dyn Runs,
        mut handle: RunHandle,
        mut interrupt: Interrupt,
    ) -> Result<Report, pae::Error> {
        self.view.begin(handle.id());
        let mut redraw = tokio::time::interval_at(tokio::time::Instant::now() + REDRAW, REDRAW);
        redraw.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut cancelled = false;
        loop {
            tokio::select! {
                biased;
                () = interrupt.wait(), if !cancelled => {
                    cancelled = true;
                    handle.canceller().cancel();
                    self.prompter.take().iter_mut().for_each(Prompter::end_prompt);
                }
                typed = prompter::read_line(self.prompter.as_mut()) => match (typed, &mut self.prompter) {
                    (Some(line), Some(prompter)) => prompter.on_line(&line, runs, handle.id()).await,
                    _ => {
                        handle.unattend();
                        self.prompter.take().iter_mut().for_each(Prompter::end_prompt);
                    }
                },
                _ = redraw.tick() => self.refresh(),
                event = handle.next_event() => {
                    let Some(event) = event else { break };
                    let ready = std::iter::from_fn(|| handle.next_event().now_or_never().flatten());
                    std::iter::once(event).chain(ready).take(BATCH).for_each(|event| self.on_event(&event));
                    self.log.iter_mut().for_each(EventLog::flush);
                }
            }
        }
        self.prompter.iter_mut().for_each(Prompter::end_prompt);
        self.view.clear();
        let report = handle.finish().await?;
        self.read_model_calls(runs, &report).await;
        Ok(report)
    }

    /// The run has happened, so its page is written even if they cannot be had.
    pub(crate) async fn read_model_calls(&mut self, runs: &dyn Runs, report: &Report) {
        if let Some(calls) = self.model_calls.as_mut().filter(|_| report.usage.model_calls > 0) {
            match runs.model_calls(&report.run_id).await {
                Ok(read) => *calls = read,
                Err(error) => output::note(format_args!("warning: the page lacks the model calls: {error}")),
            }
        }
    }

    fn on_event(&mut self, event: &Event) {
        self.view.take(event);
        self.log.iter_mut().for_each(|log| log.write(event));
        self.prompter.iter_mut().for_each(|prompter| prompter.on_event(event));
    }

    /// While a person is typing, the view keeps off the screen.
    fn refresh(&mut self) {
        match &mut self.prompter {
            Some(prompter) if prompter.is_asking() => {}
            Some(prompter) if prompter.has_request() => {
                self.view.draw();
                self.view.clear();
                prompter.ask();
            }
            _ => self.view.draw(),
        }
    }

    /// Says how the run stands, and prints its answer or its report.
    pub(crate) fn conclude(mut self, common: &Common, work: &WorkArgs, report: &Report) -> Outcome {
        self.view.end(report);
        // With events on standard error, nothing but JSON lines goes there.
        if work.events != Some(None) {
            view::closing(common, report).iter().for_each(output::note);
        }
        if let Some(path) = &work.html
            && let Err(failure) = files::write(
                path,
                &pae_report::html_with_calls(report, &self.model_calls.unwrap_or_default()),
            )
        {
            // The run has happened, so its answer and its exit code still count.
            failure.report(false);
        }
        if common.json {
            output::json(report)?;
        } else if !report.answer.is_null() {
            output::text(&report.answer())?;
        }
        Ok(Exit::from(report.status))
    }
}
