//! What a run remembers of its side effects, so that a later plan cannot quietly repeat or bypass one.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::{NodeId, PlanId};

pub(in crate::run) type CallKey = (Arc<str>, Arc<Value>);

#[derive(Default)]
pub(in crate::run) struct Ledger {
    /// By tool: the first plan that came after a denial.
    denials: HashMap<Arc<str>, PlanId>,
    /// By tool: each step in doubt, with the first plan that came after.
    doubts: HashMap<Arc<str>, Vec<(NodeId, PlanId)>>,
    /// Writes that have started and not definitely failed: how many, and the earliest plan among them.
    writes: HashMap<CallKey, (usize, PlanId)>,
    /// Idempotency keys of calls that failed with an unknown outcome. The same call, planned anew, takes one over.
    loose_keys: HashMap<CallKey, Arc<str>>,
}

impl Ledger {
    pub(crate) fn follows_denial(&self, tool: &str, plan: PlanId) -> bool {
        self.denials.get(tool).is_some_and(|after| plan >= *after)
    }

    pub(crate) fn follows_doubt(&self, tool: &str, plan: PlanId) -> bool {
        self.doubts.get(tool).and_then(|doubts| doubts.first()).is_some_and(|(_, after)| plan >= *after)
    }

    pub(crate) fn repeats_write(&self, call: &CallKey, plan: PlanId) -> bool {
        self.writes.get(call).is_some_and(|(_, first)| *first < plan)
    }

    pub(crate) fn loose_key(&self, call: &CallKey) -> Option<&Arc<str>> {
        self.loose_keys.get(call)
    }

    pub(super) fn denied(&mut self, tool: Arc<str>, next_plan: PlanId) {
        self.denials.entry(tool).or_insert(next_plan);
    }

    pub(super) fn doubted(&mut self, tool: Arc<str>, step: NodeId, next_plan: PlanId) {
        self.doubts.entry(tool).or_default().push((step, next_plan));
    }

    pub(super) fn settled(&mut self, tool: &str, step: NodeId) {
        if let Some(doubts) = self.doubts.get_mut(tool) {
            doubts.retain(|(doubted, _)| *doubted != step);
        }
    }

    pub(super) fn write_started(&mut self, call: CallKey, plan: PlanId) {
        let (count, first) = self.writes.entry(call).or_insert((0, plan));
        (*count, *first) = (*count + 1, plan.min(*first));
    }

    pub(super) fn write_failed(&mut self, call: &CallKey) {
        match self.writes.get_mut(call) {
            Some((count, _)) if *count > 1 => *count -= 1,
            _ => drop(self.writes.remove(call)),
        }
    }

    pub(super) fn key_loosened(&mut self, call: CallKey, key: Arc<str>) {
        self.loose_keys.insert(call, key);
    }

    pub(super) fn key_taken(&mut self, call: &CallKey) {
        self.loose_keys.remove(call);
    }
}
