//! Drives the state machine for a workflow. It turns its commands into activities and timers, and their
//! ends into inputs. It does not touch the SDK, and all that it knows comes from the workflow's history.

mod client_commands;
mod dispatch;
mod history_budget;
mod retry;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, SystemTime},
};

use pae_core::{
    Answer, Effect, Event, EventKind, ModelError, ModelErrorKind, ModelReply, Report, RequestId, RunId,
    RunStatus, Scope, Tokens, ToolError,
    run::{Command, Environment, Input, Launch, Question, Record, Run, Settings, Ticket},
};
use pae_exec::JsonPathResolver;

use self::history_budget::{HistoryBudget, Purpose};
use crate::{
    Config, truncate,
    wire::{EventPage, ModelCall, Outcome, Refusal, Reply, Task, UsageDelta, Work, WorkerSetup, size},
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
    events: Vec<Event>,
    workflow_start: Option<SystemTime>,
    /// Since the workflow started.
    now: Duration,
    /// When the state machine's clock read zero.
    epoch: Duration,
    budget: HistoryBudget,
    purpose: Purpose,
    /// Calls and permits that have no activity yet.
    calls: VecDeque<QueuedWork>,
    consultations: VecDeque<QueuedWork>,
    running: BTreeMap<ActivityId, RunningActivity>,
    activities: u64,
    timers: BTreeSet<Duration>,
    commands: Vec<WorkflowCommand>,
    /// While activities are being called back: the calls known not to have begun.
    cancelling: Option<Vec<Ticket>>,
    answered: BTreeSet<RequestId>,
    /// Answers given while the run is cancelled.
    held_answers: Vec<(RequestId, Answer)>,
}

/// Where the workflow is in its history.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HistoryPosition {
    /// Since the workflow started.
    pub(crate) time: Duration,
    pub(crate) events: u32,
    pub(crate) workflow_start: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ActivityId(u64);

/// Something for the workflow to ask of Temporal.
#[derive(Debug)]
pub(crate) enum WorkflowCommand {
    /// Reply with [`Completion::ActivityEnded`].
    Start(ActivityId, Box<Activity>),
    Cancel(ActivityId),
    /// Reply with [`Completion::TimerFired`] at this time.
    Timer(Duration),
}

#[derive(Debug)]
pub(crate) struct Activity {
    pub(crate) task: Task,
    pub(crate) summary: String,
    /// `None` for the workflow's own.
    pub(crate) queue: Option<String>,
    pub(crate) schedule_to_start_timeout: Duration,
    pub(crate) start_to_close_timeout: Duration,
    pub(crate) heartbeat_timeout: Duration,
}

#[derive(Debug)]
pub(crate) enum Completion {
    ActivityEnded(ActivityId, Reply),
    TimerFired(Duration),
}

/// Work that the run has asked for.
struct QueuedWork {
    work: Work,
    bytes: usize,
    losses: u32,
}

/// Queued work with an activity.
struct RunningActivity {
    queued: QueuedWork,
    reserved: usize,
    /// The run no longer wants its result.
    abandoned: bool,
}

impl Driver {
    pub(crate) fn start(
        mut launch: Launch,
        setup: WorkerSetup,
        at: HistoryPosition,
    ) -> Result<Self, Refusal> {
        let env = environment(&setup, at);
        (launch.settings, launch.now) = (setup.settings.clone(), launch.now.or(setup.now));
        let warning = cap_concurrency(&mut launch.settings, &env);
        let run = Run::start(launch.clone(), env.clone()).map_err(Refusal::Invalid)?;
        let mut driver = Self::new(run, &launch, env, setup, at);
        driver.feed(warning.map_or(Input::Tick, Input::Warned));
        Ok(driver)
    }

    fn new(run: Run, launch: &Launch, env: Environment, setup: WorkerSetup, at: HistoryPosition) -> Self {
        let mut budget = HistoryBudget::new(&setup.config);
        budget.observe(at.events);
        budget.record(size(launch) + size(&setup));
        Self {
            id: launch.id.clone(),
            scope: launch.scope.clone(),
            settings: launch.settings.clone(),
            run,
            env,
            config: setup.config,
            records: Vec::new(),
            events: Vec::new(),
            workflow_start: at.workflow_start,
            now: at.time,
            epoch: at.time,
            budget,
            purpose: Purpose::Steps,
            calls: VecDeque::new(),
            consultations: VecDeque::new(),
            running: BTreeMap::new(),
            activities: 0,
            timers: BTreeSet::new(),
            commands: Vec::new(),
            cancelling: None,
            answered: BTreeSet::new(),
            held_answers: Vec::new(),
        }
    }

