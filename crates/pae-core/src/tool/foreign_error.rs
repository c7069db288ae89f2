//! What a handler's own error says about its call, where the handler did not return a [`ToolError`].
//!
//! A handler's error need only be printable, so its causes can be reached only through `anyhow` or a box. The rest is
//! judged by its text. Either mistake is safe: a write that is taken for failed still asks before it is repeated.

use std::{any::Any, error::Error, fmt::Display, io};

use super::ToolError;
use crate::BoxError;

/// How `reqwest`, `hyper`, `tokio` and the operating system say that a request may have arrived without its reply.
const NO_REPLY: [&str; 14] = [
    "timed out",
    "timeout",
    "time-out",
    "deadline",
    "connection reset",
    "connection closed",
    "connection aborted",
    "broken pipe",
    "unexpected eof",
    "unexpected end of file",
    "error sending request",
    "error decoding response body",
    "request or response body error",
    "http status server error",
];

/// And how they say that it never left.
const NOT_SENT: [&str; 3] = ["connection refused", "dns error", "invalid peer certificate"];

/// Keeps the kind of a `ToolError`, however it is wrapped. Any other error is a failure, unless it tells of a time-out
/// or a lost connection, which leave the outcome unknown.
pub(super) fn classify<E: Display + 'static>(error: E) -> ToolError {
    let causes = || std::iter::successors(as_error(&error), |cause| (*cause).source());
    let message = format!("{error:#}");
    if let Some(own) = causes().find_map(|cause| cause.downcast_ref::<ToolError>()) {
        return own.clone().with_message(message);
    }
    let text = causes().fold(message.clone(), |text, cause| format!("{text}: {cause}")).to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let timed_out = causes()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::TimedOut);
    // Even a request that never left does not show that nothing happened: the handler may have sent others before it.
    if timed_out || (says(&NO_REPLY) && !says(&NOT_SENT)) {
        ToolError::unknown(message)
    } else {
        ToolError::failed(message)
    }
}

fn as_error(error: &dyn Any) -> Option<&(dyn Error + 'static)> {
    (error.downcast_ref::<ToolError>().map(|error| error as _))
        .or_else(|| error.downcast_ref::<io::Error>().map(|error| error as _))
        .or_else(|| error.downcast_ref::<anyhow::Error>().map(|error| &**error as _))
        .or_else(|| error.downcast_ref::<BoxError>().map(|error| &**error as _))
        .or_else(|| error.downcast_ref::<Box<dyn Error>>().map(|error| &**error))
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;
    use crate::ToolErrorKind::*;

    #[test]
    fn a_wrapped_tool_error_keeps_its_kind_and_gains_its_context() {
        let wrapped = anyhow::Error::from(ToolError::unknown("no reply")).context("paying Ada");
        assert_eq!(classify(wrapped), ToolError::unknown("paying Ada: no reply"));
        assert_eq!(classify(BoxError::from(ToolError::refused("no"))), ToolError::refused("no"));
    }

    #[test]
    fn only_a_missing_reply_leaves_the_outcome_unknown() {
        let sending = |kind| anyhow!(io::Error::from(kind)).context("error sending request");
        for (error, kind) in [
            (classify(io::Error::new(io::ErrorKind::TimedOut, "slow")), Unknown),
            (classify(sending(io::ErrorKind::ConnectionReset)), Unknown),
            (classify("deadline has elapsed"), Unknown),
            (classify(sending(io::ErrorKind::ConnectionRefused)), Failed),
            (classify(anyhow!("insufficient funds")), Failed),
        ] {
            assert_eq!(error.kind(), kind, "{error}");
        }
    }
}
