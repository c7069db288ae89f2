//! Drives the state machine for a workflow. It turns commands into orders for activities and timers, and their
//! ends into inputs. It does not touch the SDK, and all that it knows comes from the workflow's history.

mod dispatch;
mod room;
#[cfg(test)]
mod tests;
mod wishes;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use pae_core::{
    Answer, Effect, ModelError, ModelErrorKind, ModelReply, Report, RequestId, RunId, RunStatus, Scope,
    ToolError,
    run::{Command, Environment, Input, Launch, Question, Record, Run, Settings, Ticket},
};
use pae_exec::JsonPathResolver;

use self::room::{Purpose, Room};
use crate::{
    Config, cut,
    wire::{Ending, ModelCall, Refusal, Reply, Spending, Task, Terms, Work, size},
};

/// Far below Temporal's 2,000 pending activities, as each has room set aside in the history.
const MOST_CONCURRENCY: usize = 128;
/// Work that is lost more often than this may be what kills its workers, so it starts to use up its retries.
const MOST_LOSSES: u32 = 3;
/// Keeps an endless time limit within what Temporal takes.
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 86_400);
const INSTANT: Duration = Duration::from_millis(1);

pub(crate) struct Driver {
    run: Run,
    id: RunId,
    scope: Scope,
    env: Environment,
    settings: Settings,
    config: Config,
    /// The run's facts, to resume from. Temporal keeps the inputs that they follow from.
    records: Vec<Record>,
    /// Since the workflow started.
    now: Duration,
    /// When the state machine's clock read zero.
    epoch: Duration,
    room: Room,
    purpose: Purpose,
    /// Calls and permits that have no activity yet.
    calls: VecDeque<Errand>,
    consultations: VecDeque<Errand>,
    flights: BTreeMap<ActivityId, Flight>,
    activities: u64,
    timers: BTreeSet<Duration>,
    orders: Vec<Order>,
    /// While activities are being called back: the calls known not to have begun.
    cancelling: Option<Vec<Ticket>>,
    answered: BTreeSet<RequestId>,
    /// Answers given while the run is cancelled.
    held_answers: Vec<(RequestId, Answer)>,
}

/// Where the workflow is in its history.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moment {
    /// Since the workflow started.
    pub(crate) time: Duration,
    pub(crate) events: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ActivityId(u64);

/// Something for the workflow to ask of Temporal.
#[derive(Debug)]
pub(crate) enum Order {
    /// Reply with [`Happening::Ended`].
    Start(ActivityId, Box<Activity>),
    Cancel(ActivityId),
    /// Reply with [`Happening::Rang`] at this time.
    Timer(Duration),
}

#[derive(Debug)]
pub(crate) struct Activity {
    pub(crate) task: Task,
    pub(crate) summary: String,
    /// `None` for the workflow's own.
    pub(crate) queue: Option<String>,
    pub(crate) longest_in_queue: Duration,
    pub(crate) longest_at_work: Duration,
    pub(crate) longest_silence: Duration,
}

#[derive(Debug)]
pub(crate) enum Happening {
    Ended(ActivityId, Reply),
    Rang(Duration),
}

/// Work that the run has asked for.
struct Errand {
    work: Work,
    bytes: usize,
    losses: u32,
}

/// An errand with an activity.
struct Flight {
    errand: Errand,
    set_aside: usize,
    /// The run no longer wants its result.
    abandoned: bool,
}

impl Driver {
    pub(crate) fn start(mut launch: Launch, terms: Terms, at: Moment) -> Result<Self, Refusal> {
        let mut room = Room::new(&terms.config);
        room.observe(at.events);
        room.record(size(&launch) + size(&terms));
        let mut env = Environment::new(terms.tools, Arc::new(JsonPathResolver::default()));
        (env.limits, env.plain_steps, env.rules) = (terms.limits, terms.plain_steps, terms.rules);
        (env.has_planner, env.has_synthesizer) = (terms.has_planner, terms.has_synthesizer);
        launch.settings = terms.settings;
        let warning = cap_concurrency(&mut launch.settings, &env);
        let mut driver = Self {
            id: launch.id.clone(),
            scope: launch.scope.clone(),
            settings: launch.settings.clone(),
            run: Run::start(launch, env.clone()).map_err(Refusal::Invalid)?,
            env,
            config: terms.config,
            records: Vec::new(),
            now: at.time,
            epoch: at.time,
            room,
            purpose: Purpose::Steps,
            calls: VecDeque::new(),
            consultations: VecDeque::new(),
            flights: BTreeMap::new(),
            activities: 0,
            timers: BTreeSet::new(),
            orders: Vec::new(),
            cancelling: None,
            answered: BTreeSet::new(),
            held_answers: Vec::new(),
        };
        driver.feed(warning.map_or(Input::Tick, Input::Warned));
        Ok(driver)
    }

