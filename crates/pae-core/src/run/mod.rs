//! The run state machine, for those who write a driver. `pae-exec` and `pae-temporal` are two.
//!
//! A [`Run`] takes [`Input`]s, with the time passed in, and gives [`Command`]s. It has two halves: `decide` looks
//! at the state and today's policy and produces facts, and `apply` folds a fact into the state and knows no
//! policy. A journal holds the facts, as [`Record`]s, so a [`History`] opens under any policy.
//!
//! A driver repeats four things, in this order:
//!
//! 1. It passes what happened to [`Run::handle`], at first [`Input::Tick`].
//! 2. It appends [`Run::take_batch`] to its journal, and waits for the disk if the batch says so.
//! 3. It starts what [`Run::poll_command`] gives.
//! 4. It waits for some of that to end, for a person's answer, or for [`Run::wake_at`].

mod admission;
mod backlog;
mod budget;
mod command;
mod conclusion;
mod consultations;
mod decide;
mod fact;
mod follow_up;
mod history;
mod launch;
mod lookahead;
mod model_log;
mod pieces;
mod policy;
mod questions;
mod replan;
mod resolve;
mod reuse;
mod rules;
mod schedule;
mod setup;
mod stamps;
mod state;
mod taint;
mod transcript;
mod view;

use std::{collections::VecDeque, time::Duration};

use self::{
    backlog::Backlog,
    consultations::Consultations,
    fact::{Fact, Micros},
    reuse::Reusable,
    schedule::Schedule,
    stamps::Stamps,
    state::{FrameId, Replies, State},
};
pub use self::{
    budget::request_digest,
    command::{Batch, Call, Command, Consultation, Input, Question, Ticket},
    decide::Rerun,
    fact::{FORMAT_VERSION, Record},
    follow_up::Handover,
    history::{DamagedHistory, History},
    lookahead::{EarlyCall, Lookahead},
    model_log::ModelExchange,
    policy::{AnswerRefusal, SettingsChange, Strategy, check_answer},
    rules::Rules,
    setup::{Environment, Launch, Limits, Settings},
    transcript::{Entry, Transcript},
};
use crate::{Answer, Event, EventKind, Problems, Report, Request, RequestId, RunStatus, Usage};

/// One run, with its child runs.
pub struct Run {
    state: State,
    env: Environment,
    schedule: Schedule,
    backlog: Backlog,
    consultations: Consultations,
    reusable: Reusable,
    /// The run's own clock, which stands still while it waits for a person or for a resume.
    now: Micros,
    /// The driver's clock at the latest input.
    driver_now: Duration,
    /// The deadline has passed, and has been acted on.
    timed_out: bool,
    /// How many JSONPath queries the latest input has led to.
    queries: usize,
    /// Model replies from before the resume. Each is given out once.
    paid_replies: Replies,
    batch: Batch,
    commands: VecDeque<Command>,
    events: Option<Vec<Event>>,
    stamps: Stamps,
}

impl Run {
    /// Creates a run, checking its saved plan if it has one. The driver's clock starts at zero.
    pub fn start(launch: Launch, env: Environment) -> Result<Self, Problems> {
        let created = launch::create(launch, &env)?;
        let mut run = Self::new(State::new(&created), env);
        run.record(None, Fact::Created(Box::new(created)));
        Ok(run)
    }

    /// Carries on from a journal. The driver's clock starts at zero again.
    ///
    /// It is refused, and nothing changes, if steps that have yet to run no longer suit the tools.
    pub fn resume(
        history: History,
        settings: Settings,
        answers: Vec<(RequestId, Answer)>,
        env: Environment,
    ) -> Result<Self, Problems> {
        let mut run = Self::from_history(history, env);
        if !run.status().is_final() {
            run.reopen(settings, answers)?;
        }
        Ok(run)
    }

    fn from_history(history: History, env: Environment) -> Self {
        Self { stamps: history.stamps, ..Self::new(history.state, env) }
    }

    fn new(state: State, env: Environment) -> Self {
        Self {
            now: state.now,
            timed_out: false,
            queries: 0,
            paid_replies: state.replies.clone(),
            events: env.events.then(Vec::new),
            stamps: Stamps::default(),
            state,
            env,
            schedule: Schedule::default(),
            backlog: Backlog::default(),
            consultations: Consultations::default(),
            reusable: Reusable::default(),
            driver_now: Duration::ZERO,
            batch: Batch::default(),
            commands: VecDeque::new(),
        }
    }

