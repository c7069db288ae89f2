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
    guided::turns,
    plain_results::PlainResults,
    replies::{ReplySchema, text_of},
    results::{Purpose, Results},
};

const READER: &str = "the synthesizer";
const PROMPT_BYTES: usize = 64_000;
const SMALL_PROMPT_BYTES: usize = 2400;
const SMALL_ANSWER_TOKENS: u32 = 400;

/// Has a model write the answer from the results, in the goal's language, and say what is missing.
///
/// Text takes one call and is passed on as it is written. A value for
/// [`answer_schema`](Findings::answer_schema) is checked, and repaired at most twice. A small model writes a
/// report of several tables one paragraph a call.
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

    /// The request for the whole answer, or for the section of a report with this index.
    fn small_request(
        &self,
        findings: &Findings,
        form: Option<&ReplySchema<'_>>,
        section: Option<usize>,
        context: &Context,
        bytes: usize,
    ) -> Result<SizedRequest, PromptError> {
        let materials = Results::of_materials(&findings.materials, bytes / 2);
        let facts = PlainResults::new(&findings.goal, &findings.steps, bytes);
        let shown = section.and_then(|index| facts.sections.get(index..=index)).unwrap_or(&facts.sections);
        let is_last = section.is_none_or(|index| index + 1 >= facts.sections.len());
        let variables = json!({
            "goal": one_line(&findings.goal, usize::MAX),
            "section": section.is_some(),
            "topic": shown.first().and_then(|section| section.topic.as_ref()),
            "materials": materials.render(&self.prompts)?,
            "facts": shown.iter().flat_map(|section| &section.lines).collect::<Vec<_>>(),
            "shortfall": findings.shortfall.as_deref().filter(|_| is_last).map(|reason| one_line(reason, 300)),
            "form": ReplySchema::instruction(form, &self.prompts)?,
        });
        let messages =
            turns(&self.prompts.render("answer_small", &variables)?, &self.prompts.briefing(context)?);
        let mut request = ModelRequest::new(ModelRole::Synthesizer, messages);
        // A small model that has lost its way writes on until it is stopped.
        (request.max_tokens, request.temperature) = (Some(SMALL_ANSWER_TOKENS), Some(0.0));
        Ok(SizedRequest { request, cut: facts.cut || materials.cut })
    }
}

#[async_trait]
impl Synthesizer for ModelSynthesizer {
    async fn answer(&self, findings: &Findings, context: &Context) -> Result<Value, BoxError> {
        let form = findings.answer_schema.as_ref().map(ReplySchema::new).transpose()?;
        let small = context.model_profile(ModelRole::Synthesizer).is_some_and(|profile| profile.small);
        let request = |section| {
            if small {
                fit(context, READER, SMALL_PROMPT_BYTES, |bytes| {
                    self.small_request(findings, form.as_ref(), section, context, bytes)
                })
            } else {
                fit(context, READER, PROMPT_BYTES, |bytes| {
                    self.request(findings, form.as_ref(), context, bytes)
                })
            }
        };
        if let Some(form) = &form {
            return Ok(form.ask(request(None)?, &self.prompts, context).await?);
        }
        let facts = small.then(|| PlainResults::new(&findings.goal, &findings.steps, SMALL_PROMPT_BYTES));
        let Some(report) = facts.filter(PlainResults::is_report) else {
            return Ok(write(&request(None)?, context).await?.into());
        };
        let mut paragraphs = Vec::new();
        for section in 0..report.sections.len() {
            if section > 0 {
                context.preview_answer("\n\n");
            }
            paragraphs.push(write(&request(Some(section))?, context).await?);
        }
        Ok(paragraphs.join("\n\n").into())
    }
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
