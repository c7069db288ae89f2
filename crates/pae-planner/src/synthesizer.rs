//! The synthesizer that has a model write the answer.

use pae_core::{
    BoxError, Context, Findings, FinishReason, Message, ModelRequest, ModelRole, Synthesizer, async_trait,
};
use serde_json::{Value, json};

use crate::{
    PromptError, Prompts,
    ask::{Form, text_of},
    extract::without_reasoning,
    results::Results,
    room::{Fitted, clip, fit},
};

const PROMPT_BYTES: usize = 64_000;

/// Has a model write the answer from the results, in the goal's language, and say what is missing.
///
/// Text takes one call and is passed on as it is written. A value for
/// [`answer_schema`](Findings::answer_schema) is checked, and repaired at most twice.
#[derive(Clone, Debug, Default)]
pub struct ModelSynthesizer {
    prompts: Prompts,
}

impl ModelSynthesizer {
    /// A synthesizer with these prompts.
    pub fn new(prompts: Prompts) -> Self {
        Self { prompts }
    }

    fn request(
        &self,
        findings: &Findings,
        form: Option<&Form<'_>>,
        bytes: usize,
    ) -> Result<Fitted, PromptError> {
        let materials = Results::of_materials(&findings.materials, bytes / 2);
        let results = Results::of_steps(&findings.steps, bytes);
        let variables = json!({
            "goal": findings.goal,
            "materials": materials.render(&self.prompts)?,
            "results": results.render(&self.prompts)?,
            "shortfall": findings.shortfall.as_deref().map(|reason| clip(reason, 2000)),
            "form": Form::instruction(form, &self.prompts)?,
        });
        let messages = vec![Message::User(self.prompts.render("answer", &variables)?)];
        Ok(Fitted {
            request: ModelRequest::new(ModelRole::Synthesizer, messages),
            cut: results.cut || materials.cut,
        })
    }
}

#[async_trait]
impl Synthesizer for ModelSynthesizer {
    async fn answer(&self, findings: &Findings, context: &Context) -> Result<Value, BoxError> {
        let form = findings.answer_schema.as_ref().map(Form::new).transpose()?;
        let request = fit(context, "the synthesizer", PROMPT_BYTES, |bytes| {
            self.request(findings, form.as_ref(), bytes)
        })?;
        if let Some(form) = form {
            return Ok(form.ask(request, &self.prompts, context).await?);
        }
        let reply = context.stream(&request, &mut |piece| context.preview_answer(piece)).await?;
        let text = without_reasoning(&reply.text);
        if reply.finish == FinishReason::Length && !text.is_empty() {
            // Most of an answer is worth more than none, as long as nobody can take it for all of it.
            context.warn("the answer was cut off at the model's token limit");
            return Ok(format!("{text}… [cut off]").into());
        }
        Ok(text_of(&reply)?.into())
    }
}
