//! When a frame's plan may be replaced, and what a new plan means for the old. This only reads the state.

mod plan_diff;

pub(super) use self::plan_diff::{Change, PlanDiff};
use super::{
    Environment,
    state::{FrameId, State},
};
use crate::RunKind;

pub(super) fn is_allowed(state: &State, env: &Environment, id: FrameId) -> bool {
    let pinned = id == FrameId::ROOT && state.saved_plan && !state.settings.replan;
    env.has_planner && !pinned && state[id].kind != RunKind::Group && state[id].closed.is_none()
}

/// Whether a failure has yet to be put before the failure policy. A planner that extends sees failures anyway.
pub(super) fn has_new_failure(state: &State, env: &Environment, id: FrameId) -> bool {
    let frame = &state[id];
    frame.last_failure > frame.failures_seen && !frame.extending && is_allowed(state, env, id)
}

pub(super) fn is_adaptive(state: &State, id: FrameId) -> bool {
    state.settings.adaptive && id == FrameId::ROOT && !state[id].extending
}
