//! People's answers. They reach a run only through the journal, whichever process gave them.

use pae_core::{Answer, JournalError, run::Input};
use tokio::{sync::watch, time::Instant};

use super::Driver;

impl Driver<'_> {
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
