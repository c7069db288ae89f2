//! A tool call, from its parameters to its start.

use std::sync::Arc;

use serde_json::Value;

use super::resolve::Obstacle;
use crate::{
    Effect, Material, ToolSpec,
    check::check_params,
    plan::expr::Expr,
    run::{
        Call, Command, Run, Ticket,
        command::Caller,
        fact::{Fact, Inputs},
        marks::Marks,
        state::{NodeId, Phase},
    },
};

/// A call that is ready to be made.
#[derive(Debug)]
pub(in crate::run) struct Prepared {
    pub(super) params: Arc<Value>,
    pub(super) effect: Effect,
    /// The untrusted text in all that it is given.
    pub(super) marks: Marks,
    pub(super) materials: Option<Box<[Material]>>,
    pub(super) cut: bool,
}

impl Run {
    pub(super) fn spec(&self, id: NodeId) -> Option<&ToolSpec> {
        self.env.tools.get(&self.state.step(id).tool)
    }

    pub(super) fn prepare(&self, id: NodeId) -> Result<Prepared, Obstacle> {
        let mut marks = self.state[self.state[id].plan].marks.clone();
        self.try_prepare(id, &mut marks).map_err(|error| Obstacle::bad_params(error, marks))
    }

    fn try_prepare(&self, id: NodeId, marks: &mut Marks) -> Result<Prepared, String> {
        let step = self.state.step(id);
        let spec = self.spec(id).ok_or_else(|| format!("there is no longer a tool named `{}`", step.tool))?;
        let (params, materials, cut) = if spec.uses_model {
            let briefing = self.brief(id, marks)?;
            (briefing.params, Some(briefing.materials.into()), briefing.cut)
        } else {
            (self.evaluate(id, &step.params, marks)?, None, false)
        };
        // What a person approved, or an earlier attempt used, is what is called.
        let params = self.state[id].params.clone().unwrap_or(params);
        if !matches!(step.params, Expr::Literal(_)) {
            check_params(&self.env.tools, &step.tool, &params)?;
        }
        Ok(Prepared { effect: spec.effect_of(&params), params, marks: marks.clone(), materials, cut })
    }

    /// Starts the next ready call, if a slot is free. False if there was nothing to do.
    pub(super) fn dispatch(&mut self) -> bool {
        let Some((rank, id)) = self.schedule.pop(self.slots()) else { return false };
        let tool = &self.state.step(id).tool;
        if self.spec(id).is_none_or(|spec| spec.per_second.is_none()) {
            self.start_call(id);
        } else if self.state[id].has_ended() {
            self.schedule.take(id);
            self.schedule.move_up(tool);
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

    fn slots(&self) -> usize {
        self.state.settings.concurrency.unwrap_or(self.env.limits.concurrency).max(1)
    }

    fn start_call(&mut self, id: NodeId) {
        let Some(call) = self.schedule.take(id) else { return };
        // Much may have happened while it waited for a slot.
        let in_review = matches!(self.state[self.state[id].frame].phase, Phase::Reviewing);
        if self.state[id].has_ended() || self.called_off(id).is_some() {
            return self.state.touched.nodes.push_back(id);
        }
        if (call.effect != Effect::Read || in_review) && self.plan_in_question(id) {
            return self.hold(id);
        }
        // Another plan may have made the very same write meanwhile.
        let may_repeat = call.effect == Effect::Write && self.state.plans.len() > 1;
        let Some(call) = (if may_repeat { self.pass_gate(id, call) } else { Some(call) }) else { return };
        let Some((timeout, untrusted)) = self.spec(id).map(|spec| (spec.timeout, spec.untrusted)) else {
            return;
        };
        let (node, step) = (&self.state[id], self.state.step(id));
        let key = (call.effect != Effect::Read).then(|| self.idempotency_key(id, &call.params));
        let ticket = Ticket { caller: Caller::Step(id), serial: node.attempts + 1 };
        let briefing =
            call.materials.map(|materials| (self.state[node.frame].goal.clone(), materials.into()));
        let mut command =
            Call::new(ticket, node.name.clone(), step.tool.clone(), call.params.clone(), call.effect)
                .with_context(key.clone(), briefing);
        command.timeout = timeout;
        let known = node.params.is_some() || matches!(step.params, Expr::Literal(_));
        let inputs = Inputs { params: (!known).then_some(call.params), marks: call.marks, cut: call.cut };
        self.emit(Fact::Started { step: id, effect: call.effect, inputs, key, untrusted });
        self.schedule.started();
        self.commands.push_back(Command::Call(command));
    }

    fn idempotency_key(&self, id: NodeId, params: &Arc<Value>) -> Arc<str> {
        let loose = || self.state.ledger.loose_key(&(self.state.step(id).tool.clone(), params.clone()));
        let known = self.state[id].key.as_ref().or_else(loose).cloned();
        known.unwrap_or_else(|| format!("{}-{}", self.state.nonce, id.index()).into())
    }
}
