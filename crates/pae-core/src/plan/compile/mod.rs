//! From a draft to a program: ids are checked, references parsed and steps ordered.

mod graph;
mod log;
mod lower;
mod needs;
mod respell;

use std::sync::Arc;

pub(crate) use self::{log::Log, lower::lower, respell::respell};
use super::{PlanDraft, Problems, Program};

impl Program {
    /// Compiles a canonical draft that was checked before, as a resume does. A need that names no step of the
    /// draft is taken to name a step of an earlier revision.
    pub(crate) fn compile(draft: Arc<PlanDraft>) -> Result<Self, Problems> {
        let mut log = Log::default();
        let program = lower(draft, &|_| true, &mut log);
        log.finish(&program.draft, None).map(|_| program)
    }
}
