//! The loop that drives one run: journal what was decided, start what was commanded, wait, and feed back.

mod answers;
mod commands;
mod early;
mod host;
mod owned;
mod tasks;

use std::{pin::pin, sync::Arc, time::Duration};

use foldhash::HashMap;
use pae_core::{
    Action, Context, Event, EventKind, JournalError, ModelError, ModelReply, Notice, Report, RunKey, RunLog,
    RunStatus, StepDraft,
    run::{Input, ModelExchange, Run, Settings, Ticket},
};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, sleep_until},
};

pub(crate) use self::owned::Owned;
use self::{
    answers::wait_for_answers,
    early::EarlyReads,
    host::RunHost,
    tasks::{TaskId, Tasks},
};
use crate::{
    Error, Resume, Turn, recall, seen,
    services::span_count,
    shared::{CANCEL_POLL, Shared},
};

/// How often a run with open requests looks for answers from other processes.
const ANSWER_POLL: Duration = Duration::from_millis(200);
/// Keeps an endless time limit from overflowing the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, Default)]
pub(crate) struct Mode {
    pub(crate) attended: bool,
    pub(crate) events: bool,
}

pub(crate) struct Channels {
    pub(crate) inbox: mpsc::UnboundedReceiver<Message>,
    pub(crate) outbox: mpsc::UnboundedSender<Message>,
    pub(crate) events: mpsc::UnboundedSender<Event>,
}

/// What reaches the driver from its tasks and its handle. One queue keeps a task's messages in order.
#[derive(Debug)]
pub(crate) enum Message {
    Done(TaskId, Input),
    ReadEarly(usize, early::Outcome),
    Permitted(Arc<str>, Turn),
    Warn(String),
    ModelCall {
        ticket: Ticket,
        digest: String,
        grant: oneshot::Sender<Result<Option<ModelReply>, ModelError>>,
    },
    ModelCallEnded {
        ticket: Ticket,
        digest: String,
        exchange: Box<ModelExchange>,
    },
    PreviewStep(Box<StepDraft>),
    /// An event that is not journaled.
    Live(Box<EventKind>),
    Notice(Box<Notice>),
    Unattend,
    Suspend,
    Cancel,
}

/// Drives a run until it ends, is cancelled or suspended, or is left waiting.
pub(crate) async fn drive(mut owned: Owned, mut mode: Mode, mut channels: Channels) -> Result<Report, Error> {
    let (shared, context, key) = (owned.shared.clone(), owned.context.clone(), owned.key.clone());
    let interrupted =
        |cause: JournalError| Error::Interrupted { run: key.id.clone(), cause: cause.to_string() };
    loop {
        let kept = owned.log.is_some();
        let report = Driver::new(owned, mode, &mut channels).drive().await.map_err(interrupted)?;
        tracing::Span::current()
            .record("gen_ai.usage.input_tokens", span_count(report.usage.input_tokens))
            .record("gen_ai.usage.output_tokens", span_count(report.usage.output_tokens))
            .record("pae.status", tracing::field::display(report.status));
        if report.status != RunStatus::Waiting || !kept {
            return Ok(report);
        }
        // Whoever answered just now may have been refused a resume, as this process still owned the run.
        let answers = shared.journal.answers(&key).await.unwrap_or_default();
        if !answers.iter().any(|(id, _)| report.requests.iter().any(|open| open.id == *id)) {
            return Ok(report);
        }
        let resume = Resume::new(&key.id).unless_cancelled();
        match Owned::claim(shared.clone(), &context, key.clone(), resume, mode.events).await {
            // It was left waiting, so nobody attends it any more.
            Ok(again) => (owned, mode.attended) = (again, false),
            Err(_) => return Ok(report),
        }
    }
}

struct Driver<'a> {
    shared: Arc<Shared>,
    key: RunKey,
    run: Run,
    log: Option<Box<dyn RunLog>>,
    settings: Arc<Settings>,
    began: Instant,
    attended: bool,
    channels: &'a mut Channels,
    context: Context,
    tasks: Tasks,
    early: Option<EarlyReads>,
    /// By tool: the turn of the call that is about to start.
    turns: HashMap<Arc<str>, Turn>,
    cancelled: bool,
    /// No more commands start, and the run is given up once those under way have ended.
    suspending: bool,
    /// Why the journal takes no more of this run.
    lost: Option<JournalError>,
}

