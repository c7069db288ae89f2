//! The record of writes: what a run remembers of its side effects, so that no later plan, round, retry or follow-up
//! quietly repeats or bypasses one. A write that started stays on it, unless its tool or a person said that nothing
//! happened.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{NodeId, PlanId, State, call_digest::CallDigest};

#[derive(Default)]
pub(in crate::run) struct Ledger {
    /// By tool: the first plan that came after a denial.
    denials: HashMap<Arc<str>, PlanId>,
    /// By tool and by the number of its request: the first plan that came after each doubt.
    doubts: HashMap<Arc<str>, BTreeMap<u32, PlanId>>,
    /// The writes that may have happened, and how many times each author made them.
    writes: HashMap<CallDigest, BTreeMap<Author, usize>>,
    /// Those of the writes that ended in an error.
    failed: HashSet<CallDigest>,
    /// Idempotency keys of calls that may have taken effect and are to be made again. The same call takes one over.
    loose_keys: HashMap<CallDigest, Arc<str>>,
    /// What the runs that this one follows up on did.
    inherited: Summary,
}

/// Who asked for a call. An author that asks for the same write twice means to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::run) struct Author {
    pub plan: PlanId,
    /// Each round of a loop counts as an author of its own.
    round: Option<NodeId>,
}

/// What a follow-up inherits of a ledger.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::run) struct Summary {
    writes: BTreeSet<CallDigest>,
    denied_tools: BTreeSet<Arc<str>>,
    doubted_tools: BTreeSet<Arc<str>>,
    loose_keys: Vec<(CallDigest, Arc<str>)>,
}

/// Where a write was made before, or may have been.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::run) enum Repeat {
    OtherAuthor,
    OtherRound,
    FailedCall,
    EarlierRun,
    /// A retry runs its step again, with these or other parameters.
    ItsStep,
}

impl State {
    pub(in crate::run) fn author(&self, id: NodeId) -> Author {
        Author {
            plan: self.written_in(id),
            round: self.enclosing(id).find(|outer| self[*outer].round().is_some()),
        }
    }
}

impl Ledger {
    pub(super) fn inheriting(inherited: Summary) -> Self {
        Self { loose_keys: inherited.loose_keys.iter().cloned().collect(), inherited, ..Self::default() }
    }

    pub(in crate::run) fn summary(&self) -> Summary {
        let mut summary = self.inherited.clone();
        summary.writes.extend(self.writes.keys());
        summary.denied_tools.extend(self.denials.keys().cloned());
        let in_doubt = self.doubts.iter().filter(|(_, doubts)| !doubts.is_empty());
        summary.doubted_tools.extend(in_doubt.map(|(tool, _)| tool.clone()));
        summary.loose_keys = self.loose_keys.iter().map(|(call, key)| (*call, key.clone())).collect();
        summary.loose_keys.sort_unstable();
        summary
    }

    pub(in crate::run) fn follows_denial(&self, tool: &str, by: Author) -> bool {
        self.inherited.denied_tools.contains(tool)
            || self.denials.get(tool).is_some_and(|after| by.plan >= *after)
    }

    pub(in crate::run) fn follows_doubt(&self, tool: &str, by: Author) -> bool {
        let first = self.doubts.get(tool).and_then(|doubts| doubts.values().next());
        self.inherited.doubted_tools.contains(tool) || first.is_some_and(|after| by.plan >= *after)
    }

    /// The other author may be a later one, since a `for_each` outlives its plan.
    pub(in crate::run) fn repeat(&self, call: CallDigest, by: Author) -> Option<Repeat> {
        match self.writes.get(&call).and_then(|authors| authors.keys().find(|author| **author != by)) {
            Some(_) if self.failed.contains(&call) => Some(Repeat::FailedCall),
            Some(other) if other.plan == by.plan => Some(Repeat::OtherRound),
            Some(_) => Some(Repeat::OtherAuthor),
            None => self.inherited.writes.contains(&call).then_some(Repeat::EarlierRun),
        }
    }

    pub(in crate::run) fn loose_key(&self, call: impl FnOnce() -> CallDigest) -> Option<&Arc<str>> {
        if self.loose_keys.is_empty() { None } else { self.loose_keys.get(&call()) }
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

    pub(super) fn write_started(&mut self, call: CallDigest, by: Author) {
        *self.writes.entry(call).or_default().entry(by).or_default() += 1;
    }

    pub(super) fn write_failed(&mut self, call: CallDigest) {
        self.failed.insert(call);
    }

    pub(super) fn write_had_no_effect(&mut self, call: CallDigest, by: Author) {
        let Some(authors) = self.writes.get_mut(&call) else { return };
        match authors.get_mut(&by) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(authors.remove(&by)),
        }
        if authors.is_empty() {
            self.writes.remove(&call);
        }
    }

    pub(super) fn key_loosened(&mut self, call: CallDigest, key: Arc<str>) {
        self.loose_keys.insert(call, key);
    }

    /// True if the call had a loose key.
    pub(super) fn key_taken(&mut self, call: CallDigest) -> bool {
        self.loose_keys.remove(&call).is_some()
    }
}
