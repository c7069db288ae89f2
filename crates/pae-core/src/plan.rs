//! A checked plan.

use std::sync::Arc;

use daggy::{Dag, NodeIndex, Walker};
use foldhash::HashMap;

use crate::{
    PlanDraft, Problem, Problems, Revision, StepId,
    expr::{Expr, Reference},
};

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

impl Revision {
    /// Each of its steps with the steps that it waits for, by reference or by `depends_on`. A step comes after those
    /// that it waits for, unless they are of an earlier revision.
    pub fn dependencies(&self) -> Vec<(StepId, Vec<StepId>)> {
        // The plan was checked before it was adopted.
        let Ok(Program { steps, order, .. }) = Program::compile(self.plan.clone()) else { return Vec::new() };
        let needs = |step: &Step| step.needs.iter().map(|need| need.step.clone()).collect();
        order.iter().map(|index| &steps[*index as usize]).map(|step| (step.id.clone(), needs(step))).collect()
    }
}

/// A draft with its references parsed and its steps ordered. It knows nothing of tools.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    /// Canonical: every step has `tool` and `params`.
    pub(crate) draft: Arc<PlanDraft>,
    /// In the order of `draft.steps`.
    pub(crate) steps: Arc<[Step]>,
    /// Indexes into `steps`, each after all that it needs.
    pub(crate) order: Arc<[u32]>,
    pub(crate) output: Option<Arc<Expr>>,
}

impl Program {
    /// Compiles a canonical draft that was checked before, as a resume does. A need that names no step of the
    /// draft is taken to name a step of an earlier revision.
    pub(crate) fn compile(draft: Arc<PlanDraft>) -> Result<Self, Problems> {
        crate::check::compile(draft)
    }
}

#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) id: StepId,
    pub(crate) tool: Arc<str>,
    pub(crate) params: Expr,
    pub(crate) for_each: Option<Expr>,
    pub(crate) when: Option<Box<Reference>>,
    pub(crate) unless: Option<Box<Reference>>,
    /// One for each step that this one names anywhere, in order of first mention.
    pub(crate) needs: Vec<Need>,
}

/// How one step depends on another. Several of the flags may hold at once.
#[derive(Clone, Debug)]
pub(crate) struct Need {
    pub(crate) step: StepId,
    /// Listed in `depends_on`.
    pub(crate) listed: bool,
    /// Referred to as `.result`, in `params`, `for_each` or a condition.
    pub(crate) result: bool,
    /// Referred to as `.each`.
    pub(crate) each: bool,
}
