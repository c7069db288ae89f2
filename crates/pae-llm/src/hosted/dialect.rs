//! What a server turns out to accept, and what is given up when it refuses a request.

use std::{
    collections::VecDeque,
    sync::{Mutex, PoisonError},
};

use pae_core::{Message, ModelErrorKind, ModelRequest};
use serde_json::Value;

use super::{Call, caching::CacheMark, failure::Failure};
use crate::{prompt, prompted_tools};

const REMEMBERED_SCHEMAS: usize = 64;
/// More than most text has, so a prompt with more bytes for each token of a context does not fit it.
const BYTES_PER_TOKEN: usize = 5;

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

/// The limit to send where the protocol demands one and the caller has set none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ReplyLimit {
    Long,
    Short,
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
    /// OpenAI's Responses protocol, in place of the provider's usual one.
    pub(super) responses: bool,
    pub(super) may_switch_to_responses: bool,
    pub(super) encrypted_reasoning: bool,
    /// Every earlier reply in a conversation with tools carries `reasoning_content`.
    pub(super) reasoning_in_history: bool,
    /// Earlier replies go back with their signatures and encrypted reasoning.
    pub(super) provider_state: bool,
    pub(super) cache: Option<CacheMark>,
    pub(super) reply_limit: ReplyLimit,
    /// The server is told the context size, and not left to choose its own.
    pub(super) sets_context: bool,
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
    ChatCompletions,
    EncryptedReasoning,
    ReasoningInHistory,
    /// For the conversation at hand alone.
    ProviderState,
    Cache(Option<CacheMark>),
    LongReply,
    ServersContext,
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
            responses: false,
            may_switch_to_responses: false,
            encrypted_reasoning: true,
            reasoning_in_history: false,
            provider_state: true,
            cache: None,
            reply_limit: ReplyLimit::Long,
            sets_context: false,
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
            Concession::ChatCompletions => (self.responses, self.may_switch_to_responses) = (true, false),
            Concession::EncryptedReasoning => self.encrypted_reasoning = false,
            Concession::ReasoningInHistory => self.reasoning_in_history = true,
            Concession::ProviderState => self.provider_state = false,
            Concession::Cache(mark) => self.cache = mark,
            Concession::LongReply => self.reply_limit = ReplyLimit::Short,
            Concession::ServersContext => self.sets_context = true,
        }
    }
}

impl Call<'_> {
    /// What to give up, if `failure` blames something that this call used and can do without.
    pub(super) fn concession_to(&self, failure: &Failure) -> Option<Concession> {
        match failure.kind() {
            ModelErrorKind::Invalid if matches!(failure.status, Some(400 | 422 | 500 | 501)) => self
                .shorter_reply(failure)
                .or_else(|| self.refused_feature(failure))
                .or_else(|| self.weaker_output(failure)),
            ModelErrorKind::TooLarge => self.shorter_reply(failure).or_else(|| self.larger_context()),
            _ => None,
        }
    }

    fn shorter_reply(&self, failure: &Failure) -> Option<Concession> {
        let is_long = self.request.max_tokens.is_none() && self.dialect.reply_limit == ReplyLimit::Long;
        (is_long && failure.says(&["max_tokens"])).then_some(Concession::LongReply)
    }

    /// The server's own context may be smaller than the one that callers were promised.
    fn larger_context(&self) -> Option<Concession> {
        let promised = self.context_tokens.filter(|_| !self.dialect.sets_context)? as usize;
        let bytes: usize = prompt::texts(&self.request).map(str::len).sum();
        (bytes / BYTES_PER_TOKEN < promised).then_some(Concession::ServersContext)
    }

    fn refused_feature(&self, failure: &Failure) -> Option<Concession> {
        let (request, dialect) = (&self.request, &self.dialect);
        let has_state = request
            .messages
            .iter()
            .any(|message| matches!(message, Message::Assistant(reply) if !reply.provider_state.is_null()));
        let weaker_mark = (dialect.cache == Some(CacheMark::Breakpoint)
            && !failure.says(&["prompt_cache_key"]))
        .then_some(CacheMark::Key);
        let has_system = request.messages.iter().any(|message| matches!(message, Message::System(_)));
        let other_limit = match dialect.limit_field {
            LimitField::MaxTokens => LimitField::MaxCompletionTokens,
            LimitField::MaxCompletionTokens => LimitField::MaxTokens,
        };
        let out_of_range = failure.says(&["maximum", "range", "less than"]);
        let candidates: [(bool, &[&str], Concession); 11] = [
            (dialect.may_switch_to_responses, &["/responses"], Concession::ChatCompletions),
            (dialect.cache.is_some(), &["prompt_cache", "cache_control"], Concession::Cache(weaker_mark)),
            (
                dialect.responses && dialect.encrypted_reasoning,
                &["encrypted content is not supported"],
                Concession::EncryptedReasoning,
            ),
            (!dialect.reasoning_in_history, &["reasoning_content"], Concession::ReasoningInHistory),
            (
                has_state,
                &["signature", "`thinking`", "encrypted content", "encrypted_content", "'reasoning'"],
                Concession::ProviderState,
            ),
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
        blamed.map(|(.., concession)| concession)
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
            match concession {
                Concession::OutputOfSchema(mode) => {
                    learned.schemas.push_front((request.schema.clone(), mode));
                    learned.schemas.truncate(REMEMBERED_SCHEMAS);
                }
                Concession::ProviderState => {}
                _ => learned.dialect.make(concession),
            }
        }
    }
}
