//! One step of a run: a step of a plan, or an instance of a `for_each`.

use std::{ops::Range, sync::Arc};

use serde_json::Value;

use super::{FrameId, NodeId, PlanId};
use crate::{
    Attempt, Effect, RequestId, StepId, Usage,
    run::{
        fact::{Failure, Micros, Skip, SkipCause},
        marks::Marks,
    },
    value::null,
};

pub(in crate::run) struct Node {
    pub name: StepId,
    pub frame: FrameId,
    pub plan: PlanId,
    /// Its place among the steps of that plan.
    pub index: u32,
    pub shape: Shape,
    pub state: NodeState,
    pub optional: bool,

    /// The nodes that the needs of its step mean, in the same order. An instance has none of its own.
    pub needs: Vec<NodeId>,
    pub dependents: Vec<NodeId>,
    /// How many of the nodes that it waits for have not ended.
    pub unmet: u32,
    /// The number of steps on the longest path from it to the end.
    pub rank: u32,

    /// Set once a person was asked about them or the step started, and never changed.
    pub params: Option<Arc<Value>>,
    pub approved: bool,
    pub effect: Option<Effect>,
    pub key: Option<Arc<str>>,
    /// An earlier call used the same key, and may have taken effect.
    pub key_reused: bool,
    /// Its tool returns strangers' text.
    pub untrusted: bool,
    pub cut: bool,
    pub child: Option<FrameId>,

    /// Null until it ends. A `for_each` that did not complete still has what its instances gave.
    pub result: Arc<Value>,
    pub marks: Marks,
    pub attempts: u32,
    pub retried: Vec<Attempt>,
    pub usage: Usage,
    pub started: Option<Micros>,
    /// How many of the run's steps had begun once it had. The clock is too coarse to tell what came first.
    pub start_order: u32,
    pub attempt_started: Micros,
    pub finished: Option<Micros>,
    /// How many of its frame's steps had ended once it had.
    pub order: u32,

    /// A later plan removed it.
    pub replaced: bool,
    /// A later plan has a step with its id.
    pub shadowed: bool,
    /// A later instance took its result.
    pub reused: bool,
}

pub(in crate::run) enum Shape {
    Single,
    Group(Box<Group>),
    Instance { group: NodeId, position: u32, item: Arc<Value> },
}

/// A step with a `for_each`.
#[derive(Default)]
pub(in crate::run) struct Group {
    /// The indexes of its instances, once it has been expanded.
    pub instances: Option<Range<usize>>,
    pub item_marks: Marks,
    /// How many instances have not ended.
    pub open: usize,
    /// Groups that use it only through `each`, and so wait for its expansion and not for its end.
    pub followers: Vec<NodeId>,
    /// The group of the same id that it replaced, whose finished calls it does not repeat.
    pub previous: Option<NodeId>,
    /// An instance has been called.
    pub begun: bool,
    /// An instance has fallen short, so the group will too.
    pub spoilt: bool,
}

#[derive(Debug)]
pub(in crate::run) enum NodeState {
    Pending,
    /// For an approval or the answer to its question.
    Asking(RequestId),
    Running,
    /// Between attempts.
    Retrying,
    InDoubt(RequestId),
    Done,
    Failed(Box<Failure>),
    Skipped(Box<Skip>),
}

impl Node {
    pub(crate) fn new(name: StepId, frame: FrameId, plan: PlanId, index: u32, shape: Shape) -> Self {
        Self {
            name,
            frame,
            plan,
            index,
            shape,
            state: NodeState::Pending,
            optional: false,
            needs: Vec::new(),
            dependents: Vec::new(),
            unmet: 0,
            rank: 0,
            params: None,
            approved: false,
            effect: None,
            key: None,
            key_reused: false,
            untrusted: false,
            cut: false,
            child: None,
            result: null(),
            marks: Marks::default(),
            attempts: 0,
            retried: Vec::new(),
            usage: Usage::default(),
            started: None,
            start_order: 0,
            attempt_started: 0,
            finished: None,
            order: 0,
            replaced: false,
            shadowed: false,
            reused: false,
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.state, NodeState::Done | NodeState::Failed(_) | NodeState::Skipped(_))
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.state, NodeState::Done)
    }

    /// Whether a call of it has been made, or its child run opened.
    pub(crate) fn has_begun(&self) -> bool {
        self.attempts > 0 || self.group().is_some_and(|group| group.begun)
    }

    /// It ended without a result, and that is no failure: it was ruled out, or it was optional.
    pub(crate) fn is_absent(&self) -> bool {
        match &self.state {
            NodeState::Failed(_) => self.optional,
            NodeState::Skipped(skip) => skip.cause == SkipCause::RuledOut,
            _ => false,
        }
    }

    /// It ended without a result that the plan counted on.
    pub(crate) fn fell_short(&self) -> bool {
        self.has_ended() && !self.is_done() && !self.is_absent()
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        match &self.state {
            NodeState::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    pub(crate) fn group(&self) -> Option<&Group> {
        match &self.shape {
            Shape::Group(group) => Some(group),
            _ => None,
        }
    }

    pub(crate) fn group_mut(&mut self) -> Option<&mut Group> {
        match &mut self.shape {
            Shape::Group(group) => Some(group),
            _ => None,
        }
    }

    pub(crate) fn is_expanded(&self) -> bool {
        self.group().is_some_and(|group| group.instances.is_some())
    }

    pub(crate) fn instances(&self) -> Instances {
        Instances(self.group().and_then(|group| group.instances.clone()).unwrap_or_default())
    }

    pub(crate) fn item(&self) -> Option<&Arc<Value>> {
        match &self.shape {
            Shape::Instance { item, .. } => Some(item),
            _ => None,
        }
    }
}

/// The instances of a group. Unlike a mapped range, it skips to the nth in constant time.
pub(in crate::run) struct Instances(Range<usize>);

impl Iterator for Instances {
    type Item = NodeId;

    fn next(&mut self) -> Option<NodeId> {
        self.0.next().map(NodeId::at)
    }

    fn nth(&mut self, n: usize) -> Option<NodeId> {
        self.0.nth(n).map(NodeId::at)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}
