//! Retrying a run that has ended: which steps a person has run anew, and the revision that holds them.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    PlanDraft, Problem, ProblemKind, Problems, RevisionKind, RunStatus, StepDraft, StepId,
    run::{
        Environment, History, Run, Settings,
        fact::{Adopted, Fact, Retried},
        launch::{CONTINUE_IGNORED, check_size},
        state::{FrameId, NodeId, Origin, Phase},
        taint::Taint,
    },
};

const ROOT: FrameId = FrameId::ROOT;

/// What a retry runs besides the steps that fell short. The default is nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Rerun {
    /// This step, and all that depend on it.
    pub from: Option<StepId>,
    /// The steps of this plan that are new or changed, and all that depend on those. It takes the place of the run's.
    pub plan: Option<PlanDraft>,
}

impl Rerun {
    /// Says why a run with this status cannot be retried so, if it cannot.
    pub fn check(&self, status: RunStatus) -> Result<(), String> {
        match status {
            RunStatus::Completed if self.from.is_none() && self.plan.is_none() => {
                Err("it has completed; name a step to run again, or give a plan".into())
            }
            _ if status.is_final() => Ok(()),
            _ => Err(format!("it is {status}, and has not ended; resume it")),
        }
    }
}

impl Run {
    /// Carries on with a run that has ended, under fresh budgets. Finished steps stay finished and denied ones denied,
    /// unless `rerun` covers them. A write that may have happened needs approval to run again.
    ///
    /// Like a [resume](Self::resume), it may be refused, and then nothing changes.
    pub fn retry(
        history: History,
        settings: Settings,
        rerun: Rerun,
        env: Environment,
    ) -> Result<Self, Problems> {
        rerun.check(history.status()).map_err(|why| Problem::new(ProblemKind::Format, why))?;
        let mut run = Self::from_history(history, env);
        let retried = run.plan_retry(rerun, &settings)?;
        run.emit(Fact::Retried(Box::new(retried)));
        run.reopen(settings, Vec::new())?;
        Ok(run)
    }

    fn plan_retry(&self, Rerun { from, plan }: Rerun, settings: &Settings) -> Result<Retried, Problems> {
        let (state, is_edited) = (&self.state, plan.is_some());
        let reason = match (&from, is_edited) {
            (_, true) => "retried with an edited plan".to_owned(),
            (Some(step), _) => format!("retried from step `{step}`"),
            (None, _) => "retried".to_owned(),
        };
        let wants_more = plan.as_ref().is_some_and(|plan| plan.continues);
        let may_plan = self.env.has_planner && (settings.replan || !state.saved_plan);
        let extending = if is_edited { wants_more && may_plan } else { state[ROOT].extending };
        let mut retried = Retried { reason, adopted: None, reuses: from.is_none(), extending };
        if from.is_none() && !is_edited {
            return Ok(retried);
        }

        let mut draft = plan.unwrap_or_else(|| state.current_plan(ROOT));
        let was_a_turn = state[ROOT].plans.last().is_some_and(|plan| state[*plan].program.draft.continues);
        draft.continues = extending && (is_edited || was_a_turn);
        draft.steps.iter_mut().for_each(|step| step.make_canonical(self.env.plain_steps));
        check_size(&draft, &self.env)?;
        check_ids(&draft, from.as_ref())?;
        let unapproved = matches!(state[ROOT].phase, Phase::Reviewing);
        let removed = self.steps_to_remove(&draft, from.as_ref(), unapproved);
        let is_removed: HashSet<NodeId> = removed.iter().copied().collect();
        let stands = |old: NodeId| !is_removed.contains(&old) && !state[old].replaced;
        // As in a re-plan, what a failed step did give can still be used.
        let stays = |old: &NodeId| stands(*old) || state[*old].has_partial_result();
        let is_kept = |step: &StepDraft| {
            state.find(ROOT, &step.id).is_some_and(|old| stands(old) || self.is_salvaged_as(old, step))
        };
        draft.steps.retain(|step| !is_kept(step));
        let ignored = draft
            .inputs
            .iter()
            .filter(|(name, new)| state[ROOT].inputs.get(*name).is_some_and(|old| **old != **new));
        let ignored = Vec::from_iter(
            ignored.map(|(name, _)| format!("input `{name}` keeps the value that the run had")),
        );

        let (taint, placeholders) = self.suspicions(&draft);
        let review = unapproved || (is_edited && settings.review && !draft.steps.is_empty());
        let plan = self.check_among(ROOT, draft, &self.env.tools, &stays)?;
        let mut adopted = Adopted::new(ROOT, RevisionKind::Retry, plan, review);
        (adopted.removed, adopted.taint, adopted.seen) = (removed, taint, state[ROOT].ended);
        adopted.placeholders = placeholders;
        adopted.warnings.extend(ignored);
        adopted.warnings.extend((wants_more && !extending).then(|| CONTINUE_IGNORED.to_owned()));
        retried.adopted = Some(adopted);
        Ok(retried)
    }

