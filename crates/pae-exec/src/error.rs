//! Why an engine could not be built, or refused to act. A run that started ends in a report, not in an error.

use pae_core::{
    CatalogError, JournalError, Problems, RequestId, RunId,
    run::{AnswerRefusal, DamagedHistory},
};

/// Why an engine refused, or lost its journal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The saved plan or the goal is unsound. Nothing ran.
    #[error("{0}")]
    Invalid(#[from] Problems),
    /// Steps that have yet to run no longer suit the tools. The run is as it was.
    #[error("the run cannot be resumed with these tools:\n{0}")]
    Stale(Problems),
    /// The job asks for something that the engine does not have. Nothing ran.
    #[error("{0}")]
    Unsupported(String),
    /// The planner gave no sound plan, for this reason.
    #[error("{0}")]
    NoPlan(String),
    /// The run has no open request of this name.
    #[error("run `{run}` has no open request `{request}`; it may have been withdrawn")]
    UnknownRequest {
        /// The run.
        run: RunId,
        /// The name given.
        request: RequestId,
    },
    /// The answer is not of the kind that the request takes.
    #[error("{0}")]
    WrongAnswer(String),
    /// The journal refused, or cannot be used. Nothing ran.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// The journal failed in mid-run. The run stopped at once, and can be resumed when the cause is cured.
    #[error("run `{run}` was interrupted, and can be resumed: {cause}")]
    Interrupted {
        /// The run.
        run: RunId,
        /// What failed.
        cause: String,
    },
    /// The run was handed to other processes and may still be going on, but they cannot be reached.
    #[error("run `{run}` cannot be followed: {cause}")]
    Unreachable {
        /// The run.
        run: RunId,
        /// What failed.
        cause: String,
    },
    /// The run has not ended, or has completed and there is nothing to run again. It is as it was.
    #[error("run `{run}` cannot be retried: {reason}")]
    NotRetryable {
        /// The run.
        run: RunId,
        /// Why not, and what to do.
        reason: String,
    },
}

impl Error {
    /// The error for an answer to `run` that was not taken.
    pub fn refused_answer(run: &RunId, refusal: AnswerRefusal) -> Self {
        match refusal {
            AnswerRefusal::Answered(request) => JournalError::Answered(request).into(),
            AnswerRefusal::UnknownRequest(request) => Self::UnknownRequest { run: run.clone(), request },
            AnswerRefusal::WrongAnswer(why) => Self::WrongAnswer(why),
            other => Self::WrongAnswer(format!("{other:?}")),
        }
    }
}

impl From<DamagedHistory> for Error {
    fn from(damage: DamagedHistory) -> Self {
        JournalError::Unreadable(format!("the store is damaged: {damage}")).into()
    }
}

/// Why an engine could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The tools cannot be used together.
    #[error(transparent)]
    Tools(#[from] CatalogError),
    /// A setting is out of range, or names a tool or a parameter that does not exist.
    #[error("{0}")]
    Setting(String),
}
