//! The questions that the model is asked. Each has a schema that admits only usable replies.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use pae_core::outline::{Field, Outline};
use pae_core::{
    Action, BoxError, Context, Message, ModelReply, ModelRequest, ModelRole, Proposal, Rejection,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{routes::Node, words::Words};
use crate::{
    PromptError, Prompts,
    catalog::{content_terms, label, one_line, signature, terms},
    extract::extract_plan,
    prompts::paragraphs,
    react::escape,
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

#[derive(Clone, PartialEq, Deserialize)]
pub(super) struct Part {
    #[serde(flatten)]
    pub(super) want: Want,
    /// Whom or what it is about, in the goal's words; empty if nothing in particular.
    pub(super) of: String,
    #[serde(rename = "as", default)]
    pub(super) form: Form,
}

impl Part {
    /// The words for what is wanted.
    pub(super) fn terms(&self) -> BTreeSet<String> {
        let mut terms = &content_terms(self.want.text()) - &terms(&self.of);
        terms.retain(|term| !term.starts_with(|c: char| c.is_ascii_digit()));
        terms
    }

    /// How many of them a label has.
    pub(super) fn fit(&self, label: &str) -> usize {
        terms(label).intersection(&self.terms()).count()
    }

    pub(super) fn fit_of(&self, tool: &Node<'_>) -> usize {
        tool.vocabulary().intersection(&self.terms()).count()
    }

    pub(super) fn is_figure(&self) -> bool {
        matches!(self.form, Form::Number | Form::Count | Form::Date)
    }

    pub(super) fn has_figures(&self, goal: &str) -> bool {
        matches!(self.form, Form::Number | Form::Count) && goal.contains(|c: char| c.is_ascii_digit())
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.of.as_str() {
            of if self.want.text().contains(of) => f.write_str(self.want.text()),
            of => write!(f, "{} of {of}", self.want.text()),
        }
    }
}

/// What sort of value is wanted.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Form {
    #[default]
    Text,
    Number,
    Count,
    Date,
    List,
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
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Then {
    Tell,
    Add,
    Subtract,
    Average,
    Most,
    Least,
}

pub(super) struct Questioner<'a> {
    pub(super) goal: &'a str,
    pub(super) prompts: &'a Prompts,
    pub(super) context: &'a Context,
    /// By question. A re-plan starts from these, and pays only for the questions that have changed.
    pub(super) answers: BTreeMap<String, Value>,
}

impl Questioner<'_> {
    pub(super) async fn split(&mut self, words: &Words<'_>) -> Result<Vec<Part>, Stop> {
        let mut spans = words.spans();
        spans.push("");
        let part = |verb| [(verb, json!({"type": "string", "maxLength": 60})), ("of", choice(&spans))];
        let find =
            part("find").into_iter().chain([("as", choice(&["text", "number", "count", "date", "list"]))]);
        let parts = json!({
            "type": "array",
            "items": {"anyOf": [object(find), object(part("do"))]},
            "minItems": 1,
            "maxItems": words.most_parts().min(MOST_PARTS),
        });
        let mut split =
            self.ask("guided_split", json!({"goal": self.goal}), Some(object([("parts", parts)]))).await?;
        Ok(serde_json::from_value(split["parts"].take())?)
    }

    /// What the goal wants done with several figures.
    pub(super) async fn then(&mut self) -> Result<Then, Stop> {
        const OPTIONS: [(&str, Then); 6] = [
            ("show", Then::Tell),
            ("sum", Then::Add),
            ("difference", Then::Subtract),
            ("average", Then::Average),
            ("highest", Then::Most),
            ("lowest", Then::Least),
        ];
        let names = OPTIONS.map(|(name, _)| name);
        let chosen = self.choose("guided_then", json!({"goal": self.goal}), "operation", &names).await?;
        Ok(OPTIONS.get(chosen).map_or(Then::Tell, |(_, then)| *then))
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
    pub(super) async fn option(
        &mut self,
        want: &Want,
        labels: &[&str],
        or_none: bool,
    ) -> Result<Option<usize>, Stop> {
        let shown: Vec<&str> = labels.iter().copied().chain(or_none.then_some(NONE)).collect();
        let action = matches!(want, Want::Do(_));
        let variables =
            json!({"goal": self.goal, "want": want.text(), "action": action, "options": shown.join(", ")});
        Ok(Some(self.choose("guided_choice", variables, "option", &shown).await?)
            .filter(|at| *at < labels.len()))
    }

    /// The model's own answer to `question`, given some `facts`. It may be false, so it is never shown.
    pub(super) async fn read(&mut self, question: &str, facts: Vec<String>) -> Result<String, Stop> {
        let variables = json!({"goal": self.goal, "question": question, "facts": facts});
        Ok(self.ask("guided_read", variables, None).await?.as_str().unwrap_or_default().to_owned())
    }

    /// Whether the goal wants something done only in some cases. A wrong "no" makes a write, so the words count too.
    pub(super) async fn has_condition(&mut self) -> Result<bool, Stop> {
        if Words::new(self.goal).has_conditional_clause() {
            return Ok(true);
        }
        let schema = object([("condition", json!({"type": "string", "maxLength": 200}))]);
        let answer = self.ask("guided_condition", json!({"goal": self.goal}), Some(schema)).await?;
        Ok(answer["condition"] != NONE)
    }

    /// Which of these saved plans the goal asks for.
    pub(super) async fn saved_plan(&mut self, plans: &[&Node<'_>]) -> Result<Option<usize>, Stop> {
        let names = Vec::from_iter(plans.iter().map(|plan| plan.label()));
        let listed = plans
            .iter()
            .map(|plan| json!({"name": plan.label(), "about": one_line(&plan.spec.description, 200)}));
        let variables = json!({"goal": self.goal, "plans": Vec::from_iter(listed)});
        let options = Vec::from_iter(names.iter().map(String::as_str).chain([NONE]));
        Ok(Some(self.choose("guided_plan", variables, "job", &options).await?).filter(|at| *at < plans.len()))
    }

    /// Values for required parameters that neither the goal's values nor a result fills.
    pub(super) async fn fill(
        &mut self,
        part: &Part,
        tool: &Node<'_>,
        params: &[&Field],
    ) -> Result<Map<String, Value>, Stop> {
        // Content is copied from the goal, so that it holds nothing invented.
        let passages = Words::new(self.goal).passages();
        let is_content =
            |param: &Field| tool.spec.content_params.contains(&param.name) && param.outline == Outline::Text;
        self.fill_from(part, tool, params, |param| {
            (is_content(param) && !passages.is_empty()).then(|| choice(&passages))
        })
        .await
    }

    /// The inputs of a saved plan. A text is a stretch of the goal, or else the input's default.
    pub(super) async fn inputs(
        &mut self,
        part: &Part,
        plan: &Node<'_>,
        inputs: &[&Field],
        words: &Words<'_>,
    ) -> Result<Map<String, Value>, Stop> {
        let narrowed = |input: &Field| {
            let default = plan.spec.input_schema["properties"][&input.name]["default"].as_str();
            let mut spans = words.spans();
            spans.extend(default.filter(|default| !spans.contains(default)));
            (matches!(input.outline, Outline::Text | Outline::Any) && !spans.is_empty())
                .then(|| choice(&spans))
        };
        if inputs.is_empty() { Ok(Map::new()) } else { self.fill_from(part, plan, inputs, narrowed).await }
    }

    async fn fill_from(
        &mut self,
        part: &Part,
        tool: &Node<'_>,
        params: &[&Field],
        narrowed: impl Fn(&Field) -> Option<Value>,
    ) -> Result<Map<String, Value>, Stop> {
        let whole = &tool.spec.input_schema;
        let own_schema = |param: &Field| {
            narrowed(param)
                .or_else(|| whole["properties"].get(&param.name).cloned())
                .unwrap_or_else(|| json!({}))
        };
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
        Ok(serde_json::from_value(escape(&self.ask("guided_fill", variables, Some(schema)).await?))?)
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
        let answer = self.ask(prompt, variables, Some(object([(field, choice(options))]))).await?;
        Ok(options.iter().position(|option| answer[field] == *option).unwrap_or(options.len()))
    }

    /// With no schema, the answer is a short text.
    async fn ask(&mut self, prompt: &str, variables: Value, schema: Option<Value>) -> Result<Value, Stop> {
        let question = format!("{prompt} {variables}");
        if let Some(answer) = self.answers.get(&question) {
            return Ok(answer.clone());
        }
        let is_small = self.context.model_profile(ModelRole::Planner).is_some_and(|profile| profile.small);
        // Told the time, a small model takes it for a part of the goal.
        let needs_time = !is_small || prompt == "guided_fill";
        let mut request =
            conversation(ModelRole::Planner, self.prompts, prompt, &variables, self.context, needs_time)?;
        request.schema.clone_from(&schema);
        // A large model may spend any number of tokens on reasoning, and may refuse a temperature.
        if is_small {
            (request.max_tokens, request.temperature) =
                (Some(if schema.is_some() { 400 } else { 48 }), Some(0.0));
        }
        let reply = self.context.complete(&request).await?;
        let answer = match schema {
            None => reply.text.into(),
            Some(schema) => ReplySchema::new(&schema)?.read(&reply).map_err(|problems| {
                Stop::Early(Box::new(if refused(&reply).is_some() || extract_plan(&reply).is_ok() {
                    whole::proposal(&reply)
                } else {
                    Action::Unreadable(Rejection::new(reply.text.as_str(), problems)).into()
                }))
            })?,
        };
        self.answers.insert(question, Value::clone(&answer));
        Ok(answer)
    }
}

/// Splits a prompt at lines of `---` into instructions and then alternating turns. Small models copy the manner of
/// earlier turns far better than they follow a description of it.
///
/// The time goes into the last turn, so that all before it is the same in every run and can be cached.
pub(crate) fn conversation(
    role: ModelRole,
    prompts: &Prompts,
    name: &str,
    variables: &Value,
    context: &Context,
    needs_time: bool,
) -> Result<ModelRequest, PromptError> {
    let prompt = prompts.render(name, variables)?.replace("\r\n", "\n");
    let mut texts = Vec::from_iter(prompt.split("\n---\n").map(|text| text.trim().to_owned()));
    let last = texts.len() - 1;
    let [instructions, time] = prompts.briefing_in_parts(context)?;
    texts[0] = paragraphs([&texts[0], &instructions]);
    texts[last] = paragraphs([if needs_time { &time } else { "" }, &texts[last]]);
    // Counted from the end, so that the last turn is the user's whatever a replaced template holds.
    let turn = |(index, text): (usize, String)| match (last - index) % 2 {
        0 => Message::User(text),
        _ if index == 0 => Message::System(text),
        _ => Message::Assistant(ModelReply::from_text(text)),
    };
    let mut request = ModelRequest::new(role, texts.into_iter().enumerate().map(turn).collect());
    request.fixed_messages = if prompts.is_replaced(name) { 0 } else { last };
    Ok(request)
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
