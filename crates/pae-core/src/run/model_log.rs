//! The journal's account of model calls, in which the parts that prompts share are stored once.
//!
//! A prompt is kept as the JSON text of its request, cut at paragraphs, messages and tools. A piece is written out the
//! first time, which gives it the next number, and is referred to by that number afterwards.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    DamagedHistory, History, Record,
    fact::{Fact, Micros},
    micros,
    view::millis,
};
use crate::{ModelCall, ModelError, ModelReply, ModelRequest, ModelRole, Usage};

/// A piece ends after one of these. In JSON, the last two occur only outside strings.
const BOUNDARIES: [&str; 3] = ["\\n\\n", "},{\"", "],\""];

/// A model call that has ended, as a driver tells the run of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelExchange {
    /// Who called.
    pub role: ModelRole,
    /// The name of the model that was called last.
    pub model: String,
    /// With all retries.
    pub duration: Duration,
    /// The [`ModelRequest`] as JSON text, if it is to be kept.
    pub prompt: Option<String>,
    /// How it ended.
    pub outcome: Result<ModelReply, ModelError>,
}

impl ModelExchange {
    /// A call whose prompt is not kept.
    pub fn new(
        role: ModelRole,
        model: String,
        duration: Duration,
        outcome: Result<ModelReply, ModelError>,
    ) -> Self {
        Self { role, model, duration, prompt: None, outcome }
    }
}

/// What is journaled of a call besides its outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct CallDetails {
    role: ModelRole,
    model: String,
    duration: Micros,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    prompt: Vec<Part>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Part {
    New(Arc<str>),
    /// The pieces with the numbers from the first up to the second.
    Known(usize, usize),
}

impl CallDetails {
    fn new_pieces(&self) -> impl Iterator<Item = &Arc<str>> {
        self.prompt.iter().filter_map(|part| match part {
            Part::New(piece) => Some(piece),
            Part::Known(..) => None,
        })
    }
}

/// What a run remembers of its model calls, besides their [`Usage`].
#[derive(Default)]
pub(super) struct ModelLog {
    pieces: Vec<Arc<str>>,
    numbers: HashMap<Arc<str>, usize>,
}

impl ModelLog {
    pub(super) fn add(&mut self, details: Option<&CallDetails>) {
        for piece in details.into_iter().flat_map(CallDetails::new_pieces) {
            self.numbers.insert(piece.clone(), self.pieces.len());
            self.pieces.push(piece.clone());
        }
    }

    /// What to journal of `exchange`, given the pieces stored so far.
    pub(super) fn details(&self, exchange: &ModelExchange) -> CallDetails {
        let mut prompt = Vec::new();
        for piece in pieces(exchange.prompt.as_deref().unwrap_or_default()) {
            match (self.numbers.get(piece), prompt.last_mut()) {
                (Some(number), Some(Part::Known(_, end))) if number == end => *end += 1,
                (Some(&number), _) => prompt.push(Part::Known(number, number + 1)),
                (None, _) => prompt.push(Part::New(piece.into())),
            }
        }
        CallDetails {
            role: exchange.role,
            model: exchange.model.clone(),
            duration: micros(exchange.duration),
            prompt,
        }
    }

    fn request(&self, details: &CallDetails) -> Option<ModelRequest> {
        let mut text = String::new();
        for part in &details.prompt {
            match *part {
                Part::New(ref piece) => text += piece,
                Part::Known(start, end) => {
                    text.extend(self.pieces.get(start..end)?.iter().map(|piece| &**piece))
                }
            }
        }
        serde_json::from_str(&text).ok()
    }
}

fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let bytes = text.as_bytes();
        let ends_piece = |end: &usize| BOUNDARIES.iter().any(|mark| bytes[..*end].ends_with(mark.as_bytes()));
        let piece;
        (piece, text) = text.split_at((0..bytes.len()).find(ends_piece).unwrap_or(bytes.len()));
        (!piece.is_empty()).then_some(piece)
    })
}

impl History {
    /// The model calls of a run that have ended, in the order that they did.
    pub fn model_calls(records: &[Record]) -> Result<Vec<ModelCall>, DamagedHistory> {
        let state = Self::replay(records)?.state;
        let calls = records.iter().filter_map(|record| {
            let (caller, details, reply, error) = match &record.fact {
                Fact::ModelReplied { caller, details, reply, .. } => {
                    (caller, details.as_deref(), Some(&**reply), None)
                }
                Fact::ModelFailed { caller, details, error } => (caller, Some(&**details), None, Some(error)),
                _ => return None,
            };
            Some(ModelCall {
                role: details.map(|details| details.role),
                step: state.step_of(*caller).map(|step| state[step].name.clone()),
                model: details.map(|details| details.model.clone()),
                finished_ms: millis(record.at),
                duration_ms: details.map(|details| millis(details.duration)),
                usage: Usage::CALL + reply.map(Usage::of_reply).unwrap_or_default(),
                request: details.and_then(|details| state.model_log.request(details)),
                reply: reply.cloned(),
                error: error.cloned(),
            })
        });
        Ok(calls.collect())
    }
}
