//! [`Runs`] for an engine. It follows a run by reading its journal, so it works whichever process owns the run.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use pae_core::{
    Answer, Event, Journal, OpenRequest, Report, RequestFilter, RequestId, RunFilter, RunId, RunKey,
    RunSummary, Scope,
    run::{History, Record, Settings},
};
use tokio::{
    sync::broadcast,
    time::{sleep, timeout},
};

use super::{EventStream, Runs};
use crate::{Engine, Error, Job, Resume, RunHandle};

/// How often the journal is read for more records: soon after some came, and less often while none do.
const SHORTEST_POLL: Duration = Duration::from_millis(15);
const LONGEST_POLL: Duration = Duration::from_millis(250);

#[async_trait]
impl Runs for Engine {
    fn in_scope(&self, scope: Scope) -> Arc<dyn Runs> {
        Arc::new(self.scoped(scope))
    }

    async fn start(&self, job: Job) -> Result<RunHandle, Error> {
        Engine::start(self, job).await
    }

    async fn resume(&self, run: Resume) -> Result<RunHandle, Error> {
        self.start_resume(run).await
    }

    async fn answer(&self, run: &RunId, request: &RequestId, answer: Answer) -> Result<(), Error> {
        Engine::answer(self, run, request, answer).await
    }

    async fn cancel(&self, run: &RunId) -> Result<Report, Error> {
        Engine::cancel(self, run).await
    }

    async fn report(&self, run: &RunId) -> Result<Report, Error> {
        Engine::report(self, run).await
    }

    async fn wait(&self, run: &RunId) -> Result<Report, Error> {
        let mut tail = Tail::new(self, run);
        loop {
            tail.read(drop).await?;
            let answers = tail.journal.answers(&tail.key).await?;
            match tail.history.take_if(|history| !history.is_runnable(&answers)) {
                Some(history) => return Ok(history.into_report(answers)),
                None => sleep(tail.pause).await,
            }
        }
    }

    async fn settings(&self, run: &RunId) -> Result<Settings, Error> {
        Engine::settings(self, run).await
    }

    async fn events(&self, run: &RunId, after: u64) -> Result<Vec<Event>, Error> {
        Ok(Engine::events(self, run).await?.into_iter().filter(|event| event.seq > after).collect())
    }

    fn watch(&self, run: &RunId, after: u64) -> EventStream {
        let watcher =
            Watcher { tail: Tail::new(self, run), live: self.shared.live_events.subscribe(), after };
        stream::try_unfold(watcher, Watcher::next)
            .map_ok(|events| stream::iter(events).map(Ok))
            .try_flatten()
            .boxed()
    }

    async fn records(&self, run: &RunId) -> Result<Vec<Record>, Error> {
        Ok(self.shared.journal.read(&self.key(run)).await?)
    }

    async fn list(&self, filter: &RunFilter) -> Result<Vec<RunSummary>, Error> {
        self.runs(filter).await
    }

    async fn requests(&self, filter: &RequestFilter) -> Result<Vec<OpenRequest>, Error> {
        Ok(self.shared.journal.requests(&self.scope, filter).await?)
    }

    async fn runnable(&self) -> Result<Vec<RunId>, Error> {
        Ok(self.shared.journal.runnable(&self.scope).await?)
    }
}

/// A run's history, kept up with its journal. Each record is read and applied once.
struct Tail {
    journal: Arc<dyn Journal>,
    key: RunKey,
    history: Option<History>,
    position: u64,
    /// Before the next read.
    pause: Duration,
}

impl Tail {
    fn new(engine: &Engine, run: &RunId) -> Self {
        let journal = engine.shared.journal.clone();
        Self { journal, key: engine.key(run), history: None, position: 0, pause: Duration::ZERO }
    }

    async fn read(&mut self, on_event: impl FnMut(Event)) -> Result<(), Error> {
        let (records, position) = self.journal.read_from(&self.key, self.position).await?;
        self.position = position;
        self.pause = if records.is_empty() { LONGEST_POLL.min(self.pause * 2) } else { SHORTEST_POLL };
        match &mut self.history {
            Some(history) => history.extend(&records, on_event)?,
            None => self.history = Some(History::replay_with(&records, on_event)?),
        }
        Ok(())
    }
}

struct Watcher {
    tail: Tail,
    live: broadcast::Receiver<(RunKey, Event)>,
    after: u64,
}

impl Watcher {
    /// The next events, which may be none, or `None` at the end.
    async fn next(mut self) -> Result<Option<(Vec<Event>, Self)>, Error> {
        if self.tail.history.as_ref().is_some_and(|history| history.status().is_stopped()) {
            return Ok(None);
        }
        let mut live = Vec::new();
        let collect = async {
            loop {
                match self.live.recv().await {
                    Ok((key, event)) if key == self.tail.key => live.push(event),
                    Err(broadcast::error::RecvError::Closed) => std::future::pending::<()>().await,
                    _ => {}
                }
            }
        };
        let _ = timeout(self.tail.pause, collect).await;
        let (mut events, after) = (Vec::new(), self.after);
        self.tail.read(|event| events.extend((event.seq > after).then_some(event))).await?;
        // A live event follows the stored one whose number it repeats. One that is ahead of the journal must not lend
        // its number to a reader who would then skip what lies between.
        self.after = events.last().map_or(after, |event| event.seq);
        events.extend(live.into_iter().map(|mut event| {
            event.seq = event.seq.clamp(after, self.after);
            event
        }));
        events.sort_by_key(|event| event.seq);
        Ok(Some((events, self)))
    }
}
