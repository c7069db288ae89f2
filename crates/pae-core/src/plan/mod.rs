//! Plans: the draft that someone wrote, its references, and the program that it compiles to. It knows nothing of tools.

pub(crate) mod compile;
mod draft;
pub(crate) mod expr;
mod problem;
mod program;

use std::sync::Arc;

pub(crate) use self::{
    draft::inputs_named_in,
    program::{GROUP, Loop, Need, Program, Step},
};
pub use self::{
    draft::{PlanDraft, Repeat, StepDraft},
    expr::Resolver,
    problem::{Problem, ProblemKind, Problems},
};
use crate::StepId;

/// A plan that the checker accepted. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) program: Arc<Program>,
    pub(crate) warnings: Vec<Problem>,
    /// The steps with text that looks like a reference in another syntax.
    pub(crate) placeholders: Vec<StepId>,
}

impl Plan {
    /// The plan in its canonical spelling, with every step's tool named.
    pub fn draft(&self) -> &PlanDraft {
        &self.program.draft
    }

    /// Likely slips that do not stop the plan from running.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// The steps by depth: each is one stage after the last of those that it needs. This is for showing a plan. A run
    /// does not go stage by stage; it starts each step as soon as its own needs are met.
    pub fn stages(&self) -> Vec<Vec<&StepId>> {
        let mut stages = Vec::new();
        for (step, depth) in self.program.steps().zip(self.program.depths()) {
            stages.resize_with(stages.len().max(depth as usize + 1), Vec::new);
            stages[depth as usize].push(&step.id);
        }
        stages
    }
}
