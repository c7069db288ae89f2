//! The cache of reads made while the first plan was still being written. Each outcome serves at most one step.

use pae_core::{
    Effect, PlanDraft, StepDraft, StepId, ToolError,
    run::{Call, EarlyCall, Environment, Input, Lookahead, Ticket},
};
use serde_json::Value;

/// How a read ended.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(super) result: Result<Value, ToolError>,
    pub(super) note: Option<String>,
}

impl Outcome {
    pub(super) fn into_input(self, ticket: Ticket) -> Input {
        Input::returned(ticket, self.result, self.note.as_deref())
    }
}

pub(super) struct EarlyReads {
    env: Environment,
    /// `None` once a plan has been adopted.
    lookahead: Option<Lookahead>,
    /// The latest draft that the planner returned.
    proposed: PlanDraft,
    /// Emptied when used or discarded, so that indexes stay.
    reads: Vec<Option<Read>>,
    slots: usize,
    /// A call that changes something has started.
    stale: bool,
}

struct Read {
    call: EarlyCall,
    outcome: Option<Outcome>,
    /// The step of the draft being written that waits for it.
    wanted_by: Option<StepId>,
    /// The call of the run that waits for it.
    claimed_by: Option<Ticket>,
}

/// What the cache has for a call.
pub(super) enum Claim {
    Finished(Outcome),
    UnderWay,
    None,
}

impl EarlyReads {
    pub(super) fn new(env: Environment, slots: usize) -> Self {
        Self {
            lookahead: Some(Lookahead::new(env.clone())),
            env,
            proposed: PlanDraft::default(),
            reads: Vec::new(),
            slots,
            stale: false,
        }
    }

    /// The planner is asked for a repair. What was read stays, in case the new draft makes the same calls.
    pub(super) fn start_over(&mut self) {
        if let Some(lookahead) = &mut self.lookahead {
            *lookahead = Lookahead::new(self.env.clone());
            self.reads.iter_mut().flatten().for_each(|read| read.wanted_by = None);
        }
    }

    pub(super) fn offer(&mut self, step: &StepDraft) {
        if let Some(lookahead) = &mut self.lookahead {
            lookahead.offer(step.clone());
        }
    }

    pub(super) fn proposed(&mut self, draft: &PlanDraft) {
        if self.lookahead.is_some() && !self.reads.is_empty() {
            self.proposed = draft.clone();
        }
    }

    /// The next read to start, with its index.
    pub(super) fn next_call(&mut self) -> Option<(usize, EarlyCall)> {
        let lookahead = self.lookahead.as_mut()?;
        while self.reads.iter().flatten().filter(|read| read.outcome.is_none()).count() < self.slots {
            let call = lookahead.next_call()?;
            let same = |read: &&mut Read| {
                read.wanted_by.is_none() && read.call.tool == call.tool && read.call.params == call.params
            };
            let Some(read) = self.reads.iter_mut().flatten().find(same) else {
                let wanted_by = Some(call.step.clone());
                self.reads.push(Some(Read {
                    call: call.clone(),
                    outcome: None,
                    wanted_by,
                    claimed_by: None,
                }));
                return Some((self.reads.len() - 1, call));
            };
            if let Some(Outcome { result: Ok(result), .. }) = &read.outcome {
                lookahead.finish(&call.step, result.clone());
            }
            (read.wanted_by, read.call) = (Some(call.step.clone()), call);
        }
        None
    }

    /// Keeps an outcome, or hands it on if a call of the run waits for it.
    pub(super) fn finish(&mut self, index: usize, outcome: Outcome) -> Option<(Ticket, Outcome)> {
        let entry = self.reads.get_mut(index)?;
        if let Some(ticket) = entry.as_ref()?.claimed_by {
            *entry = None;
            return Some((ticket, outcome));
        }
        let read = entry.as_mut()?;
        if let (Some(lookahead), Some(step), Ok(result)) =
            (&mut self.lookahead, &read.wanted_by, &outcome.result)
        {
            lookahead.finish(step, result.clone());
        }
        read.outcome = Some(outcome);
        None
    }

    /// What was read before a change may no longer be so. Steps that start along with the change do not depend on
    /// it, and may still claim their reads; no later step may.
    pub(super) fn is_stale(&self) -> bool {
        self.stale
    }

    pub(super) fn claim(&mut self, call: &Call) -> Claim {
        self.stale |= call.effect != Effect::Read;
        let same = |read: &Read| {
            read.claimed_by.is_none() && read.call.tool == call.tool && read.call.params == call.params
        };
        let found = self
            .reads
            .iter_mut()
            .find(|entry| call.effect == Effect::Read && entry.as_ref().is_some_and(same));
        let Some(entry) = found else { return Claim::None };
        match entry.as_mut().and_then(|read| read.outcome.take()) {
            Some(outcome) => {
                *entry = None;
                Claim::Finished(outcome)
            }
            None => {
                entry.iter_mut().for_each(|read| read.claimed_by = Some(call.ticket));
                Claim::UnderWay
            }
        }
    }

    /// Ends the looking ahead. The first time, it gives the plan that was adopted.
    pub(super) fn close(&mut self) -> Option<PlanDraft> {
        self.lookahead.take().map(|_| std::mem::take(&mut self.proposed))
    }

    /// Drops the reads that `useless` picks and no call waits for, and gives their indexes.
    pub(super) fn discard(&mut self, useless: impl Fn(&EarlyCall) -> bool) -> Vec<usize> {
        let mut dropped = Vec::new();
        for (index, entry) in self.reads.iter_mut().enumerate() {
            if entry.take_if(|read| read.claimed_by.is_none() && useless(&read.call)).is_some() {
                dropped.push(index);
            }
        }
        dropped
    }
}
