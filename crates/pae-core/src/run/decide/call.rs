//! A tool call, from the queue to its start.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    Effect,
    plan::expr::Expr,
    run::{
        Call, Command, Run, Ticket,
        admission::Action,
        command::Caller,
        fact::{Fact, Inputs},
        resolve::Prepared,
        state::{CallDigest, NodeId},
    },
};

impl Run {
    /// Starts the next queued call, if a slot is free. False if there was nothing to do.
    pub(super) fn dispatch(&mut self) -> bool {
        let slots = self.state.settings.concurrency.unwrap_or(self.env.limits.concurrency).max(1);
        let Some((rank, id)) = self.schedule.pop(slots) else { return false };
        let tool = &self.state.step(id).tool;
        let spec = self.env.tools.get(tool);
        if !self.schedule.enter_pools(rank, id, spec.map_or(&[], |spec| &spec.concurrency)) {
            return true;
        }
        // A call that waits for other runs has not started, so neither a cancel nor a crash puts it in doubt.
        if spec.is_none_or(|spec| spec.per_second.is_none() && spec.concurrency.is_empty()) {
            self.start_call(id);
        } else if self.state[id].has_ended() {
            self.schedule.leave_pools(id);
            self.schedule.move_up(tool);
            self.unqueue(id);
        } else if self.schedule.line_up(tool, rank, id) {
            self.commands.push_back(Command::Permit(tool.clone()));
        }
        true
    }

    pub(in crate::run) fn on_permit(&mut self, tool: &str) {
        let Some(id) = self.schedule.permitted(tool) else { return };
        self.check_deadline();
        self.start_call(id);
    }

    fn unqueue(&mut self, id: NodeId) -> Option<Prepared> {
        self.backlog.dequeued(&self.state.step(id).tool, id);
        self.schedule.take(id)
    }

    fn start_call(&mut self, id: NodeId) {
        match self.admit_queued(id) {
            Some(call) => {
                self.schedule.started();
                self.commands.push_back(Command::Call(call));
            }
            None => self.schedule.leave_pools(id),
        }
    }

    /// Records the start of a queued call, unless something has happened meanwhile that keeps it from starting.
    fn admit_queued(&mut self, id: NodeId) -> Option<Call> {
        let call = self.unqueue(id)?;
        if self.state[id].has_ended() || self.abandonment(id).is_some() {
            self.state.touched.nodes.push_back(id);
            return None;
        }
        let admission = self.admission(id, Action::call(&self.state, &self.env, id, &call));
        if !self.is_admitted(id, admission, Some(&call)) {
            return None;
        }
        let (node, step) = (&self.state[id], self.state.step(id));
        let spec = self.env.tools.get(&step.tool)?;
        let key = (call.effect != Effect::Read).then(|| self.idempotency_key(id, &call.params));
        let ticket = Ticket { caller: Caller::Step(id), serial: node.call.attempts + 1 };
        let command = Call {
            ticket,
            step: node.name.clone(),
            tool: step.tool.clone(),
            params: call.params.clone(),
            effect: call.effect,
            attempt: ticket.serial,
            timeout: spec.timeout,
            key: key.clone(),
            background: spec.uses_model.then(|| self.state.background.clone()),
            briefing: call.materials.map(|materials| (self.state[node.frame].goal.clone(), materials.into())),
        };
        let known = self.state.params(id).as_ref() == Some(&call.params)
            || matches!(&step.params, Expr::Literal(written) if Arc::ptr_eq(written, &call.params));
        let inputs = Inputs {
            params: (!known).then(|| self.state.pieces.pack(call.params)),
            taint: call.taint,
            cut: call.cut,
        };
        self.emit(Fact::Started { step: id, effect: call.effect, inputs, key, untrusted: spec.untrusted });
        Some(command)
    }

    fn idempotency_key(&self, id: NodeId, params: &Arc<Value>) -> Arc<str> {
        let loose = || self.state.ledger.loose_key(|| CallDigest::of(&self.state.step(id).tool, params));
        let known = self.state[id].call.key.as_ref().or_else(loose).cloned();
        // A service may remember a failure under its key, so a retry of the run takes a new one.
        known.unwrap_or_else(|| match self.state[id].call.earlier.attempts {
            0 => format!("{}-{}", self.state.nonce, id.index()).into(),
            earlier => format!("{}-{}-{earlier}", self.state.nonce, id.index()).into(),
        })
    }
}
