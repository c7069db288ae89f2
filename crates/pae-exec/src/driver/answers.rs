//! People's answers, and a journal's other notices. They reach a run only through the journal, whichever process gave them.

use pae_core::{Answer, JournalError, Notice, run::Input};
use tokio::{sync::watch, time::Instant};

use super::{Driver, Message};

impl Driver<'_> {
    /// False if the journal has to be polled.
    pub(super) fn subscribe(&mut self) -> bool {
        let outbox = self.channels.outbox.clone();
        // The run may have stopped.
        let notify = move |notice| drop(outbox.send(Message::Notice(Box::new(notice))));
        self.log.as_mut().is_some_and(|log| log.subscribe(Box::new(notify)))
    }

    pub(super) fn take_notice(&mut self, notice: Notice) {
        match notice {
            // A write that it started now would be cut off at once, and be in doubt. The answer stays in the journal.
            Notice::Answered(request, answer) if !self.cancelled => {
                self.feed(Input::Answered(request, answer))
            }
            Notice::CancelRequested => self.cancelled = true,
            Notice::Lost(error) => self.lost = Some(error),
            _ => {}
        }
    }

    pub(super) async fn take_answers(&mut self) -> Result<(), JournalError> {
        if self.log.is_some() {
            for (request, answer) in self.shared.journal.answers(&self.key).await? {
                self.feed(Input::Answered(request, answer));
            }
        }
        Ok(())
    }

    /// Approves through the journal what a resume now allows, so that exactly one answer wins.
    pub(super) async fn approve_needless(&mut self) -> Result<(), JournalError> {
        let needless = self.run.needless_approvals();
        let (journal, key) = (&self.shared.journal, &self.key);
        for outcome in
            futures::future::join_all(needless.iter().map(|id| journal.answer(key, id, &Answer::Approve)))
                .await
        {
            outcome.or_else(
                |error| if matches!(error, JournalError::Answered(_)) { Ok(()) } else { Err(error) },
            )?;
        }
        if needless.is_empty() { Ok(()) } else { self.take_answers().await }
    }
}

pub(super) async fn wait_for_answers(answered: &mut watch::Receiver<()>, next_poll: Instant) {
    let _ = tokio::time::timeout_at(next_poll, answered.changed()).await;
}
