//! One `${…}`: what it starts from, and its path.

use std::fmt;

use super::path::{Path, outside_strings};
use crate::{StepId, value::wording::quote};

/// One `${…}`. Displays as it was written.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub(crate) source: Source,
    pub(crate) path: Path,
    written: Box<str>,
    /// Where the path starts in `written`.
    path_start: usize,
}

/// What a reference starts from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    Result(StepId),
    Each(StepId),
    /// The latest round of a step with `repeat`.
    Last(StepId),
    Input(String),
    Item,
    Today,
    Now,
    /// The parameters of the call that `allow_if` judges.
    Params,
}

impl Source {
    pub(crate) fn step(&self) -> Option<&StepId> {
        match self {
            Self::Result(step) | Self::Each(step) | Self::Last(step) => Some(step),
            _ => None,
        }
    }
}

/// Where a reference is written. In a plan, `params` may be the id of a step.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Setting {
    Plan,
    Rule,
}

/// Why a `${` starts no reference.
pub(crate) enum Malformed<'a> {
    /// It does not start with a source. Holds what is between the braces.
    Source(&'a str),
    Other(String),
}

impl Reference {
    /// Reads the reference that `text` starts with, and gives the text after it. `text` starts with `${`.
    pub(super) fn parse(text: &str, setting: Setting) -> (Result<Self, Malformed<'_>>, &str) {
        let Some((end, _)) = outside_strings(text).find(|(_, c)| *c == '}') else {
            let why = format!(
                "{} is not closed; add the missing `}}` or quote, or write `$${{` for a literal `${{`",
                quote(text)
            );
            return (Err(Malformed::Other(why)), "");
        };
        let (written, rest) = text.split_at(end + 1);
        (Self::from_written(written, setting), rest)
    }

    fn from_written(written: &str, setting: Setting) -> Result<Self, Malformed<'_>> {
        let inside = &written[2..written.len() - 1];
        let refuse = |why: &str| Malformed::Other(format!("{} cannot be read: {why}", quote(written)));
        if outside_strings(inside).any(|(at, _)| inside[at..].starts_with("${")) {
            return Err(refuse("one reference cannot hold another"));
        }
        let (first, after_first) = split_name(inside);
        let (second, after_second) = after_first.strip_prefix('.').map_or(("", ""), split_name);
        let (source, path) = match (first, second) {
            ("run", "today") => (Source::Today, after_second),
            ("run", "now") => (Source::Now, after_second),
            ("params", _) if setting == Setting::Rule => (Source::Params, after_first),
            _ if setting == Setting::Rule => return Err(refuse("only `params` and `run` are known here")),
            ("item", _) => (Source::Item, after_first),
            ("", _) | (_, "") => return Err(Malformed::Source(inside)),
            ("input", name) => (Source::Input(name.into()), after_second),
            (step, "result") => (Source::Result(step.into()), after_second),
            (step, "each") => (Source::Each(step.into()), after_second),
            (step, "last") => (Source::Last(step.into()), after_second),
            _ => return Err(Malformed::Source(inside)),
        };
        let path_start = written.len() - 1 - path.len();
        let path = Path::parse(path).map_err(|why| refuse(&why))?;
        Ok(Self { source, path, written: written.into(), path_start })
    }

    /// Whether the path is empty.
    pub(crate) fn is_whole(&self) -> bool {
        self.path.segments().is_empty()
    }

    /// The reference as it was written, for a message.
    pub(crate) fn quoted(&self) -> String {
        quote(&self.written)
    }

    /// The path as a whole query, starting with `$`.
    pub(super) fn query(&self) -> String {
        format!("${}", &self.written[self.path_start..self.written.len() - 1])
    }
}

impl PartialEq for Reference {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source && self.path == other.path
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// Splits `text` after the characters that an id or an input's name may have.
pub(crate) fn split_name(text: &str) -> (&str, &str) {
    // Not `is_alphanumeric`: it leaves out the combining marks without which Hindi or Thai cannot be written.
    let is_name = |c: char| c == '-' || unicode_ident::is_xid_continue(c);
    text.split_at(text.find(|c| !is_name(c)).unwrap_or(text.len()))
}
