//! What a run remembers of its side effects, so that a later plan cannot quietly repeat or bypass one.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use serde_json::Value;

use super::PlanId;

pub(in crate::run) type CallKey = (Arc<str>, Arc<Value>);

#[derive(Default)]
pub(in crate::run) struct Ledger {
    /// By tool: the first plan that came after a denial.
    denials: HashMap<Arc<str>, PlanId>,
    /// By tool and by the number of its request: the first plan that came after each doubt.
    doubts: HashMap<Arc<str>, BTreeMap<u32, PlanId>>,
    /// Writes that have started and not definitely failed: how many each plan made.
    writes: HashMap<CallKey, BTreeMap<PlanId, usize>>,
    /// Idempotency keys of calls that failed with an unknown outcome. The same call, planned anew, takes one over.
    loose_keys: HashMap<CallKey, Arc<str>>,
}

impl Ledger {
    pub(crate) fn follows_denial(&self, tool: &str, plan: PlanId) -> bool {
        self.denials.get(tool).is_some_and(|after| plan >= *after)
    }

    pub(crate) fn follows_doubt(&self, tool: &str, plan: PlanId) -> bool {
        self.doubts
            .get(tool)
            .and_then(|doubts| doubts.first_key_value())
            .is_some_and(|(_, after)| plan >= *after)
    }

    /// Whether another plan made this write. It may be a later one, since a `for_each` outlives its plan.
    pub(crate) fn repeats_write(&self, call: &CallKey, plan: PlanId) -> bool {
        self.writes.get(call).is_some_and(|makers| makers.keys().any(|maker| *maker != plan))
    }

    pub(crate) fn loose_key(&self, call: &CallKey) -> Option<&Arc<str>> {
        self.loose_keys.get(call)
    }

    pub(super) fn denied(&mut self, tool: Arc<str>, next_plan: PlanId) {
        self.denials.entry(tool).or_insert(next_plan);
    }

    pub(super) fn doubted(&mut self, tool: Arc<str>, request: u32, next_plan: PlanId) {
        self.doubts.entry(tool).or_default().insert(request, next_plan);
    }

    pub(super) fn settled(&mut self, tool: &str, request: u32) {
        if let Some(doubts) = self.doubts.get_mut(tool) {
            doubts.remove(&request);
        }
    }

    pub(super) fn write_started(&mut self, call: CallKey, plan: PlanId) {
        *self.writes.entry(call).or_default().entry(plan).or_default() += 1;
    }

    pub(super) fn write_failed(&mut self, call: &CallKey, plan: PlanId) {
        let Some(makers) = self.writes.get_mut(call) else { return };
        match makers.get_mut(&plan) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(makers.remove(&plan)),
        }
    }

    pub(super) fn key_loosened(&mut self, call: CallKey, key: Arc<str>) {
        self.loose_keys.insert(call, key);
    }

    /// True if the call had a loose key.
    pub(super) fn key_taken(&mut self, call: &CallKey) -> bool {
        !self.loose_keys.is_empty() && self.loose_keys.remove(call).is_some()
    }
}