    /// Takes in what happened, and gives what follows from it and from any wishes since the last turn.
    pub(crate) fn turn(&mut self, at: Moment, happenings: Vec<Happening>) -> Vec<Order> {
        self.arrive(at);
        for happening in happenings {
            match happening {
                Happening::Ended(activity, reply) => self.land(activity, reply),
                Happening::Rang(time) => {
                    self.timers.remove(&time);
                    self.feed(Input::Tick);
                }
            }
        }
        if self.cancelling.is_some() {
            self.finish_cancelling();
        } else if !self.run.is_over() {
            if let Some(reason) = self.room.spent(Purpose::Steps) {
                self.wind_down(reason);
            }
            self.take_commands();
            while self.dispatch() {
                self.take_commands();
            }
            if let Some(time) = self.run.wake_at() {
                self.wake_by(self.epoch.saturating_add(time));
            }
        }
        self.records.extend(self.run.take_batch().records);
        std::mem::take(&mut self.orders)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.run.is_over() && self.run.status().is_final()
    }

    /// Whether nothing will happen until a person acts.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.cancelling.is_none() && matches!(self.run.status(), RunStatus::Waiting | RunStatus::Cancelled)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.run.status() == RunStatus::Cancelled
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn report(&self) -> Report {
        // The run's own clock, as of its latest input.
        let mut report = self.run.report(Duration::ZERO);
        report.requests.retain(|request| !self.answered.contains(&request.id));
        cut::report(report)
    }

    /// Counts a model call that an activity is about to make, unless a budget is spent.
    pub(crate) fn meter(&mut self, at: Moment, call: ModelCall) -> Option<ModelError> {
        self.arrive(at);
        self.room.record_update(size(&call));
        self.charge(call.ticket, call.spending);
        let wanted = |flight: &Flight| !flight.abandoned && flight.errand.ticket() == Some(call.ticket);
        if self.cancelling.is_some() || !self.flights.values().any(wanted) {
            return Some(ModelError::new(ModelErrorKind::Invalid, "the call was given up"));
        }
        match self.room.spent(Purpose::WindingDown) {
            Some(reason) => Some(ModelError::new(ModelErrorKind::Budget, reason)),
            None => self.count_model_call(call.ticket).err(),
        }
    }

    // Replies stay with the activities. The two digests below differ, so the run never offers one as paid for.

    fn count_model_call(&mut self, ticket: Ticket) -> Result<(), ModelError> {
        self.run.begin_model_call(self.clock(), ticket, "asked").map(drop)
    }

    fn charge(&mut self, ticket: Ticket, spending: Spending) {
        if !spending.is_empty() {
            let mut reply = ModelReply::default();
            (reply.tokens, reply.warnings) = (spending.tokens, spending.warnings);
            self.run.end_model_call(self.clock(), ticket, "spent".into(), reply);
        }
    }

    fn arrive(&mut self, at: Moment) {
        self.now = self.now.max(at.time);
        self.room.observe(at.events);
    }

    fn clock(&self) -> Duration {
        self.now - self.epoch
    }

    fn feed(&mut self, input: Input) {
        self.run.handle(self.clock(), input);
    }

    fn wind_down(&mut self, reason: String) {
        if std::mem::replace(&mut self.purpose, Purpose::WindingDown) == Purpose::Steps {
            self.feed(Input::Stop(reason));
        }
    }

    /// A timer costs events, and one that rings for nothing does no harm. So none is ever cancelled.
    fn wake_by(&mut self, time: Duration) {
        let time = time.clamp(self.now + INSTANT, self.now + LONGEST_WAIT);
        if self.timers.first().is_none_or(|first| *first > time + INSTANT) {
            self.timers.insert(time);
            self.orders.push(Order::Timer(time));
        }
    }

