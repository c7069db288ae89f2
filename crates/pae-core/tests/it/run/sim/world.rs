//! All that outlives a simulated process: what was really done, whatever the journal says.

use std::{collections::HashMap, sync::Arc};

use pae_core::{
    Answer, Context, Effect, Findings, PlanRequest, Request, RequestId, RequestKind,
    run::{Call, Question},
};
use serde_json::Value;

use super::consent::Origins;

#[derive(Clone, Default)]
pub(crate) struct World {
    pub calls: Vec<Call>,
    /// The calls that changed something. A repeat of an idempotent call under the same key changes nothing.
    pub effects: Vec<Call>,
    pub consultations: Vec<Question>,
    /// Every request shown to the person.
    pub requests: Vec<Request>,
    /// They are stored apart from the journal, and at once.
    pub answers: Vec<(RequestId, Answer)>,
    /// The approvals that a resume gave, because it allowed their tool.
    pub(super) waived: Vec<RequestId>,
    pub(super) origins: Origins,
    pub model_calls: u64,
    pub tokens: u64,
    pub log: Vec<String>,
    /// By request: the key of the call that it doubts.
    doubted: HashMap<RequestId, String>,
}

impl World {
    pub(super) fn land(&mut self, call: &Call) {
        let same_key = |done: &Call| key(done) == key(call);
        if call.effect == Effect::Write || !self.effects.iter().any(same_key) {
            self.effects.push(call.clone());
        }
    }

    pub(super) fn show(&mut self, request: &Request) {
        self.requests.push(request.clone());
        if request.kind != RequestKind::InDoubt {
            return;
        }
        let is_it = |call: &&Call| Some(&call.step) == request.step.as_ref() && call.params == request.params;
        if let Some(key) = self.calls.iter().rfind(is_it).and_then(key) {
            self.doubted.insert(request.id.clone(), key);
        }
    }

    pub(super) fn has_landed(&self, request: &Request) -> bool {
        self.effects.iter().any(|call| key(call).as_ref() == self.doubted.get(&request.id))
    }

    /// The steps that changed something, in order.
    pub(crate) fn changes(&self) -> Vec<&str> {
        self.effects.iter().map(|call| call.step.as_str()).collect()
    }

    pub(crate) fn keys(&self) -> Vec<String> {
        self.calls.iter().filter_map(key).collect()
    }

    /// The parameters and the context of a step's first call.
    pub(crate) fn briefing(&self, step: &str) -> (Arc<Value>, Context) {
        let call = self.calls.iter().find(|call| call.step == step).unwrap();
        (call.params.clone(), call.context(&Context::default()))
    }

    pub(crate) fn plan_requests(&self) -> Vec<&PlanRequest> {
        let requests = self.consultations.iter().filter_map(|question| match question {
            Question::Plan(request) => Some(request),
            _ => None,
        });
        requests.collect()
    }

    pub(crate) fn findings(&self) -> &Findings {
        match self.consultations.last() {
            Some(Question::Synthesize(findings)) => findings,
            other => panic!("the last consultation was {other:?}"),
        }
    }
}

pub(super) fn key(call: &Call) -> Option<String> {
    call.context(&Context::default()).idempotency_key().map(str::to_owned)
}
