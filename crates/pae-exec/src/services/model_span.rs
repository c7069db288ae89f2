//! One attempt at a model call, in a span that follows OpenTelemetry's conventions for generative AI. It records no
//! content.

use pae_core::{Model, ModelError, ModelReply, ModelRequest, TextSink};
use tracing::{
    Instrument,
    field::{Empty, debug, display},
};

pub(super) async fn complete(
    model: &dyn Model,
    request: &ModelRequest,
    on_text: TextSink<'_>,
) -> Result<ModelReply, ModelError> {
    let (provider, name) = model.name().split_once(':').unwrap_or(("custom", model.name()));
    let span = tracing::info_span!(
        "chat",
        otel.name = format_args!("chat {name}"),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = if provider == "gemini" { "gcp.gemini" } else { provider },
        gen_ai.request.model = name,
        gen_ai.request.max_tokens = request.max_tokens.map(i64::from),
        "gen_ai.output.type" = if request.schema.is_some() { "json" } else { "text" },
        gen_ai.response.id = Empty,
        gen_ai.response.model = Empty,
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        pae.cost_usd = Empty,
        pae.role = ?request.role,
        "error.type" = Empty,
    );
    let outcome = model.complete(request, on_text).instrument(span.clone()).await;
    match &outcome {
        Ok(reply) => span
            .record("gen_ai.response.id", reply.id.as_deref())
            .record("gen_ai.response.model", reply.model.as_deref())
            // A field cannot be a list, so it holds one as JSON.
            .record("gen_ai.response.finish_reasons", display(serde_json::json!([reply.finish])))
            .record("gen_ai.usage.input_tokens", count(reply.tokens.input))
            .record("gen_ai.usage.output_tokens", count(reply.tokens.output))
            .record("gen_ai.usage.cache_read.input_tokens", count(reply.tokens.cached))
            .record("gen_ai.usage.cache_creation.input_tokens", count(reply.tokens.cache_write))
            .record("gen_ai.usage.reasoning.output_tokens", count(reply.tokens.reasoning))
            .record("pae.cost_usd", reply.cost_usd.map(|cost| cost.dollars())),
        Err(error) => span.record("error.type", debug(error.kind())).record("otel.status_code", "error"),
    };
    outcome
}

/// OpenTelemetry has only signed integers, and an unsigned one would be exported as text.
pub(crate) fn count(tokens: u64) -> i64 {
    tokens.try_into().unwrap_or(i64::MAX)
}
