//! Telling a model of the tools: which of them, and in what words.

mod rank;
mod shape;

use std::{collections::HashSet, fmt::Write};

use pae_core::{Effect, ToolSpec};

pub(crate) use self::{
    rank::{content_terms, label, rank, terms},
    shape::{Field, Shape},
};
use crate::room::clip;

/// More tools than this distract a model more than they help it.
const MOST_SHOWN: usize = 48;
/// The most tools that are described later, because a plan used them.
const MOST_ADDED: usize = 16;

/// The tools that are described in full, and the rest. Both keep the catalogue's order.
pub(crate) struct Selection<'a> {
    pub(crate) shown: Vec<&'a ToolSpec>,
    others: Vec<&'a ToolSpec>,
}

impl<'a> Selection<'a> {
    /// The built-in tools, and as many others as `bytes` has room for, the most relevant to `goal` first.
    pub(crate) fn new(tools: impl IntoIterator<Item = &'a ToolSpec>, goal: &str, bytes: usize) -> Self {
        const LEAST_SHOWN: usize = 3;

        let tools: Vec<&ToolSpec> = tools.into_iter().collect();
        let mut chosen = HashSet::new();
        let mut spent = 0;
        for tool in rank(&tools, goal).into_iter().filter(|tool| !is_built_in(tool)).take(MOST_SHOWN) {
            spent += describe(&[tool]).len();
            if spent > bytes && chosen.len() >= LEAST_SHOWN {
                break;
            }
            chosen.insert(&tool.name);
        }
        let (shown, others) = tools.iter().partition(|tool| is_built_in(tool) || chosen.contains(&tool.name));
        Self { shown, others }
    }

    /// The names of the tools that are not shown, in at most `bytes`.
    pub(crate) fn other_names(&self, bytes: usize) -> String {
        let names: Vec<&str> = self.others.iter().map(|tool| tool.name.as_str()).collect();
        clip(&names.join(", "), bytes).into()
    }

    /// Those of the named tools that are not shown.
    pub(crate) fn others_among<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Vec<&'a ToolSpec> {
        let names: HashSet<&str> = names.into_iter().collect();
        self.others
            .iter()
            .copied()
            .filter(|tool| names.contains(tool.name.as_str()))
            .take(MOST_ADDED)
            .collect()
    }
}

/// Whether the tool serves any goal, whatever its words.
pub(crate) fn is_built_in(tool: &ToolSpec) -> bool {
    tool.computes || tool.uses_model || ["sleep", "ask_user"].contains(&tool.name.as_str())
}

/// Each tool as a signature with its effect, then what it does and what its fields mean.
pub(crate) fn describe(tools: &[&ToolSpec]) -> String {
    let mut text = String::new();
    for tool in tools {
        let input = Shape::of(&tool.input_schema);
        let output = tool.output_schema.as_ref().map_or(Shape::Any, Shape::of);
        let _ = write!(text, "- {} {input}", tool.name);
        if output != Shape::Any {
            let _ = write!(text, " -> {output}");
        }
        if tool.effect != Effect::Read {
            let _ = write!(text, " [{}]", tool.effect);
        }
        if tool.untrusted {
            text += " [untrusted]";
        }
        let _ = writeln!(text, "\n  {}", one_line(&tool.description, 1000));
        for (prefix, shape) in [("", &input), ("result.", &output)] {
            describe_fields(&mut text, prefix, shape);
        }
    }
    text.trim_end().into()
}

fn describe_fields(text: &mut String, prefix: &str, shape: &Shape) {
    for Field { name, about, shape, .. } in shape.fields() {
        if !about.is_empty() {
            let _ = writeln!(text, "  {prefix}{name}: {}", one_line(about, 300));
        }
        // Parameters must be written exactly, so their inner fields are explained too.
        if !prefix.starts_with("result.") {
            describe_fields(text, &format!("{prefix}{name}."), shape.item().unwrap_or(shape));
        }
    }
}

pub(crate) fn one_line(text: &str, bytes: usize) -> String {
    clip(text, bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}
