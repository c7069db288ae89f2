//! A ReAct conversation as it is journaled. It holds the model's replies; results are read from the run's steps.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use pae_core::{
    BoxError, Message, ModelReply, ModelRequest, PlanRequest, Problems, StepId, StepReport, StepStatus,
    ToolCall, abridge,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::target;
use crate::{PromptError, Prompts, budget::clip_middle, catalog::describe, replies::repair, results::opened};

/// The most that one result takes.
const RESULT_BYTES: usize = 16_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Transcript {
    turns: Vec<Turn>,
    /// The first step whose result the model had not yet seen when the turns before these were dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    compacted_at: Option<StepId>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Turn {
    Reply(Box<Round>),
    /// Something that the model was told between rounds.
    Note(String),
}

#[derive(Serialize, Deserialize)]
struct Round {
    /// Whole, so that the provider's own state goes back with it.
    reply: ModelReply,
    /// The step of each call.
    steps: Vec<StepId>,
    /// Why none of the calls was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rejected: Option<Problems>,
}

type Reports<'a> = HashMap<&'a StepId, &'a StepReport>;

fn by_id(steps: &[StepReport]) -> Reports<'_> {
    steps.iter().map(|step| (&step.id, step)).collect()
}

impl Transcript {
    /// The conversation so far, with whatever the run has to say about the last reply.
    pub(super) fn resume(request: &PlanRequest, prompts: &Prompts) -> Result<Self, BoxError> {
        let mut transcript = Option::<Self>::deserialize(&request.state)
            .map_err(|e| format!("the run's planner state is not a ReAct conversation: {e}"))?
            .unwrap_or_default();
        if let Some(rejection) = &request.rejected {
            let reports = by_id(&request.steps);
            match transcript.turns.last_mut() {
                Some(Turn::Reply(round)) if round.steps.iter().any(|step| !reports.contains_key(step)) => {
                    round.rejected = Some(rejection.problems.clone());
                }
                _ => transcript.turns.push(Turn::Note(repair(prompts, &rejection.problems)?)),
            }
        } else if let Some(trigger) = &request.trigger {
            transcript.turns.push(Turn::Note(clip_middle(trigger, 4000).into()));
        }
        Ok(transcript)
    }

    /// Adds a reply, and gives each of its calls a step id that the run has not seen.
    pub(super) fn push(&mut self, reply: ModelReply, steps: &[StepReport]) -> Vec<StepId> {
        let mut taken: Vec<&StepId> = self.rounds().flat_map(|round| &round.steps).collect();
        taken.extend(steps.iter().map(|step| &step.id));
        let number = |id: &&StepId| id.as_str().strip_prefix("call_")?.parse::<u32>().ok();
        let last = u64::from(taken.iter().filter_map(number).max().unwrap_or(0));
        let ids: Vec<StepId> =
            (last + 1..).take(reply.tool_calls.len()).map(|n| format!("call_{n}").into()).collect();
        self.turns.push(Turn::Reply(Box::new(Round { reply, steps: ids.clone(), rejected: None })));
        ids
    }

    fn rounds(&self) -> impl Iterator<Item = &Round> {
        self.turns.iter().filter_map(|turn| match turn {
            Turn::Reply(round) => Some(&**round),
            Turn::Note(_) => None,
        })
    }

    /// Drops the rounds, whose calls and results then stand in the opening message. Providers refuse signed reasoning
    /// once anything before it has changed, so no reply is kept. What the model has just been told is.
    pub(super) fn compact(&mut self, prompts: &Prompts) -> Result<(), PromptError> {
        let latest = self.rounds().filter_map(Round::first_step).last().cloned();
        self.compacted_at = latest.or(self.compacted_at.take());
        let note = match self.turns.pop() {
            Some(Turn::Note(note)) => Some(note),
            Some(Turn::Reply(round)) => {
                round.rejected.map(|problems| repair(prompts, &problems)).transpose()?
            }
            None => None,
        };
        self.turns = note.map(Turn::Note).into_iter().collect();
        Ok(())
    }

