//! One step of a run: a step of a plan, an instance of a `for_each`, or a round of a `repeat`.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::{FrameId, NodeId, PlanId, State};
use crate::{
    Attempt, Effect, FailureKind, RequestId, StepId, Usage, json_in_text,
    run::{
        fact::{Failure, Micros, Skip, SkipCause},
        pieces::Stored,
        taint::Taint,
    },
    value::null,
};

pub(in crate::run) struct Node {
    pub name: StepId,
    pub frame: FrameId,
    pub plan: PlanId,
    /// Its place among the steps of that plan.
    pub index: u32,
    pub optional: bool,
    /// Private, so that only [`State::set_state`] changes it.
    state: StepState,

    /// Set if it is an instance of another node.
    pub instance: Option<Instance>,
    /// Set if it has instances in place of a call.
    pub fanout: Option<Box<Fanout>>,
    /// Its child run, once opened.
    pub child: Option<FrameId>,

    pub edges: Edges,
    pub call: CallRecord,
    pub timing: Timing,
    /// Null until it ends. A `for_each` that did not complete still has what its instances gave.
    pub result: Arc<Value>,
    /// What the result spells, if it is JSON text. It is read once, however many paths go into it.
    json: OnceLock<Option<Arc<Value>>>,
    pub taint: Taint,

    /// A later plan removed it.
    pub replaced: bool,
    /// A later plan has a step with its id.
    pub shadowed: bool,
    /// A later instance took its result.
    pub reused: bool,
}

#[derive(Debug)]
pub(in crate::run) enum StepState {
    /// So many of the steps that it depends on have not ended.
    Blocked {
        unmet: u32,
    },
    /// Its dependencies have ended. Admission holds it, asks about it, or has it queued.
    Ready,
    /// For an approval or the answer to its question.
    Asking(RequestId),
    Running,
    /// Between attempts.
    Retrying,
    InDoubt(RequestId),
    /// It has a result, and its `expect` has yet to be judged.
    Returned,
    Done,
    Failed(Box<Failure>),
    Skipped(Box<Skip>),
}

pub(in crate::run) struct Instance {
    pub parent: NodeId,
    pub position: u32,
    /// `None` for a round.
    pub item: Option<Arc<Value>>,
}

/// A step with a `for_each` or a `repeat`. With both, each instance of the `for_each` has rounds of its own.
#[derive(Default)]
pub(in crate::run) struct Fanout {
    /// Its instances are rounds, made one after another.
    pub repeats: bool,
    /// `None` until it is expanded.
    pub instances: Option<Vec<NodeId>>,
    pub item_taint: Taint,
    /// How many instances have not ended.
    pub open: usize,
    /// Steps that use it only through `each`, and so wait for its expansion and not for its end.
    pub followers: Vec<NodeId>,
    /// The step of the same id that it replaced, whose finished calls it does not repeat.
    pub previous: Option<NodeId>,
    /// An instance has been called.
    pub begun: bool,
    /// An instance has fallen short, so the whole will too.
    pub incomplete: bool,
    /// How many of its rounds had finished at the run's latest retry. They do not count against `max`.
    pub rounds_before: usize,
}

#[derive(Default)]
pub(in crate::run) struct Edges {
    /// The nodes that the needs of its step mean, in the same order. An instance has none of its own.
    pub needs: Vec<NodeId>,
    pub dependents: Vec<NodeId>,
    /// The number of steps on the longest path from it to the end.
    pub rank: u32,
}

/// What a step was called with, and what its attempts came to.
#[derive(Clone, Default)]
pub(in crate::run) struct CallRecord {
    /// Set once a person was asked about them or the step started.
    pub params: Option<Stored>,
    /// Their size as JSON, if they are large.
    pub large_size: usize,
    /// The parameters as planned, if a person edited them.
    pub planned_params: Option<Stored>,
    pub approved: bool,
    /// It is on the record of writes.
    pub may_have_written: bool,
    pub effect: Option<Effect>,
    pub key: Option<Arc<str>>,
    /// An earlier call used the same key, and may have taken effect.
    pub key_reused: bool,
    /// Its tool returns untrusted text.
    pub untrusted: bool,
    /// Results were cut to fit its prompt.
    pub cut: bool,
    /// What its tool said beside the result.
    pub note: Option<String>,
    pub attempts: u32,
    pub retried: Vec<Attempt>,
    pub usage: Usage,
    pub earlier: EarlierTries,
}

/// What a step had done when a retry of the run reopened it.
#[derive(Clone, Copy, Default)]
pub(in crate::run) struct EarlierTries {
    pub attempts: u32,
    /// How many of [`CallRecord::retried`] are theirs.
    pub errors: usize,
    pub effect: Option<Effect>,
    /// One of them is on the record of writes.
    pub wrote: bool,
}

impl CallRecord {
    pub(crate) fn retries_used(&self) -> usize {
        self.retried.len() - self.earlier.errors
    }

    pub(crate) fn has_written(&self) -> bool {
        self.may_have_written || self.earlier.wrote
    }
}

