//! From a planner's proposal to the next revision of a plan, or back to the planner for repair.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::{Value, json};

use crate::{
    Action, Catalog, Plan, PlanDraft, Problem, ProblemKind, Problems, Proposal, Rejection, RevisionKind,
    StepId,
    check::{Earlier, Surroundings},
    run::{
        Run, Ticket,
        consultations::Shown,
        fact::{Adopted, Fact},
        launch::no_steps,
        pieces::Stored,
        questions::tools_of,
        replan::{Change, PlanDiff},
        state::{FrameId, NodeId, Phase},
    },
    value::limit_passed,
};

/// How many times the problems of one plan go back to its planner.
const REPAIRS: u32 = 2;

/// Why a planner's reply came to nothing.
enum Refusal {
    Failed(String),
    /// With the planner's new state.
    Rejected(Rejection, Option<Stored>),
}

impl Run {
    pub(in crate::run) fn on_proposal(&mut self, ticket: Ticket, proposal: Result<Box<Proposal>, String>) {
        let Some((frame, _, shown)) = self.take_consultation(ticket) else { return };
        let proposal = proposal.map_err(|error| Refusal::Failed(format!("the planner failed: {error}")));
        let Err(refusal) = proposal.and_then(|proposal| self.take_proposal(frame, *proposal, &shown)) else {
            return;
        };
        // Sending slips back must not cost the run a plan that was sound.
        if let Phase::Planning { sound_draft: Some(text), .. } = &self.state[frame].phase
            && let Ok(draft) = PlanDraft::parse(text)
            && self
                .take_proposal(frame, Proposal { repair_slips: true, ..Proposal::replace(draft) }, &shown)
                .is_ok()
        {
            return;
        }
        match refusal {
            Refusal::Failed(reason) => self.planning_failed(frame, reason),
            Refusal::Rejected(rejection, state) => self.reject(frame, rejection, state),
        }
    }

    fn take_proposal(&mut self, frame: FrameId, proposal: Proposal, shown: &Shown) -> Result<(), Refusal> {
        let Proposal { action, state, repair_slips, answer_on_success, summary } = proposal;
        if let Some(limit) = limit_passed(&state) {
            return Err(Refusal::Failed(format!("the planner's state {limit}")));
        }
        let state = (!state.is_null()).then(|| self.state.pieces.pack(Arc::new(state)));
        let (draft, kind) = match action {
            Action::Replace(draft) => (draft, RevisionKind::Replace),
            Action::Extend(draft) if !draft.steps.is_empty() => (draft, RevisionKind::Extend),
            Action::Unreadable(rejection) => return Err(Refusal::Rejected(rejection, state)),
            last => {
                summary.into_iter().for_each(|summary| self.emit(Fact::Summarised { frame, summary }));
                match last {
                    Action::Decline(reason) => self.give_up(frame, format!("the planner declined: {reason}")),
                    Action::Done(answer) => self.satisfy(frame, answer.filter(|answer| !answer.is_null())),
                    _ => self.satisfy(frame, None),
                }
                return Ok(());
            }
        };
        let rejection = |problems| Rejection::new(json!(draft).to_string(), problems);
        let (mut plan, removed) = match self.check_revision(frame, draft.clone(), kind, shown) {
            Ok(checked) => checked,
            Err(problems) => return Err(Refusal::Rejected(rejection(problems), state)),
        };
        let was_sent_back = matches!(self.state[frame].phase, Phase::Planning { sound_draft: Some(_), .. });
        if repair_slips && !was_sent_back && !plan.warnings.is_empty() {
            self.emit(Fact::Rejected {
                frame,
                rejection: Box::new(rejection(plan.warnings.into_iter().collect())),
                state,
            });
            return Ok(());
        }
        plan.placeholders.retain(|_| repair_slips);
        self.revise(frame, (plan, removed), kind, shown, state, answer_on_success);
        Ok(())
    }

    /// No usable proposal can be had. Steps that are planned already carry on.
    pub(super) fn planning_failed(&mut self, id: FrameId, reason: String) {
        let frame = &self.state[id];
        if frame.plans.is_empty() || frame.extending {
            self.give_up(id, reason)
        } else {
            self.keep_plan(id, reason)
        }
    }

    fn reject(&mut self, frame: FrameId, rejection: Rejection, state: Option<Stored>) {
        if matches!(self.state[frame].phase, Phase::Planning { repairs, .. } if repairs < REPAIRS) {
            return self.emit(Fact::Rejected { frame, rejection: Box::new(rejection), state });
        }
        let problems: Vec<String> = rejection.problems.iter().take(5).map(Problem::to_string).collect();
        self.planning_failed(
            frame,
            format!("no valid plan after {REPAIRS} repairs: {}", problems.join("; ")),
        );
    }

    fn satisfy(&mut self, frame: FrameId, answer: Option<Value>) {
        if answer.is_none() && self.state[frame].plans.is_empty() {
            return self.give_up(frame, "the planner proposed no steps".into());
        }
        if let Some(limit) = answer.as_ref().and_then(limit_passed) {
            return self.give_up(frame, format!("the planner's answer {limit}"));
        }
        let unstarted = |id: &NodeId| !self.state[*id].has_ended() && !self.state[*id].has_begun();
        let removed = self.state.steps_of(frame).filter(unstarted).collect();
        self.emit(Fact::Satisfied { frame, answer: answer.map(Arc::new), removed });
    }

