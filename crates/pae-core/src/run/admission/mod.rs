//! Admission: whether a step whose dependencies have ended is held, needs a person's approval, or starts.
//!
//! [`admit`] is a pure function. A run asks it when a step becomes ready and again when its call leaves the queue,
//! and early reads ask it too.

mod approval;
mod provenance;
mod risks;

pub(super) use self::{approval::Risks, provenance::tainted_params, risks::explain};
use super::{
    Environment, replan,
    resolve::Prepared,
    state::{NodeId, Phase, State},
};
use crate::Effect;

/// All that admission goes by.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub(super) action: Action,
    pub(super) plan: PlanStatus,
    /// It depends on a result that the monitor of an adaptive run has yet to look at.
    pub(super) awaits_monitor: bool,
    /// An attempt was made, so a new plan can no longer change the step.
    pub(super) begun: bool,
}

/// What starting the step would do.
#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    /// Nothing outside the run: it ends without a call, or makes its instances.
    Internal,
    /// Open a group or a child run, or put a question to a person.
    Delegate,
    Call {
        risks: Risks,
        /// A budget or a limit on its tool counts it.
        metered: bool,
    },
}

/// How far the step's plan can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PlanStatus {
    /// It is still being written, and the run has not seen it.
    Unchecked,
    InReview,
    /// A new plan may be about to replace it.
    InQuestion,
    Settled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admission {
    /// Until the frame's phase changes.
    Hold,
    /// Until the monitor has looked, which it must be asked to do.
    HoldForMonitor,
    /// For this reason.
    Ask(&'static str),
    Start,
}

pub(super) fn admit(step: Candidate) -> Admission {
    let (changes_nothing, is_free) = match step.action {
        Action::Internal => (true, true),
        Action::Delegate => (false, false),
        Action::Call { risks, metered } => (risks.effect == Effect::Read, !metered),
    };
    match (step.plan, step.action) {
        (PlanStatus::InReview, _) if !step.begun => Admission::Hold,
        _ if step.awaits_monitor && !step.begun => Admission::HoldForMonitor,
        (PlanStatus::InQuestion, _) if !step.begun && !changes_nothing => Admission::Hold,
        (PlanStatus::Unchecked, _) if !(changes_nothing && is_free) => Admission::Hold,
        (_, Action::Call { risks, .. }) => risks.reason_to_ask().map_or(Admission::Start, Admission::Ask),
        _ => Admission::Start,
    }
}

impl Candidate {
    pub(super) fn new(state: &State, env: &Environment, id: NodeId, action: Action) -> Self {
        let (node, frame) = (&state[id], state.planned_in(state[id].frame));
        let plan = match state[frame].phase {
            Phase::Reviewing => PlanStatus::InReview,
            Phase::Executing if !replan::has_new_failure(state, env, frame) => PlanStatus::Settled,
            _ => PlanStatus::InQuestion,
        };
        let unseen = |source: &NodeId| {
            state[*source].is_done() && state[*source].timing.end_order > state[frame].results_cleared
        };
        let awaits_monitor = replan::is_adaptive(state, node.frame) && node.edges.needs.iter().any(unseen);
        Self { action, plan, awaits_monitor, begun: node.has_begun() }
    }
}

impl Action {
    pub(super) fn call(state: &State, env: &Environment, id: NodeId, call: &Prepared) -> Self {
        let spec = env.tools.get(&state.step(id).tool);
        let risks = risks::assess(state, env, id, call);
        Self::Call { risks, metered: spec.is_some_and(|spec| spec.is_metered()) }
    }

    pub(super) fn needs_approval(self) -> bool {
        matches!(self, Self::Call { risks, .. } if risks.reason_to_ask().is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::{Admission::*, PlanStatus::*, *};
    use crate::Approval;

    fn call(effect: Effect, approval: Approval, metered: bool) -> Action {
        Action::Call { risks: Risks { effect, approval, ..Risks::default() }, metered }
    }

    #[test]
    fn each_action_under_each_plan() {
        let ask = Ask(Risks::default().reason_to_ask().unwrap());
        let table = [
            // Unchecked, in review, in question, settled.
            (Action::Internal, [Start, Hold, Start, Start]),
            (Action::Delegate, [Hold, Hold, Hold, Start]),
            (call(Effect::Read, Approval::Ask, false), [Start, Hold, Start, Start]),
            (call(Effect::Read, Approval::Ask, true), [Hold, Hold, Start, Start]),
            (call(Effect::Idempotent, Approval::Allow, false), [Hold, Hold, Hold, Start]),
            (call(Effect::Write, Approval::Never, false), [Hold, Hold, Hold, Start]),
            (call(Effect::Write, Approval::Ask, false), [Hold, Hold, Hold, ask]),
        ];
        for (action, expected) in table {
            let step = |plan| Candidate { action, plan, awaits_monitor: false, begun: false };
            assert_eq!(
                [Unchecked, InReview, InQuestion, Settled].map(step).map(admit),
                expected,
                "{action:?}"
            );

            let watched = |plan| admit(Candidate { awaits_monitor: true, ..step(plan) });
            assert_eq!([InReview, InQuestion, Settled].map(watched), [Hold, HoldForMonitor, HoldForMonitor]);

            let begun = |plan| admit(Candidate { begun: true, awaits_monitor: true, ..step(plan) });
            assert_eq!([InReview, InQuestion, Settled].map(begun), [expected[3]; 3], "{action:?}");
        }
    }
}
