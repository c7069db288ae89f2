//! From a draft to a program: ids are checked, references parsed and steps ordered.

pub(crate) mod graph;
pub(crate) mod log;
pub(crate) mod lower;

use std::sync::Arc;

use self::{
    log::Log,
    lower::{Lowered, lower},
};
use super::{PlanDraft, Problems, Program};

impl Program {
    /// Compiles a canonical draft that was checked before, as a resume does. A need that names no step of the
    /// draft is taken to name a step of an earlier revision.
    pub(crate) fn compile(draft: Arc<PlanDraft>) -> Result<Self, Problems> {
        let mut log = Log::default();
        let plan = lower(&draft, &|_| true, &mut log);
        let order = graph::order(&plan, &mut log);
        log.finish(&draft)?;
        let Lowered { steps, output, .. } = plan;
        Ok(Self { draft, steps: steps.into(), order: order.into(), output: output.map(Arc::new) })
    }
}