    fn take_commands(&mut self) {
        while let Some(command) = self.run.poll_command() {
            match command {
                Command::Call(call) => self.enqueue(Work::Call(call)),
                Command::Consult(consultation) => {
                    self.enqueue(Work::Consult(consultation, self.settings.clone()))
                }
                Command::Permit(tool) => self.enqueue(Work::Permit(tool)),
                Command::Abort(ticket) => self.abort(ticket),
                _ => self.feed(Input::Stop("this driver is older than its state machine".into())),
            }
        }
    }

    fn abort(&mut self, ticket: Ticket) {
        self.calls.retain(|errand| errand.ticket() != Some(ticket));
        self.consultations.retain(|errand| errand.ticket() != Some(ticket));
        for (id, flight) in &mut self.flights {
            if flight.errand.ticket() == Some(ticket) {
                flight.abandoned = true;
                self.orders.push(Order::Cancel(*id));
            }
        }
    }

    /// An activity has ended. This is where effects keep their meaning.
    fn land(&mut self, activity: ActivityId, reply: Reply) {
        let Some(Flight { mut errand, set_aside, abandoned }) = self.flights.remove(&activity) else {
            return;
        };
        self.room.release(set_aside, size(&reply));
        if let Some(ticket) = errand.ticket() {
            self.charge(ticket, reply.spending);
        }
        let is_write = matches!(&errand.work, Work::Call(call) if call.effect == Effect::Write);
        let may_go_again = errand.losses < MOST_LOSSES && !self.time_left().is_zero();
        let input = match (reply.ending, &mut self.cancelling) {
            _ if abandoned => return,
            (Ending::Done(input), _) => input,
            (Ending::Unusable(why), _) => errand.failure(ToolError::unusable_result(why)),
            (Ending::NotStarted(_), Some(unstarted)) => return unstarted.extend(errand.ticket()),
            // The cancel itself sorts out what was under way.
            (Ending::Lost(_), Some(_)) => return,
            (Ending::Lost(why), None) if is_write => errand.failure(ToolError::unknown(why)),
            (Ending::NotStarted(_) | Ending::Lost(_), None) if may_go_again => {
                errand.losses += 1;
                return self.backlog_of(&errand.work).push_front(errand);
            }
            (Ending::Lost(why), None) => errand.failure(ToolError::unknown(why)),
            (Ending::NotStarted(why), None) => errand.failure(ToolError::nothing_happened(why)),
        };
        self.feed(input);
    }

    fn time_left(&self) -> Duration {
        Duration::from_secs(self.env.limits.seconds).saturating_sub(self.run.elapsed(self.clock()))
    }

    fn concurrency(&self) -> usize {
        self.settings.concurrency.unwrap_or(self.env.limits.concurrency).max(1)
    }
}

impl Errand {
    fn ticket(&self) -> Option<Ticket> {
        match &self.work {
            Work::Call(call) => Some(call.ticket),
            Work::Consult(consultation, _) => Some(consultation.ticket),
            Work::Permit(_) => None,
        }
    }

    /// What to tell the run when the errand has no result of its own.
    fn failure(&self, error: ToolError) -> Input {
        match &self.work {
            Work::Call(call) => Input::Returned(call.ticket, Err(error)),
            Work::Consult(consultation, _) => match consultation.question {
                Question::Plan(_) => Input::Planned(consultation.ticket, Err(error.to_string())),
                Question::Judge(_) => Input::Judged(consultation.ticket, Err(error.to_string())),
                _ => Input::Synthesized(consultation.ticket, Err(error.to_string())),
            },
            // The call that follows meets the same obstacle, and reports it.
            Work::Permit(tool) => Input::Permitted(tool.clone()),
        }
    }
}

/// Gives a warning if the run asked for more.
fn cap_concurrency(settings: &mut Settings, env: &Environment) -> Option<String> {
    (settings.concurrency.unwrap_or(env.limits.concurrency) > MOST_CONCURRENCY).then(|| {
        settings.concurrency = Some(MOST_CONCURRENCY);
        format!("on Temporal, a run makes at most {MOST_CONCURRENCY} calls at once")
    })
}
