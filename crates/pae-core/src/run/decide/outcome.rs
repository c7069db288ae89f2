//! What follows from how a call returns: a result, a retry, a doubt or a failure.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use crate::{
    Effect, FailureKind, RequestKind, ToolError, ToolErrorKind,
    run::{
        Run, Ticket,
        command::Caller,
        fact::{Fact, Failure},
        micros,
        resolve::NoResult,
        state::{NodeId, StepState},
    },
    value::limit_passed,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// A service that asks for more patience than this is better reported than waited for.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// An error is kept in the journal and shown to planners, so a tool cannot make it endless.
const LONGEST_ERROR: usize = 16_000;

impl Run {
    /// The step whose attempt `ticket` names, if that is still under way.
    pub(in crate::run) fn running(&self, ticket: Ticket) -> Option<NodeId> {
        let Caller::Step(id) = ticket.caller else { return None };
        let node = self.state.nodes.get(id.index())?;
        (matches!(node.state(), StepState::Running) && node.call.attempts == ticket.serial).then_some(id)
    }

    pub(in crate::run) fn on_return(
        &mut self,
        ticket: Ticket,
        outcome: Result<Value, ToolError>,
        note: Option<String>,
    ) {
        let Some(step) = self.running(ticket) else { return };
        self.schedule.returned(step);
        let outcome = outcome.and_then(|result| match limit_passed(&result) {
            Some(limit) => {
                Err(ToolError::unusable_result(format_args!("the call ended, but its result {limit}")))
            }
            None => Ok(result),
        });
        match outcome {
            Ok(result) => self.emit(Fact::Finished { step, result: Arc::new(result), note }),
            Err(error) => self.on_error(step, &error),
        }
    }

    fn on_error(&mut self, id: NodeId, error: &ToolError) {
        use ToolErrorKind::*;

        let node = &self.state[id];
        let mut message = error.to_string();
        message.truncate(message.floor_char_boundary(LONGEST_ERROR));
        let is_write = node.call.effect == Some(Effect::Write);
        let (retryable, kind) = match error.kind() {
            Unknown | TimedOut | UnusableResult if is_write => return self.doubt(id, &message),
            NothingHappened => (true, FailureKind::Tool),
            Transient => (!is_write, FailureKind::Tool),
            Failed | Refused | UnusableResult => (false, FailureKind::Tool),
            Unknown => (true, FailureKind::Unknown),
            TimedOut => (true, FailureKind::TimedOut),
        };
        let retries_left = self
            .env
            .tools
            .get(&self.state.step(id).tool)
            .is_some_and(|spec| node.call.retries_used() < spec.retries as usize);
        let asked_wait = error.retry_after().unwrap_or_default();
        if retryable && retries_left && asked_wait <= LONGEST_RETRY_AFTER && self.abandonment(id).is_none() {
            let wait = backoff(node.call.retries_used(), id).max(asked_wait);
            self.emit(Fact::Retrying { step: id, error: message });
            self.schedule.wake_at(self.now + micros(wait), id);
        } else {
            let no_effect = matches!(error.kind(), NothingHappened | Refused);
            self.end_without_result(id, NoResult::Fail(Failure { no_effect, ..Failure::new(kind, message) }));
        }
    }

    pub(super) fn doubt(&mut self, id: NodeId, why: &str) {
        let (params, taint) = (self.state.params(id).unwrap_or_default(), self.state[id].taint.clone());
        self.ask_about(
            id,
            RequestKind::InDoubt,
            format!("it may or may not have happened: {why}"),
            params,
            &taint,
        );
    }
}

/// Doubles with each retry. Steps that failed together are spread out by their numbers, as the core has no dice.
fn backoff(retries_so_far: usize, id: NodeId) -> Duration {
    let spread = 1.0 + (id.index() * 37 % 100) as f64 / 200.0;
    FIRST_BACKOFF.mul_f64(spread).saturating_mul(1 << retries_so_far.min(16)).min(LONGEST_BACKOFF)
}
