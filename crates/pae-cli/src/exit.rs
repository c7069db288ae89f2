//! How the process ends: its exit code, and what it says when a command fails.

use std::{fmt::Display, process::ExitCode};

use pae::{Problems, RunStatus};
use serde_json::json;

use crate::output;

pub(crate) type Outcome = Result<Exit, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    /// Nothing ran.
    Refused = 2,
    Partial = 3,
    Waiting = 4,
    Cancelled = 130,
}

impl From<RunStatus> for Exit {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Completed => Self::Done,
            RunStatus::Partial => Self::Partial,
            RunStatus::Waiting => Self::Waiting,
            RunStatus::Cancelled => Self::Cancelled,
            _ => Self::Failed,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// A command that has no result to print.
#[derive(Debug)]
pub(crate) struct Failure {
    exit: Exit,
    message: String,
    problems: Option<Problems>,
}

impl Failure {
    pub(crate) fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string(), problems: None }
    }

    pub(crate) fn refused(message: impl Display) -> Self {
        Self::new(Exit::Refused, message)
    }

    /// The refusal of a plan. `message` tells people what `problems` tells scripts.
    pub(crate) fn invalid(message: impl Display, problems: Problems) -> Self {
        Self { problems: Some(problems), ..Self::refused(message) }
    }

    /// Adds a line that says what to do.
    pub(crate) fn advise(mut self, advice: impl Display) -> Self {
        self.message = format!("{}\n{advice}", self.message);
        self
    }

    pub(crate) fn report(&self, json: bool) -> Exit {
        output::note(format_args!("error: {}", self.message));
        if json {
            self.print_json();
        }
        self.exit
    }

    pub(crate) fn print_json(&self) {
        let mut object = json!({"error": self.message, "exit_code": self.exit as u8});
        if let Some(problems) = &self.problems {
            (object["valid"], object["problems"]) = (false.into(), json!(problems));
        }
        // The message is on standard error as well.
        let _ = output::json(&object);
    }
}

impl From<pae_config::Error> for Failure {
    fn from(error: pae_config::Error) -> Self {
        Self::refused(error)
    }
}

impl From<pae::Error> for Failure {
    fn from(error: pae::Error) -> Self {
        match &error {
            pae::Error::Invalid(problems) | pae::Error::Stale(problems) => {
                Self::invalid(&error, problems.clone())
            }
            pae::Error::NoPlan(_) | pae::Error::Interrupted { .. } | pae::Error::Unreachable { .. } => {
                Self::new(Exit::Failed, error)
            }
            _ => Self::refused(error),
        }
    }
}
