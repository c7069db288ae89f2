//! All that reached a run from outside, read back from its journal: what a replay has to supply.

use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    DamagedHistory, History, Launch, Record,
    command::Caller,
    fact::Fact,
    launch,
    state::{NodeId, State},
};
use crate::{
    Answer, FailureKind, ModelCall, Request, RequestKind, StepId, ToolError, ToolErrorKind,
    tool::catalog::LLM, value::null,
};

/// A run's job, and what it got from tools, models and people, in the order that it came.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transcript {
    /// The job.
    pub launch: Launch,
    /// A model step is told by its model calls. Any other tool is told by its result, whether it called a model or not.
    pub entries: Vec<Entry>,
}

/// One thing that reached a run from outside.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Entry {
    /// An attempt at a tool call ended.
    #[non_exhaustive]
    ToolCall {
        /// The step.
        step: StepId,
        /// The tool.
        tool: Arc<str>,
        /// What it was given.
        params: Arc<Value>,
        /// What it gave, or null.
        #[serde(default)]
        result: Arc<Value>,
        /// The [note](crate::Context::note) that it left.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        /// Why it gave nothing.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<ToolError>,
    },
    /// A model call ended.
    ModelCall(Box<ModelCall>),
    /// A person answered.
    #[non_exhaustive]
    Answer {
        /// What was asked.
        request: Box<Request>,
        /// What they said.
        answer: Answer,
    },
}

impl History {
    /// The transcript of a run.
    pub fn transcript(records: &[Record]) -> Result<Transcript, DamagedHistory> {
        // This has checked the records, so they can be applied below.
        let mut model_calls = Self::model_calls(records)?.into_iter();
        let Some(Fact::Created(created)) = records.first().map(|record| &record.fact) else {
            unreachable!("a history starts with its creation")
        };
        let mut reader = Reader { state: State::new(created), calling: HashSet::default() };
        let mut entries = Vec::new();
        for Record { at, fact, .. } in &records[1..] {
            entries.extend(match fact {
                Fact::ModelReplied { caller, .. } | Fact::ModelFailed { caller, .. } => {
                    let is_replayed = !matches!(caller, Caller::Step(step) if !reader.is_model_step(*step));
                    model_calls.next().filter(|_| is_replayed).map(|call| Entry::ModelCall(Box::new(call)))
                }
                _ => reader.entry(fact),
            });
            reader.state.apply(*at, fact);
        }
        Ok(Transcript { launch: launch::job_of(created), entries })
    }
}

struct Reader {
    /// As it was before the fact at hand.
    state: State,
    /// The steps whose tool call is under way.
    calling: HashSet<NodeId>,
}

impl Reader {
    fn is_model_step(&self, step: NodeId) -> bool {
        &*self.state.step(step).tool == LLM
    }

    /// The journal has what the run made of an error, so each is given the kind that leads to the same again.
    fn entry(&mut self, fact: &Fact) -> Option<Entry> {
        let (step, outcome) = match fact {
            Fact::Started { step, .. } if !self.is_model_step(*step) => {
                self.calling.insert(*step);
                return None;
            }
            Fact::Answered { request, answer } => {
                let request = Box::new(self.state.request(request)?.request.clone());
                return Some(Entry::Answer { request, answer: (**answer).clone() });
            }
            Fact::Finished { step, result, note } => (step, Ok((result.clone(), note.clone()))),
            Fact::Retrying { step, error, .. } => (step, Err(ToolError::nothing_happened(error))),
            Fact::Failed { step, failure, .. } => {
                let kind = match failure.kind {
                    FailureKind::TimedOut => ToolErrorKind::TimedOut,
                    FailureKind::Unknown => ToolErrorKind::Unknown,
                    _ if failure.no_effect => ToolErrorKind::Refused,
                    _ => ToolErrorKind::Failed,
                };
                (step, Err(ToolError::new(kind, &failure.error)))
            }
            Fact::Asked { by: Caller::Step(step), request, .. } if request.kind == RequestKind::InDoubt => {
                let cause = request.message.split_once(": ").map_or(&*request.message, |(_, cause)| cause);
                (step, Err(ToolError::unknown(cause)))
            }
            Fact::Interrupted(step) | Fact::Asked { by: Caller::Step(step), .. } => {
                self.calling.remove(step);
                return None;
            }
            _ => return None,
        };
        let node = &self.state[self.calling.take(step)?];
        let (result, note) = outcome.clone().unwrap_or_else(|_| (null(), None));
        Some(Entry::ToolCall {
            step: node.name.clone(),
            tool: self.state.step(*step).tool.clone(),
            params: self.state.params(*step).unwrap_or_else(null),
            result,
            note,
            error: outcome.err(),
        })
    }
}
