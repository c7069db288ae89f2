//! The one task that claims, writes and renews for all the runs of a process. Whatever has queued up shares a commit.
//!
//! It has a thread of its own, so that leases are renewed however busy the tools keep the others.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use pae_core::{JournalError, Notice, RunKey};
use pae_postgres::Connector;
use tokio::{
    sync::{
        Notify,
        mpsc::{self, error::TryRecvError},
        oneshot,
    },
    time::{Instant, sleep, sleep_until},
};

use super::{
    options::Options,
    pool::Pool,
    queues::Queues,
    session::Session,
    statement::unavailable,
    write::{Owner, Write},
};
use crate::journal::LINGER;

/// How often a connection that cannot be notified looks for answers and requests to cancel.
const POLL: Duration = Duration::from_millis(100);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
const RENEWALS_PER_LEASE: u32 = 4;

pub(super) enum Command {
    /// An owner's first. It names where the owner's failure is put.
    Register(Arc<OnceLock<JournalError>>),
    /// The reply is dropped if the claim fails.
    Claim(RunKey, oneshot::Sender<()>),
    Write(Write),
    Subscribe(Box<dyn Fn(Notice) + Send>),
}

/// The writer ends when the last of these is dropped.
#[derive(Clone)]
pub(super) struct Mailbox {
    commands: mpsc::UnboundedSender<(Owner, Command)>,
    urgent: Arc<Notify>,
}

impl Mailbox {
    pub(super) fn send(&self, owner: Owner, command: Command) {
        let is_urgent = match &command {
            Command::Claim(..) => true,
            Command::Write(write) => write.is_awaited(),
            Command::Register(_) | Command::Subscribe(_) => false,
        };
        // If the writer is gone, so is the reply, which tells the caller.
        let _ = self.commands.send((owner, command));
        if is_urgent {
            self.urgent.notify_one();
        }
    }
}

/// Starts the thread. It connects when there is something to write.
pub(super) fn start(connector: Connector, options: Options) -> Result<(Mailbox, Arc<Pool>), JournalError> {
    let ((sender, commands), urgent) = (mpsc::unbounded_channel(), Arc::<Notify>::default());
    let mailbox = Mailbox { commands: sender, urgent: urgent.clone() };
    let (report, started) = std::sync::mpsc::channel();
    let work = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let pool = Arc::new(Pool::new(connector, options, runtime.handle().clone()));
            let _ = report.send(Ok(pool.clone()));
            runtime.block_on(Writer::new(pool, commands, urgent).run());
        }
        Err(error) => drop(report.send(Err(error))),
    };
    std::thread::Builder::new().name("pae-journal".into()).spawn(work).map_err(unavailable)?;
    Ok((mailbox, started.recv().map_err(unavailable)?.map_err(unavailable)?))
}

struct Writer {
    pool: Arc<Pool>,
    commands: mpsc::UnboundedReceiver<(Owner, Command)>,
    urgent: Arc<Notify>,
    queues: Queues,
    claims: Vec<(Owner, RunKey, oneshot::Sender<()>)>,
    session: Option<Session>,
    /// The last session that worked. Its lock keeps the runs until the next one has renewed them.
    previous_session: Option<Session>,
    failing_since: Option<Instant>,
    /// When the writes that nobody waits for are due.
    write_at: Option<Instant>,
    renew_at: Instant,
    poll_at: Instant,
}

impl Writer {
    fn new(
        pool: Arc<Pool>,
        commands: mpsc::UnboundedReceiver<(Owner, Command)>,
        urgent: Arc<Notify>,
    ) -> Self {
        Self {
            pool,
            commands,
            urgent,
            queues: Queues::default(),
            claims: Vec::new(),
            session: None,
            previous_session: None,
            failing_since: None,
            write_at: None,
            renew_at: Instant::now(),
            poll_at: Instant::now(),
        }
    }

    async fn run(mut self) {
        while self.wait_for_work().await {
            let began = Instant::now();
            match self.work().await {
                Ok(()) => (self.failing_since, self.previous_session) = (None, None),
                Err(_) if self.commands.is_closed() => return,
                Err(error) => self.recover(began, &error).await,
            }
        }
    }

