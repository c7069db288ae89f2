//! What a server turns out to accept, and what is given up when it refuses a request.

use std::{
    collections::VecDeque,
    sync::{Mutex, PoisonError},
};

use pae_core::{Message, ModelErrorKind, ModelRequest};
use serde_json::Value;

use super::{Call, failure::Failure};
use crate::prompted_tools;

const REMEMBERED_SCHEMAS: usize = 64;

/// Ways of asking for JSON, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OutputMode {
    /// The prompt asks for it.
    Prompt,
    /// The server makes sure of some JSON object, and the prompt holds the schema.
    Object,
    /// The server is given the schema.
    Schema,
    /// The server promises to keep to the schema.
    Strict,
}

/// The two names of the reply's limit in OpenAI's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LimitField {
    MaxTokens,
    MaxCompletionTokens,
}

/// The features that a request uses.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub(super) output: OutputMode,
    pub(super) limit_field: LimitField,
    /// Whether the other name of the limit may still be tried.
    may_rename_limit: bool,
    pub(super) temperature: bool,
    pub(super) system_role: bool,
    pub(super) stream: bool,
    pub(super) stream_usage: bool,
    pub(super) native_tools: bool,
}

/// One thing given up. Each can be made once, or moves down a finite scale, so negotiation ends.
#[derive(Clone, Copy, Debug)]
pub(super) enum Concession {
    /// A weaker mode for all schemas.
    Output(OutputMode),
    /// A weaker mode for the schema at hand.
    OutputOfSchema(OutputMode),
    Limit(LimitField),
    Temperature,
    SystemRole,
    Stream,
    StreamUsage,
    NativeTools,
}

impl Dialect {
    pub(super) fn new(output: OutputMode, limit_field: LimitField) -> Self {
        Self {
            output,
            limit_field,
            may_rename_limit: true,
            temperature: true,
            system_role: true,
            stream: true,
            stream_usage: true,
            native_tools: true,
        }
    }

    pub(super) fn make(&mut self, concession: Concession) {
        match concession {
            Concession::Output(mode) | Concession::OutputOfSchema(mode) => {
                self.output = self.output.min(mode)
            }
            Concession::Limit(field) => (self.limit_field, self.may_rename_limit) = (field, false),
            Concession::Temperature => self.temperature = false,
            Concession::SystemRole => self.system_role = false,
            Concession::Stream => self.stream = false,
            Concession::StreamUsage => self.stream_usage = false,
            Concession::NativeTools => self.native_tools = false,
        }
    }
}

impl Call<'_> {
    /// What to give up, if `failure` blames something that this call used and can do without.
    pub(super) fn concession_to(&self, failure: &Failure) -> Option<Concession> {
        if failure.kind() != ModelErrorKind::Invalid || !matches!(failure.status, Some(400 | 422 | 500 | 501))
        {
            return None;
        }
        let (request, dialect) = (&self.request, &self.dialect);
        let has_system = request.messages.iter().any(|message| matches!(message, Message::System(_)));
        let other_limit = match dialect.limit_field {
            LimitField::MaxTokens => LimitField::MaxCompletionTokens,
            LimitField::MaxCompletionTokens => LimitField::MaxTokens,
        };
        let out_of_range = failure.says(&["maximum", "range", "less than"]);
        let candidates: [(bool, &[&str], Concession); 6] = [
            (request.temperature.is_some() && !out_of_range, &["temperature"], Concession::Temperature),
            (
                request.max_tokens.is_some() && dialect.may_rename_limit && !out_of_range,
                &["max_completion_tokens"],
                Concession::Limit(other_limit),
            ),
            (dialect.stream_usage, &["stream_options", "include_usage"], Concession::StreamUsage),
            (dialect.stream, &["'stream'", "to stream", "streaming is not"], Concession::Stream),
            (
                has_system && dialect.system_role,
                &["'system'", "system role", "system message", "developer instruction"],
                Concession::SystemRole,
            ),
            (
                dialect.native_tools && prompted_tools::involves_tools(request),
                &["not support tools", "tools param requires", "enable-auto-tool-choice"],
                Concession::NativeTools,
            ),
        ];
        let blamed = candidates.into_iter().find(|(used, words, _)| *used && failure.says(words));
        blamed.map(|(.., concession)| concession).or_else(|| self.weaker_output(failure))
    }

    fn weaker_output(&self, failure: &Failure) -> Option<Concession> {
        let schema = self.request.schema.as_ref()?;
        let weaker = match self.dialect.output {
            OutputMode::Strict => OutputMode::Schema,
            OutputMode::Schema => OutputMode::Object,
            OutputMode::Object => OutputMode::Prompt,
            OutputMode::Prompt => return None,
        };
        let on_output = ["schema", "format", "json_object", "json mode", "mime", "output_config", "grammar"];
        if !failure.says(&on_output) && !failure.says(&["structured output", "strict"]) {
            return None;
        }
        let on_this_schema = schema["type"] != "object"
            || failure.says(&[
                "invalid schema",
                "invalid json schema",
                "too complex",
                "conversion",
                "grammar",
            ]);
        Some(match weaker {
            _ if on_this_schema => Concession::OutputOfSchema(weaker),
            // A server that does not know `json_schema` will not know it without `strict` either.
            OutputMode::Schema if !failure.says(&["strict"]) => Concession::Output(OutputMode::Object),
            _ => Concession::Output(weaker),
        })
    }
}

/// The concessions that made earlier calls succeed.
pub(super) struct Lessons(Mutex<Learned>);

struct Learned {
    dialect: Dialect,
    /// One awkward schema must not cost the others their enforcement.
    schemas: VecDeque<(Option<Value>, OutputMode)>,
}

impl Lessons {
    pub(super) fn new(dialect: Dialect) -> Self {
        Self(Mutex::new(Learned { dialect, schemas: VecDeque::new() }))
    }

    pub(super) fn dialect_for(&self, request: &ModelRequest) -> Dialect {
        let learned = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut dialect = learned.dialect;
        for (_, mode) in learned.schemas.iter().filter(|(schema, _)| *schema == request.schema) {
            dialect.make(Concession::Output(*mode));
        }
        dialect
    }

    pub(super) fn learn(&self, request: &ModelRequest, concessions: &[Concession]) {
        let mut learned = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for &concession in concessions {
            if let Concession::OutputOfSchema(mode) = concession {
                learned.schemas.push_front((request.schema.clone(), mode));
                learned.schemas.truncate(REMEMBERED_SCHEMAS);
            } else {
                learned.dialect.make(concession);
            }
        }
    }
}
