//! Finds the entry of a recording that answers a call or a request, and keeps track of those that are used up.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;
use pae_core::{
    Request, RequestKind, StepId,
    run::{Call, Entry},
};
use serde_json::Value;

/// What an entry answers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// Left out where a live model names the steps.
    step: Option<StepId>,
    subject: Subject,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Tool(Arc<str>, Arc<Value>),
    Model,
    /// An approval or a doubt, by its kind's name.
    RequestAbout(String, Arc<str>, Arc<Value>),
    Request(String),
}

impl Key {
    pub(super) fn of_call(call: &Call) -> Self {
        Self::of_tool(Some(&call.step), &call.tool, &call.params)
    }

    pub(super) fn of_tool(step: Option<&StepId>, tool: &Arc<str>, params: &Arc<Value>) -> Self {
        Self { step: step.cloned(), subject: Subject::Tool(tool.clone(), params.clone()) }
    }

    pub(super) fn of_model(step: Option<&StepId>) -> Self {
        Self { step: step.cloned(), subject: Subject::Model }
    }

    pub(super) fn of_request(request: &Request) -> Self {
        let kind = request.kind.to_string();
        let subject = match request.tool.clone().filter(|_| request.kind != RequestKind::Question) {
            Some(tool) => Subject::RequestAbout(kind, tool, request.params.clone()),
            None => Subject::Request(kind),
        };
        Self { step: request.step.clone(), subject }
    }

    fn of_entry(entry: &Entry) -> Option<Self> {
        match entry {
            Entry::ToolCall { step, tool, params, .. } => Some(Self::of_tool(Some(step), tool, params)),
            Entry::ModelCall(call) => Some(Self::of_model(call.step.as_ref())),
            Entry::Answer { request, .. } => Some(Self::of_request(request)),
            _ => None,
        }
    }
}

pub(super) struct Script<'a> {
    entries: &'a [Entry],
    ignores_steps: bool,
    /// The positions of the entries that are left, in order.
    left: HashMap<Key, VecDeque<usize>>,
    /// The position of the entry that was used last.
    latest: HashMap<Key, usize>,
    is_used: Vec<bool>,
    first_unused: usize,
}

impl<'a> Script<'a> {
    pub(super) fn new(entries: &'a [Entry], ignores_steps: bool) -> Self {
        let (left, latest, is_used) = (HashMap::default(), HashMap::default(), vec![false; entries.len()]);
        let mut script = Self { entries, ignores_steps, left, latest, is_used, first_unused: 0 };
        for (position, key) in
            entries.iter().enumerate().filter_map(|(at, entry)| Some((at, Key::of_entry(entry)?)))
        {
            script.left.entry(script.normalised(key)).or_default().push_back(position);
        }
        script
    }

    fn normalised(&self, key: Key) -> Key {
        Key { step: key.step.filter(|_| !self.ignores_steps), ..key }
    }

    /// The position of the next entry for `key`.
    pub(super) fn next(&self, key: Key) -> Option<usize> {
        self.left.get(&self.normalised(key))?.front().copied()
    }

    /// The position of the entry that was used last for `key`.
    pub(super) fn latest(&self, key: Key) -> Option<usize> {
        self.latest.get(&self.normalised(key)).copied()
    }

    /// Uses up an entry that [`next`](Self::next) gave, or uses one again.
    pub(super) fn take(&mut self, position: usize) -> &'a Entry {
        let entry = &self.entries[position];
        if let Some(key) = Key::of_entry(entry).filter(|_| !self.is_used[position]) {
            let key = self.normalised(key);
            self.left.get_mut(&key).and_then(VecDeque::pop_front);
            self.latest.insert(key, position);
        }
        self.is_used[position] = true;
        while self.is_used.get(self.first_unused) == Some(&true) {
            self.first_unused += 1;
        }
        entry
    }

    /// Whether no entry before `position` is left.
    pub(super) fn is_due(&self, position: usize) -> bool {
        position <= self.first_unused
    }

    pub(super) fn unused(&self) -> impl Iterator<Item = &'a Entry> {
        self.entries.iter().zip(&self.is_used).filter(|(_, is_used)| !**is_used).map(|(entry, _)| entry)
    }
}