    /// The steps that come before these turns, such as those of a saved plan or of compacted rounds: the older ones,
    /// and those of the last compacted round.
    pub(super) fn steps_before<'a>(&self, steps: &'a [StepReport]) -> [&'a [StepReport]; 2] {
        let split = |steps: &'a [StepReport], at: Option<&StepId>| {
            steps.split_at(steps.iter().position(|step| Some(&step.id) == at).unwrap_or(steps.len()))
        };
        let (before, _) = split(steps, self.rounds().find_map(Round::first_step));
        split(before, self.compacted_at.as_ref()).into()
    }

    /// The tool that `reply` is stuck on: it only repeats calls, after a round whose repeats brought nothing new.
    pub(super) fn stuck_on<'a>(&self, reply: &'a ModelReply, steps: &[StepReport]) -> Option<&'a str> {
        let reports = by_id(steps);
        let (mut made, mut earlier) = (Vec::<(&ToolCall, &StepReport)>::new(), 0);
        for round in self.rounds().filter(|round| round.rejected.is_none() && !round.steps.is_empty()) {
            earlier = made.len();
            let calls = round.reply.tool_calls.iter().zip(&round.steps);
            made.extend(calls.filter_map(|(call, id)| Some((call, *reports.get(id)?))));
        }
        let same = |a: &ToolCall, b: &ToolCall| a.name == b.name && a.params == b.params;
        let stale = made[earlier..].iter().all(|(call, step)| {
            (made[..earlier].iter()).any(|(before, was)| {
                same(call, before) && was.result == step.result && was.error == step.error
            })
        });
        let repeats = reply.tool_calls.iter().all(|call| made.iter().any(|(before, _)| same(call, before)));
        reply.tool_calls.first().filter(|_| stale && repeats).map(|call| call.name.as_str())
    }

    /// Adds the conversation to `call`, with about `bytes` of results for each round, and says whether any was cut.
    /// How a round is written does not depend on later ones.
    pub(super) fn write(&self, call: &mut ModelRequest, request: &PlanRequest, bytes: usize) -> bool {
        let reports = by_id(&request.steps);
        let mut described: HashSet<&str> = call.tools.iter().map(|tool| &*tool.name).collect();
        let messages = &mut call.messages;
        let mut cut = false;
        for turn in &self.turns {
            let round = match turn {
                Turn::Note(note) => {
                    messages.push(Message::User(note.clone()));
                    continue;
                }
                // Providers refuse an empty message.
                Turn::Reply(round) if round.steps.is_empty() && round.reply.text.trim().is_empty() => {
                    continue;
                }
                Turn::Reply(round) => round,
            };
            messages.push(Message::Assistant(round.reply.clone()));
            let share = (bytes * 2 / round.steps.len().max(2)).min(RESULT_BYTES);
            for (call, id) in round.reply.tool_calls.iter().zip(&round.steps) {
                let outcome = round.outcome(id, &reports).map(opened);
                let mut content = match &outcome {
                    Ok(result) => {
                        let result = abridge(result, share);
                        cut |= matches!(result, Cow::Owned(_));
                        result
                            .as_str()
                            .filter(|text| !text.is_empty())
                            .map_or_else(|| result.to_string(), String::from)
                    }
                    Err(error) => clip_middle(error, share.max(400)).into(),
                };
                if let Some(note) = reports.get(id).and_then(|step| step.note.as_deref()) {
                    content += &format!("\n{}", clip_middle(note, share));
                }
                if outcome.is_err()
                    && let Some(tool) = request.tools.get(target(call, &request.tools).0)
                    && super::offered(tool)
                    && described.insert(&tool.name)
                {
                    content += &format!("\nThe tool:\n{}", describe(&[tool], &Default::default()));
                }
                let (call_id, name) = (call.id.clone(), call.name.clone());
                messages.push(Message::ToolResult { call_id, name, content, is_error: outcome.is_err() });
            }
        }
        // An answer is followed by a new request only if the run wants more; no request may end on it.
        if matches!(messages.last(), Some(Message::Assistant(_))) {
            messages.pop();
        }
        cut
    }
}

impl Round {
    fn first_step(&self) -> Option<&StepId> {
        self.steps.first().filter(|_| self.rejected.is_none())
    }

    fn outcome<'a>(&self, id: &StepId, reports: &Reports<'a>) -> Result<&'a Value, String> {
        if let Some(problems) = &self.rejected {
            let own = problems.iter().filter(|problem| problem.step.as_ref().is_none_or(|step| step == id));
            let own: Vec<String> = own
                .map(|problem| match &problem.place {
                    Some(place) => format!("`{place}`: {}", problem.message),
                    None => problem.message.clone(),
                })
                .collect();
            return Err(match &own[..] {
                [] => "not called, because another call of this round was faulty; send it again".into(),
                _ => format!("not called: {}", own.join("; ")),
            });
        }
        match reports.get(id) {
            Some(step) if step.status == StepStatus::Completed => Ok(&step.result),
            Some(step) => Err(step.error.clone().unwrap_or_else(|| format!("the call is {}", step.status))),
            None => Err("not called".into()),
        }
    }
}
