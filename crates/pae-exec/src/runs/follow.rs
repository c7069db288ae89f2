//! A handle on a run that other processes drive, made of [`Runs`] alone.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use pae_core::{JournalError, Report, RunId};

use super::Runs;
use crate::{
    Error, RunHandle,
    driver::{Channels, Message},
};

/// The report is what counts, so its last events are not waited for any longer than this.
const LAST_EVENTS_WAIT: Duration = Duration::from_secs(10);

impl RunHandle {
    /// For implementations of [`Runs`] whose runs are driven elsewhere: a handle with the events numbered above
    /// `after`. Unless it is [`attended`](crate::Job::attended), it finishes when the run can only wait.
    pub fn follow(runs: Arc<dyn Runs>, run: RunId, after: u64, attended: bool) -> Self {
        Self::with_task(run.clone(), |channels| async move {
            follow(&*runs, &run, after, attended, channels).await.map_err(|error| match error {
                Error::Journal(JournalError::Unavailable(cause)) => Error::Unreachable { run, cause },
                refusal => refusal,
            })
        })
    }
}

async fn follow(
    runs: &dyn Runs,
    run: &RunId,
    mut after: u64,
    mut attended: bool,
    mut channels: Channels,
) -> Result<Report, Error> {
    let (mut events, mut settled) = (runs.watch(run, after), runs.wait(run));
    let report = loop {
        tokio::select! {
            Some(message) = channels.inbox.recv() => match message {
                Message::Cancel => break runs.cancel(run).await?,
                Message::Suspend => return runs.report(run).await,
                _ => attended = false,
            },
            report = &mut settled, if !attended => break report?,
            event = events.next() => match event {
                Some(Ok(event)) => {
                    after = event.seq;
                    // Nobody need be listening.
                    let _ = channels.events.send(event);
                }
                // Whatever ended the events, waiting tells what became of the run.
                _ => break settled.await?,
            },
        }
    };
    if let Ok(Ok(last)) = tokio::time::timeout(LAST_EVENTS_WAIT, runs.events(run, after)).await {
        last.into_iter().for_each(|event| drop(channels.events.send(event)));
    }
    Ok(report)
}
