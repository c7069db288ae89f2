//! Lays values out as Markdown, each under its field's own label. No model has a part in it, so nothing is invented.

use std::collections::{BTreeSet, HashSet};

use pae_core::{Findings, StepId, StepReport, abridge};
use serde_json::Value;

use crate::{
    catalog::{content_terms, label, one_line, terms},
    guided::is_id,
    results::{failures, finished, opened},
};

const MOST_STEPS: usize = 20;
const MOST_FIELDS: usize = 40;
const MOST_ROWS: usize = 25;
const MOST_COLUMNS: usize = 7;
const CELL_BYTES: usize = 200;
const FIELD_BYTES: usize = 2000;
const TEXT_BYTES: usize = 32_000;

pub(crate) struct Layout {
    sections: Vec<Section>,
    /// The words of the goal. A wide table keeps the columns that they name.
    goal: BTreeSet<String>,
}

#[derive(Default)]
struct Section {
    heading: String,
    lines: Vec<String>,
    /// Tables and texts, which follow the lines.
    blocks: Vec<String>,
}

impl Layout {
    pub(crate) fn new(goal: &str) -> Self {
        Self { sections: Vec::new(), goal: content_terms(goal) }
    }

    /// Every result that was not just a means to a later step, and every failure.
    pub(crate) fn of_findings(findings: &Findings) -> Self {
        let (mut layout, mut shown) = (Self::new(&findings.goal), finished(&findings.steps));
        let used: HashSet<&StepId> = shown.iter().flat_map(|step| &step.depends_on).collect();
        shown.retain(|step| step.description.is_some() || !used.contains(&step.id));
        let heading = |step: &StepReport| step.description.clone().unwrap_or_else(|| label(&step.tool));
        for step in shown.iter().take(MOST_STEPS) {
            layout.add(&heading(step), "", &opened(&step.result));
        }
        if shown.len() > MOST_STEPS {
            layout.add("Not shown", "further results", &(shown.len() - MOST_STEPS).into());
        }
        for step in failures(&findings.steps).into_iter().filter(|step| !step.replaced).take(MOST_STEPS) {
            layout.add(&heading(step), "failed", &step.error.as_deref().into());
        }
        layout
    }

    /// Has tables keep this column, however wide they are.
    pub(crate) fn require(&mut self, column: &str) {
        self.goal.extend(terms(column));
    }

    /// Adds a value to the section with this heading. A text with no `name` stands as it is.
    pub(crate) fn add(&mut self, heading: &str, name: &str, value: &Value) {
        let mut section = Section::default();
        match value {
            Value::String(_) if name.is_empty() => section.blocks.push(text(value, TEXT_BYTES)),
            _ => {
                let fields = flatten(name, value);
                for (name, field) in fields.iter().take(MOST_FIELDS) {
                    let name = capitalised(if name.is_empty() { "result" } else { name });
                    match rows(field) {
                        Some(rows) => section.blocks.push(format!("### {name}\n\n{}", self.table(rows))),
                        None => section.lines.push(format!("- {name}: {}", inline(field, FIELD_BYTES))),
                    }
                }
                section
                    .lines
                    .extend(more(fields.len(), MOST_FIELDS, "fields").map(|more| format!("- {more}")));
            }
        }
        let at = self.sections.iter().position(|known| known.heading == heading).unwrap_or_else(|| {
            self.sections.push(Section { heading: heading.into(), ..Section::default() });
            self.sections.len() - 1
        });
        let known = &mut self.sections[at];
        for (all, new) in [(&mut known.lines, section.lines), (&mut known.blocks, section.blocks)] {
            let new = Vec::from_iter(new.into_iter().filter(|entry| !all.contains(entry)));
            all.extend(new);
        }
    }

