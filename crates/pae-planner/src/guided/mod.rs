//! The planner for small models.

use pae_core::{BoxError, Context, PlanRequest, Planner, Proposal, async_trait};

use crate::{Prompts, WholePlanner};

/// Plans by construction, for models too small to write a whole plan. For now it plans as [`WholePlanner`] does.
#[derive(Clone, Debug, Default)]
pub struct GuidedPlanner {
    prompts: Prompts,
}

impl GuidedPlanner {
    /// A planner with these prompts.
    pub fn new(prompts: Prompts) -> Self {
        Self { prompts }
    }
}

#[async_trait]
impl Planner for GuidedPlanner {
    async fn plan(&self, request: &PlanRequest, context: &Context) -> Result<Proposal, BoxError> {
        WholePlanner::new(self.prompts.clone()).plan(request, context).await
    }
}
