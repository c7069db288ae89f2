//! A tool call, from its parameters through the gate to its start, and what follows from how it returns.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::resolve::Obstacle;
use crate::{
    Approval, Effect, FailureKind, Material, RequestKind, ToolError, ToolErrorKind, ToolSpec,
    check::check_params,
    expr::Expr,
    run::{
        Call, Command, Run, Ticket,
        command::Caller,
        fact::{Fact, Failure, Inputs},
        gate::{Candidate, Decision, gate},
        marks::Marks,
        micros,
        state::{FrameId, NodeId, NodeState, Phase},
    },
    tool::limit_passed,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A service that asks for more patience than this is better reported than waited for.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// An error is kept in the journal and shown to planners, so a tool cannot make it endless.
const LONGEST_ERROR: usize = 16_000;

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
    fn spec(&self, id: NodeId) -> Option<&ToolSpec> {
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

    pub(super) fn gate(&self, id: NodeId, call: &Prepared) -> Decision {
        let Some(spec) = self.spec(id) else { return Decision::Run };
        let (tool, plan, ledger) = (&self.state.step(id).tool, self.state[id].plan, &self.state.ledger);
        let allowed = spec.approval == Approval::Ask && self.state.settings.allow.contains(&spec.name);
        let marked = !call.marks.is_empty();
        let unvouched = |name: &String| {
            !call.params[name].is_null()
                && self.param_is_marked(id, name)
                && !call.params[name].as_str().is_some_and(|url| self.is_vouched(id, url))
        };
        gate(Candidate {
            effect: call.effect,
            approval: if allowed { Approval::Allow } else { spec.approval },
            steered: marked && call.effect != Effect::Read && self.is_steered(id, spec, &call.params),
            unvouched_url: marked && spec.url_params.iter().any(unvouched),
            follows_denial: ledger.follows_denial(tool, plan),
            follows_doubt: ledger.follows_doubt(tool, plan),
            repeats_write: call.effect == Effect::Write
                && ledger.repeats_write(&(tool.clone(), call.params.clone()), plan),
        })
    }

    /// Whether untrusted text has a say in more than the content of a marked call.
    fn is_steered(&self, id: NodeId, spec: &ToolSpec, params: &Value) -> bool {
        let Some(params) = params.as_object().filter(|params| !params.is_empty() && !spec.uses_model) else {
            // With no parameters, the text can only have chosen the call itself.
            return true;
        };
        params.keys().any(|name| !spec.content_params.contains(name) && self.param_is_marked(id, name))
    }

    fn param_is_marked(&self, id: NodeId, name: &str) -> bool {
        let expr = match &self.state.step(id).params {
            Expr::Object(fields) => fields.iter().find(|(key, _)| key == name).map(|(_, field)| field),
            whole => Some(whole),
        };
        let mut marked = !self.state[self.state[id].plan].marks.is_empty();
        if let Some(expr) = expr {
            expr.each_reference(&mut |reference| marked |= !self.marks_behind(id, reference).is_empty());
        }
        marked
    }

    /// Whether `url` stands word for word in what the user gave, or in what a tool found.
    fn is_vouched(&self, id: NodeId, url: &str) -> bool {
        let root = &self.state[FrameId::ROOT];
        let found_it = |source: NodeId| {
            let node = &self.state[source];
            let finds = self.spec(source).is_some_and(|spec| !spec.uses_model && !spec.computes);
            // A tool that only echoes a URL it was given did not find it.
            let given = || node.params.as_ref().is_some_and(|params| mentions(params, url));
            node.is_done() && node.group().is_none() && finds && mentions(&node.result, url) && !given()
        };
        let needs = self.state[self.state.listed(id)].needs.iter();
        let likely = needs.map(|source| self.state.partner(id, *source).unwrap_or(*source));
        has_word(&root.goal, url) || likely.chain((0..self.state.nodes.len()).map(NodeId::at)).any(found_it)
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

    /// The step whose attempt `ticket` names, if that is still under way.
    pub(in crate::run) fn running(&self, ticket: Ticket) -> Option<NodeId> {
        let Caller::Step(id) = ticket.caller else { return None };
        let node = self.state.nodes.get(id.index())?;
        (matches!(node.state, NodeState::Running) && node.attempts == ticket.serial).then_some(id)
    }

    pub(in crate::run) fn on_return(&mut self, ticket: Ticket, outcome: Result<Value, ToolError>) {
        let Some(step) = self.running(ticket) else { return };
        self.schedule.returned();
        let outcome = outcome.and_then(|result| match limit_passed(&result) {
            Some(limit) => {
                Err(ToolError::unusable_result(format_args!("the call ended, but its result {limit}")))
            }
            None => Ok(result),
        });
        match outcome {
            Ok(result) => self.emit(Fact::Finished { step, result: Arc::new(result) }),
            Err(error) => self.on_error(step, &error),
        }
    }

    fn on_error(&mut self, id: NodeId, error: &ToolError) {
        use ToolErrorKind::*;

        let node = &self.state[id];
        let mut message = error.to_string();
        message.truncate(message.floor_char_boundary(LONGEST_ERROR));
        let is_write = node.effect == Some(Effect::Write);
        let (retryable, kind) = match error.kind() {
            Unknown | TimedOut | UnusableResult if is_write => return self.doubt(id, &message),
            NothingHappened => (true, FailureKind::Tool),
            Transient => (!is_write, FailureKind::Tool),
            Failed | UnusableResult => (false, FailureKind::Tool),
            Unknown => (true, FailureKind::Unknown),
            TimedOut => (true, FailureKind::TimedOut),
        };
        let retries_left = self.spec(id).is_some_and(|spec| node.retried.len() < spec.retries as usize);
        let asked_wait = error.retry_after().unwrap_or_default();
        if retryable && retries_left && asked_wait <= LONGEST_RETRY_AFTER && self.called_off(id).is_none() {
            let wait = backoff(node.retried.len(), id).max(asked_wait);
            self.emit(Fact::Retrying { step: id, error: message });
            self.schedule.retry_at(self.now + micros(wait), id);
        } else {
            self.give_way(id, Obstacle::Fail(Failure::new(kind, message)));
        }
    }

    pub(super) fn doubt(&mut self, id: NodeId, why: &str) {
        let node = &self.state[id];
        let (params, marks) = (node.params.clone().unwrap_or_default(), node.marks.clone());
        self.ask_about(
            id,
            RequestKind::InDoubt,
            format!("it may or may not have happened: {why}"),
            params,
            &marks,
        );
    }

    /// A step's back-off is over.
    pub(super) fn retry(&mut self, id: NodeId) {
        if matches!(self.state[id].state, NodeState::Retrying)
            && let Err(obstacle) = self.ready(id)
        {
            self.give_way(id, obstacle);
        }
    }
}

/// Doubles with each retry. Steps that failed together are spread out by their numbers, as the core has no dice.
fn backoff(retries_so_far: usize, id: NodeId) -> Duration {
    let spread = 1.0 + (id.index() * 37 % 100) as f64 / 200.0;
    FIRST_BACKOFF.mul_f64(spread).saturating_mul(1 << retries_so_far.min(16)).min(LONGEST_BACKOFF)
}

fn mentions(value: &Value, url: &str) -> bool {
    match value {
        Value::String(text) => has_word(text, url),
        Value::Array(items) => items.iter().any(|item| mentions(item, url)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, url)),
        _ => false,
    }
}

/// A mere prefix does not count: where it is cut could carry a message, or name another host.
fn has_word(text: &str, url: &str) -> bool {
    let ends_here = |rest: &str| {
        let rest = rest.trim_start_matches(['.', ',', ';', ':', '!', '?']);
        rest.chars().next().is_none_or(|next| !next.is_ascii_graphic() || "\"'<>)]`".contains(next))
    };
    !url.is_empty() && text.match_indices(url).any(|(at, _)| ends_here(&text[at + url.len()..]))
}
