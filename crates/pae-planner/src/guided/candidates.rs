//! What results can tell: each of their fields, lists and columns, with a label and its value.

use pae_core::StepReport;
use serde_json::Value;

use super::{is_id, questions::Form, routes::Route, steps::path};
use crate::{
    catalog::{label, terms},
    layout::{inline, joined, rows},
    results::opened,
};

/// From one result. A map of thousands of keys is no record to choose from.
const MOST_CANDIDATES: usize = 80;

#[derive(Clone)]
pub(super) struct Candidate {
    pub(super) label: String,
    pub(super) value: Value,
    /// Where the value is, or each of its items. These are references without their braces.
    pub(super) paths: Vec<String>,
    /// The values of the goal that it is about.
    pub(super) about: String,
    /// The list of which it is a column.
    pub(super) table: Option<Box<Candidate>>,
    /// It is the number of items in a list beside it.
    is_count: bool,
}

impl Candidate {
    /// Whether the value is of this form. A phone number counts as a number, and a year as a date.
    pub(super) fn has_form(&self, form: Form) -> bool {
        match (form, self.column().and_then(<[_]>::first).unwrap_or(&self.value)) {
            (Form::List, _) => self.value.is_array(),
            (Form::Number, Value::String(text)) => !is_date(text) && !text.contains(char::is_alphabetic),
            (Form::Number, value) => value.is_number() && !self.is_count,
            (Form::Count, value) => value.is_u64(),
            (Form::Date, Value::String(text)) => is_date(text) || text.chars().nth(2) == Some(':'),
            (Form::Date, value) => value.as_u64().is_some_and(|year| (1800..2200).contains(&year)),
            (Form::Text, value) => !value.is_number(),
        }
    }

    pub(super) fn column(&self) -> Option<&[Value]> {
        self.table.as_ref().and(self.value.as_array()).map(Vec::as_slice)
    }

    /// Its columns, each with one value for each row.
    pub(super) fn columns(&self) -> Vec<Self> {
        let Some(rows) = rows(&self.value) else { return Vec::new() };
        let names = rows.iter().find_map(Value::as_object).into_iter().flat_map(|first| first.keys());
        let column = |name: &String| Self {
            label: label(name),
            value: rows.iter().map(|row| row[name].clone()).collect(),
            paths: self.paths.iter().map(|row| path(row, name)).collect(),
            about: self.about.clone(),
            table: Some(Box::new(self.clone())),
            is_count: false,
        };
        names.filter(|name| !is_id(name)).take(MOST_CANDIDATES).map(column).collect()
    }
}

pub(super) fn is_date(text: &str) -> bool {
    text.len() >= 7
        && text
            .bytes()
            .zip(b"0000-00")
            .all(|(byte, form)| byte == *form || (*form == b'0' && byte.is_ascii_digit()))
}

/// The candidates in the result of `step`, which is the last of `route`. `source` is the step before it.
pub(super) fn of_result(
    route: &Route<'_>,
    step: &StepReport,
    source: Option<&StepReport>,
    about: &str,
) -> Vec<Candidate> {
    let mut result = opened(&step.result).into_owned();
    if let Some((list, source)) = route.links.last().and_then(|link| link.each).zip(source) {
        let source = opened(&source.result);
        name_rows(&mut result, if list.is_empty() { &source } else { &source[list] });
    }
    let mut walk = Walk { route, about, found: Vec::new() };
    walk.visit(String::new(), &result, format!("{}.result", step.id));
    // A tool that gives one page of a list counts all of it.
    let lengths =
        Vec::from_iter(walk.found.iter().filter_map(|list| Some(list.value.as_array()?.len() as u64)));
    for candidate in &mut walk.found {
        let count = candidate.value.as_u64().filter(|_| !lengths.is_empty());
        candidate.is_count =
            count.is_some_and(|count| lengths.contains(&count) || candidate.label.ends_with("count"));
    }
    walk.found
}

