//! A model's reply, read for a value, and for a plan while it streams.
#![no_main]

use std::sync::Arc;

use pae_core::{
    Context, Host, ModelError, ModelProfile, ModelReply, ModelRequest, ModelRole, PlanRequest, Planner,
    TextSink, async_trait,
};
use pae_planner::{WholePlanner, extract_json};

/// Streams its text in pieces of one to four characters.
struct Scripted(String);

#[async_trait]
impl Host for Scripted {
    fn model_profile(&self, _: ModelRole) -> Option<ModelProfile> {
        Some(ModelProfile::default())
    }

    async fn complete(
        &self,
        _: &Context,
        _: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        let characters: Vec<char> = self.0.chars().collect();
        for piece in characters.chunks(1 + self.0.len() % 4) {
            on_text(&String::from_iter(piece));
        }
        Ok(ModelReply::from_text(&self.0))
    }
}

static PLANNER: std::sync::LazyLock<WholePlanner> = std::sync::LazyLock::new(WholePlanner::default);

libfuzzer_sys::fuzz_target!(|text: &str| {
    drop(extract_json(&ModelReply::from_text(text)));
    let context = Context::default().with_host(Arc::new(Scripted(text.into())));
    let request = PlanRequest::new("a goal", pae_fuzz::ENGINE.tools().clone());
    drop(pae_fuzz::block_on(PLANNER.plan(&request, &context)));
});
