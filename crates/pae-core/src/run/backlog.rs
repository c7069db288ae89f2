//! Keeps the calls of one tool from holding many copies of a large value at once.
//!
//! While the calls that are queued, under way or asked about have enough large parameters between them, further steps
//! of that tool wait here, unresolved.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;

use super::state::{NodeId, State};

/// As JSON. In memory it is about ten times as much, and a tool that runs has a copy of its own.
const MOST_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Backlog(BTreeMap<Arc<str>, ForTool>);

#[derive(Default)]
struct ForTool {
    queued: HashMap<NodeId, usize>,
    queued_bytes: usize,
    waiting: BTreeSet<NodeId>,
}

impl Backlog {
    /// Notes a queued call with so many bytes of large parameters.
    pub(super) fn queued(&mut self, tool: &Arc<str>, step: NodeId, bytes: usize) {
        if bytes > 0 {
            let calls = self.0.entry(tool.clone()).or_default();
            calls.queued.insert(step, bytes);
            calls.queued_bytes += bytes;
        }
    }

    pub(super) fn dequeued(&mut self, tool: &str, step: NodeId) {
        if let Some(calls) = self.0.get_mut(tool) {
            calls.queued_bytes -= calls.queued.remove(&step).unwrap_or(0);
        }
    }

    /// Has the step wait, if its tool has no room.
    pub(super) fn holds_back(&mut self, state: &State, step: NodeId) -> bool {
        let tool = &state.step(step).tool;
        let is_full = !has_room(state, tool, self.0.get(tool));
        if is_full {
            self.0.entry(tool.clone()).or_default().waiting.insert(step);
        }
        is_full
    }

    /// A step that has waited, and for which there is now room.
    pub(super) fn release(&mut self, state: &State) -> Option<NodeId> {
        let mut tools = self.0.iter_mut().filter(|(tool, calls)| has_room(state, tool, Some(calls)));
        tools.find_map(|(_, calls)| calls.waiting.pop_first())
    }
}

fn has_room(state: &State, tool: &str, calls: Option<&ForTool>) -> bool {
    state.open_params.get(tool).unwrap_or(&0) + calls.map_or(0, |calls| calls.queued_bytes) < MOST_BYTES
}