/// Gives the result of each instance the first text of the item that it is for, such as a title.
fn name_rows(results: &mut Value, items: &Value) {
    for (result, item) in
        results.as_array_mut().into_iter().flatten().zip(items.as_array().into_iter().flatten())
    {
        let name =
            item.as_object().into_iter().flatten().find(|(key, value)| value.is_string() && !is_id(key));
        if let (Some(fields), Some((key, name))) = (result.as_object_mut(), name)
            && !fields.contains_key(key)
        {
            fields.shift_insert(0, key.clone(), name.clone());
        }
    }
}

/// The rows among `candidates` that mention `value`. A single row is taken apart like any record.
pub(super) fn narrowed(candidates: &[Candidate], route: &Route<'_>, value: &str) -> Vec<Candidate> {
    let (mut found, wanted) = (Vec::new(), value.to_lowercase());
    for table in candidates {
        let all = rows(&table.value).unwrap_or_default().iter().zip(&table.paths);
        let mentions = |row: &Value| {
            let mut cells = row.as_object().into_iter().flatten();
            cells.any(|(_, cell)| position_of(&wanted, &inline(cell, 200).to_lowercase()).is_some())
        };
        let (rows, paths): (Vec<Value>, Vec<String>) =
            all.filter(|(row, _)| mentions(row)).map(|(row, path)| (row.clone(), path.clone())).unzip();
        let about = [table.about.as_str(), value].join(", ").trim_start_matches(", ").to_owned();
        if let ([row], [path]) = (&rows[..], &paths[..]) {
            let mut walk = Walk { route, about: &about, found };
            walk.visit(String::new(), row, path.clone());
            found = walk.found;
        }
        if !rows.is_empty() {
            found.push(Candidate { value: rows.into(), paths, about, ..table.clone() });
        }
    }
    found
}

/// Where `text` has `value`, but not as a part of a longer word or number.
pub(super) fn position_of(value: &str, text: &str) -> Option<usize> {
    let goes_on =
        |mut next: std::str::Chars<'_>, step: fn(&mut std::str::Chars<'_>) -> Option<char>| match step(
            &mut next,
        ) {
            Some('.' | ',') => step(&mut next).is_some_and(|c| c.is_ascii_digit()),
            other => other.is_some_and(|c| c.is_ascii_alphanumeric()),
        };
    text.match_indices(value).map(|(at, _)| at).filter(|_| !value.is_empty()).find(|at| {
        !goes_on(text[..*at].chars(), |chars| chars.next_back())
            && !goes_on(text[at + value.len()..].chars(), |chars| chars.next())
    })
}

struct Walk<'a> {
    route: &'a Route<'a>,
    about: &'a str,
    found: Vec<Candidate>,
}

impl Walk<'_> {
    fn visit(&mut self, name: String, value: &Value, at: String) {
        let paths = match value {
            _ if self.found.len() >= MOST_CANDIDATES => return,
            Value::Object(fields) => {
                return fields
                    .iter()
                    .for_each(|(key, field)| self.visit(joined(&name, key), field, path(&at, key)));
            }
            Value::Array(items) => Vec::from_iter((0..items.len()).map(|index| format!("{at}[{index}]"))),
            _ => vec![at],
        };
        let label = self.label(&name, value);
        if let Some([row]) = rows(value) {
            self.visit(String::new(), row, paths[0].clone());
        }
        self.found.push(Candidate {
            label,
            value: value.clone(),
            paths,
            about: self.about.into(),
            table: None,
            is_count: false,
        });
    }

    /// A field's own label, made clear where it says too little. A later call's `name` is not the subject's: it is
    /// that of whatever the call found.
    fn label(&self, name: &str, value: &Value) -> String {
        let tool = self.route.last();
        let is_whole_result = name.is_empty()
            || (value.is_array() && terms(name).is_disjoint(&tool.subject_terms()) && tool.has_one_list());
        if is_whole_result {
            return tool.label();
        }
        match self.route.holder() {
            Some(holder) if !name.contains(' ') && !value.is_array() && terms(&holder) != terms(name) => {
                format!("{holder} {name}")
            }
            _ => name.to_owned(),
        }
    }
}
