//! The questions that the model is asked. Each has a schema that admits only usable replies.

use std::collections::BTreeMap;

use pae_core::{
    Action, BoxError, Context, Message, ModelReply, ModelRequest, ModelRole, Proposal, Rejection,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{routes::Node, words::Words};
use crate::{
    Prompts,
    ask::{Form, refused},
    extract::extract_plan,
    toolbox::{Field, one_line},
    whole,
};

const MOST_PARTS: usize = 8;
const MOST_FIELDS_SHOWN: usize = 12;
/// The choice that is offered where none of the others may be right.
const NONE: &str = "none";

/// Why an interview ended before its last question.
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

#[derive(Clone, Deserialize)]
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

pub(super) struct Interview<'a> {
    pub(super) goal: &'a str,
    pub(super) prompts: &'a Prompts,
    pub(super) context: &'a Context,
    /// By question. A re-plan starts from these, and pays only for the questions that have changed.
    pub(super) answers: BTreeMap<String, Value>,
}

impl Interview<'_> {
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
        let variables = json!({"goal": self.goal, "value": value, "kinds": kinds.join(", ")});
        self.choose("guided_kind", variables, "kind", kinds, true).await
    }

    /// Which of `tools` serves a part. With `may_decline`, the model may say that none does.
    pub(super) async fn tool<'t>(
        &mut self,
        want: &Want,
        tools: &[&'t Node<'t>],
        may_decline: bool,
    ) -> Result<Option<&'t str>, Stop> {
        let described = tools.iter().map(|tool| {
            let fields = tool.output.item().unwrap_or(&tool.output).fields().iter();
            let fields: Vec<String> = fields
                .filter(|field| !super::is_id(&field.name))
                .take(MOST_FIELDS_SHOWN)
                .map(|field| field.name.replace('_', " "))
                .collect();
            json!({"name": tool.spec.name, "description": one_line(&tool.spec.description, 160), "fields": fields.join(", ")})
        });
        let variables = json!({
            "goal": self.goal,
            "want": want.text(),
            "action": matches!(want, Want::Do(_)),
            "tools": described.collect::<Vec<_>>(),
            "may_decline": may_decline,
        });
        let names: Vec<&str> = tools.iter().map(|tool| tool.spec.name.as_str()).collect();
        self.choose("guided_tool", variables, "tool", &names, may_decline).await
    }

    /// Which of a result's `fields` holds a figure.
    pub(super) async fn field<'f>(
        &mut self,
        want: &Want,
        fields: &[&'f str],
    ) -> Result<Option<&'f str>, Stop> {
        let variables = json!({"goal": self.goal, "want": want.text(), "fields": fields.join(", ")});
        self.choose("guided_field", variables, "field", fields, false).await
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
            .map(|param| json!({"signature": param.to_string(), "about": one_line(&param.about, 200)}));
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

    /// A question with one possible answer is not asked.
    async fn choose<'o>(
        &mut self,
        prompt: &str,
        variables: Value,
        field: &str,
        options: &[&'o str],
        or_none: bool,
    ) -> Result<Option<&'o str>, Stop> {
        let offered: Vec<&str> = options.iter().copied().chain(or_none.then_some(NONE)).collect();
        if offered.len() <= 1 {
            return Ok(options.first().copied());
        }
        let answer = self.ask(prompt, variables, object([(field, choice(&offered))])).await?;
        Ok(options.iter().copied().find(|option| answer[field] == *option))
    }

    async fn ask(&mut self, prompt: &str, variables: Value, schema: Value) -> Result<Value, Stop> {
        let question = format!("{prompt} {variables}");
        if let Some(answer) = self.answers.get(&question) {
            return Ok(answer.clone());
        }
        let mut request =
            ModelRequest::new(ModelRole::Planner, turns(&self.prompts.render(prompt, &variables)?));
        request.schema = Some(schema.clone());
        // A large model may spend any number of tokens on reasoning, and may refuse a temperature.
        if self.context.model_profile(ModelRole::Planner).is_some_and(|profile| profile.small) {
            (request.max_tokens, request.temperature) = (Some(400), Some(0.0));
        }
        let reply = self.context.complete(&request).await?;
        let answer = Form::new(&schema)?.read(&reply).map_err(|problems| {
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
/// earlier turns far better than they follow a description of it.
pub(crate) fn turns(prompt: &str) -> Vec<Message> {
    let prompt = prompt.replace("\r\n", "\n");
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