    /// The steps that `draft` drops, or that are to run anew.
    fn steps_to_remove(&self, draft: &PlanDraft, from: Option<&StepId>, unapproved: bool) -> Vec<NodeId> {
        let state = &self.state;
        let restated: HashMap<&StepId, &StepDraft> =
            draft.steps.iter().map(|step| (&step.id, step)).collect();
        let mut removed = HashSet::default();
        for plan in state[ROOT].plans.iter().map(|plan| &state[*plan]) {
            // In dependency order, so that a step's sources have been judged.
            let steps =
                plan.program.order.iter().map(|index| NodeId::at(plan.first.index() + *index as usize));
            for old in steps.filter(|old| !state[*old].replaced) {
                let (node, id) = (&state[old], &state.step(old).id);
                let must_run = from == Some(id)
                    || (unapproved && !node.has_begun() && !node.is_done())
                    || node.edges.needs.iter().any(|source| removed.contains(source));
                let goes = match restated.get(id) {
                    None => node.fell_short(),
                    Some(new) => must_run || !self.is_unchanged(old, new),
                };
                removed.extend(goes.then_some(old));
            }
        }
        state.steps_of(ROOT).filter(|old| removed.contains(old)).collect()
    }

    /// The taint and the placeholders that the steps of `draft` had as a planner wrote them. A person who edits one
    /// part of a step has not vouched for the rest.
    fn suspicions(&self, draft: &PlanDraft) -> (Taint, Vec<StepId>) {
        let (state, mut taint, mut placeholders) = (&self.state, Taint::default(), Vec::new());
        for new in &draft.steps {
            let Some(old) = state.find(ROOT, &new.id) else { continue };
            let (plan, written) = (&state[state[old].plan], state.draft(old));
            taint.add(&plan.taint);
            if let Origin::Written(_, suspect) = &plan.origin
                && !suspect.is_empty()
            {
                let [before, now] = [written, new].map(|step| PlanDraft::new([step.clone()]));
                let is_as_it_was = |step: &&StepDraft| {
                    before.all_steps().any(|old| old.id == step.id && old.params == step.params)
                };
                let kept = now.all_steps().filter(|step| suspect.contains(&step.id)).filter(is_as_it_was);
                placeholders.extend(kept.map(|step| step.id.clone()));
            }
        }
        (taint, placeholders)
    }

    /// Whether `new` is how `pae show --plan` writes a step that a re-plan replaced, but whose result it used.
    fn is_salvaged_as(&self, old: NodeId, new: &StepDraft) -> bool {
        let (node, mut strict) = (&self.state[old], new.clone());
        strict.expect.clone_from(&self.state.draft(old).expect);
        let is_excused = new.optional || (new.expect.is_none() && strict.expect.is_some());
        node.replaced && node.has_partial_result() && is_excused && self.is_unchanged(old, &strict)
    }

    /// What no longer matters does not count: a description, waiting for a step that has finished, and whether a step
    /// that finished was optional. `pae show --plan` may itself have changed the last two.
    fn is_unchanged(&self, old: NodeId, new: &StepDraft) -> bool {
        let (state, is_over) = (&self.state, self.state[old].is_done() || self.state[old].replaced);
        let essence = |step: &StepDraft| -> Value {
            let mut step = step.clone();
            step.description = None;
            step.optional &= !is_over;
            step.depends_on
                .retain(|id| !is_over && !state.find(ROOT, id).is_some_and(|source| state[source].is_done()));
            step.depends_on.sort_unstable();
            json!(step)
        };
        essence(state.draft(old)) == essence(new)
    }
}

fn check_ids(draft: &PlanDraft, from: Option<&StepId>) -> Result<(), Problem> {
    const NAMED: usize = 20;
    let mut ids = HashSet::default();
    if let Some(twice) = draft.steps.iter().find(|step| !ids.insert(&step.id)) {
        return Err(Problem::new(ProblemKind::Id, "two steps have this id").in_step(&twice.id));
    }
    let Some(unknown) = from.filter(|from| !ids.contains(from)) else { return Ok(()) };
    let known = Vec::from_iter(draft.steps.iter().take(NAMED).map(|step| step.id.as_str())).join(", ");
    let more = if draft.steps.len() > NAMED { ", …" } else { "" };
    let message = format!(
        "a retry starts from a top-level step of the plan, and `{unknown}` is none; those are: {known}{more}"
    );
    Err(Problem::new(ProblemKind::Id, message))
}