    /// Takes in something that happened, and decides all that follows from it. Stale inputs are ignored.
    pub fn handle(&mut self, now: Duration, input: Input) {
        self.set_clock(now);
        if self.is_over() {
            return;
        }
        match input {
            Input::Tick => {}
            Input::Returned(ticket, outcome) => self.on_return(ticket, outcome, None),
            Input::ReturnedWithNote(ticket, result, note) => self.on_return(ticket, Ok(result), Some(note)),
            Input::Permitted(tool) => self.on_permit(&tool),
            Input::Planned(ticket, proposal) => self.on_proposal(ticket, proposal),
            Input::Judged(ticket, verdict) => self.on_verdict(ticket, verdict),
            Input::Synthesized(ticket, answer) => self.on_synthesis(ticket, answer),
            Input::Answered(request, answer) => self.on_answer(request, answer),
            Input::Warned(message) => self.warn(message),
            Input::Stop(reason) => self.stop(FrameId::ROOT, reason),
            Input::Cancel => return self.cancel(),
        }
        self.settle();
    }

    /// The facts decided since the last batch. Journal them before starting any command.
    pub fn take_batch(&mut self) -> Batch {
        std::mem::take(&mut self.batch)
    }

    /// The next thing to start.
    pub fn poll_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    /// What has happened since the last call, for people to watch. Empty unless [`Environment::events`] is set.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.events.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// An event that is not journaled, such as a piece of the answer, with its number and time.
    pub fn live_event(&self, now: Duration, kind: EventKind) -> Event {
        let at = micros(self.elapsed(now));
        let mut event = Event::new(view::millis(at), kind);
        self.stamps.stamp(at, &mut event);
        event
    }

    /// What the run's model calls have cost so far.
    pub fn usage(&self) -> Usage {
        self.state.usage
    }

    /// When, on the driver's clock, the run needs an [`Input::Tick`].
    pub fn wake_at(&self) -> Option<Duration> {
        if self.is_over() || self.status() == RunStatus::Waiting {
            return None;
        }
        let unfinished = self.must_yield().then_some(self.now);
        let next = [unfinished, self.schedule.next_timer(), self.deadline()].into_iter().flatten().min()?;
        Some(self.driver_now.saturating_add(Duration::from_micros(next.saturating_sub(self.now))))
    }

    /// Where the run stands.
    pub fn status(&self) -> RunStatus {
        self.state.status()
    }

    /// Whether the driver has nothing more to do: the run ended or was cancelled.
    pub fn is_over(&self) -> bool {
        self.state.ended || self.state.paused == Some(RunStatus::Cancelled)
    }

    /// The requests that wait for a person.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.state.requests.values().map(|open| &open.request)
    }

    /// The run so far. Its elapsed time runs up to `now`.
    pub fn report(&self, now: Duration) -> Report {
        self.state.report(micros(self.elapsed(now)))
    }

    /// The run's own clock, when the driver's reads `now`.
    pub fn elapsed(&self, now: Duration) -> Duration {
        let waiting = self.status() == RunStatus::Waiting;
        let since = if waiting { Duration::ZERO } else { now.saturating_sub(self.driver_now) };
        Duration::from_micros(self.now).saturating_add(since)
    }

    fn set_clock(&mut self, now: Duration) {
        if self.status() != RunStatus::Waiting {
            self.now += micros(now).saturating_sub(micros(self.driver_now));
        }
        self.driver_now = self.driver_now.max(now);
    }

    /// Records a fact and folds it into the state. Nothing else changes the state.
    fn emit(&mut self, fact: Fact) {
        let before = self.status();
        self.batch.sync |= self.state.must_sync(&fact);
        self.state.apply(self.now, &fact);
        self.record(Some(before), fact);
    }

    /// Adds a fact that was just applied to the batch, and its events to those that are collected.
    fn record(&mut self, status_before: Option<RunStatus>, fact: Fact) {
        let time = self
            .env
            .clock_origin
            .and_then(|origin| origin.checked_add(Duration::from_micros(micros(self.driver_now))));
        let record = self.stamps.record(self.now, time, fact);
        let mut events = Vec::new();
        if self.events.is_some() {
            self.state.describe_change(status_before, &record.fact, &mut events);
        }
        self.stamps.advance(&record, &mut events);
        self.events.iter_mut().for_each(|collected| collected.append(&mut events));
        self.batch.records.push(record);
    }
}

fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}
