//! Results laid out for a small model: plain labelled lines, and only those that bear on the goal.
//!
//! Such a model reads slowly, copies whatever JSON it is shown, and takes the first likely figure that it sees.

use std::{borrow::Cow, collections::HashSet};

use pae_core::{StepId, StepReport, abridge};
use serde_json::Value;

use crate::{
    guided::is_id,
    results::{as_data, failures, finished},
    room::clip,
};

/// A step shown in fewer bytes than this says too little; it is better to show fewer steps.
const USEFUL_STEP: usize = 150;
const TEXT_BYTES: usize = 400;

pub(crate) struct Facts {
    pub(crate) lines: Vec<String>,
    pub(crate) cut: bool,
}

impl Facts {
    pub(crate) fn new(steps: &[StepReport], bytes: usize) -> Self {
        let mut shown = finished(steps);
        // A step that says nothing of its purpose, and whose result was used, was only a means.
        let used: HashSet<&StepId> = shown.iter().flat_map(|step| &step.depends_on).collect();
        let described = shown.iter().any(|step| step.description.is_some());
        shown.retain(|step| !described || step.description.is_some() || !used.contains(&step.id));
        let mut facts = Self { lines: Vec::new(), cut: false };
        let skipped = shown.len().saturating_sub(1 + bytes / USEFUL_STEP);
        facts.cut = skipped > 0;
        for step in &shown[skipped..] {
            facts.add(step, bytes / (shown.len() - skipped));
        }
        let failed = failures(steps);
        for step in failed.iter().take(3) {
            let error = clip(step.error.as_deref().unwrap_or_default(), TEXT_BYTES);
            facts.lines.push(as_data(&format!("{} failed: {error}", heading(step))));
        }
        facts.lines.extend((failed.len() > 3).then(|| format!("{} more steps failed.", failed.len() - 3)));
        facts
    }

    fn add(&mut self, step: &StepReport, bytes: usize) {
        let (mut lists, mut lines) = (Vec::new(), Vec::new());
        match &*step.result {
            Value::Object(fields) => {
                lists.extend(fields.values().filter_map(Value::as_array).filter(|items| is_table(items)));
                lines.push(self.record(&step.result, bytes));
            }
            Value::Array(items) if is_table(items) => lists.push(items),
            value => lines.push(self.plain(value, bytes)),
        }
        let mut spent: usize = lines.iter().map(String::len).sum();
        for items in lists {
            for (index, item) in items.iter().enumerate() {
                if spent > bytes && index > 0 {
                    self.cut = true;
                    lines.push(format!("- and {} more", items.len() - index));
                    break;
                }
                lines.push(format!("- {}", self.record(item, bytes)));
                spent += lines.last().map_or(0, String::len);
            }
        }
        self.lines.push(as_data(&format!("[{}]", heading(step))));
        self.lines.extend(lines.iter().filter(|line| !line.is_empty()).map(|line| as_data(line)));
    }

    /// The fields of an object on one line, without empty ones, ids and tables.
    fn record(&mut self, value: &Value, bytes: usize) -> String {
        let Some(fields) = value.as_object() else { return self.plain(value, bytes) };
        let mut line = String::new();
        for (name, value) in fields {
            if value.is_null()
                || (is_id(name) && fields.len() > 2)
                || value.as_array().is_some_and(|items| is_table(items))
            {
                continue;
            } else if line.len() > bytes {
                self.cut = true;
                break;
            }
            let separator = if line.is_empty() { "" } else { ", " };
            line += &format!("{separator}{}: {}", name.replace('_', " "), self.plain(value, bytes));
        }
        line
    }

    fn plain(&mut self, value: &Value, bytes: usize) -> String {
        let value = abridge(value, bytes);
        self.cut |= matches!(value, Cow::Owned(_));
        value.as_str().map_or_else(|| value.to_string(), str::to_owned)
    }
}

fn is_table(items: &[Value]) -> bool {
    items.first().is_none_or(Value::is_object)
}

fn heading(step: &StepReport) -> String {
    match &step.description {
        Some(description) => clip(description, 200).into(),
        None => format!("{} {}", step.tool, abridge(&step.params, 120)),
    }
}