    /// Takes in what happened, and gives what follows from it and from any client commands since the last turn.
    pub(crate) fn turn(&mut self, at: HistoryPosition, completions: Vec<Completion>) -> Vec<WorkflowCommand> {
        self.advance_to(at);
        for completion in completions {
            match completion {
                Completion::ActivityEnded(activity, reply) => self.on_activity_end(activity, reply),
                Completion::TimerFired(time) => {
                    self.timers.remove(&time);
                    self.feed(Input::Tick);
                }
            }
        }
        if self.cancelling.is_some() {
            self.finish_cancelling();
        } else if !self.run.is_over() {
            if let Some(reason) = self.budget.spent(Purpose::Steps) {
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
        self.collect();
        std::mem::take(&mut self.commands)
    }

    fn collect(&mut self) {
        self.records.extend(self.run.take_batch().records);
        self.events.extend(self.run.take_events());
    }

    pub(crate) fn events(&self, after: u64) -> EventPage {
        let later = &self.events[self.events.partition_point(|event| event.seq <= after)..];
        let latest = self.events.last().map_or(0, |event| event.seq);
        let closed = self.events.iter().rfind(|event| matches!(event.kind, EventKind::Closed { .. }));
        let latest_closed = closed.map_or(0, |event| event.seq);
        EventPage { events: truncate::events(later), latest, latest_closed, stopped: self.run.is_over() }
    }

    /// The next records after the first `after`, or none at the end.
    pub(crate) fn records(&self, after: usize) -> Vec<Record> {
        truncate::records(self.records.get(after..).unwrap_or_default())
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.run.is_over() && self.run.status().is_final()
    }

    /// Whether nothing will happen until a person acts.
    pub(crate) fn is_paused(&self) -> bool {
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
        truncate::report(report)
    }

    /// Counts a model call that an activity is about to make, unless a budget is spent.
    pub(crate) fn meter(&mut self, at: HistoryPosition, call: ModelCall) -> Option<ModelError> {
        self.advance_to(at);
        self.budget.record_update(size(&call));
        self.charge(call.ticket, call.usage);
        let wanted =
            |running: &RunningActivity| !running.abandoned && running.queued.ticket() == Some(call.ticket);
        if self.cancelling.is_some() || !self.running.values().any(wanted) {
            return Some(ModelError::new(ModelErrorKind::Invalid, "the call was given up"));
        }
        match self.budget.spent(Purpose::WindingDown) {
            Some(reason) => Some(ModelError::new(ModelErrorKind::Budget, reason)),
            None => self.count_model_call(call.ticket).err(),
        }
    }

    // An activity that is tried again calls its model again. The two digests below differ, so the run never offers one as paid for.

    fn count_model_call(&mut self, ticket: Ticket) -> Result<(), ModelError> {
        self.run.begin_model_call(self.clock(), ticket, "asked").map(drop)
    }

    fn charge(&mut self, ticket: Ticket, UsageDelta { tokens, calls, warnings }: UsageDelta) {
        warnings.into_iter().for_each(|warning| self.feed(Input::Warned(warning)));
        if calls.is_empty() && tokens != Tokens::default() {
            let mut reply = ModelReply::default();
            reply.tokens = tokens;
            self.run.end_model_call(self.clock(), ticket, "spent".into(), reply);
        }
        calls
            .into_iter()
            .for_each(|call| self.run.finish_model_call(self.clock(), ticket, "spent".into(), call));
    }

    fn advance_to(&mut self, at: HistoryPosition) {
        self.now = self.now.max(at.time);
        self.budget.observe(at.events);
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
            self.commands.push(WorkflowCommand::Timer(time));
        }
    }

    fn take_commands(&mut self) {
        while let Some(command) = self.run.poll_command() {
            match command {
                Command::Call(call) => self.enqueue(Work::Call(call)),
                Command::Consult(consultation) => {
                    self.enqueue(Work::Consult(consultation, self.settings.clone()))
                }
                // A turn among other runs' calls is the worker's to give, within the call's own activity.
                Command::Permit(tool)
                    if self.env.tools.get(&tool).is_some_and(|spec| spec.per_second.is_none()) =>
                {
                    self.feed(Input::Permitted(tool));
                }
                Command::Permit(tool) => self.enqueue(Work::Permit(tool)),
                Command::Abort(ticket) => self.abort(ticket),
                _ => self.feed(Input::Stop("this driver is older than its state machine".into())),
            }
        }
    }

    fn abort(&mut self, ticket: Ticket) {
        self.calls.retain(|queued| queued.ticket() != Some(ticket));
        self.consultations.retain(|queued| queued.ticket() != Some(ticket));
        for (id, running) in &mut self.running {
            if running.queued.ticket() == Some(ticket) {
                running.abandoned = true;
                self.commands.push(WorkflowCommand::Cancel(*id));
            }
        }
    }

    /// An activity has ended. This is where effects keep their meaning.
    fn on_activity_end(&mut self, activity: ActivityId, reply: Reply) {
        let Some(RunningActivity { mut queued, reserved, abandoned }) = self.running.remove(&activity) else {
            return;
        };
        self.budget.release(reserved, size(&reply));
        if let Some(ticket) = queued.ticket() {
            self.charge(ticket, reply.usage);
        }
        let is_write = matches!(&queued.work, Work::Call(call) if call.effect == Effect::Write);
        let may_retry = queued.losses < MOST_LOSSES && !self.time_left().is_zero();
        let input = match (reply.outcome, &mut self.cancelling) {
            _ if abandoned => return,
            (Outcome::Done(input), _) => input,
            (Outcome::Unusable(why), _) => queued.failure(ToolError::unusable_result(why)),
            (Outcome::NotStarted(_), Some(unstarted)) => return unstarted.extend(queued.ticket()),
            // The cancel itself sorts out what was under way.
            (Outcome::Lost(_), Some(_)) => return,
            (Outcome::Lost(why), None) if is_write => queued.failure(ToolError::unknown(why)),
            (Outcome::NotStarted(_) | Outcome::Lost(_), None) if may_retry => {
                queued.losses += 1;
                return self.backlog_of(&queued.work).push_front(queued);
            }
            (Outcome::Lost(why), None) => queued.failure(ToolError::unknown(why)),
            (Outcome::NotStarted(why), None) => queued.failure(ToolError::nothing_happened(why)),
        };
        self.feed(input);
    }

    fn time_left(&self) -> Duration {
        self.run.time_left(self.clock())
    }

    fn concurrency(&self) -> usize {
        self.settings.concurrency.unwrap_or(self.env.limits.concurrency).max(1)
    }
}

impl QueuedWork {
    fn ticket(&self) -> Option<Ticket> {
        match &self.work {
            Work::Call(call) => Some(call.ticket),
            Work::Consult(consultation, _) => Some(consultation.ticket),
            Work::Permit(_) => None,
        }
    }

    /// What to tell the run when the work has no result of its own.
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

fn environment(setup: &WorkerSetup, at: HistoryPosition) -> Environment {
    let mut env = Environment::new(setup.tools.clone(), Arc::new(JsonPathResolver::default()));
    (env.limits, env.plain_steps, env.rules) = (setup.limits, setup.plain_steps, setup.rules);
    (env.has_planner, env.has_synthesizer) = (setup.has_planner, setup.has_synthesizer);
    (env.events, env.clock_origin) = (true, at.workflow_start.map(|start| start + at.time));
    env
}

/// Gives a warning if the run asked for more.
fn cap_concurrency(settings: &mut Settings, env: &Environment) -> Option<String> {
    (settings.concurrency.unwrap_or(env.limits.concurrency) > MOST_CONCURRENCY).then(|| {
        settings.concurrency = Some(MOST_CONCURRENCY);
        format!("on Temporal, a run makes at most {MOST_CONCURRENCY} calls at once")
    })
}
