//! Where the steps that are ready wait, and which goes next: holds, slots, pools, rate limits and timers. It knows nothing of plans.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
    sync::Arc,
};

use foldhash::HashMap;

use super::{
    fact::Micros,
    state::{FrameId, NodeId},
};
use crate::ConcurrencyLimit;

/// The longest remaining path first, then the order of the plan.
type Queue = BinaryHeap<(u32, Reverse<NodeId>)>;

/// Steps that are ready but not started. Each is here at most once.
#[derive(Debug)]
pub(super) struct Schedule<T = super::resolve::Prepared> {
    ready: Queue,
    /// By node: the call of each step that is here.
    calls: Vec<Option<T>>,
    timers: BTreeSet<(Micros, NodeId)>,
    timer_of: BTreeMap<NodeId, Micros>,
    /// By rate-limited tool: the step whose permit is awaited. It holds a slot, so that a permit is never saved up
    /// and spent in a burst.
    permits: BTreeMap<Arc<str>, NodeId>,
    /// By rate-limited tool: the steps behind that one. They go back to `ready` one at a time.
    lanes: BTreeMap<Arc<str>, Queue>,
    running: usize,
    /// By frame: steps that admission holds back.
    held: HashMap<FrameId, Held>,
    pools: BTreeMap<String, Pool>,
    /// By step: the pools in which it has a place.
    pooled: HashMap<NodeId, Vec<String>>,
}

#[derive(Debug, Default)]
struct Held {
    steps: Vec<NodeId>,
    monitor_wanted: bool,
}

/// The calls under one [`ConcurrencyLimit`]. Those that wait hold no slot.
#[derive(Debug, Default)]
struct Pool {
    members: usize,
    waiting: Queue,
}

impl<T> Default for Schedule<T> {
    fn default() -> Self {
        Self {
            ready: BinaryHeap::new(),
            calls: Vec::new(),
            timers: BTreeSet::new(),
            timer_of: BTreeMap::new(),
            permits: BTreeMap::new(),
            lanes: BTreeMap::new(),
            running: 0,
            held: HashMap::default(),
            pools: BTreeMap::new(),
            pooled: HashMap::default(),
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

    pub(super) fn returned(&mut self, step: NodeId) {
        self.running -= 1;
        self.leave_pools(step);
    }

    /// Gives a step a place under each of its tool's limits. If one is full, the step waits for it, and this is false.
    pub(super) fn enter_pools(&mut self, rank: u32, step: NodeId, limits: &[ConcurrencyLimit]) -> bool {
        if limits.is_empty() || self.pooled.contains_key(&step) {
            return true;
        }
        let is_full = |limit: &&ConcurrencyLimit| {
            self.pools.get(&limit.pool).is_some_and(|pool| pool.members >= limit.calls.get())
        };
        let full = limits.iter().find(is_full);
        for limit in limits {
            let pool = self.pools.entry(limit.pool.clone()).or_default();
            match full {
                None => pool.members += 1,
                Some(full) if full.pool == limit.pool => pool.waiting.push((rank, Reverse(step))),
                // The step may have been woken for a place here, which the next can use.
                Some(_) if pool.members < limit.calls.get() => self.ready.extend(pool.waiting.pop()),
                Some(_) => {}
            }
        }
        if full.is_none() {
            self.pooled.insert(step, limits.iter().map(|limit| limit.pool.clone()).collect());
        }
        full.is_none()
    }

    pub(super) fn leave_pools(&mut self, step: NodeId) {
        for name in self.pooled.remove(&step).into_iter().flatten() {
            let pool = self.pools.entry(name).or_default();
            pool.members -= 1;
            self.ready.extend(pool.waiting.pop());
        }
    }

    pub(super) fn hold(&mut self, frame: FrameId, step: NodeId, for_monitor: bool) {
        let held = self.held.entry(frame).or_default();
        held.steps.push(step);
        held.monitor_wanted |= for_monitor;
    }

    /// Whether a held step has asked for the monitor since the last call.
    pub(super) fn take_monitor_wanted(&mut self, frame: FrameId) -> bool {
        self.held.get_mut(&frame).is_some_and(|held| std::mem::take(&mut held.monitor_wanted))
    }

    /// A step that still waits for the monitor will say so again; a replaced one must not.
    pub(super) fn release_held(&mut self, frame: FrameId) -> Vec<NodeId> {
        self.held.remove(&frame).unwrap_or_default().steps
    }

    pub(super) fn wake_at(&mut self, when: Micros, step: NodeId) {
        self.timers.insert((when, step));
        self.timer_of.insert(step, when);
    }

    pub(super) fn cancel_timer(&mut self, step: NodeId) {
        if let Some(when) = self.timer_of.remove(&step) {
            self.timers.remove(&(when, step));
        }
    }

    pub(super) fn next_timer(&self) -> Option<Micros> {
        self.timers.first().map(|(when, _)| *when)
    }

    pub(super) fn pop_due(&mut self, now: Micros) -> Option<NodeId> {
        let (_, step) = *self.timers.first().filter(|(when, _)| *when <= now)?;
        self.cancel_timer(step);
        Some(step)
    }

    /// Whether no call is under way or waiting for time to pass.
    pub(super) fn is_idle(&self) -> bool {
        self.running == 0 && self.permits.is_empty() && self.timers.is_empty()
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
        schedule.returned(NodeId::at(1));
        assert_eq!(start_next(&mut schedule, 2), Some('c'));
    }

    #[test]
    fn a_place_that_a_woken_step_cannot_use_goes_to_the_next() {
        let limit = |pool: &str, calls: usize| ConcurrencyLimit::new(pool, calls.try_into().unwrap());
        let (both, server) = ([limit("server", 2), limit("tool", 1)], [limit("server", 2)]);
        let limits = [&both[..], &server, &both, &server];
        let mut schedule = Schedule::default();
        "abcd".chars().enumerate().for_each(|(index, name)| schedule.push(NodeId::at(index), 1, name));
        let start_all = |schedule: &mut Schedule<char>| {
            let mut started = String::new();
            while let Some((rank, step)) = schedule.pop(9) {
                if schedule.enter_pools(rank, step, limits[step.index()]) {
                    schedule.started();
                    started.extend(schedule.take(step));
                }
            }
            started
        };
        assert_eq!(start_all(&mut schedule), "ab");
        schedule.returned(NodeId::at(1));
        assert_eq!(start_all(&mut schedule), "d");
        schedule.returned(NodeId::at(0));
        assert_eq!(start_all(&mut schedule), "c");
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
