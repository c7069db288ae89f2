//! The journal's account of model calls. A prompt is kept as the JSON text of its request, in [`Pieces`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    DamagedHistory, History, Record,
    fact::{Fact, Micros},
    micros,
    pieces::{Pieces, Text},
    view::millis,
};
use crate::{ModelCall, ModelError, ModelReply, ModelRequest, ModelRole, Usage};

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
    #[serde(default, skip_serializing_if = "Text::is_empty")]
    pub(super) prompt: Text,
}

impl CallDetails {
    pub(super) fn new(exchange: &ModelExchange, pieces: &Pieces) -> Self {
        Self {
            role: exchange.role,
            model: exchange.model.clone(),
            duration: micros(exchange.duration),
            prompt: pieces.encode(exchange.prompt.as_deref().unwrap_or_default()),
        }
    }

    fn request(&self, pieces: &Pieces) -> Option<ModelRequest> {
        serde_json::from_str(&pieces.decode(&self.prompt)?).ok()
    }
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
                request: details.and_then(|details| details.request(&state.pieces)),
                reply: reply.cloned(),
                error: error.cloned(),
            })
        });
        Ok(calls.collect())
    }
}