    pub(crate) fn render(&self) -> String {
        let mut paragraphs = Vec::new();
        for Section { heading, lines, blocks } in &self.sections {
            // A lone text, such as a saved plan's report, brings its own headings.
            let is_whole_answer = self.sections.len() == 1
                && lines.is_empty()
                && matches!(&blocks[..], [one] if !one.starts_with("### "));
            if !heading.is_empty() && !is_whole_answer {
                paragraphs.push(format!("## {}", one_line(heading, CELL_BYTES)));
            }
            paragraphs.extend((!lines.is_empty()).then(|| lines.join("\n")));
            paragraphs.extend(blocks.iter().cloned());
        }
        paragraphs.join("\n\n")
    }

    fn table(&self, rows: &[Value]) -> String {
        let shown = Vec::from_iter(rows.iter().take(MOST_ROWS).map(|row| flatten("", row)));
        let mut columns: Vec<&str> = Vec::new();
        for (name, _) in
            shown.iter().flatten().filter(|(_, cell)| !cell.is_null()).take(MOST_ROWS * MOST_FIELDS)
        {
            columns.extend((!columns.contains(&name.as_str())).then_some(name.as_str()));
        }
        let mut kept = columns.clone();
        let is_id = |name: &str| is_id(&name.replace(' ', "_"));
        kept.sort_by_key(|name| {
            (
                is_id(name),
                Some(name) != columns.iter().find(|name| !is_id(name)) && terms(name).is_disjoint(&self.goal),
            )
        });
        kept.truncate(MOST_COLUMNS);
        columns.retain(|name| kept.contains(name));

        let line = |cells: Vec<String>| {
            format!("| {} |", Vec::from_iter(cells.iter().map(|cell| cell.replace('|', "\\|"))).join(" | "))
        };
        let mut lines = vec![
            line(columns.iter().map(|name| capitalised(name)).collect()),
            format!("|{}", "---|".repeat(columns.len())),
        ];
        for row in &shown {
            let cell = |column: &&str| row.iter().find(|(name, cell)| name == column && !cell.is_null());
            let cells = columns.iter().map(|column| cell(column).map(|(_, cell)| inline(cell, CELL_BYTES)));
            lines.push(line(cells.map(Option::unwrap_or_default).collect()));
        }
        lines.extend(more(rows.len(), MOST_ROWS, "rows").map(|more| format!("\n{more}")));
        lines.join("\n")
    }
}

/// The values in nested objects, each with the labels that lead to it.
fn flatten<'a>(name: &str, value: &'a Value) -> Vec<(String, &'a Value)> {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().flat_map(|(key, field)| flatten(&joined(name, key), field)).collect()
        }
        _ => vec![(name.to_owned(), value)],
    }
}

/// The label of the field `key` of what is called `outer`.
pub(crate) fn joined(outer: &str, key: &str) -> String {
    format!("{outer} {}", label(key)).trim().to_owned()
}

/// The items of a list of objects.
pub(crate) fn rows(value: &Value) -> Option<&[Value]> {
    value.as_array().map(Vec::as_slice).filter(|rows| rows.iter().any(Value::is_object))
}

/// A value on one line.
pub(crate) fn inline(value: &Value, bytes: usize) -> String {
    one_line(&text(value, bytes), usize::MAX)
}

fn text(value: &Value, bytes: usize) -> String {
    fn whole(value: &Value) -> String {
        match value {
            Value::String(text) => text.trim().to_owned(),
            Value::Array(items) if !items.is_empty() => Vec::from_iter(items.iter().map(whole)).join("; "),
            Value::Object(fields) if !fields.is_empty() => {
                Vec::from_iter(fields.iter().map(|(key, field)| format!("{}: {}", label(key), whole(field))))
                    .join(", ")
            }
            Value::Null | Value::Array(_) | Value::Object(_) => "none".into(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
        }
    }
    whole(&abridge(value, bytes))
}

fn more(count: usize, shown: usize, things: &str) -> Option<String> {
    (count > shown).then(|| format!("… and {} more {things}", count - shown))
}

fn capitalised(name: &str) -> String {
    let name = one_line(name, CELL_BYTES);
    let mut chars = name.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}
