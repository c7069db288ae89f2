//! Writes tools as signatures in the manner of TypeScript, which models read well and which is far shorter than
//! JSON Schema.

use std::collections::{BTreeMap, HashMap, HashSet};

use pae_core::{
    Effect, ToolSpec,
    outline::{Field, Outline},
};
use serde_json::Value;

use crate::budget::{clip, clip_middle};

/// By tool, a JSON Schema of the results that it has given.
pub(crate) type SeenResults = BTreeMap<String, Value>;

const DESCRIPTION_BYTES: usize = 4000;
const MOST_CHOICES: usize = 30;
/// An object with this many fields is written once, and named where it comes again.
const SHARED_FIELDS: usize = 5;

/// How much is said of a schema.
#[derive(Clone, Copy)]
struct Detail {
    /// Objects nested deeper than this are only called `object`.
    depth: usize,
    /// Fields nested deeper than this are not explained.
    explained: usize,
    about_bytes: usize,
    constraints: bool,
}

impl Detail {
    const FULL: Self =
        Self { depth: usize::MAX, explained: usize::MAX, about_bytes: 1500, constraints: true };
    const BARE: Self = Self { explained: 0, constraints: false, ..Self::FULL };

    /// Parameters must be written exactly, so they keep their detail the longest.
    const PARAMS: (usize, &[Self]) = (
        4000,
        &[
            Self::FULL,
            Self { explained: 2, about_bytes: 160, ..Self::FULL },
            Self { depth: 2, explained: 1, about_bytes: 100, ..Self::FULL },
        ],
    );
    const RESULT: (usize, &[Self]) = (
        1200,
        &[
            Self { explained: 1, about_bytes: 300, ..Self::BARE },
            Self::BARE,
            Self { depth: 2, ..Self::BARE },
            Self { depth: 1, ..Self::BARE },
        ],
    );
}

/// Each tool as a signature with its effect, and then what it does.
pub(crate) fn describe(tools: &[&ToolSpec], seen: &SeenResults) -> String {
    // The first pass finds out which objects come again, so that only those are given names.
    let mut trial = Describer::new(seen);
    tools.iter().for_each(|tool| drop(trial.tool(tool)));
    let mut describer = Describer { repeated: trial.repeated, ..Describer::new(seen) };
    tools.iter().map(|tool| describer.tool(tool)).collect::<Vec<_>>().join("\n")
}

/// A field's name and type.
pub(crate) fn signature(field: &Field) -> String {
    let outline = Describer::new(&SeenResults::new()).outline(field.outline.present(), Detail::BARE, 0);
    format!("{}{}: {outline}", field.name, if field.required { "" } else { "?" })
}

pub(super) struct Describer<'a> {
    seen: &'a SeenResults,
    /// The large objects of results that have been written, each with its number.
    written: HashMap<Vec<Field>, usize>,
    repeated: HashSet<usize>,
    /// The parameters of the tool being written that are code.
    code: Vec<String>,
    /// Whether objects are being named. In parameters they never are.
    naming: bool,
}

impl<'a> Describer<'a> {
    pub(super) fn new(seen: &'a SeenResults) -> Self {
        Self { seen, written: HashMap::new(), repeated: HashSet::new(), code: Vec::new(), naming: false }
    }

    pub(super) fn tool(&mut self, tool: &ToolSpec) -> String {
        (self.code, self.naming) = (tool.code_params.clone(), false);
        let mut text =
            format!("- {} {}", tool.name, self.schema(&Outline::of(&tool.input_schema), Detail::PARAMS));
        (self.code, self.naming) = (Vec::new(), true);
        match (tool.output_schema.as_ref().map(Outline::of), self.seen.get(&tool.name).map(Outline::of)) {
            (Some(Outline::Any), _) | (None, None) => {}
            (Some(declared), _) => text += &format!(" -> {}", self.schema(&declared, Detail::RESULT)),
            (None, Some(seen)) => text += &format!(" -> seen {}", self.schema(&seen, Detail::RESULT)),
        }
        if tool.effect != Effect::Read {
            text += &format!(" [{}]", tool.effect);
        }
        if tool.untrusted {
            text += " [untrusted]";
        }
        let description = one_line(&clip_middle(&tool.description, DESCRIPTION_BYTES), usize::MAX);
        format!("{text}\n {description}").trim_end().into()
    }

