//! Which ready call goes next: concurrency slots, rate limits and back-off. It knows nothing of plans.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
    sync::Arc,
};

use super::{fact::Micros, state::NodeId};

/// The longest remaining path first, then the order of the plan.
type Queue = BinaryHeap<(u32, Reverse<NodeId>)>;

/// Steps that are ready but not started. Each is here at most once.
#[derive(Debug)]
pub(super) struct Schedule<T = super::decide::Prepared> {
    ready: Queue,
    /// By node: the call of each step that is here.
    calls: Vec<Option<T>>,
    retries: BTreeSet<(Micros, NodeId)>,
    retry_times: BTreeMap<NodeId, Micros>,
    /// By rate-limited tool: the step whose permit is awaited. It holds a slot, so that a permit is never saved up
    /// and spent in a burst.
    permits: BTreeMap<Arc<str>, NodeId>,
    /// By rate-limited tool: the steps behind that one. They go back to `ready` one at a time.
    lanes: BTreeMap<Arc<str>, Queue>,
    running: usize,
}

impl<T> Default for Schedule<T> {
    fn default() -> Self {
        Self {
            ready: BinaryHeap::new(),
            calls: Vec::new(),
            retries: BTreeSet::new(),
            retry_times: BTreeMap::new(),
            permits: BTreeMap::new(),
            lanes: BTreeMap::new(),
            running: 0,
        }
    }
}

impl<T> Schedule<T> {
    pub(super) fn contains(&self, step: NodeId) -> bool {
        self.calls.get(step.index()).is_some_and(Option::is_some)
    }

    pub(super) fn push(&mut self, step: NodeId, rank: u32, call: T) {
        if self.calls.len() <= step.index() {
            self.calls.resize_with(step.index() + 1, || None);
        }
        self.calls[step.index()] = Some(call);
        self.ready.push((rank, Reverse(step)));
    }

    /// The next step, if a slot is free. Follow with [`take`](Self::take) or [`line_up`](Self::line_up).
    pub(super) fn pop(&mut self, slots: usize) -> Option<(u32, NodeId)> {
        if self.running + self.permits.len() >= slots {
            return None;
        }
        self.ready.pop().map(|(rank, Reverse(step))| (rank, step))
    }

    pub(super) fn take(&mut self, step: NodeId) -> Option<T> {
        self.calls[step.index()].take()
    }

    /// Puts a step in line for its tool's rate limit. True if a permit is to be asked for.
    pub(super) fn line_up(&mut self, tool: &Arc<str>, rank: u32, step: NodeId) -> bool {
        let first = *self.permits.entry(tool.clone()).or_insert(step) == step;
        if !first {
            self.lanes.entry(tool.clone()).or_default().push((rank, Reverse(step)));
        }
        first
    }

    /// The step that a permit is for. It keeps the slot that it held.
    pub(super) fn permitted(&mut self, tool: &str) -> Option<NodeId> {
        let step = self.permits.remove(tool)?;
        self.move_up(tool);
        Some(step)
    }

    /// Lets the next step in a tool's line compete for a slot, since the one before it has left.
    pub(super) fn move_up(&mut self, tool: &str) {
        self.ready.extend(self.lanes.get_mut(tool).and_then(Queue::pop));
    }

    pub(super) fn started(&mut self) {
        self.running += 1;
    }

    pub(super) fn returned(&mut self) {
        self.running -= 1;
    }

    pub(super) fn retry_at(&mut self, when: Micros, step: NodeId) {
        self.retries.insert((when, step));
        self.retry_times.insert(step, when);
    }

    pub(super) fn forget_retry(&mut self, step: NodeId) {
        if let Some(when) = self.retry_times.remove(&step) {
            self.retries.remove(&(when, step));
        }
    }

    pub(super) fn next_retry(&self) -> Option<Micros> {
        self.retries.first().map(|(when, _)| *when)
    }

    pub(super) fn pop_retry(&mut self, now: Micros) -> Option<NodeId> {
        let (_, step) = *self.retries.first().filter(|(when, _)| *when <= now)?;
        self.forget_retry(step);
        Some(step)
    }

    /// Whether no call is under way or waiting for time to pass.
    pub(super) fn is_idle(&self) -> bool {
        self.running == 0 && self.permits.is_empty() && self.retries.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start_next(schedule: &mut Schedule<char>, slots: usize) -> Option<char> {
        let (_, step) = schedule.pop(slots)?;
        schedule.started();
        schedule.take(step)
    }

    #[test]
    fn the_longest_path_goes_first_within_the_limit() {
        let mut schedule = Schedule::default();
        for (index, (rank, name)) in [(1, 'a'), (3, 'b'), (1, 'c')].into_iter().enumerate() {
            schedule.push(NodeId::at(index), rank, name);
        }
        let first: Vec<char> = std::iter::from_fn(|| start_next(&mut schedule, 2)).collect();
        assert_eq!(first, ['b', 'a']);
        schedule.returned();
        assert_eq!(start_next(&mut schedule, 2), Some('c'));
    }

    #[test]
    fn a_rate_limited_tool_holds_one_slot_however_long_its_line() {
        let (mut schedule, tool) = (Schedule::default(), Arc::from("slow"));
        "abcz".chars().enumerate().for_each(|(index, name)| schedule.push(NodeId::at(index), 1, name));
        let asked = [(); 3].map(|()| {
            let (rank, step) = schedule.pop(2).unwrap();
            schedule.line_up(&tool, rank, step)
        });
        assert_eq!(asked, [true, false, false]);
        assert_eq!(start_next(&mut schedule, 2), Some('z'));
        assert_eq!(schedule.permitted("slow"), Some(NodeId::at(0)));
    }
}
