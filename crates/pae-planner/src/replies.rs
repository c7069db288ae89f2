//! Asking a model for plain text, or for a value that fits a schema.

use pae_core::{
    Context, FinishReason, Message, ModelError, ModelReply, ModelRequest, Problems, ToolError, check_value,
};
use serde_json::{Value, json};

use crate::{
    PromptError, Prompts,
    budget::clip_middle,
    extract::{self, format_problem},
};

/// How often a value that does not fit is asked for again.
const REPAIRS: usize = 2;
/// The field that holds a value which is not an object, since providers take only objects.
const WRAPPER: &str = "value";

#[derive(Debug, thiserror::Error)]
pub(crate) enum AskError {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Prompt(#[from] PromptError),
    #[error(transparent)]
    Reply(#[from] Problems),
}

impl From<AskError> for ToolError {
    fn from(error: AskError) -> Self {
        Self::failed(error)
    }
}

/// The text of a reply that is whole and not empty.
pub(crate) fn text_of(reply: &ModelReply) -> Result<&str, Problems> {
    extract::finished(reply)?;
    match extract::without_reasoning(&reply.text) {
        "" => Err(format_problem("the model's reply was empty")),
        text => Ok(text),
    }
}

/// The form that a value must have.
pub(crate) struct ReplySchema<'a> {
    schema: &'a Value,
    /// The schema as the model is given it: always that of an object.
    sent: Value,
}

impl<'a> ReplySchema<'a> {
    /// Refuses a schema that does not compile, before any call is paid for.
    pub(crate) fn new(schema: &'a Value) -> Result<Self, Problems> {
        if let Err(error) = check_value(schema, &Value::Null)
            && error.starts_with("the schema is invalid")
        {
            return Err(format_problem(error));
        }
        let sent = if schema["type"] == "object" { schema.clone() } else { wrap(schema.clone()) };
        Ok(Self { schema, sent })
    }

    /// The words that ask for this form. Not every server shows the model the schema that it is sent.
    pub(crate) fn instruction(form: Option<&Self>, prompts: &Prompts) -> Result<String, PromptError> {
        let render = |form: &Self| prompts.render("value", &json!({"schema": form.sent.to_string()}));
        form.map_or(Ok(String::new()), render)
    }

    /// The one value in `reply` that fits.
    pub(crate) fn read(&self, reply: &ModelReply) -> Result<Value, Problems> {
        let (mut fitting, mut misfit) = (Vec::new(), None);
        for value in extract::values(reply)? {
            let wrapped = value.as_object().filter(|fields| fields.len() == 1 && self.sent != *self.schema);
            let value = wrapped.and_then(|fields| fields.get(WRAPPER)).cloned().unwrap_or(value);
            match check_value(self.schema, &value) {
                Ok(()) => fitting.push(value),
                Err(error) => misfit = Some(error),
            }
        }
        match misfit {
            Some(error) if fitting.is_empty() => Err(format_problem(format!(
                "the reply does not fit the schema: {}",
                clip_middle(&error, 1000)
            ))),
            _ => extract::only(fitting),
        }
    }

    /// Makes the call, and has a reply that does not fit repaired.
    pub(crate) async fn ask(
        &self,
        mut request: ModelRequest,
        prompts: &Prompts,
        context: &Context,
    ) -> Result<Value, AskError> {
        request.schema = Some(self.sent.clone());
        let asked = request.messages.len();
        let mut repairs = 0;
        loop {
            let reply = context.complete(&request).await?;
            match self.read(&reply) {
                Ok(value) => return Ok(value),
                Err(problems) if repairs == REPAIRS || extract::finished(&reply).is_err() => {
                    return Err(problems.into());
                }
                Err(problems) => {
                    repairs += 1;
                    request.messages.truncate(asked);
                    request.messages.extend(repair_turn(prompts, &reply.text, &problems, 4000)?);
                }
            }
        }
    }
}

/// A reply that was turned down, in at most `bytes`, and the request to mend it.
pub(crate) fn repair_turn(
    prompts: &Prompts,
    text: &str,
    problems: &Problems,
    bytes: usize,
) -> Result<[Message; 2], PromptError> {
    // Providers refuse an empty message.
    let text = if text.trim().is_empty() { "(no text)".into() } else { clip_middle(text, bytes) };
    Ok([Message::Assistant(ModelReply::from_text(text)), Message::User(repair(prompts, problems)?)])
}

pub(crate) fn repair(prompts: &Prompts, problems: &Problems) -> Result<String, PromptError> {
    const SHOWN: usize = 30;
    let lines: Vec<String> =
        problems.iter().take(SHOWN).map(|problem| clip_middle(&problem.to_string(), 1500).into()).collect();
    // Replaced templates may use `tools`, but `more_tools` describes them.
    prompts.render("repair", &json!({"problems": lines, "more": problems.len() - lines.len(), "tools": ""}))
}

/// Whether the model declined to reply at all, which no repair would change.
pub(crate) fn refused(reply: &ModelReply) -> Option<String> {
    (reply.finish == FinishReason::Refused).then(|| extract::refusal(reply))
}

/// Moves `schema` into the one field of an object, keeping its references intact.
fn wrap(mut schema: Value) -> Value {
    const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

    fn repoint(schema: &mut Value) {
        match schema {
            Value::Array(items) => items.iter_mut().for_each(repoint),
            Value::Object(keywords) => {
                if let Some(Value::String(target)) = keywords.get_mut("$ref")
                    && (target == "#" || target.starts_with("#/"))
                    && !target.split('/').nth(1).is_some_and(|first| DEFINITIONS.contains(&first))
                {
                    target.insert_str(1, &format!("/properties/{WRAPPER}"));
                }
                keywords.values_mut().for_each(repoint);
            }
            _ => {}
        }
    }

    repoint(&mut schema);
    let mut outer =
        json!({"type": "object", "properties": {}, "required": [WRAPPER], "additionalProperties": false});
    for keyword in DEFINITIONS.into_iter().chain(["$schema"]) {
        if let Some(moved) = schema.as_object_mut().and_then(|keywords| keywords.shift_remove(keyword)) {
            outer[keyword] = moved;
        }
    }
    outer["properties"][WRAPPER] = schema;
    outer
}
