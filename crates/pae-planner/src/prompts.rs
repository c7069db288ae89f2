//! The prompt templates: Handlebars files built into the crate, each of which can be replaced by name.

use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, OnceLock},
};

use handlebars::{Handlebars, RenderErrorReason};
use pae_core::{Context, Message};
use serde_json::{Value, json};

macro_rules! built_in {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("../prompts/", $name, ".hbs")))),+]
    };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "answer",
    "answer_small",
    "briefing",
    "guided_choice",
    "guided_condition",
    "guided_fill",
    "guided_kind",
    "guided_plan",
    "guided_read",
    "guided_split",
    "guided_then",
    "monitor",
    "more_tools",
    "plan",
    "plan_request",
    "react",
    "react_request",
    "repair",
    "results",
    "step",
    "value",
];

/// A set of prompt templates. Making and cloning one is cheap: a template is compiled when first used.
///
/// ```
/// use pae_planner::{ModelSynthesizer, Prompts};
///
/// let prompts = Prompts::default().with("answer", "{{results}}\nAnswer in one line: {{goal}}")?;
/// let synthesizer = ModelSynthesizer::new(prompts);
/// # Ok::<_, pae_planner::PromptError>(())
/// ```
#[derive(Clone)]
pub struct Prompts(Vec<Arc<Template>>);

struct Template {
    name: &'static str,
    source: Cow<'static, str>,
    compiled: OnceLock<Result<Handlebars<'static>, String>>,
}

/// Why a prompt could not be replaced or filled in.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PromptError {
    /// No prompt has this name.
    #[error("there is no prompt named `{0}`; the prompts are {names}", names = Prompts::names().collect::<Vec<_>>().join(", "))]
    Unknown(String),
    /// The template is malformed, or uses something that it is not given.
    #[error("prompt `{name}` cannot be used: {reason}")]
    #[non_exhaustive]
    Invalid {
        /// The prompt.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
}

impl Prompts {
    /// The name of every prompt.
    pub fn names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// The text of the template with this name.
    pub fn source(&self, name: &str) -> Option<&str> {
        Some(&self.0[position(name).ok()?].source)
    }

    /// Replaces one template. Nothing in it is HTML-escaped, and a variable that it is not given is an error.
    pub fn with(mut self, name: &str, template: impl Into<String>) -> Result<Self, PromptError> {
        let index = position(name)?;
        let template = Template::new(self.0[index].name, template.into().into());
        template.compiled()?;
        self.0[index] = Arc::new(template);
        Ok(self)
    }

    /// What every model call of a run is told: the time, and the operator's instructions.
    pub(crate) fn briefing(&self, context: &Context) -> Result<String, PromptError> {
        self.render("briefing", &json!({"now": now(context), "instructions": context.instructions()}))
    }

    /// The instructions alone, which are the same in every run, and the time alone.
    pub(crate) fn briefing_in_parts(&self, context: &Context) -> Result<[String; 2], PromptError> {
        Ok([
            self.render("briefing", &json!({"now": null, "instructions": context.instructions()}))?,
            self.render("briefing", &json!({"now": now(context), "instructions": ""}))?,
        ])
    }

    pub(crate) fn is_replaced(&self, name: &str) -> bool {
        position(name).is_ok_and(|at| matches!(self.0[at].source, Cow::Owned(_)))
    }

    /// The briefing and then a prompt. They are two templates so that a replaced prompt still has the date.
    pub(crate) fn user_message(
        &self,
        name: &str,
        variables: &Value,
        context: &Context,
    ) -> Result<Message, PromptError> {
        Ok(Message::User(paragraphs([&self.briefing(context)?, &self.render(name, variables)?])))
    }

    pub(crate) fn render(&self, name: &str, variables: &Value) -> Result<String, PromptError> {
        let template = &self.0[position(name)?];
        match template.compiled()?.render(name, variables) {
            Ok(text) => Ok(text.trim().to_owned()),
            Err(error) => Err(template.invalid(match (error.reason(), variables.as_object()) {
                (RenderErrorReason::MissingVariable(Some(missing)), Some(given)) => {
                    let given: Vec<&str> = given.keys().map(String::as_str).collect();
                    format!("it uses `{missing}`, but its variables are {}", given.join(", "))
                }
                _ => error.to_string(),
            })),
        }
    }
}

/// The parts that are not empty, with a blank line between them.
pub(crate) fn paragraphs<const N: usize>(parts: [&str; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn now(context: &Context) -> Option<String> {
    context.now().map(|now| format!("{}, {now}", now.weekday()))
}

fn position(name: &str) -> Result<usize, PromptError> {
    Prompts::names().position(|known| known == name).ok_or_else(|| PromptError::Unknown(name.into()))
}

impl Template {
    fn new(name: &'static str, source: Cow<'static, str>) -> Self {
        Self { name, source, compiled: OnceLock::new() }
    }

    fn compiled(&self) -> Result<&Handlebars<'static>, PromptError> {
        let compile = || {
            if has_partial(&self.source) {
                return Err("partials are not supported".into());
            }
            let mut registry = Handlebars::new();
            registry.set_strict_mode(true);
            registry.register_escape_fn(handlebars::no_escape);
            registry.register_template_string(self.name, &self.source).map_err(|e| e.to_string())?;
            Ok(registry)
        };
        self.compiled.get_or_init(compile).as_ref().map_err(|reason| self.invalid(reason.clone()))
    }

    fn invalid(&self, reason: String) -> PromptError {
        PromptError::Invalid { name: self.name.into(), reason }
    }
}

/// A partial that includes itself overflows the stack, which no caller could catch.
fn has_partial(source: &str) -> bool {
    let decoration = |c: char| c.is_whitespace() || "{~#".contains(c);
    source.split("{{").skip(1).any(|tag| tag.trim_start_matches(decoration).starts_with(['>', '*']))
}

impl Default for Prompts {
    fn default() -> Self {
        Self(BUILT_IN.iter().map(|(name, source)| Arc::new(Template::new(name, (*source).into()))).collect())
    }
}

impl fmt::Debug for Prompts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let replaced = Vec::from_iter(Self::names().filter(|name| self.is_replaced(name)));
        f.debug_struct("Prompts").field("replaced", &replaced).finish()
    }
}
