//! Gathers what the gate must know about a call, and asks a person if the gate says so.

use serde_json::Value;

use super::Prepared;
use crate::{
    Approval, Effect, RequestKind, ToolSpec,
    plan::expr::Expr,
    run::{
        Run,
        gate::{Candidate, Decision, gate},
        state::{FrameId, NodeId},
    },
};

impl Run {
    /// Gives the call back if it may be made, and else asks a person.
    pub(super) fn pass_gate(&mut self, id: NodeId, call: Prepared) -> Option<Prepared> {
        let node = &self.state[id];
        // An attempt that was already made had passed, unless a resume has since given its tool a stronger effect.
        let passed = node.approved || node.effect >= Some(call.effect);
        match if passed { Decision::Run } else { self.gate(id, &call) } {
            Decision::Run => Some(call),
            Decision::Ask(why) => {
                self.ask_about(id, RequestKind::Approval, why.into(), call.params, &call.marks);
                None
            }
        }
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