    /// At the first of the levels of detail that takes at most `bytes`, or else at the last.
    fn schema(&mut self, outline: &Outline, (bytes, levels): (usize, &[Detail])) -> String {
        let size = |detail| {
            Describer { naming: self.naming, ..Describer::new(self.seen) }.outline(outline, detail, 0).len()
        };
        let detail =
            levels.iter().find(|detail| size(**detail) <= bytes).unwrap_or(&levels[levels.len() - 1]);
        self.outline(outline, *detail, 0)
    }

    /// `depth` is the number of objects that this one is inside.
    fn outline(&mut self, outline: &Outline, detail: Detail, depth: usize) -> String {
        let mut inner = |outline: &Outline| self.outline(outline, detail, depth);
        match outline {
            Outline::Null => "null".into(),
            Outline::Boolean => "boolean".into(),
            Outline::Integer => "integer".into(),
            Outline::Number => "number".into(),
            Outline::Text => "string".into(),
            Outline::Choice(values) => {
                let shown: Vec<_> = values.iter().take(MOST_CHOICES).map(Value::to_string).collect();
                shown.join("|") + if values.len() > MOST_CHOICES { "|…" } else { "" }
            }
            Outline::List(item) => format!("[{}]", inner(item)),
            Outline::Map(value) if **value == Outline::Any => "object".into(),
            Outline::Map(value) => format!("{{[key]: {}}}", inner(value)),
            Outline::Either(choices) => choices.iter().map(inner).collect::<Vec<_>>().join("|"),
            Outline::Named(name, outline) => format!("{name}={}", inner(outline)),
            Outline::Again(name) => name.clone(),
            Outline::Object(fields) => self.object(fields, detail, depth),
            Outline::Any => "any".into(),
        }
    }

    fn object(&mut self, fields: &[Field], detail: Detail, depth: usize) -> String {
        let mut name = String::new();
        if let Some(number) = self.written.get(fields).filter(|_| self.naming) {
            self.repeated.insert(*number);
            return format!("T{number}");
        } else if depth >= detail.depth {
            return "object".into();
        } else if self.naming && fields.len() >= SHARED_FIELDS {
            let number = self.written.len() + 1;
            self.written.insert(fields.to_vec(), number);
            if self.repeated.contains(&number) {
                name = format!("T{number}=");
            }
        }
        // Many APIs mark no field of a result as required, and then the mark says nothing.
        let marks = !self.naming || fields.iter().any(|field| field.required);
        let fields = fields.iter().map(|field| self.field(field, marks, detail, depth));
        format!("{name}{{{}}}", fields.collect::<Vec<_>>().join(", "))
    }

    fn field(&mut self, field: &Field, mark_optional: bool, detail: Detail, depth: usize) -> String {
        let mut text = field.name.clone() + if mark_optional && !field.required { "?" } else { "" };
        match if field.required { &field.outline } else { field.outline.present() } {
            Outline::Text if depth == 0 && self.code.contains(&field.name) => text += ": code",
            Outline::Text => {}
            outline => text += &format!(": {}", self.outline(outline, detail, depth + 1)),
        }
        let about = one_line(&field.about, detail.about_bytes);
        let about =
            Some(about.trim_end_matches('.')).filter(|about| !about.is_empty() && depth < detail.explained);
        let constraints = field.constraints.iter().filter(|_| detail.constraints);
        let constraints = constraints.map(|(keyword, value)| match value {
            Value::String(text) if !text.is_empty() => format!("{keyword} {}", one_line(text, 200)),
            _ => format!("{keyword} {}", clip(&value.to_string(), 200)),
        });
        let notes: Vec<String> = about.map(String::from).into_iter().chain(constraints).collect();
        if notes.is_empty() { text } else { format!("{text} ({})", notes.join("; ")) }
    }
}

pub(crate) fn one_line(text: &str, bytes: usize) -> String {
    clip(text, bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}
