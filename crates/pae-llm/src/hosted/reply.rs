//! Gathers the events of any protocol into a reply.

use std::collections::HashSet;

use pae_core::{
    FinishReason, ModelError, ModelErrorKind, ModelReply, ModelRequest, TextSink, Tokens, ToolCall,
};
use serde_json::{Value, json};

use super::names;
use crate::{emit, prompt, reasoning::ThinkSplitter};

pub(super) struct ReplyBuilder<'a> {
    on_text: TextSink<'a>,
    reply: ModelReply,
    content: ThinkSplitter,
    ending: Option<Result<FinishReason, ModelError>>,
    refused: bool,
    pub(super) calls: Vec<PartialCall>,
    pub(super) tokens: Tokens,
    /// What must go back with the tool calls, under the protocol's name, so that no other protocol sends it.
    pub(super) state: Value,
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
            refused: false,
            calls: Vec::new(),
            tokens: Tokens::default(),
            state: Value::Null,
        }
    }

    /// Adds text that is certainly answer.
    pub(super) fn text(&mut self, piece: &str) {
        self.reply.text += piece;
        emit(self.on_text, piece);
    }

    /// Adds text that may hold reasoning in tags.
    pub(super) fn content(&mut self, piece: &str) {
        emit(self.on_text, self.content.push(piece));
    }

    pub(super) fn reasoning(&mut self, piece: &str) {
        self.reply.reasoning += piece;
    }

    /// Adds the words of a refusal, which outweigh whatever finish reason follows.
    pub(super) fn refusal(&mut self, piece: &str) {
        self.refused |= !piece.is_empty();
        self.text(piece);
    }

    pub(super) fn finish(&mut self, reason: FinishReason) {
        self.ending = Some(Ok(reason));
    }

    /// Records a finish reason that means that the provider gave up.
    pub(super) fn abort(&mut self, reason: &str) {
        let message = format!("the provider broke off its reply: {reason}");
        self.ending = Some(Err(ModelError::new(ModelErrorKind::Transient, message)));
    }

    /// Notes that the reply is complete, with or without a reason.
    pub(super) fn end(&mut self) {
        self.ending.get_or_insert(Ok(FinishReason::Unknown));
    }

    pub(super) fn build(self, request: &ModelRequest) -> Result<ModelReply, ModelError> {
        let cut_off = || {
            ModelError::new(
                ModelErrorKind::Transient,
                "the reply was cut off: it ended with no finish reason",
            )
        };
        let finish = self.ending.ok_or_else(cut_off)??;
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