    /// False once the journal and its logs are gone, and all is written.
    async fn wait_for_work(&mut self) -> bool {
        loop {
            let is_closed = self.take_commands();
            let now = Instant::now();
            while self.session.as_mut().is_some_and(|session| session.notifications.try_recv().is_ok()) {
                self.poll_at = now;
            }
            if self.queues.is_awaited() || !self.claims.is_empty() {
                return true;
            }
            if is_closed {
                return false;
            }
            if self.queues.has_writes() {
                self.write_at.get_or_insert(now + LINGER);
            }
            let due = self.write_at.into_iter().fold(self.renew_at.min(self.poll_at), Instant::min);
            if !self.queues.is_empty() && due <= now {
                return true;
            }
            let notification = async { Some(self.session.as_mut()?.notifications.recv().await) };
            tokio::select! {
                // While writes linger, further ones need not wake this thread.
                command = self.commands.recv(), if !self.queues.has_writes() => {
                    command.into_iter().for_each(|(owner, command)| self.accept(owner, command));
                }
                () = self.urgent.notified() => {}
                () = sleep_until(due), if !self.queues.is_empty() => {}
                Some(notification) = notification => {
                    self.poll_at = Instant::now();
                    // The connection has closed, and the runs look abandoned until there is another.
                    self.session.take_if(|_| notification.is_none());
                }
            }
        }
    }

    /// True if no more can come.
    fn take_commands(&mut self) -> bool {
        loop {
            match self.commands.try_recv() {
                Ok((owner, command)) => self.accept(owner, command),
                Err(error) => return error == TryRecvError::Disconnected,
            }
        }
    }

    fn accept(&mut self, owner: Owner, command: Command) {
        match command {
            Command::Register(failure) => self.queues.register(owner, failure),
            Command::Claim(key, reply) if self.queues.contains(owner) => {
                self.claims.push((owner, key, reply))
            }
            Command::Claim(..) => {}
            Command::Write(write) => self.queues.push(owner, write),
            Command::Subscribe(notify) => self.queues.subscribe(owner, notify),
        }
    }

    async fn work(&mut self) -> Result<(), JournalError> {
        let session = match &mut self.session {
            Some(session) => session,
            none => {
                let session = none.insert(Session::open(&self.pool).await?);
                (self.renew_at, self.poll_at) = (Instant::now(), Instant::now());
                session
            }
        };
        let (now, interval) = (Instant::now(), self.pool.options.lease / RENEWALS_PER_LEASE);
        if self.renew_at <= now {
            self.renew_at = now + interval;
            self.queues.renew();
        }
        // Each claim is a statement of its own, so that two servers never wait for each other's rows.
        let claims = self.claims.iter().map(|(owner, key, _)| session.claim(key, *owner));
        let outcomes = futures::future::try_join_all(claims).await?;
        for ((owner, _, reply), outcome) in self.claims.drain(..).zip(outcomes) {
            match outcome {
                Ok(()) => {
                    self.queues.claimed(owner);
                    // The caller may have stopped waiting.
                    let _ = reply.send(());
                }
                Err(refusal) => self.queues.fail(owner, &refusal),
            }
        }
        let (batch, sent) = (self.queues.take_batch(), Instant::now());
        if !batch.is_empty() {
            match session.append(&batch).await {
                Ok(taken) => self.queues.committed(batch, &taken, sent),
                Err(error) => {
                    self.queues.put_back(batch);
                    return Err(error);
                }
            }
        }
        self.write_at = self.queues.has_writes().then_some(now);
        if self.poll_at <= now {
            self.poll_at = Instant::now() + if session.is_notified() { interval } else { POLL };
            let holders = self.queues.holders();
            if !holders.is_empty() {
                let notices = session.notices(&holders).await?;
                notices.into_iter().for_each(|(owner, notice)| self.queues.notify(owner, notice));
            }
        }
        Ok(())
    }

    /// Runs that are under way wait for the database, so that what their calls returned is not lost. Others do not.
    async fn recover(&mut self, began: Instant, error: &JournalError) {
        let is_first = self.failing_since.is_none();
        let failed = self.session.take();
        if is_first {
            tracing::warn!("{error}");
            self.previous_session = failed;
        }
        let is_late = self.failing_since.get_or_insert(began).elapsed() >= self.pool.options.retry;
        self.take_commands();
        self.queues.fail_waiting(is_late || matches!(error, JournalError::Unreadable(_)), error);
        self.claims.clear();
        self.poll_at = began;
        if !is_first {
            sleep(RECONNECT_PAUSE).await;
        }
    }
}
