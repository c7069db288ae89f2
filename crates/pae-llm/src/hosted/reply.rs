//! Gathers the events of any protocol into a reply.

use std::collections::HashSet;

use pae_core::{
    FinishReason, ModelError, ModelErrorKind, ModelReply, ModelRequest, TextSink, Tokens, ToolCall,
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{failure::shorten, names};
use crate::{emit, prompt, reasoning::ThinkSplitter};

pub(super) struct ReplyBuilder<'a> {
    on_text: TextSink<'a>,
    reply: ModelReply,
    content: ThinkSplitter,
    ending: Option<Ending>,
    /// Bytes of text and of other content so far, the calls' arguments aside.
    written: usize,
    has_text: bool,
    refused: bool,
    pub(super) calls: Vec<PartialCall>,
    pub(super) tokens: Tokens,
    /// What must go back with the tool calls, under the protocol's name, so that no other protocol sends it.
    pub(super) state: Value,
}

enum Ending {
    Finished(FinishReason),
    /// The stream was closed in good order, but no reason was given. Proxies do that when their source breaks off.
    Unexplained,
    /// The provider gave up, for this reason.
    Aborted(String),
}

/// A tool call whose arguments may still be arriving.
#[derive(Default)]
pub(super) struct PartialCall {
    /// The number by which the stream refers to it.
    pub(super) index: Option<u64>,
    pub(super) id: String,
    pub(super) name: String,
    pub(super) arguments: String,
}

impl PartialCall {
    /// A call that came in one piece.
    pub(super) fn whole(id: &str, name: &str, arguments: &Value) -> Self {
        let mut call = Self { id: id.to_owned(), name: name.to_owned(), ..Self::default() };
        call.add_arguments(arguments);
        call
    }

    /// Adds a piece of JSON text, or the arguments as a value.
    pub(super) fn add_arguments(&mut self, arguments: &Value) {
        match arguments {
            Value::Null => {}
            Value::String(piece) => self.arguments += piece,
            value => self.arguments = value.to_string(),
        }
    }
}

impl<'a> ReplyBuilder<'a> {
    pub(super) fn new(on_text: TextSink<'a>) -> Self {
        Self {
            on_text,
            reply: ModelReply::default(),
            content: ThinkSplitter::default(),
            ending: None,
            written: 0,
            has_text: false,
            refused: false,
            calls: Vec::new(),
            tokens: Tokens::default(),
            state: Value::Null,
        }
    }

    /// Adds text that is certainly answer.
    pub(super) fn text(&mut self, piece: &str) {
        self.note_text(piece);
        self.reply.text += piece;
        emit(self.on_text, piece);
    }

    /// Adds text that may hold reasoning in tags.
    pub(super) fn content(&mut self, piece: &str) {
        self.note_text(piece);
        emit(self.on_text, self.content.push(piece));
    }

    pub(super) fn reasoning(&mut self, piece: &str) {
        self.note_progress(piece);
        self.reply.reasoning += piece;
    }

    fn note_text(&mut self, piece: &str) {
        self.note_progress(piece);
        self.has_text |= !piece.is_empty();
    }

    pub(super) fn has_text(&self) -> bool {
        self.has_text
    }

    /// Counts `piece` as a sign that the model is at work.
    pub(super) fn note_progress(&mut self, piece: &str) {
        self.written += piece.len();
    }

    /// A number that changes whenever the reply grows.
    pub(super) fn progress(&self) -> usize {
        self.written + self.calls.iter().map(|call| 1 + call.arguments.len()).sum::<usize>()
    }

    /// Notes the provider's id for the reply, and its exact name for the model, where an event has them.
    pub(super) fn identify(&mut self, id: &Value, model: &Value) {
        for (known, given) in [(&mut self.reply.id, id), (&mut self.reply.model, model)] {
            *known =
                known.take().or_else(|| given.as_str().filter(|name| !name.is_empty()).map(str::to_owned));
        }
    }

    /// Adds the words of a refusal, which outweigh whatever finish reason follows.
    pub(super) fn refusal(&mut self, piece: &str) {
        self.refused |= !piece.is_empty();
        self.text(piece);
    }

    pub(super) fn finish(&mut self, reason: FinishReason) {
        self.ending = Some(Ending::Finished(reason));
    }

    pub(super) fn finish_unknown(&mut self, reason: &str) {
        self.finish(FinishReason::Unknown);
        let reason = shorten(reason);
        self.reply.warnings =
            vec![format!("a model's reply may be incomplete: it ended with the unknown reason `{reason}`")];
    }

    /// Records a finish reason that means that the provider gave up.
    pub(super) fn abort(&mut self, reason: &str) {
        self.ending = Some(Ending::Aborted(shorten(reason)));
    }

    /// Notes that the reply came in one piece, and so is complete, with or without a reason.
    pub(super) fn end(&mut self) {
        self.ending.get_or_insert(Ending::Finished(FinishReason::Unknown));
    }

    /// Notes that the stream was closed in good order.
    pub(super) fn end_stream(&mut self) {
        self.ending.get_or_insert(Ending::Unexplained);
    }

    /// Whether the provider gave up. It has charged for the attempt all the same.
    pub(super) fn was_aborted(&self) -> bool {
        matches!(self.ending, Some(Ending::Aborted(_)))
    }

    /// Whether the stream ended with no reason, and not on a call whose arguments show that it is whole.
    pub(super) fn is_unexplained(&self) -> bool {
        let is_whole = |call: &PartialCall| serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
        matches!(self.ending, Some(Ending::Unexplained)) && !self.calls.last().is_some_and(is_whole)
    }

    pub(super) fn build(self, request: &ModelRequest) -> Result<ModelReply, ModelError> {
        let finish = match self.ending {
            Some(Ending::Finished(reason)) => reason,
            Some(Ending::Unexplained) => FinishReason::Unknown,
            Some(Ending::Aborted(reason)) => {
                let message = format!("the provider broke off its reply: {reason}");
                return Err(ModelError::new(ModelErrorKind::Transient, message));
            }
            None => return Err(cut_off()),
        };
        let mut reply = self.reply;
        emit(self.on_text, self.content.withheld());
        let (reasoning, answer) = self.content.finish();
        reply.reasoning += &reasoning;
        reply.text += &answer;
        reply.tokens = self.tokens;

        let mut ids = HashSet::new();
        for (index, call) in self.calls.into_iter().enumerate() {
            let is_usable = !call.id.is_empty() && ids.insert(call.id.clone());
            let id = if is_usable { call.id } else { prompt::call_id(request, index) };
            // In a reply that was cut off, no arguments may mean that they had not begun.
            let params = match call.arguments.trim() {
                "" if finish != FinishReason::Length => json!({}),
                written => serde_json::from_str(written).unwrap_or_else(|_| written.into()),
            };
            reply.tool_calls.push(ToolCall::new(id, names::from_wire(request, call.name), params));
        }
        let has_calls = !reply.tool_calls.is_empty();
        if has_calls {
            reply.provider_state = self.state;
        }
        reply.finish = match finish {
            _ if self.refused => FinishReason::Refused,
            FinishReason::Stop | FinishReason::Unknown if has_calls => FinishReason::ToolCalls,
            other => other,
        };
        Ok(reply)
    }
}

pub(super) fn cut_off() -> ModelError {
    ModelError::new(ModelErrorKind::Transient, "the reply was cut off: it ended with no finish reason")
}
