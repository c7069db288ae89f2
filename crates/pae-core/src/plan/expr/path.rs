//! The JSONPath of a reference: where it ends, and whether it is well formed.

use jsonpath_rust::parser::{
    errors::JsonPathError,
    model::{
        Comparable, Filter, FilterAtom, FnArg, Segment, Selector, SingularQuerySegment, Test, TestFunction,
    },
    parse_json_path,
};

use crate::value::place::Member;

const MAX_PATH_BYTES: usize = 4096;
const MAX_NESTING: usize = 16;
/// The parser backtracks: its time on a malformed path is exponential in the nesting of function calls.
const MAX_CALL_NESTING: usize = 4;

/// A parsed path. Two spellings of the same path are equal.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Path(Vec<Segment>);

impl Path {
    /// Reads the part of a query after `$`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_PATH_BYTES {
            return Err(format!("its path is longer than {MAX_PATH_BYTES} bytes"));
        }
        if let Some(segments) = plain_segments(text) {
            return Ok(Self(segments));
        }
        check_nesting(text)?;
        match parse_json_path(&format!("${text}")) {
            Ok(query) => check_segments(&query.segments).map(|()| Self(query.segments)),
            Err(error) => Err(format!("its path is not valid JSONPath{}", advice(text, &error))),
        }
    }

    pub(crate) fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// Whether it has only names and indexes, and so gives one value.
    pub(crate) fn is_singular(&self) -> bool {
        is_singular(&self.0)
    }
}

fn is_singular(segments: &[Segment]) -> bool {
    segments
        .iter()
        .all(|segment| matches!(segment, Segment::Selector(Selector::Name(_) | Selector::Index(_))))
}

/// The characters of `text` that are not in a string, with their offsets. Only brackets can hold a string.
pub(super) fn outside_strings(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut bracketed, mut escaped, mut quote) = (false, false, None);
    text.char_indices().filter(move |&(_, c)| {
        match quote {
            Some(_) if escaped => escaped = false,
            Some(_) if c == '\\' => escaped = true,
            Some(open) if c == open => quote = None,
            Some(_) => {}
            None if bracketed && matches!(c, '\'' | '"') => quote = Some(c),
            None => {
                bracketed |= c == '[';
                return true;
            }
        }
        false
    })
}

/// Reads a path such as `.rows[0].id`. Nearly all paths are like that, and the full parser would be the largest
/// cost of checking a step.
fn plain_segments(mut text: &str) -> Option<Vec<Segment>> {
    let mut segments = Vec::new();
    while !text.is_empty() {
        let selector;
        (selector, text) = if let Some(rest) = text.strip_prefix('.') {
            let end = rest.find(|c: char| c != '_' && !c.is_ascii_alphanumeric()).unwrap_or(rest.len());
            rest[..end].chars().next().filter(|first| !first.is_ascii_digit())?;
            (Selector::Name(rest[..end].into()), &rest[end..])
        } else {
            let (digits, rest) = text.strip_prefix('[')?.split_once(']')?;
            if digits != "0" && !digits.starts_with(|c| matches!(c, '1'..='9')) {
                return None;
            }
            (Selector::Index(digits.parse::<u32>().ok()?.into()), rest)
        };
        segments.push(Segment::Selector(selector));
    }
    Some(segments)
}

fn check_nesting(text: &str) -> Result<(), String> {
    // For each open bracket, whether it belongs to a call.
    let mut open = Vec::new();
    let mut previous = ' ';
    for (_, c) in outside_strings(text).filter(|(_, c)| !c.is_whitespace()) {
        match c {
            '[' | '(' => open.push(c == '(' && previous.is_alphabetic()),
            ']' | ')' => drop(open.pop()),
            _ => {}
        }
        if open.len() > MAX_NESTING || open.iter().filter(|call| **call).count() > MAX_CALL_NESTING {
            return Err(format!(
                "its path nests more than {MAX_NESTING} brackets or {MAX_CALL_NESTING} function calls"
            ));
        }
        previous = c;
    }
    Ok(())
}

/// Applies the rules of RFC 9535 on the use of functions that the library leaves out. It would let `[?length(@.tags)]`
/// match nothing, in silence.
fn check_segments(segments: &[Segment]) -> Result<(), String> {
    let check_selector = |selector: &Selector| match selector {
        Selector::Filter(filter) => check_filter(filter),
        _ => Ok(()),
    };
    segments.iter().try_for_each(|segment| match segment {
        Segment::Selector(selector) => check_selector(selector),
        Segment::Selectors(several) => several.iter().try_for_each(check_selector),
        Segment::Descendant(inner) => check_segments(std::slice::from_ref(inner)),
    })
}

