//! All that outlives a simulated process: what was really done, whatever the journal says.

use std::{collections::HashMap, sync::Arc};

use pae_core::{
    Answer, Context, Effect, Findings, PlanRequest, Request, RequestId, RequestKind, ToolError,
    ToolErrorKind,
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
    pub(super) writes: Vec<Write>,
    pub(super) origins: Origins,
    pub model_calls: u64,
    pub tokens: u64,
    pub log: Vec<String>,
    /// By request: the key of the call that it doubts.
    doubted: HashMap<RequestId, String>,
}

/// A call of a `write`, in this run or one before it.
#[derive(Clone)]
pub(super) struct Write {
    step: Option<pae_core::StepId>,
    params: Arc<Value>,
    may_have_happened: bool,
    /// How many answers had been given in this run when it was made.
    answers_before: usize,
}

impl World {
    pub(super) fn note_write(&mut self, call: &Call, outcome: &Result<Value, ToolError>) {
        let no_effect = |error: &ToolError| {
            matches!(error.kind(), ToolErrorKind::NothingHappened | ToolErrorKind::Refused)
        };
        self.writes.extend((call.effect == Effect::Write).then(|| Write {
            step: Some(call.step.clone()),
            params: call.params.clone(),
            may_have_happened: !outcome.as_ref().is_err_and(no_effect),
            answers_before: self.answers.len(),
        }));
    }

    /// A person's answers, each with its place among all answers and with its request.
    fn answered(&self) -> impl Iterator<Item = (usize, &Request, &Answer)> {
        let given = self.answers.iter().enumerate().filter(|(_, (id, _))| !self.waived.contains(id));
        given.filter_map(|(at, (id, answer))| {
            Some((at, self.requests.iter().rfind(|asked| asked.id == *id)?, answer))
        })
    }

    /// Whether a person said, before answer number `until`, that the write did not happen.
    fn was_disowned(&self, write: &Write, until: usize) -> bool {
        self.answered().any(|(at, request, answer)| {
            (write.answers_before..until).contains(&at)
                && request.step == write.step
                && matches!(answer, Answer::Failed | Answer::Retry)
        })
    }

    pub(super) fn writes_left_to_follow_up(&self) -> Vec<Write> {
        let left = self
            .writes
            .iter()
            .filter(|write| write.may_have_happened && !self.was_disowned(write, usize::MAX));
        left.map(|write| Write { step: None, answers_before: 0, ..write.clone() }).collect()
    }

    /// Writes are told apart by their parameter `n`, however it is spelt. Gives how many repeats there were.
    pub(crate) fn assert_repeats_were_approved(&self) -> usize {
        let n = |write: &Write| write.params["n"].to_string().trim_matches('"').parse::<f64>().unwrap();
        let mut repeats = 0;
        for (index, again) in self.writes.iter().enumerate().filter(|(_, write)| write.step.is_some()) {
            let stands =
                |write: &&Write| write.may_have_happened && !self.was_disowned(write, again.answers_before);
            let Some(last) = self.writes[..index].iter().rfind(|write| n(write) == n(again) && stands(write))
            else {
                continue;
            };
            // An approval under which the step has already written is used up.
            let since = if last.step == again.step { last.answers_before } else { 0 };
            let approved = self.answered().any(|(at, request, answer)| {
                (since..again.answers_before).contains(&at)
                    && request.step == again.step
                    && *answer == Answer::Approve
            });
            assert!(
                approved,
                "{:?} repeated {:?} unapproved\n{}",
                again.step,
                last.step,
                self.log.join("\n")
            );
            repeats += 1;
        }
        repeats
    }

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
