//! Plans: the draft that someone wrote, its references, and the program that it compiles to. It knows nothing of tools.

pub(crate) mod compile;
mod draft;
pub(crate) mod expr;
mod problem;
mod program;

use daggy::{Dag, NodeIndex, Walker};
use foldhash::HashMap;

pub(crate) use self::program::{Need, Program, Step};
pub use self::{
    draft::{PlanDraft, Repeat, StepDraft},
    expr::Resolver,
    problem::{Problem, ProblemKind, Problems},
};
use crate::StepId;

/// A plan that the checker accepted. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) program: Program,
    pub(crate) warnings: Vec<Problem>,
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
        let Program { steps, order, .. } = &self.program;
        let mut dag = Dag::<usize, ()>::new();
        let mut nodes = HashMap::<&StepId, NodeIndex>::default();
        for step in order.iter().map(|index| &steps[*index as usize]) {
            let node = dag.add_node(0);
            for needed in step.needs.iter().filter_map(|need| nodes.get(&need.step)) {
                // An edge to a node without children closes no cycle, and `Dag` does not search for one.
                let _ = dag.add_edge(*needed, node, ());
            }
            dag[node] = dag.parents(node).iter(&dag).map(|(_, parent)| dag[parent] + 1).max().unwrap_or(0);
            nodes.insert(&step.id, node);
        }
        let mut stages = Vec::new();
        for step in steps.iter() {
            let depth = dag[nodes[&step.id]];
            stages.resize_with(stages.len().max(depth + 1), Vec::new);
            stages[depth].push(&step.id);
        }
        stages
    }
}
