//! Results laid out for a small model: plain labelled lines, and few beyond those that bear on the goal.
//!
//! Such a model reads slowly, copies whatever JSON it is shown, and takes the first likely value that it sees. A
//! step's description can point at a field of its result by naming it in parentheses, as in
//! `age of Omar (birth date)`; several such clauses are parted by `; `.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashSet},
};

use pae_core::{StepId, StepReport, abridge};
use serde_json::{Map, Value};

use crate::{
    budget::clip,
    catalog::{content_terms, label, terms},
    guided::is_id,
    results::{as_data, failures, finished, opened},
};

/// A step shown in fewer bytes than this says too little; it is better to show fewer steps.
const USEFUL_STEP: usize = 150;
const MOST_FAILURES: usize = 3;
const MOST_SECTIONS: usize = 8;
/// A longer table is shown with only its leading columns and those that the goal names.
const MOST_WIDE_ROWS: usize = 5;

/// The lines about one thing.
pub(crate) struct Section {
    /// What they are about. Failures have no topic.
    pub(crate) topic: Option<String>,
    pub(crate) lines: Vec<String>,
}

pub(crate) struct PlainResults {
    pub(crate) sections: Vec<Section>,
    pub(crate) cut: bool,
    goal: BTreeSet<String>,
    /// The size limit of one step.
    bytes: usize,
}

impl PlainResults {
    pub(crate) fn new(goal: &str, steps: &[StepReport], bytes: usize) -> Self {
        let mut shown = finished(steps);
        // A step that says nothing of its purpose, and whose result was used, was only a means.
        let used: HashSet<&StepId> = shown.iter().flat_map(|step| &step.depends_on).collect();
        let described = shown.iter().any(|step| step.description.is_some());
        shown.retain(|step| !described || step.description.is_some() || !used.contains(&step.id));
        let (left_out, shown) = shown.split_at(shown.len().saturating_sub(1 + bytes / USEFUL_STEP));

        let bytes = bytes / shown.len().max(1);
        let mut facts =
            Self { sections: Vec::new(), cut: !left_out.is_empty(), goal: content_terms(goal), bytes };
        for step in shown {
            for clause in heading(step).split("; ") {
                facts.add(clause, &opened(&step.result));
            }
        }
        let failed = failures(steps);
        let failure = |step: &&StepReport| {
            format!("[{}] failed: {}", heading(step), clip(step.error.as_deref().unwrap_or_default(), 400))
        };
        let mut lines: Vec<String> = failed.iter().take(MOST_FAILURES).map(failure).collect();
        lines.extend(
            (failed.len() > MOST_FAILURES)
                .then(|| format!("{} more steps failed.", failed.len() - MOST_FAILURES)),
        );
        facts.push(None, &lines);
        facts
    }

    /// Whether this is a report of several tables, which a small model mixes up if it sees them together.
    pub(crate) fn is_report(&self) -> bool {
        let tables = self.sections.iter().filter(|section| section.lines.len() > 1).count();
        tables >= 2 && (3..=MOST_SECTIONS).contains(&self.sections.len())
    }

    fn push(&mut self, topic: Option<&str>, lines: &[String]) {
        let lines: Vec<String> = lines.iter().map(|line| as_data(line.trim_end())).collect();
        self.sections.extend((!lines.is_empty()).then(|| Section { topic: topic.map(as_data), lines }));
    }

    fn add(&mut self, clause: &str, result: &Value) {
        let pointed = clause.strip_suffix(')').and_then(|clause| clause.rsplit_once(" ("));
        let has = |value: &Value, wanted: &str| columns(value).any(|(name, _)| label(name) == wanted);
        let (purpose, wanted) = match pointed {
            Some((purpose, wanted)) if has(result, wanted) || has(&result[0], wanted) => {
                (purpose, Some(wanted))
            }
            Some((purpose, wanted))
                if result.as_object().is_some_and(|all| all.keys().any(|name| label(name) == wanted)) =>
            {
                (purpose, None)
            }
            _ => (clause, None),
        };
        // Told how many there are but not which, a small model makes them up.
        let wanted = wanted.filter(|wanted| !wanted.ends_with(" count") || result.is_array());
        let summary = match table(result) {
            Some(_) => String::new(),
            None => self.record(result, wanted, if wanted.is_some() { 0 } else { usize::MAX }),
        };
        let mut lines = vec![format!("[{purpose}] {summary}")];
        let inner = result.as_object().into_iter().flat_map(Map::values).filter(|_| wanted.is_none());
        for rows in [result].into_iter().chain(inner).filter_map(table) {
            self.add_rows(&mut lines, rows, wanted);
        }
        self.push(Some(purpose), &lines);
    }

    fn add_rows(&mut self, lines: &mut Vec<String>, rows: &[Value], wanted: Option<&str>) {
        let leading = match wanted {
            Some(_) => 1,
            // Of things that have names, it is the names that are asked for; a second name in a row gets mistaken.
            None if rows.len() > MOST_WIDE_ROWS || rows[0].get("name").is_some() => 2,
            None => usize::MAX,
        };
        let mut spent: usize = lines.iter().map(String::len).sum();
        for (index, row) in rows.iter().enumerate() {
            if spent > self.bytes && index > 0 {
                self.cut = true;
                return lines.push(format!("- and {} more", rows.len() - index));
            }
            let line = format!("- {}", self.record(row, wanted, leading));
            spent += line.len();
            lines.push(line);
        }
    }

    /// On one line: the `leading` fields of an object, the `wanted` one, and those that the goal has a word for.
    fn record(&mut self, value: &Value, wanted: Option<&str>, leading: usize) -> String {
        if !value.is_object() {
            return self.plain(value);
        }
        let (mut shown, mut spent) = (Vec::new(), 0);
        for (index, (name, field)) in columns(value).enumerate() {
            let is_wanted = wanted == Some(&label(name));
            let last_word = label(name).rsplit(' ').next().map(terms).unwrap_or_default();
            // "Owner email" is an email; but "order total" is not what "total spent" asks for.
            let named =
                terms(name).is_subset(&self.goal) || (field.is_string() && last_word.is_subset(&self.goal));
            if !is_wanted && (field.is_null() || !(index < leading || named)) {
                continue;
            } else if spent > self.bytes && !is_wanted {
                self.cut = true;
                continue;
            }
            let text = match field {
                Value::Object(_) if !is_wanted => self.record(field, None, usize::MAX),
                _ => format!("{}: {}", label(name), self.plain(field)),
            };
            spent += text.len();
            shown.extend((!text.is_empty()).then_some(text));
        }
        shown.join(", ")
    }

    fn plain(&mut self, value: &Value) -> String {
        let value = abridge(value, self.bytes);
        self.cut |= matches!(value, Cow::Owned(_));
        match &*value {
            Value::String(text) => text.clone(),
            Value::Null => "none".into(),
            other => other.to_string(),
        }
    }
}

/// The fields of an object that are neither tables nor, unless there is little else, ids.
fn columns(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let count = value.as_object().map_or(0, Map::len);
    let fields = value.as_object().into_iter().flatten();
    fields.filter(move |(name, field)| table(field).is_none() && !(is_id(name) && count > 2))
}

fn table(value: &Value) -> Option<&[Value]> {
    value.as_array().map(Vec::as_slice).filter(|rows| rows.first().is_some_and(Value::is_object))
}

fn heading(step: &StepReport) -> String {
    match &step.description {
        Some(description) => clip(description, 600).into(),
        None if step.params.is_null() => step.tool.to_string(),
        None => format!("{} {}", step.tool, abridge(&step.params, 120)),
    }
}
