//! The synthesizer that has a model write the answer.

use pae_core::{
    BoxError, Context, Findings, FinishReason, Message, ModelRequest, ModelRole, Synthesizer, async_trait,
};
use serde_json::{Value, json};

use crate::{
    PromptError, Prompts,
    ask::{Form, text_of},
    extract::without_reasoning,
    facts::Facts,
    guided::turns,
    results::Results,
    room::{Fitted, clip, fit},
    toolbox::one_line,
};

const PROMPT_BYTES: usize = 64_000;
const SMALL_PROMPT_BYTES: usize = 2400;
const SMALL_ANSWER_TOKENS: u32 = 400;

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

    fn small_request(
        &self,
        findings: &Findings,
        form: Option<&Form<'_>>,
        bytes: usize,
    ) -> Result<Fitted, PromptError> {
        let materials = Results::of_materials(&findings.materials, bytes / 2);
        let facts = Facts::new(&findings.steps, bytes);
        let variables = json!({
            "goal": one_line(&findings.goal, usize::MAX),
            "materials": materials.render(&self.prompts)?,
            "facts": facts.lines,
            "shortfall": findings.shortfall.as_deref().map(|reason| one_line(reason, 300)),
            "form": Form::instruction(form, &self.prompts)?,
        });
        let mut request = ModelRequest::new(
            ModelRole::Synthesizer,
            turns(&self.prompts.render("answer_small", &variables)?),
        );
        // A small model that has lost its way writes on until it is stopped.
        (request.max_tokens, request.temperature) = (Some(SMALL_ANSWER_TOKENS), Some(0.0));
        Ok(Fitted { request, cut: facts.cut || materials.cut })
    }
}

#[async_trait]
impl Synthesizer for ModelSynthesizer {
    async fn answer(&self, findings: &Findings, context: &Context) -> Result<Value, BoxError> {
        let form = findings.answer_schema.as_ref().map(Form::new).transpose()?;
        let reader = "the synthesizer";
        let request = if context.model_profile(ModelRole::Synthesizer).is_some_and(|profile| profile.small) {
            fit(context, reader, SMALL_PROMPT_BYTES, |bytes| {
                self.small_request(findings, form.as_ref(), bytes)
            })?
        } else {
            fit(context, reader, PROMPT_BYTES, |bytes| self.request(findings, form.as_ref(), bytes))?
        };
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
