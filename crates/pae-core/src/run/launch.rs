//! The first fact of a run: its job, checked.

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    PlanDraft, Problem, ProblemKind, Problems, RevisionKind,
    check::Surroundings,
    run::{
        Environment, Handover, Launch,
        fact::{Adopted, Created},
        state::FrameId,
    },
    value::limit_passed,
};

pub(super) const CONTINUE_IGNORED: &str =
    "`continue` is ignored, so the plan may be only a start; with `--replan`, a model plans the rest";

/// The first fact of a run.
pub(super) fn create(launch: Launch, env: &Environment) -> Result<Created, Problems> {
    let Launch { id, scope, nonce, goal, now, plan, inputs, answer_schema, settings, after, untrusted } =
        launch;
    let refuse = |kind, message: String| Err(Problem::new(kind, message).into());
    if let Some((name, limit)) = inputs.iter().find_map(|(name, value)| Some((name, limit_passed(value)?))) {
        return refuse(ProblemKind::Limit, format!("input `{name}` {limit}"));
    }
    let mut all_inputs = Cow::Borrowed(&inputs);
    for (name, run) in after.iter().flat_map(Handover::inputs) {
        if all_inputs.to_mut().insert(name.clone(), Value::clone(run)).is_some() {
            return refuse(ProblemKind::Format, format!("in a follow-up, input `{name}` is an earlier run"));
        }
    }
    let untrusted_goal = untrusted && goal.is_some();
    let goal = goal.or_else(|| plan.as_ref()?.goal.clone());
    let saved_plan = match plan {
        Some(mut draft) => {
            check_size(&draft, env)?;
            let ignores_continue = draft.continues && !(settings.replan && env.has_planner);
            draft.continues &= !ignores_continue;
            let reads_values = env.rules.reads_values();
            let surroundings =
                Surroundings { reads_values, ..Surroundings::new(env.plain_steps, &all_inputs) };
            let mut plan = draft.check_in(&env.tools, &surroundings)?;
            plan.warnings.extend(ignores_continue.then(|| Problem::new(ProblemKind::Slip, CONTINUE_IGNORED)));
            Some(Adopted::new(FrameId::ROOT, RevisionKind::Replace, plan, settings.review))
        }
        None if goal.as_ref().is_none_or(|goal| goal.trim().is_empty()) => {
            return refuse(ProblemKind::Format, "the goal is empty".into());
        }
        None => None,
    };
    Ok(Created {
        id,
        scope,
        nonce,
        goal,
        now,
        inputs,
        answer_schema,
        settings,
        saved_plan,
        after,
        untrusted_goal,
        untrusted_inputs: untrusted,
    })
}

/// The job that [`create`] made this fact from.
pub(super) fn job_of(created: &Created) -> Launch {
    let Created { id, scope, nonce, goal, now, inputs, answer_schema, settings, after, .. } = created.clone();
    let plan = created.saved_plan.as_ref().map(|saved| saved.plan.draft.as_ref().clone());
    // A goal that is the saved plan's own does not come from whoever sent the job.
    let (untrusted, is_plans_goal) =
        (created.untrusted_inputs, created.untrusted_inputs && !created.untrusted_goal);
    Launch {
        id,
        scope,
        nonce,
        goal: goal.filter(|_| !is_plans_goal),
        now,
        plan,
        inputs,
        answer_schema,
        settings,
        after,
        untrusted,
    }
}

/// Refuses a person's plan that is empty or too long.
pub(super) fn check_size(draft: &PlanDraft, env: &Environment) -> Result<(), Problem> {
    match (draft.steps.len(), env.limits.steps) {
        (0, _) if draft.output.is_none() => Err(no_steps()),
        (count, limit) if count > limit => {
            let message = format!("the plan has {count} steps, and `limits.steps` is {limit}");
            Err(Problem::new(ProblemKind::Limit, message))
        }
        _ => Ok(()),
    }
}

pub(super) fn no_steps() -> Problem {
    Problem::new(ProblemKind::Format, "the plan has no steps")
}
