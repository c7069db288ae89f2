//! The synthesizer that has a model write the answer.

use pae_core::{
    BoxError, Context, Findings, FinishReason, ModelRequest, ModelRole, Synthesizer, async_trait,
};
use serde_json::{Value, json};

use crate::{
    PromptError, Prompts,
    budget::{SizedRequest, clip, fit, relevant_warnings},
    catalog::one_line,
    extract::without_reasoning,
    guided::conversation,
    layout::Layout,
    prompts::paragraphs,
    replies::{ReplySchema, text_of},
    results::{Purpose, Results, as_data},
};

const READER: &str = "the synthesizer";
const PROMPT_BYTES: usize = 64_000;
const SMALL_PROMPT_BYTES: usize = 2400;
const SMALL_ANSWER_TOKENS: u32 = 400;

/// Has a model write the answer from the results, in the goal's language, and say what is missing.
///
/// Text takes one call and is passed on as it is written. A value for
/// [`answer_schema`](Findings::answer_schema) is checked, and repaired at most twice.
///
/// A small model would invent names and figures, so it writes no text. Code lays out the planner's
/// [summary](Findings::summary), or else the results.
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
        form: Option<&ReplySchema<'_>>,
        context: &Context,
        bytes: usize,
    ) -> Result<SizedRequest, PromptError> {
        let materials = Results::of_materials(&findings.materials, bytes / 2);
        let results = Results::of_steps(&findings.steps, Purpose::Answering, bytes);
        let variables = json!({
            "goal": findings.goal,
            "materials": materials.render(&self.prompts)?,
            "results": results.render(&self.prompts)?,
            "warnings": relevant_warnings(&findings.warnings),
            "shortfall": findings.shortfall.as_deref().map(|reason| clip(reason, 2000)),
            "form": ReplySchema::instruction(form, &self.prompts)?,
        });
        let messages = vec![self.prompts.user_message("answer", &variables, context)?];
        Ok(SizedRequest {
            request: ModelRequest::new(ModelRole::Synthesizer, messages),
            cut: results.cut || materials.cut,
        })
    }

    /// For a typed answer, or where the user's own `answer_small` asks for the model's prose.
    fn small_request(
        &self,
        findings: &Findings,
        form: Option<&ReplySchema<'_>>,
        context: &Context,
        bytes: usize,
    ) -> Result<SizedRequest, PromptError> {
        let (materials, facts) = (Results::of_materials(&findings.materials, bytes / 2), laid_out(findings));
        let variables = json!({
            "goal": one_line(&findings.goal, usize::MAX),
            "materials": materials.render(&self.prompts)?,
            "facts": Vec::from_iter(clip(&facts, bytes).lines().filter(|line| !["", "---"].contains(line)).map(as_data)),
            "shortfall": findings.shortfall.as_deref().map(|reason| one_line(reason, 300)),
            "form": ReplySchema::instruction(form, &self.prompts)?,
            // Replaced templates may use these.
            "section": false,
            "topic": null,
        });
        let mut request =
            conversation(ModelRole::Synthesizer, &self.prompts, "answer_small", &variables, context, true)?;
        // A small model that has lost its way writes on until it is stopped.
        (request.max_tokens, request.temperature) = (Some(SMALL_ANSWER_TOKENS), Some(0.0));
        Ok(SizedRequest { request, cut: facts.len() > bytes || materials.cut })
    }
}

#[async_trait]
impl Synthesizer for ModelSynthesizer {
    async fn answer(&self, findings: &Findings, context: &Context) -> Result<Value, BoxError> {
        let form = findings.answer_schema.as_ref().map(ReplySchema::new).transpose()?;
        let small = context.model_profile(ModelRole::Synthesizer).is_some_and(|profile| profile.small);
        if small && form.is_none() && !self.prompts.is_replaced("answer_small") {
            let shortfall = findings.shortfall.as_ref().map(|reason| format!("Incomplete: {reason}"));
            let text = paragraphs([&laid_out(findings), &shortfall.unwrap_or_default()]);
            context.preview_answer(&text);
            return Ok(text.into());
        }
        let request = match small {
            true => fit(context, READER, SMALL_PROMPT_BYTES, |bytes| {
                self.small_request(findings, form.as_ref(), context, bytes)
            }),
            false => fit(context, READER, PROMPT_BYTES, |bytes| {
                self.request(findings, form.as_ref(), context, bytes)
            }),
        }?;
        Ok(match &form {
            Some(form) => form.ask(request, &self.prompts, context).await?,
            None => write(&request, context).await?.into(),
        })
    }
}

fn laid_out(findings: &Findings) -> String {
    findings.summary.clone().unwrap_or_else(|| Layout::of_findings(findings).render())
}

async fn write(request: &ModelRequest, context: &Context) -> Result<String, BoxError> {
    let reply = context.stream(request, &mut |piece| context.preview_answer(piece)).await?;
    let text = without_reasoning(&reply.text);
    if reply.finish == FinishReason::Length && !text.is_empty() {
        // Most of an answer is worth more than none, as long as nobody can take it for all of it.
        context.warn("the answer was cut off at the model's token limit");
        return Ok(format!("{text}… [cut off]"));
    }
    Ok(text_of(&reply)?.into())
}
