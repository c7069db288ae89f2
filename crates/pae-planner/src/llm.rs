//! The `llm` tool: a step that a model carries out, with no tools of its own.

use std::{sync::Arc, time::Duration};

use pae_core::{Context, Effect, ModelRequest, ModelRole, Tool, ToolError, ToolSpec};
use serde_json::{Value, json};

use crate::{
    Prompts,
    budget::{SizedRequest, clip_middle, fit},
    replies::{AskError, ReplySchema, text_of},
    results::Results,
};

/// The run has cut the task and the materials already; this only binds where the model's context is small.
const PROMPT_BYTES: usize = 512 << 10;

/// The tool `llm`, which takes `{"task": "…"}` and gives text, or with a `"schema"` a value that fits it.
///
/// The model sees the run's goal, the task and the results that the step depends on, and nothing else.
pub fn llm_tool(prompts: Prompts) -> Tool {
    let description = "Has a language model write, summarise, extract or judge. It cannot look anything up.";
    let mut spec = ToolSpec::new("llm", description).with_effect(Effect::Read).with_input(json!({
        "type": "object",
        "properties": {
            "task": {"type": "string", "description": "What to do, with references to the results it needs."},
            "schema": {"type": "object", "description": "JSON Schema of the result; without it the result is text."},
        },
        "required": ["task"],
        "additionalProperties": false,
    }));
    spec.uses_model = true;
    // The run retries each model call already.
    spec.retries = 0;
    spec.timeout = Duration::from_secs(600);
    let prompts = Arc::new(prompts);
    Tool::new(spec, move |params, context| {
        let prompts = prompts.clone();
        async move {
            let task = params["task"].as_str().ok_or_else(|| ToolError::failed("`task` must be text"))?;
            let schema = params.get("schema").filter(|schema| !schema.is_null());
            Ok(run_task(task, schema, &prompts, &context).await?)
        }
    })
}

async fn run_task(
    task: &str,
    schema: Option<&Value>,
    prompts: &Prompts,
    context: &Context,
) -> Result<Value, AskError> {
    let form = schema.map(ReplySchema::new).transpose()?;
    let request = fit(context, "a model step", PROMPT_BYTES, |bytes| {
        let materials = Results::of_materials(context.materials(), bytes);
        let variables = json!({
            "goal": context.goal(),
            "results": materials.render(prompts)?,
            "task": clip_middle(task, bytes),
            "form": ReplySchema::instruction(form.as_ref(), prompts)?,
        });
        let messages = vec![prompts.user_message("step", &variables, context)?];
        Ok(SizedRequest {
            request: ModelRequest::new(ModelRole::Step, messages),
            cut: materials.cut || task.len() > bytes,
        })
    })?;
    match form {
        Some(form) => form.ask(request, prompts, context).await,
        None => Ok(text_of(&context.complete(&request).await?)?.into()),
    }
}
