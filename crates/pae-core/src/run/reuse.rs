//! The finished instances that a `for_each` may take over from the one that a re-plan replaced with it.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;
use serde_json::Value;

use super::state::{CallDigest, NodeId, State};

/// Finished instances, by their item and their call.
type Finished = HashMap<(Arc<Value>, CallDigest), VecDeque<NodeId>>;

/// By `for_each` step, indexed when its first instance asks.
#[derive(Default)]
pub(super) struct Reusable(HashMap<NodeId, Finished>);

impl Reusable {
    /// An earlier instance with the same item and call as `id`. Each is given out once.
    pub(super) fn take(&mut self, state: &State, id: NodeId, params: &Arc<Value>) -> Option<NodeId> {
        let parent = state[id].instance.as_ref()?.parent;
        let previous = |step: &NodeId| state[*step].fanout.as_ref()?.previous;
        let first = previous(&parent)?;
        let finished = self.0.entry(parent).or_insert_with(|| {
            // A step may itself have been replaced before it took over all that it could.
            let instances = std::iter::successors(Some(first), previous)
                .filter(|old| does_the_same(state, *old, parent))
                .flat_map(|old| state[old].instances());
            let mut finished = Finished::default();
            for old in instances.filter(|old| state[**old].is_done() && !state[**old].reused) {
                let call = planned_params(state, *old).map(|params| CallDigest::of("", &params));
                if let Some(key) = state[*old].item().cloned().zip(call) {
                    finished.entry(key).or_default().push_back(*old);
                }
            }
            finished
        });
        let alike = finished.get_mut(&(state[id].item()?.clone(), CallDigest::of("", params)))?;
        let same = alike.iter().position(|old| planned_params(state, *old).as_ref() == Some(params))?;
        alike.remove(same)
    }
}

fn planned_params(state: &State, id: NodeId) -> Option<Arc<Value>> {
    let call = &state[id].call;
    Some(state.pieces.unpack(call.planned_params.as_ref().or(call.params.as_ref())?))
}

/// Whether instances of the two steps do the same, given the same item and parameters.
fn does_the_same(state: &State, old: NodeId, new: NodeId) -> bool {
    let work = |id: NodeId| {
        let (draft, node) = (state.draft(id), &state[id]);
        // A group has no parameters to tell which results it was given.
        (&draft.tool, &draft.steps, &draft.output, draft.steps.as_ref().map(|_| &node.edges.needs))
    };
    work(old) == work(new)
}

/// An earlier instance with the same item as `id` whose loop finished. A loop has no one call to compare, so its step
/// must be written alike and use the same results.
pub(super) fn finished_loop(state: &State, id: NodeId) -> Option<NodeId> {
    let instance = state[id].instance.as_ref()?;
    let previous = |step: &NodeId| state[*step].fanout.as_ref()?.previous;
    let rounds = |id: NodeId| (&state.draft(id).params, &state.draft(id).repeat, &state[id].edges.needs);
    let is_free =
        |old: &NodeId| !state[*old].reused && state[*old].is_done() && state[*old].item() == state[id].item();
    std::iter::successors(previous(&instance.parent), previous)
        .filter(|old| does_the_same(state, *old, instance.parent) && rounds(*old) == rounds(instance.parent))
        .map(|old| state[old].instances())
        .find_map(|old| old.get(instance.position as usize).into_iter().chain(old).copied().find(is_free))
}