impl<'a> Driver<'a> {
    fn new(owned: Owned, mode: Mode, channels: &'a mut Channels) -> Self {
        let Owned { shared, context, key, settings, run, log, began } = owned;
        let slots = settings.concurrency.unwrap_or(shared.services.environment().limits.concurrency);
        let host = RunHost::new(shared.clone(), channels.outbox.clone(), slots);
        // Early reads know nothing of taint, or of what an earlier run was denied.
        let is_clean = |report: Report| !report.untrusted && report.after.is_none();
        let may_read_early = shared.early_reads
            && !settings.review
            && run.status() == RunStatus::Created
            && is_clean(run.report(Duration::ZERO));
        Self {
            key,
            context: context.with_host(Arc::new(host)),
            tasks: Tasks::new(channels.outbox.clone()),
            early: may_read_early.then(|| EarlyReads::new(shared.services.environment().clone(), slots)),
            settings: Arc::new(settings),
            attended: mode.attended,
            turns: HashMap::default(),
            cancelled: false,
            suspending: false,
            lost: None,
            shared,
            run,
            log,
            began,
            channels,
        }
    }

    async fn drive(mut self) -> Result<Report, JournalError> {
        let was_over = self.run.is_over();
        let outcome = self.work().await;
        // Tools drop their child processes here, before anyone is told that the run has stopped.
        self.tasks.stop().await;
        outcome?;
        if self.shared.memory
            && !was_over
            && let Some(log) = &mut self.log
            && let Some(memo) = recall::memo(&self.run.report(Duration::ZERO))
        {
            // An owner that has been replaced must leave no memo.
            log.sync().await?;
            self.shared.journal.remember(&self.key, &memo).await?;
        }
        if let Some(log) = self.log.take() {
            log.close().await?;
        }
        self.publish_events();
        let report = self.run.report(if was_over { Duration::ZERO } else { self.began.elapsed() });
        let (journal, tools) = (&*self.shared.journal, &self.shared.services.environment().tools);
        if !was_over && let Err(error) = seen::learn(journal, &self.key.scope, tools, &report.steps).await {
            tracing::warn!(%error, "seen results were not kept");
        }
        Ok(report)
    }

    async fn work(&mut self) -> Result<(), JournalError> {
        let polls = !self.subscribe();
        self.approve_needless().await?;
        self.feed(Input::Tick);
        let mut answered = self.shared.answered.subscribe();
        let (mut timer, mut timer_at) = (pin!(sleep_until(self.began)), None);
        let mut next_poll = Instant::now();
        let mut cancel_poll = pin!(sleep(CANCEL_POLL));
        loop {
            self.lost.take().map_or(Ok(()), Err)?;
            if self.cancelled {
                self.cancel().await;
            }
            let suspended = self.suspending && self.finish_suspending();
            self.flush().await?;
            if self.run.is_over() || suspended {
                return Ok(());
            }
            if self.run.status() == RunStatus::Waiting && !self.attended {
                return Ok(());
            }
            // Whole milliseconds, so that the timer is set again only when the time really changes.
            let wake_at = self.run.wake_at().map(|at| at.as_millis() + 1);
            if wake_at != std::mem::replace(&mut timer_at, wake_at) {
                let at = Duration::from_millis(wake_at.and_then(|at| at.try_into().ok()).unwrap_or(u64::MAX));
                timer.as_mut().reset(self.began + at.min(self.began.elapsed() + LONGEST_SLEEP));
            }
            let asking = self.run.requests().next().is_some();
            tokio::select! {
                biased;
                () = wait_for_answers(&mut answered, next_poll), if polls && asking => {
                    next_poll = Instant::now() + ANSWER_POLL;
                    self.take_answers().await?;
                }
                () = &mut cancel_poll, if polls => {
                    self.cancelled |= self.shared.is_asked_to_cancel(&self.key).await;
                    cancel_poll.as_mut().reset(Instant::now() + CANCEL_POLL);
                }
                Some(message) = self.channels.inbox.recv() => {
                    self.receive(message);
                    // All that has arrived shares one commit.
                    self.drain_inbox();
                }
                () = &mut timer, if timer_at.is_some() => {
                    timer_at = None;
                    self.feed(Input::Tick);
                }
            }
        }
    }

