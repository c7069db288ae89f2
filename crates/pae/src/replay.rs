//! An agent that can replay a recording without having a model.

use pae_core::{
    Model, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, TextSink, async_trait,
};
use pae_exec::Recording;

use crate::AgentBuilder;

impl AgentBuilder {
    /// Gives each role that has no model yet a stand-in for the recorded one, so that the agent gets the stock planners
    /// that the run had, and needs no key.
    ///
    /// ```no_run
    /// # async fn test() -> Result<(), pae::BoxError> {
    /// let recording: pae::Recording = std::fs::read_to_string("tests/refund.json")?.parse()?;
    /// let report = pae::Agent::builder().for_replay(&recording).build()?.replay(recording).await?;
    /// assert!(report.answer().contains("refunded"));
    /// # Ok(())
    /// # }
    /// ```
    pub fn for_replay(self, recording: &Recording) -> Self {
        let lacking: Vec<_> = recording
            .model_profiles()
            .filter(|(role, _)| self.engine.model_profile(*role).is_none())
            .collect();
        lacking.into_iter().fold(self, |builder, (role, profile)| builder.model_for(role, StandIn(profile)))
    }
}

struct StandIn(ModelProfile);

#[async_trait]
impl Model for StandIn {
    fn name(&self) -> &str {
        "recorded"
    }

    async fn complete(&self, _: &ModelRequest, _: TextSink<'_>) -> Result<ModelReply, ModelError> {
        Err(ModelError::new(ModelErrorKind::Invalid, "this agent has no model, and can only replay"))
    }

    fn profile(&self) -> ModelProfile {
        self.0
    }

    fn has_price(&self) -> bool {
        true
    }
}