fn check_filter(filter: &Filter) -> Result<(), String> {
    match filter {
        Filter::Or(parts) | Filter::And(parts) => parts.iter().try_for_each(check_filter),
        Filter::Atom(FilterAtom::Filter { expr, .. }) => check_filter(expr),
        Filter::Atom(FilterAtom::Test { expr, .. }) => match &**expr {
            Test::Function(function) if function.is_comparable() => {
                Err("`length`, `count` and `value` must be compared, as in `[?length(@.tags) > 0]`".into())
            }
            test => check_test(test).map(drop),
        },
        Filter::Atom(FilterAtom::Comparison(comparison)) => {
            <[_; 2]>::from(comparison.vals()).into_iter().try_for_each(|side| match side {
                Comparable::Function(function) => check_call(function),
                Comparable::Literal(_) | Comparable::SingularQuery(_) => Ok(()),
            })
        }
    }
}

/// Also tells whether the test gives at most one value.
fn check_test(test: &Test) -> Result<bool, String> {
    let segments = match test {
        Test::RelQuery(segments) => segments,
        Test::AbsQuery(query) => &query.segments,
        Test::Function(function) => return check_call(function).map(|()| true),
    };
    check_segments(segments).map(|()| is_singular(segments))
}

fn check_call(function: &TestFunction) -> Result<(), String> {
    let takes_many =
        matches!(function, TestFunction::Value(_) | TestFunction::Count(_) | TestFunction::Custom(..));
    arguments(function).into_iter().try_for_each(|argument| match argument {
        FnArg::Filter(filter) => check_filter(filter),
        FnArg::Test(test) if !check_test(test)? && !takes_many => {
            Err("`length`, `match` and `search` take single values; `count` counts the matches of a path"
                .into())
        }
        FnArg::Test(_) | FnArg::Literal(_) => Ok(()),
    })
}

pub(super) fn arguments(function: &TestFunction) -> Vec<&FnArg> {
    match function {
        TestFunction::Length(only) => vec![only],
        TestFunction::Value(only) | TestFunction::Count(only) => vec![only],
        TestFunction::Search(text, pattern) | TestFunction::Match(text, pattern) => vec![text, pattern],
        TestFunction::Custom(_, arguments) => arguments.iter().collect(),
    }
}

pub(crate) fn selector_of(segment: &SingularQuerySegment) -> Selector {
    match segment {
        SingularQuerySegment::Name(name) => Selector::Name(name.clone()),
        SingularQuerySegment::Index(index) => Selector::Index(*index),
    }
}

fn advice(text: &str, error: &JsonPathError) -> String {
    let odd = |name: &&str| name.contains('-') || name.starts_with(|c: char| c.is_ascii_digit());
    let dotted = outside_strings(text).filter(|&(at, c)| c == '.' && !ends_in_number(&text[..at]));
    let name = dotted.map(|(at, _)| super::split_name(&text[at + 1..]).0).find(odd);
    let operator = outside_strings(text).map(|(_, c)| c).collect::<String>();
    match (name, error) {
        (Some(name), _) if name.parse::<i64>().is_ok() => format!("; write `[{name}]` for `.{name}`"),
        (Some(name), _) => format!("; write `{}` for `.{name}`", Member(name)),
        _ if operator.contains('(') && !operator.contains('?') => {
            "; functions work only inside a filter such as `[?length(@.name) > 3]`".into()
        }
        _ if operator.contains(['+', '/', '|']) && !operator.contains('?') => {
            "; a reference only selects, so compute in a step of its own".into()
        }
        (_, JsonPathError::InvalidJsonPath(why)) => format!(": {why}"),
        _ => "; paths look like `.rows[0].id`, `['unit price']` or `.rows[?@.total > 100 && @.state == 'open'].id`"
            .into(),
    }
}

/// Whether a dot after `text` is a decimal point.
fn ends_in_number(text: &str) -> bool {
    let before = text.trim_end_matches(|c: char| c.is_ascii_digit());
    before.len() < text.len() && before.ends_with([' ', '<', '>', '=', '-'])
}
