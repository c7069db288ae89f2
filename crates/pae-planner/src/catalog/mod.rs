//! Telling a model of the tools: which of them, and in what words.

mod describe;
mod rank;

use std::collections::BTreeMap;

use pae_core::ToolSpec;

use self::describe::Describer;
pub(crate) use self::{
    describe::{SeenResults, describe, one_line, signature},
    rank::{content_terms, label, rank, terms},
};
use crate::budget::{clip, clip_middle};

/// More tools than this distract a model more than they help it.
const MOST_SHOWN: usize = 64;
const LEAST_SHOWN: usize = 3;
/// The most tools that are described later, because a plan used them or a model asked for them.
const MOST_ADDED: usize = 24;
/// How many tools a search by words finds.
const MOST_FOUND: usize = 5;

/// The tools that are described in full, and the rest. Each list of tools keeps the catalogue's order.
pub(crate) struct Selection<'a> {
    /// Described whatever the goal: all tools if they fit, or else the built-in ones.
    pub(crate) fixed: Vec<&'a ToolSpec>,
    /// Described because they are relevant to the goal.
    pub(crate) relevant: Vec<&'a ToolSpec>,
    pub(crate) hidden: Vec<&'a ToolSpec>,
    /// The names of `relevant`, the most relevant first.
    ranked: Vec<&'a str>,
}

impl<'a> Selection<'a> {
    /// All the tools if `bytes` holds them. Otherwise about half of it goes to the most relevant, which leaves
    /// space for the names of the rest.
    pub(crate) fn new(tools: Vec<&'a ToolSpec>, seen: &SeenResults, goal: &str, bytes: usize) -> Self {
        let (fixed, optional): (Vec<_>, Vec<_>) = tools.iter().partition(|tool| is_built_in(tool));
        if count_fitting(&optional, seen, bytes) == optional.len() {
            return Self { fixed: tools, relevant: Vec::new(), hidden: Vec::new(), ranked: Vec::new() };
        }
        let ranked = rank(&optional, goal);
        let ranked: Vec<&str> =
            ranked[..count_fitting(&ranked, seen, bytes / 2)].iter().map(|tool| &*tool.name).collect();
        let (relevant, hidden) = optional.iter().partition(|tool| ranked.contains(&&*tool.name));
        Self { fixed, relevant, hidden, ranked }
    }

    /// The relevant tools, and then those of `names` that are hidden. Where together they would take more than
    /// `bytes`, the least relevant are dropped, but never one that is named.
    pub(crate) fn relevant_with(
        &self,
        names: &[&str],
        seen: &SeenResults,
        bytes: usize,
    ) -> Vec<&'a ToolSpec> {
        let mut hidden: BTreeMap<&str, _> = self.hidden.iter().map(|tool| (&*tool.name, *tool)).collect();
        let added: Vec<_> = names.iter().filter_map(|name| hidden.remove(name)).take(MOST_ADDED).collect();
        let mut shown = [&self.relevant[..], &added].concat();
        let mut unnamed = self.ranked.iter().rev().filter(|name| !names.contains(name));
        while !added.is_empty()
            && describe(&shown, seen).len() > bytes
            && let Some(least_relevant) = unnamed.next()
        {
            shown.retain(|tool| tool.name != *least_relevant);
        }
        shown
    }
}

/// How many of the first tools can be described in `bytes`.
fn count_fitting(tools: &[&ToolSpec], seen: &SeenResults, bytes: usize) -> usize {
    let (mut describer, mut spent) = (Describer::new(seen), 0);
    let fitting = tools.iter().take(MOST_SHOWN).take_while(|tool| {
        spent += describer.tool(tool).len();
        spent <= bytes
    });
    fitting.count().max(LEAST_SHOWN).min(tools.len())
}

/// The tool that `query` names, or else those that its words fit best.
pub(crate) fn find<'a>(tools: &'a [ToolSpec], query: &str) -> Vec<&'a ToolSpec> {
    match tools.iter().find(|tool| tool.name == query) {
        Some(tool) => vec![tool],
        None => rank(&tools.iter().collect::<Vec<_>>(), query).into_iter().take(MOST_FOUND).collect(),
    }
}

/// The names of tools in at most `bytes`. Those that start alike share their start: `git_repo_{get, edit, list}`.
pub(crate) fn names<'a>(tools: impl IntoIterator<Item = &'a ToolSpec>, bytes: usize) -> String {
    let mut groups: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for tool in tools {
        let prefix = tool.name.match_indices('_').take(2).last().map_or(0, |(at, _)| at + 1);
        groups.entry(&tool.name[..prefix]).or_default().push(&tool.name[prefix..]);
    }
    let groups = groups.iter().map(|(prefix, ends)| match &ends[..] {
        [_, _, ..] if !prefix.is_empty() => format!("{prefix}{{{}}}", ends.join(", ")),
        _ => format!("{prefix}{}", ends.join(", ")),
    });
    clip(&groups.collect::<Vec<_>>().join(", "), bytes).into()
}

/// What servers say about the use of their tools, each text once, in about `bytes` in all.
pub(crate) fn instructions(tools: &[ToolSpec], bytes: usize) -> String {
    let mut by_text: BTreeMap<&str, Vec<&ToolSpec>> = BTreeMap::new();
    for (text, tool) in tools.iter().filter_map(|tool| Some((tool.instructions.as_deref()?, tool))) {
        by_text.entry(text).or_default().push(tool);
    }
    let share = bytes / by_text.len().max(1);
    let lines = by_text.into_iter().map(|(text, tools)| {
        format!("About {}: {}", names(tools, 120), one_line(&clip_middle(text, share), usize::MAX))
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Whether the tool serves any goal, whatever its words.
pub(crate) fn is_built_in(tool: &ToolSpec) -> bool {
    tool.computes || tool.uses_model || ["sleep", "ask_user"].contains(&tool.name.as_str())
}
