//! The questions that the model is asked. Each has a schema that admits only usable replies.

use std::collections::BTreeMap;

use pae_core::outline::Field;
use pae_core::{
    Action, BoxError, Context, Message, ModelReply, ModelRequest, ModelRole, Proposal, Rejection,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{routes::Node, words::Words};
use crate::{
    Prompts,
    catalog::{label, one_line, signature},
    extract::extract_plan,
    prompts::paragraphs,
    replies::{ReplySchema, refused},
    whole,
};

const MOST_PARTS: usize = 8;

/// The choice that is offered where none of the others may be right.
const NONE: &str = "none";
/// The kind of value that anything may be.
pub(super) const NAME: &str = "name";

/// Why the questions ended early.
pub(super) enum Stop {
    /// The reply settles the matter: it is a whole plan, a refusal, or unreadable.
    Early(Box<Proposal>),
    Error(BoxError),
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// A goal, taken apart.
#[derive(Deserialize)]
pub(super) struct Split {
    pub(super) parts: Vec<Part>,
    pub(super) then: Then,
}

#[derive(Clone, PartialEq, Deserialize)]
pub(super) struct Part {
    #[serde(flatten)]
    pub(super) want: Want,
    /// Whom or what it is about, in the goal's words; empty if nothing in particular.
    pub(super) of: String,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Want {
    Find(String),
    Do(String),
}

impl Want {
    pub(super) fn text(&self) -> &str {
        let (Self::Find(text) | Self::Do(text)) = self;
        text.trim()
    }

    /// Says whose it is that is wanted.
    pub(super) fn narrow_to(&mut self, holder: &str) {
        if let Self::Find(text) = self {
            *text = format!("{holder} {text}");
        }
    }
}

/// What is to be done with the figures that were found.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Then {
    Tell,
    Add,
    Subtract,
    Average,
}

pub(super) struct Questioner<'a> {
    pub(super) goal: &'a str,
    pub(super) prompts: &'a Prompts,
    pub(super) context: &'a Context,
    /// By question. A re-plan starts from these, and pays only for the questions that have changed.
    pub(super) answers: BTreeMap<String, Value>,
}

impl Questioner<'_> {
    pub(super) async fn split(&mut self, words: &Words<'_>) -> Result<Split, Stop> {
        let mut spans = words.spans();
        spans.push("");
        let part =
            |verb| object([(verb, json!({"type": "string", "maxLength": 60})), ("of", choice(&spans))]);
        let parts = json!({
            "type": "array",
            "items": {"anyOf": [part("find"), part("do")]},
            "minItems": 1,
            "maxItems": MOST_PARTS,
        });
        let schema = object([("parts", parts), ("then", choice(&["tell", "add", "subtract", "average"]))]);
        Ok(serde_json::from_value(self.ask("guided_split", json!({"goal": self.goal}), schema).await?)?)
    }

    /// Which of `kinds` a value from the goal is.
    pub(super) async fn kind<'k>(&mut self, value: &str, kinds: &[&'k str]) -> Result<Option<&'k str>, Stop> {
        // Everything has a name, so a model that is offered "name" takes it even for a city.
        let shown: Vec<String> =
            kinds.iter().map(|kind| if *kind == NAME { "person".into() } else { label(kind) }).collect();
        // Given bare words to choose from, it takes the first that is near; a sentence it ends as it knows to be true.
        let facts: Vec<String> = shown
            .iter()
            .map(String::as_str)
            .chain(["thing"])
            .map(|kind| format!("{value} is a {kind}"))
            .collect();
        let facts: Vec<&str> = facts.iter().map(String::as_str).collect();
        let variables = json!({"goal": self.goal, "value": value, "kinds": shown.join(", ")});
        Ok(kinds.get(self.choose("guided_kind", variables, "fact", &facts).await?).copied())
    }

    /// Which of `labels` is what a part wants. With `or_none`, the model may say that none is.
    pub(super) async fn option<'o>(
        &mut self,
        want: &Want,
        labels: &[&'o str],
        or_none: bool,
    ) -> Result<Option<&'o str>, Stop> {
        let shown: Vec<&str> = labels.iter().copied().chain(or_none.then_some(NONE)).collect();
        let action = matches!(want, Want::Do(_));
        let variables =
            json!({"goal": self.goal, "want": want.text(), "action": action, "options": shown.join(", ")});
        Ok(labels.get(self.choose("guided_choice", variables, "option", &shown).await?).copied())
    }

    /// Values for required parameters that neither the goal's values nor a result fills.
    pub(super) async fn fill(
        &mut self,
        part: &Part,
        tool: &Node<'_>,
        params: &[&Field],
    ) -> Result<Value, Stop> {
        let whole = &tool.spec.input_schema;
        let own_schema =
            |param: &Field| whole["properties"].get(&param.name).cloned().unwrap_or_else(|| json!({}));
        let mut schema = object(params.iter().map(|param| (param.name.as_str(), own_schema(param))));
        for definitions in ["$defs", "definitions"].into_iter().filter(|key| whole.get(key).is_some()) {
            schema[definitions] = whole[definitions].clone();
        }
        let params = params
            .iter()
            .map(|param| json!({"signature": signature(param), "about": one_line(&param.about, 200)}));
        let variables = json!({
            "goal": self.goal,
            "want": part.want.text(),
            "of": part.of,
            "tool": tool.spec.name,
            "description": one_line(&tool.spec.description, 300),
            "params": params.collect::<Vec<_>>(),
        });
        self.ask("guided_fill", variables, schema).await
    }

    /// The index of the option that the model takes. A question with one possible answer is not asked.
    async fn choose(
        &mut self,
        prompt: &str,
        variables: Value,
        field: &str,
        options: &[&str],
    ) -> Result<usize, Stop> {
        if options.len() <= 1 {
            return Ok(0);
        }
        let answer = self.ask(prompt, variables, object([(field, choice(options))])).await?;
        Ok(options.iter().position(|option| answer[field] == *option).unwrap_or(options.len()))
    }

    async fn ask(&mut self, prompt: &str, variables: Value, schema: Value) -> Result<Value, Stop> {
        let question = format!("{prompt} {variables}");
        if let Some(answer) = self.answers.get(&question) {
            return Ok(answer.clone());
        }
        let messages =
            turns(&self.prompts.render(prompt, &variables)?, &self.prompts.briefing(self.context)?);
        let mut request = ModelRequest::new(ModelRole::Planner, messages);
        request.schema = Some(schema.clone());
        // A large model may spend any number of tokens on reasoning, and may refuse a temperature.
        if self.context.model_profile(ModelRole::Planner).is_some_and(|profile| profile.small) {
            (request.max_tokens, request.temperature) = (Some(400), Some(0.0));
        }
        let reply = self.context.complete(&request).await?;
        let answer = ReplySchema::new(&schema)?.read(&reply).map_err(|problems| {
            Stop::Early(Box::new(if refused(&reply).is_some() || extract_plan(&reply).is_ok() {
                whole::proposal(&reply)
            } else {
                Action::Unreadable(Rejection::new(reply.text.as_str(), problems)).into()
            }))
        })?;
        self.answers.insert(question, answer.clone());
        Ok(answer)
    }
}

/// Splits a prompt at lines of `---` into instructions and then alternating turns. Small models copy the manner of
/// earlier turns far better than they follow a description of it. The `briefing` follows the instructions.
pub(crate) fn turns(prompt: &str, briefing: &str) -> Vec<Message> {
    let prompt = prompt.replace("\r\n", "\n");
    let (instructions, rest) = prompt.split_at(prompt.find("\n---\n").unwrap_or(prompt.len()));
    let prompt = paragraphs([instructions, briefing]) + rest;
    let texts: Vec<&str> = prompt.split("\n---\n").map(str::trim).collect();
    // Counted from the end, so that the last turn is the user's whatever a replaced template holds.
    let turn = |(index, text): (usize, &&str)| match (texts.len() - index) % 2 {
        1 => Message::User((*text).into()),
        _ if index == 0 => Message::System((*text).into()),
        _ => Message::Assistant(ModelReply::from_text(*text)),
    };
    texts.iter().enumerate().map(turn).collect()
}

fn choice(options: &[&str]) -> Value {
    json!({"type": "string", "enum": options})
}

fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<String, Value> =
        fields.into_iter().map(|(name, schema)| (name.into(), schema)).collect();
    let required: Vec<&String> = properties.keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