/// The clock is too coarse to tell what came first, so starts and ends are counted too.
#[derive(Default)]
pub(in crate::run) struct Timing {
    pub started: Option<Micros>,
    pub attempt_started: Micros,
    pub finished: Option<Micros>,
    /// How many of the run's steps had begun once it had.
    pub start_order: u32,
    /// How many of its frame's steps had ended once it had.
    pub end_order: u32,
}

impl Fanout {
    pub(super) fn new(repeats: bool) -> Box<Self> {
        Box::new(Self { repeats, ..Self::default() })
    }
}

impl State {
    /// The one place where a step's state changes. It keeps the queues and counters up to date.
    pub(super) fn set_state(&mut self, id: NodeId, state: StepState) {
        let (was_reading, open_before) = (self[id].is_reading(), self[id].open_params());
        self[id].state = match state {
            StepState::Blocked { unmet: 0 } => StepState::Ready,
            other => other,
        };
        if was_reading != self[id].is_reading() {
            let frame = self.planned_in(self[id].frame);
            let reads = &mut self[frame].reads_under_way;
            *reads = if was_reading { reads.saturating_sub(1) } else { *reads + 1 };
        }
        let open_now = self[id].open_params();
        if open_now != open_before {
            let open = self.open_params.entry(self.step(id).tool.clone()).or_default();
            *open = (*open + open_now).saturating_sub(open_before);
        }
        match self[id].state {
            StepState::Ready | StepState::Returned => self.touched.nodes.push_back(id),
            _ if self[id].has_ended() => self.count_end(id),
            _ => {}
        }
    }
}

impl Node {
    /// It stays blocked until its edges are known.
    pub(super) fn new(name: StepId, frame: FrameId, plan: PlanId, index: u32) -> Self {
        Self {
            name,
            frame,
            plan,
            index,
            optional: false,
            state: StepState::Blocked { unmet: 1 },
            instance: None,
            fanout: None,
            child: None,
            edges: Edges::default(),
            call: CallRecord::default(),
            timing: Timing::default(),
            result: null(),
            json: OnceLock::new(),
            taint: Taint::default(),
            replaced: false,
            shadowed: false,
            reused: false,
        }
    }

    pub(crate) fn state(&self) -> &StepState {
        &self.state
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.state, StepState::Done | StepState::Failed(_) | StepState::Skipped(_))
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.state, StepState::Done)
    }

    /// Whether a call of it has been made, or its child run opened.
    pub(crate) fn has_begun(&self) -> bool {
        self.call.attempts > 0 || self.fanout.as_ref().is_some_and(|fanout| fanout.begun)
    }

    /// It ended without a result, and that is no failure: it was ruled out, or it was optional.
    pub(crate) fn is_absent(&self) -> bool {
        match &self.state {
            StepState::Failed(_) => self.optional,
            StepState::Skipped(skip) => skip.cause == SkipCause::RuledOut,
            _ => false,
        }
    }

    /// It ended without a result that the plan counted on.
    pub(crate) fn fell_short(&self) -> bool {
        self.has_ended() && !self.is_done() && !self.is_absent()
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        match &self.state {
            StepState::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    pub(crate) fn is_expanded(&self) -> bool {
        self.fanout.as_ref().is_some_and(|fanout| fanout.instances.is_some())
    }

    pub(crate) fn instances(&self) -> &[NodeId] {
        self.fanout.as_ref().and_then(|fanout| fanout.instances.as_deref()).unwrap_or_default()
    }

    pub(crate) fn item(&self) -> Option<&Arc<Value>> {
        self.instance.as_ref()?.item.as_ref()
    }

    pub(crate) fn is_for_each(&self) -> bool {
        self.fanout.as_ref().is_some_and(|fanout| !fanout.repeats)
    }

    pub(crate) fn is_loop(&self) -> bool {
        self.fanout.as_ref().is_some_and(|fanout| fanout.repeats)
    }

    /// Which round it is, from 0, if it is one.
    pub(crate) fn round(&self) -> Option<u32> {
        self.instance.as_ref().filter(|instance| instance.item.is_none()).map(|round| round.position)
    }

    /// Even if it failed, a later plan may use what it gave: its finished instances, or a result that was not expected.
    pub(crate) fn has_partial_result(&self) -> bool {
        self.is_expanded() || self.failure().is_some_and(|failure| failure.kind == FailureKind::Unexpected)
    }

    /// What a reference to it gives.
    pub(crate) fn value(&self) -> Arc<Value> {
        if self.is_absent() { null() } else { self.result.clone() }
    }

    /// Its value for a path that goes into it.
    pub(crate) fn opened_value(&self) -> Arc<Value> {
        let json =
            || self.json.get_or_init(|| self.result.as_str().and_then(json_in_text).map(Arc::new)).clone();
        self.is_done().then(json).flatten().unwrap_or_else(|| self.value())
    }

    /// The size of its parameters, if they are large and a tool or a person is looking at them.
    fn open_params(&self) -> usize {
        match self.state {
            StepState::Running if self.call.effect.is_some() => self.call.large_size,
            StepState::Asking(_) | StepState::InDoubt(_) => self.call.large_size,
            _ => 0,
        }
    }

    fn is_reading(&self) -> bool {
        matches!(self.state, StepState::Running) && self.call.effect == Some(Effect::Read)
    }
}
