//! The budgets of a run, and the metering of its model calls.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{
    ModelExchange, Run, Ticket,
    fact::{Fact, Micros},
    model_log::CallDetails,
    state::FrameId,
};
use crate::{ModelError, ModelErrorKind, ModelReply, ModelRequest, value::limit_passed};

impl Run {
    /// Asks whether the holder of `ticket` may call a model. Like [`handle`](Self::handle), it may add to the batch
    /// and the commands.
    ///
    /// `Ok(Some(_))` is the reply that this very request got before a resume, at no cost. On `Ok(None)` the call is
    /// counted: make it, and tell [`finish_model_call`](Self::finish_model_call) how it ended. An error means that a
    /// budget is spent, and stops the run.
    pub fn begin_model_call(
        &mut self,
        now: Duration,
        ticket: Ticket,
        digest: &str,
    ) -> Result<Option<ModelReply>, ModelError> {
        self.set_clock(now);
        if let Some(replies) = self.paid_replies.get_mut(&ticket.caller)
            && let Some(at) = replies.iter().position(|(known, _)| known == digest)
        {
            return Ok(Some(replies.remove(at).1));
        }
        if self.is_over() {
            return Err(ModelError::new(ModelErrorKind::Invalid, "the run is over"));
        }
        if let Some(reason) = self.model_budget_spent() {
            self.stop(FrameId::ROOT, reason.clone());
            self.settle();
            return Err(ModelError::new(ModelErrorKind::Budget, reason));
        }
        self.emit(Fact::ModelCalled(ticket.caller));
        Ok(None)
    }

    /// Journals a model call that has ended, and charges its tokens and cost.
    pub fn finish_model_call(
        &mut self,
        now: Duration,
        ticket: Ticket,
        digest: String,
        exchange: ModelExchange,
    ) {
        self.set_clock(now);
        let details = Box::new(CallDetails::new(&exchange, &self.state.pieces));
        match exchange.outcome {
            _ if self.is_over() => {}
            Ok(reply) => self.on_model_reply(ticket, digest, reply, Some(details)),
            Err(error) => self.emit(Fact::ModelFailed { caller: ticket.caller, error, details }),
        }
    }

    /// Like [`finish_model_call`](Self::finish_model_call), where only the reply is known.
    pub fn end_model_call(&mut self, now: Duration, ticket: Ticket, digest: String, reply: ModelReply) {
        self.set_clock(now);
        if !self.is_over() {
            self.on_model_reply(ticket, digest, reply, None);
        }
    }

    fn on_model_reply(
        &mut self,
        ticket: Ticket,
        digest: String,
        reply: ModelReply,
        details: Option<Box<CallDetails>>,
    ) {
        reply.warnings.iter().for_each(|warning| self.warn(warning.clone()));
        if self.env.limits.cost_usd.is_some() && reply.cost_usd.is_none() {
            self.warn(
                "the cost of a model's reply is unknown, so `limits.cost_usd` does not count it".into(),
            );
        }
        let values = || reply.tool_calls.iter().map(|call| &call.params).chain([&reply.provider_state]);
        let passed = values().find_map(limit_passed);
        let (digest, reply) = match passed {
            // A journal could not read it back, so only its cost is kept.
            Some(_) => (
                String::new(),
                ModelReply { tokens: reply.tokens, cost_usd: reply.cost_usd, ..ModelReply::default() },
            ),
            None => (digest, reply),
        };
        self.emit(Fact::ModelReplied { caller: ticket.caller, digest, reply: Box::new(reply), details });
    }

    fn model_budget_spent(&self) -> Option<String> {
        let (usage, limits) = (&self.state.spent.usage, &self.env.limits);
        if usage.model_calls >= limits.model_calls {
            Some(format!(
                "the limit of {} model calls was reached (`limits.model_calls`)",
                limits.model_calls
            ))
        } else if usage.input_tokens.saturating_add(usage.output_tokens) >= limits.tokens {
            Some(format!("the limit of {} tokens was reached (`limits.tokens`)", limits.tokens))
        } else if let Some(limit) = limits.cost_usd.filter(|limit| self.state.spent.known_cost >= *limit) {
            Some(format!("the limit of {limit} was reached (`limits.cost_usd`)"))
        } else {
            self.out_of_time().then(|| self.time_limit_reached())
        }
    }

    pub(super) fn too_many_steps(&self, more: usize) -> Option<String> {
        let limit = self.env.limits.steps;
        let passed = self.state.nodes.len() - self.state.spent.steps_before + more > limit;
        passed.then(|| format!("the limit of {limit} steps would be passed (`limits.steps`)"))
    }

    /// Stops a run whose values have outgrown their limit. Calls under way may still end.
    pub(super) fn check_memory(&mut self) {
        let limit = self.env.limits.memory_mb;
        if self.state.held_bytes >> 20 >= limit && self.state[FrameId::ROOT].stop.is_none() {
            let reason = format!(
                "the run's results and parameters take more than {limit} MB of memory (`limits.memory_mb`)"
            );
            self.stop(FrameId::ROOT, reason);
        }
    }

    /// When time runs out, unless that has been dealt with.
    pub(super) fn deadline(&self) -> Option<Micros> {
        (!self.timed_out).then(|| self.time_limit())
    }

    /// What is left of `limits.seconds` when the driver's clock reads `now`.
    pub fn time_left(&self, now: Duration) -> Duration {
        Duration::from_micros(self.time_limit()).saturating_sub(self.elapsed(now))
    }

    fn time_limit(&self) -> Micros {
        self.env.limits.seconds.saturating_mul(1_000_000).saturating_add(self.state.spent.since)
    }

    pub(super) fn out_of_time(&self) -> bool {
        self.now >= self.time_limit()
    }

    pub(super) fn time_limit_reached(&self) -> String {
        format!("the limit of {} seconds was reached (`limits.seconds`)", self.env.limits.seconds)
    }
}

/// What tells one model request from another, for [`Run::begin_model_call`].
pub fn request_digest(request: &ModelRequest) -> String {
    let digest = Sha256::digest(serde_json::to_vec(request).unwrap_or_default());
    digest[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
