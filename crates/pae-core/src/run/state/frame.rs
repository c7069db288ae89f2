//! A frame: the run itself, a group, or the child run of a `subplan` or `agent` step. Each has its own plans.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{NodeId, PlanId};
use crate::{
    Rejection, RequestId, RunKind, Verdict,
    run::{
        fact::{Conclusion, Stop},
        pieces::Stored,
        taint::Taint,
    },
    value::null,
};

pub(in crate::run) struct Frame {
    pub kind: RunKind,
    pub parent: Option<NodeId>,
    pub depth: u32,
    pub goal: String,
    pub inputs: BTreeMap<String, Arc<Value>>,
    pub answer_schema: Option<Value>,
    /// The untrusted text in its task and inputs.
    pub taint: Taint,

    pub phase: Phase,
    pub plans: Vec<PlanId>,
    /// How many of them came before its latest retry, and so use up none of its turns.
    pub turns_before: usize,
    pub planner_state: Stored,
    /// What came with its latest plan.
    pub answer_on_success: Option<String>,
    /// The planner is to be asked again when the steps have ended.
    pub extending: bool,
    /// The answer that the planner gave.
    pub answer: Option<Arc<Value>>,
    /// What the planner last made of the results.
    pub summary: Option<String>,
    /// Its own open request: a review, or the monitor's question.
    pub request: Option<RequestId>,
    /// Why no new plan will be asked for.
    pub closed: Option<String>,
    pub stop: Option<Stop>,
    pub conclusion: Option<Conclusion>,

    /// Calls of its steps, and of its groups' steps, that are a `read` and have not returned.
    pub reads_under_way: u32,
    /// How many of its steps have not ended.
    pub open: usize,
    /// How many have. The counts below are points on this scale.
    pub ended: u32,
    pub last_failure: u32,
    /// Failures up to here have been put before the failure policy or the planner.
    pub failures_seen: u32,
    /// Results up to here have been put before the monitor or the planner.
    pub results_seen: u32,
    /// Results up to here have been seen and acted on, so their dependents may start.
    pub results_cleared: u32,
}

pub(in crate::run) enum Phase {
    Planning {
        trigger: Option<String>,
        rejected: Option<Box<Rejection>>,
        repairs: u32,
        /// A draft that had only slips and went back for repair. It runs if nothing better comes.
        sound_draft: Option<String>,
    },
    /// A plan was adopted, and awaits a person's approval.
    Reviewing,
    Executing,
    /// The monitor's verdict calls for something that is not done yet.
    Judged(Box<Verdict>),
}

impl Phase {
    pub(crate) fn planning(trigger: Option<String>) -> Self {
        Self::Planning { trigger, rejected: None, repairs: 0, sound_draft: None }
    }
}

impl Frame {
    pub(crate) fn new(kind: RunKind, goal: String) -> Self {
        Self {
            kind,
            parent: None,
            depth: 0,
            goal,
            inputs: BTreeMap::new(),
            answer_schema: None,
            taint: Taint::default(),
            phase: Phase::planning(None),
            plans: Vec::new(),
            turns_before: 0,
            answer_on_success: None,
            planner_state: Stored::Whole(null()),
            extending: false,
            answer: None,
            summary: None,
            request: None,
            closed: None,
            stop: None,
            conclusion: None,
            reads_under_way: 0,
            open: 0,
            ended: 0,
            last_failure: 0,
            failures_seen: 0,
            results_seen: 0,
            results_cleared: 0,
        }
    }
}
