//! Folds a call's start and failure into the record of writes.

use std::sync::Arc;

use super::{CallDigest, NodeId, State, StepState};
use crate::{Effect, FailureKind, run::fact::Failure};

impl State {
    pub(super) fn record_start(&mut self, step: NodeId, effect: Effect, key: Option<&Arc<str>>) {
        let earlier_effect = self[step].call.effect.replace(effect);
        let Some(key) = key else { return };
        let (digest, author) = (self.call_digest(step), self.author(step));
        let again = self[step].call.key.replace(key.clone()).is_some();
        self[step].call.key_reused = again || self.ledger.key_taken(digest);
        if effect == Effect::Write && earlier_effect != Some(Effect::Write) {
            self[step].call.may_have_written = true;
            for version in [digest].into_iter().chain(self.planned_digest(step)) {
                self.ledger.write_started(version, author);
            }
        }
    }

    pub(super) fn record_failure(&mut self, step: NodeId, failure: &Failure) {
        let call = &self[step].call;
        // A write is between attempts only once it is known that the last one did nothing.
        let no_effect =
            failure.no_effect || !matches!(self[step].state(), StepState::Running | StepState::Returned);
        // However the last attempt ended, one before it may have taken effect.
        let unknown = call.key_reused
            || matches!(failure.kind, FailureKind::TimedOut | FailureKind::Unknown | FailureKind::Budget);
        match call.effect {
            Some(Effect::Write) if no_effect => {
                self[step].call.may_have_written = false;
                for version in [self.call_digest(step)].into_iter().chain(self.planned_digest(step)) {
                    self.ledger.write_had_no_effect(version, self.author(step));
                }
            }
            Some(Effect::Write) => self.ledger.write_failed(self.call_digest(step)),
            _ if unknown => self.loosen_key(step),
            _ => {}
        }
    }

    /// Leaves the step's idempotency key to the next call that is the same.
    pub(super) fn loosen_key(&mut self, step: NodeId) {
        if let Some(key) = self[step].call.key.clone() {
            self.ledger.key_loosened(self.call_digest(step), key);
        }
    }

    fn call_digest(&self, step: NodeId) -> CallDigest {
        CallDigest::of(&self.step(step).tool, &self.params(step).unwrap_or_default())
    }

    /// An edited call stands for the call as planned too, which a later plan may well restate.
    fn planned_digest(&self, step: NodeId) -> Option<CallDigest> {
        Some(CallDigest::of(
            &self.step(step).tool,
            &self.pieces.unpack(self[step].call.planned_params.as_ref()?),
        ))
    }
}
