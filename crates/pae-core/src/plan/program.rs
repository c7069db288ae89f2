//! A plan in the form that a run works from.

use std::sync::Arc;

use super::expr::{Expr, Reference};
use crate::{PlanDraft, StepId};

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

impl Need {
    /// The step can start on each item as soon as the source has finished that item.
    pub(crate) fn is_only_each(&self) -> bool {
        self.each && !self.listed && !self.result
    }
}
