//! Model calls: choosing the model for a role, and the one layer that retries.

use std::{collections::HashMap, sync::Arc, time::Duration};

use pae_core::{
    Model, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, ModelRole, TextSink,
};
use tracing::{Instrument, field::Empty};

use super::Services;

const RETRIES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// A provider that asks for more patience than this is better reported than waited for.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct Models {
    pub(crate) general: Option<Arc<dyn Model>>,
    pub(crate) by_role: HashMap<ModelRole, Arc<dyn Model>>,
}

impl Models {
    /// The monitor judges plans, so it falls back on the planner's model.
    pub(crate) fn get(&self, role: ModelRole) -> Option<&Arc<dyn Model>> {
        let planners = || self.by_role.get(&ModelRole::Planner).filter(|_| role == ModelRole::Monitor);
        self.by_role.get(&role).or_else(planners).or(self.general.as_ref())
    }
}

impl Services {
    /// The profile of the model for `role`, if there is one.
    pub fn model_profile(&self, role: ModelRole) -> Option<ModelProfile> {
        self.models.get(role).map(|model| model.profile())
    }

    /// Calls the model for the request's role, and retries passing faults. It does not meter.
    pub async fn complete(
        &self,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        let Some(model) = self.models.get(request.role) else {
            return Err(ModelError::new(ModelErrorKind::Invalid, "no model is configured"));
        };
        let (mut retries, mut has_spoken) = (0, false);
        loop {
            // A second attempt would start its text again, so only the first that says anything is passed on.
            let muted = has_spoken;
            let mut pass_on = |piece: &str| {
                has_spoken = true;
                if !muted {
                    on_text(piece);
                }
            };
            let error = match attempt(&**model, request, &mut pass_on).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let asked_wait = error.retry_after().unwrap_or_default();
            if !error.is_retryable() || retries == RETRIES || asked_wait > LONGEST_RETRY_AFTER {
                return Err(error);
            }
            let backoff = (FIRST_BACKOFF * (1 << retries)).mul_f64(0.75 + fastrand::f64() / 2.0);
            tokio::time::sleep(backoff.max(asked_wait)).await;
            retries += 1;
        }
    }
}

/// One call, in a span that follows OpenTelemetry's conventions for generative AI. It records no content.
async fn attempt(
    model: &dyn Model,
    request: &ModelRequest,
    on_text: TextSink<'_>,
) -> Result<ModelReply, ModelError> {
    let (provider, name) = model.name().split_once(':').unwrap_or(("custom", model.name()));
    let span = tracing::info_span!(
        "chat",
        otel.name = format_args!("chat {name}"),
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider,
        gen_ai.request.model = name,
        gen_ai.request.max_tokens = request.max_tokens,
        "gen_ai.output.type" = if request.schema.is_some() { "json" } else { "text" },
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.response.finish_reasons = Empty,
        pae.role = ?request.role,
        "error.type" = Empty,
    );
    let outcome = model.complete(request, on_text).instrument(span.clone()).await;
    match &outcome {
        Ok(reply) => span
            .record("gen_ai.usage.input_tokens", reply.tokens.input)
            .record("gen_ai.usage.output_tokens", reply.tokens.output)
            .record(
                "gen_ai.response.finish_reasons",
                tracing::field::display(serde_json::json!([reply.finish])),
            ),
        Err(error) => span.record("error.type", tracing::field::debug(error.kind())),
    };
    outcome
}