    fn feed(&mut self, input: Input) {
        self.run.handle(self.began.elapsed(), input);
    }

    fn drain_inbox(&mut self) {
        while let Ok(message) = self.channels.inbox.try_recv() {
            self.receive(message);
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Done(task, input) => {
                self.tasks.forget(&task);
                if let (Some(early), Input::Planned(_, Ok(proposal))) = (&mut self.early, &input)
                    && let Action::Replace(draft) | Action::Extend(draft) = &proposal.action
                {
                    early.proposed(draft);
                }
                self.feed(input);
            }
            Message::ReadEarly(index, outcome) => {
                self.tasks.forget(&TaskId::Early(index));
                if let Some((ticket, outcome)) =
                    self.early.as_mut().and_then(|early| early.finish(index, outcome))
                {
                    self.feed(outcome.into_input(ticket));
                }
            }
            Message::Permitted(tool, turn) => {
                self.tasks.forget(&TaskId::Permit(tool.clone()));
                // A write that was recorded as started and then cut off at once would be in doubt.
                if !self.cancelled && !self.suspending {
                    self.turns.insert(tool.clone(), turn);
                    self.feed(Input::Permitted(tool));
                }
            }
            Message::Warn(message) => self.feed(Input::Warned(message)),
            Message::ModelCall { ticket, digest, grant } if !self.cancelled => {
                // The caller may have been given up meanwhile.
                let _ = grant.send(self.run.begin_model_call(self.began.elapsed(), ticket, &digest));
            }
            Message::ModelCall { .. } => {}
            Message::ModelCallEnded { ticket, digest, exchange } => {
                self.run.finish_model_call(self.began.elapsed(), ticket, digest, *exchange);
            }
            Message::PreviewStep(step) => self.early.iter_mut().for_each(|early| early.offer(&step)),
            Message::Live(kind) => {
                let event = self.run.live_event(self.began.elapsed(), *kind);
                // Nobody need be watching.
                let _ = self.shared.live_events.send((self.key.clone(), event.clone()));
                self.publish(event);
            }
            Message::Notice(notice) => self.take_notice(*notice),
            Message::Unattend => self.attended = false,
            Message::Suspend => self.suspending = true,
            Message::Cancel => self.cancelled = true,
        }
    }

    /// Calls that ended before they could be given up keep their results.
    async fn cancel(&mut self) {
        self.tasks.stop().await;
        self.drain_inbox();
        self.feed(Input::Cancel);
    }

    /// True once nothing is under way any more.
    fn finish_suspending(&mut self) -> bool {
        let idle = self.tasks.is_idle();
        if idle {
            self.drain_inbox();
            self.run.withdraw_commands();
        }
        idle
    }

    /// Journals what was decided, and only then acts on it.
    async fn flush(&mut self) -> Result<(), JournalError> {
        loop {
            let batch = self.run.take_batch();
            if let Some(log) = self.log.as_mut().filter(|_| !batch.records.is_empty()) {
                log.set_usage(self.run.usage());
                log.append(batch.records, self.run.status())?;
                // The last batch is synced by closing the log, which saves a commit.
                if batch.sync && !self.run.is_over() {
                    log.sync().await?;
                }
            }
            if self.run.is_over() {
                return Ok(());
            }
            self.publish_events();
            if self.suspending {
                return Ok(());
            }
            let mut ready = Vec::new();
            while let Some(command) = self.run.poll_command() {
                ready.extend(self.start(command));
            }
            // A step may have been abandoned while it waited for its turn.
            self.turns.clear();
            if ready.is_empty() {
                self.update_early_reads();
                return Ok(());
            }
            ready.into_iter().for_each(|input| self.feed(input));
        }
    }

    fn publish_events(&mut self) {
        self.run.take_events().into_iter().for_each(|event| self.publish(event));
    }

    fn publish(&self, event: Event) {
        // Nobody need be listening.
        let _ = self.channels.events.send(event);
    }
}
