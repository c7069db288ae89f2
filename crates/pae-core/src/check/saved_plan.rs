//! A saved plan as a tool. It is checked once, here, and a step that calls it opens a group with inputs of its own.

use std::sync::Arc;

use serde_json::Map;

use super::{PlainSteps, Surroundings};
use crate::{Catalog, Effect, PlanDraft, Problems, ToolSpec, plan::inputs_named_in};

impl ToolSpec {
    /// The spec of a tool that runs `plan`, which may name `tools`. Its inputs are the parameters, and its goal is the
    /// description. A run carries it out itself, and each of its steps keeps its own effect and approval.
    pub fn saved_plan(
        name: impl Into<String>,
        mut plan: PlanDraft,
        tools: &Catalog,
        plain_steps: PlainSteps,
    ) -> Result<Self, Problems> {
        plan.continues = false;
        let no_inputs = Map::new();
        let surroundings =
            Surroundings { inputs_come_later: true, ..Surroundings::new(plain_steps, &no_inputs) };
        let plan: Arc<PlanDraft> = plan.check_in(tools, &surroundings)?.program.draft.clone();
        let description = plan.goal.clone().unwrap_or_else(|| "Runs a saved plan.".into());
        let mut spec = Self::new(name, description).with_input(plan.input_schema()).with_effect(Effect::Read);
        for step in plan.all_steps() {
            let Some(tool) = step.tool.as_deref().and_then(|tool| tools.get(tool)) else { continue };
            let params = step.params.clone().unwrap_or_default();
            spec.effect = spec.effect.max(tool.effect_of(&params));
            // A result must not become code by way of an input.
            spec.code_params.extend(tool.code_params.iter().flat_map(|code| inputs_named_in(&params[code])));
        }
        spec.plan = Some(plan);
        Ok(spec)
    }
}
