//! Why a client or a worker could not do as asked. A run that started ends in a report, not in an error.

use pae_core::{JournalError, RunId};

/// Why a client or a worker could not do as asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Refused as on one machine: an unsound plan, a run id that is taken or unknown, a second answer.
    #[error(transparent)]
    Refused(#[from] pae_exec::Error),
    /// A setting cannot be used.
    #[error("{0}")]
    Config(String),
    /// Temporal could not be reached, or turned a request down.
    #[error("{0}")]
    Temporal(String),
    /// No worker replied in time. An answer, a cancel or a resume may still take effect when one does.
    #[error("no worker replied for run `{0}`; check that one serves its task queue")]
    NoWorker(RunId),
    /// The workflow was ended from outside, so there is no report.
    #[error("run `{run}` has no report, because its workflow was ended: {cause}")]
    Ended {
        /// The run.
        run: RunId,
        /// What Temporal says.
        cause: String,
    },
}

impl Error {
    /// The SDK's errors say little without their causes.
    pub(crate) fn temporal(doing: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        let mut message = doing.to_owned();
        for cause in std::iter::successors(Some(error), |error| error.source()) {
            let cause = match cause.downcast_ref::<temporalio_client::tonic::Status>() {
                Some(status) => status.message().to_owned(),
                None => cause.to_string(),
            };
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::Temporal(message)
    }
}

impl From<Error> for pae_exec::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal,
            error => JournalError::Unavailable(error.to_string()).into(),
        }
    }
}
