//! A server's tool as a pae tool: its spec, and its results.

use std::{collections::HashSet, sync::Arc};

use pae_core::{Context, Effect, Tool, ToolError, ToolSpec, text::Secrets};
use rmcp::model::{self, CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use super::server::Server;
use crate::support::first_chars;

const MAX_ERROR_CHARS: usize = 4000;

pub(super) fn adapt(server: Arc<Server>, listed: model::Tool, prefix: &str, trust: bool) -> Tool {
    let spec = spec(&listed, prefix, trust, &server.secrets());
    let (name, has_schema) = (listed.name, spec.output_schema.is_some());
    Tool::new(spec, move |params, context| {
        let server = server.clone();
        let request = CallToolRequestParams::new(name.clone());
        async move {
            let arguments =
                params.as_object().ok_or_else(|| ToolError::refused("parameters must be an object"))?;
            let result = server.call(request.with_arguments(arguments.clone()), &context).await?;
            let outcome = outcome(result, has_schema, &server.secrets(), &context);
            tracing::trace!(?outcome, note = context.noted(), "an MCP server answered");
            outcome
        }
    })
}

/// MCP allows dots and slashes in a name; the providers' native tool calls do not.
pub(super) fn name(prefix: &str, listed: &str) -> String {
    format!("{prefix}{listed}").replace(|c: char| !c.is_alphanumeric() && c != '-', "_")
}

fn spec(listed: &model::Tool, prefix: &str, trust: bool, secrets: &Secrets) -> ToolSpec {
    let name = name(prefix, &listed.name);
    let description = listed.description.as_deref().or(listed.title.as_deref()).unwrap_or_default();
    let schema = |schema: &model::JsonObject| secrets.redact_value(schema.clone().into());
    let mut spec = ToolSpec::new(name, secrets.redact(description)).with_input(schema(&listed.input_schema));
    // With no schema the result may be text or any structure, so none is made up.
    spec.output_schema = listed.output_schema.as_deref().map(schema);
    spec.untrusted = !trust;
    spec.effect = match listed.annotations.as_ref().filter(|_| trust) {
        Some(hints) if hints.read_only_hint == Some(true) => Effect::Read,
        Some(hints) if hints.idempotent_hint == Some(true) => Effect::Idempotent,
        _ => Effect::Write,
    };
    spec
}

fn outcome(
    result: CallToolResult,
    has_schema: bool,
    secrets: &Secrets,
    context: &Context,
) -> Result<Value, ToolError> {
    let text = || result.content.iter().map(text_of).collect::<Vec<_>>().join("\n");
    if result.is_error == Some(true) {
        let message = match (text(), &result.structured_content) {
            (text, _) if !text.trim().is_empty() => text,
            (_, Some(details)) => details.to_string(),
            (_, None) => "the tool failed, and did not say why".into(),
        };
        return Err(ToolError::failed(first_chars(&secrets.redact(&message), MAX_ERROR_CHARS)));
    }
    let value = match result.structured_content {
        Some(structured) => {
            context.note(secrets.redact(&text_beside(&structured, &result.content)));
            structured
        }
        // Plans were checked against the schema, and some servers send what it describes only as JSON text.
        None if has_schema => serde_json::from_str(&text()).unwrap_or_else(|_| text().into()),
        None => text().into(),
    };
    Ok(secrets.redact_value(value))
}

/// The blocks that say more than `structured` does. SDKs repeat it as text: whole, or one field, or that field's
/// items in a block each.
fn text_beside(structured: &Value, blocks: &[ContentBlock]) -> String {
    let fields = || structured.as_object().into_iter().flat_map(|fields| fields.values());
    let items = fields().chain([structured]).filter_map(Value::as_array).flatten();
    let parts: HashSet<&Value> = fields().chain(items).chain([structured]).collect();
    let is_repeat = |text: &String| {
        parts.contains(&Value::from(text.as_str()))
            || serde_json::from_str::<Value>(text).is_ok_and(|value| parts.contains(&value))
    };
    blocks.iter().map(text_of).filter(|text| !is_repeat(text)).collect::<Vec<_>>().join("\n")
}

/// Binary content is named, not carried: it would fill the journal and mean nothing in a prompt.
fn text_of(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(block) => block.text.clone(),
        ContentBlock::Image(image) => format!("[image: {}]", image.mime_type),
        ContentBlock::Audio(audio) => format!("[audio: {}]", audio.mime_type),
        ContentBlock::ResourceLink(link) => format!("[resource: {}]", link.uri),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { text, .. } if !text.trim().is_empty() => text.clone(),
            ResourceContents::TextResourceContents { uri, .. }
            | ResourceContents::BlobResourceContents { uri, .. } => format!("[resource: {uri}]"),
            _ => "[resource]".into(),
        },
        _ => "[content of an unknown kind]".into(),
    }
}