    fn revise(
        &mut self,
        frame: FrameId,
        (mut plan, mut removed): (Plan, Vec<NodeId>),
        kind: RevisionKind,
        shown: &Shown,
        state: Option<Stored>,
        answer_on_success: Option<String>,
    ) {
        if let Some(reason) = self.too_many_steps(plan.program.len()) {
            self.give_up(frame, reason.clone());
            return self.stop(FrameId::ROOT, reason);
        }
        let current = &self.state[frame];
        let turns = self.turn_limit(frame);
        let asks_again = kind == RevisionKind::Extend || plan.draft().continues;
        if asks_again && current.plans.len() - current.turns_before >= turns {
            return self.give_up(frame, format!("the limit of {turns} turns was reached"));
        }
        let diff = PlanDiff { state: &self.state, env: &self.env, frame, shown };
        // A round may repeat a call, as polling does; only its planner can tell whether that is progress.
        let repeats = if current.extending { plan.program.len() == 0 } else { !diff.has_new_steps(&plan) };
        if repeats && !current.plans.is_empty() {
            let failing = removed.iter().any(|id| self.state[*id].fell_short());
            let only_answers = plan.program.len() == 0 && plan.draft().final_output().is_some();
            if only_answers && self.env.rules.replan_may_only_answer() {
                // Words work around no failure.
                removed.retain(|id| !self.state[*id].fell_short());
            } else if failing || (current.extending && asks_again) {
                return self.planning_failed(frame, "the new plan offered nothing new".into());
            }
            let same_output =
                plan.draft().output.is_none() || plan.draft().output == self.state.current_plan(frame).output;
            if !current.extending
                && !asks_again
                && same_output
                && removed.len() == plan.program.len()
                && diff.restates(&plan, &removed)
            {
                return self.emit(Fact::Continued { frame, closed: None });
            }
        }
        let placeholders = std::mem::take(&mut plan.placeholders);
        let adopted = Adopted::new(frame, kind, plan, self.state.settings.review);
        let adopted = Adopted {
            removed,
            placeholders,
            answer_on_success,
            taint: shown.taint.clone(),
            seen: shown.seen,
            ..adopted
        };
        self.emit(Fact::Adopted { adopted: Box::new(adopted), state });
    }

    fn turn_limit(&self, frame: FrameId) -> usize {
        let params = self.state[frame].parent.and_then(|parent| self.state.params(parent));
        let limit = u64::from(self.env.limits.turns);
        params.and_then(|params| params["max_turns"].as_u64()).map_or(limit, |turns| turns.min(limit))
            as usize
    }

    /// Checks a draft against the run as it now is. Gives its new steps, and the old steps that it removes.
    fn check_revision(
        &self,
        frame: FrameId,
        mut draft: PlanDraft,
        kind: RevisionKind,
        shown: &Shown,
    ) -> Result<(Plan, Vec<NodeId>), Problems> {
        if draft.steps.is_empty() && draft.output.is_none() && self.state[frame].plans.is_empty() {
            return Err(no_steps().into());
        }
        let tools = tools_of(&self.state, &self.env, frame);
        let changes = PlanDiff { state: &self.state, env: &self.env, frame, shown }.changes(&draft, kind);
        let change_of =
            |step: &StepId| self.state.find(frame, step).and_then(|old| changes.get(&old).copied());
        let (mut problems, mut restated) = (Vec::new(), HashSet::default());
        draft.steps.retain(|step| {
            let message = match change_of(&step.id) {
                None | Some(Change::Removed) => return true,
                Some(Change::Kept) if restated.insert(step.id.clone()) => return false,
                Some(Change::Kept) => "two steps have this id",
                Some(Change::Contradicted) => {
                    "a step with this id has already run; leave it out, or give the new step another id"
                }
            };
            problems.push(Problem::new(ProblemKind::Id, message).in_step(&step.id));
            false
        });
        let stays = |old: &NodeId| match changes.get(old) {
            Some(Change::Kept | Change::Contradicted) => true,
            Some(Change::Removed) | None => {
                self.state[*old].has_partial_result() && self.state[*old].has_begun()
            }
        };
        let plan = self.check_among(frame, draft, &tools, &stays);
        match plan {
            Ok(plan) if problems.is_empty() => {
                let removed =
                    self.state.steps_of(frame).filter(|old| changes.get(old) == Some(&Change::Removed));
                Ok((plan, removed.collect()))
            }
            Ok(_) => Err(problems.into_iter().collect()),
            Err(more) => Err(problems.into_iter().chain(more.iter().cloned()).collect()),
        }
    }

    /// Checks a draft that may name those steps of the frame that `stays` accepts.
    pub(super) fn check_among(
        &self,
        frame: FrameId,
        draft: PlanDraft,
        tools: &Catalog,
        stays: &dyn Fn(&NodeId) -> bool,
    ) -> Result<Plan, Problems> {
        let state = &self.state;
        let earlier = |step: &StepId| {
            let old = state.find(frame, step).filter(stays)?;
            Some(Earlier {
                step: state.draft(old),
                result: state[old].is_done().then_some(&*state[old].result),
            })
        };
        let earlier_ids =
            || state.steps_of(frame).filter(stays).map(|old| state.step(old).id.clone()).collect();
        let inputs = state.input_map(frame);
        let surroundings = Surroundings {
            plain_steps: self.env.plain_steps,
            inputs: &inputs,
            earlier: &earlier,
            earlier_ids: &earlier_ids,
            reads_values: self.env.rules.reads_values(),
            inputs_come_later: false,
        };
        draft.check_in(tools, &surroundings)
    }
}
