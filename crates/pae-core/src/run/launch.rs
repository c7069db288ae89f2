//! The first fact of a run: its job, checked.

use crate::{
    Problem, ProblemKind, Problems, RevisionKind,
    check::Surroundings,
    run::{
        Environment, Launch,
        fact::{Adopted, Created},
        state::FrameId,
    },
    value::limit_passed,
};

/// The first fact of a run.
pub(super) fn create(launch: Launch, env: &Environment) -> Result<Created, Problems> {
    let Launch { id, scope, nonce, goal, now, plan, inputs, answer_schema, settings } = launch;
    let refuse = |kind, message: String| Err(Problem::new(kind, message).into());
    if let Some((name, limit)) = inputs.iter().find_map(|(name, value)| Some((name, limit_passed(value)?))) {
        return refuse(ProblemKind::Limit, format!("input `{name}` {limit}"));
    }
    let goal = goal.or_else(|| plan.as_ref()?.goal.clone());
    let saved_plan = match plan {
        Some(draft) if draft.steps.len() > env.limits.steps => {
            let (count, limit) = (draft.steps.len(), env.limits.steps);
            return refuse(
                ProblemKind::Limit,
                format!("the plan has {count} steps, and `limits.steps` is {limit}"),
            );
        }
        Some(draft) if draft.steps.is_empty() && draft.output.is_none() => return Err(no_steps().into()),
        Some(draft) => {
            let surroundings = Surroundings {
                plain_steps: env.plain_steps,
                inputs: &inputs,
                earlier: &|_| None,
                earlier_ids: &Vec::new,
            };
            let plan = draft.check_in(&env.tools, &surroundings)?;
            Some(Adopted::new(FrameId::ROOT, RevisionKind::Replace, plan, settings.review))
        }
        None if goal.as_ref().is_none_or(|goal| goal.trim().is_empty()) => {
            return refuse(ProblemKind::Format, "the goal is empty".into());
        }
        None => None,
    };
    Ok(Created { id, scope, nonce, goal, now, inputs, answer_schema, settings, saved_plan })
}

pub(super) fn no_steps() -> Problem {
    Problem::new(ProblemKind::Format, "the plan has no steps")
}
