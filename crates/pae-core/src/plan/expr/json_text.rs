//! Prepares a value for a query with wildcards or filters, which would find nothing in text and not say so.
//!
//! A result that is text is read as JSON wherever the path goes into it, and is an error if it is other text. Text
//! inside a result is opened only where the path names it.

use foldhash::HashSet;
use jsonpath_rust::parser::model::{
    Comparable, Filter, FilterAtom, FnArg, Literal, Segment, Selector, SingularQuery, SingularQuerySegment,
    Test, TestFunction,
};
use serde_json::Value;

use super::{item_at, reader::not_json};
use crate::{
    StepId, json_in_text,
    value::{number_in_text, wording::show},
};

/// Which parts of a result are the results of other steps.
#[derive(Default)]
pub(crate) enum Layout {
    #[default]
    Plain,
    /// Those of instances or rounds.
    List(Box<Layout>),
    /// Those of a group's steps.
    Group(Vec<(StepId, Layout)>),
}

#[derive(Default)]
pub(super) struct Opener {
    /// A filter compares a number with text that spells one.
    pub(super) met_number_as_text: bool,
}

#[derive(Clone, Copy)]
enum Key<'a> {
    Name(&'a str),
    Index(usize),
}

impl Opener {
    /// `value` with the text opened that `path` goes into, or `None` if there is none.
    ///
    /// With `certain`, the path means this very value, so other text is an error. A wildcard over data may pass by
    /// values of any kind, and finds nothing in those that it does not fit.
    pub(super) fn open(
        &mut self,
        value: &Value,
        path: &[Segment],
        layout: &Layout,
        certain: bool,
    ) -> Result<Option<Value>, String> {
        let Some((segment, rest)) = path.split_first() else { return Ok(None) };
        if let Value::String(text) = value {
            let Some(json) = json_in_text(text) else {
                return if certain { Err(not_json(value)) } else { Ok(None) };
            };
            if certain && is_read_as_list(&json, segment, rest) {
                return Err(format!("the text holds one object, not a list of them: {}", show(&json)));
            }
            return Ok(self.open(&json, path, &Layout::Plain, certain)?.or(Some(json)));
        }
        let mut opened = None;
        let mut replace = |key: Key<'_>, new: Option<Value>| match (key, new) {
            (Key::Name(name), Some(new)) => opened.get_or_insert_with(|| value.clone())[name] = new,
            (Key::Index(index), Some(new)) => opened.get_or_insert_with(|| value.clone())[index] = new,
            (_, None) => {}
        };
        let selectors = match segment {
            Segment::Selector(selector) => std::slice::from_ref(selector),
            Segment::Selectors(several) => several,
            Segment::Descendant(_) => {
                for (key, child) in children(value) {
                    let Some(part) = layout.part(key) else { continue };
                    replace(key, self.open(child, path, part, certain)?);
                }
                return Ok(opened);
            }
        };
        let mut named: Vec<_> =
            selectors.iter().filter_map(|selector| child_named(value, selector)).collect();
        // Each child once, or `[0,0]` would double the work at every level.
        let mut seen = HashSet::default();
        named.retain(|(_, child)| seen.insert(std::ptr::from_ref(*child)));
        if selectors.iter().all(|selector| matches!(selector, Selector::Name(_) | Selector::Index(_))) {
            for (key, child) in named {
                let part = layout.part(key);
                let certain = certain && (selectors.len() == 1 || part.is_some());
                replace(key, self.open(child, rest, part.unwrap_or(&Layout::Plain), certain)?);
            }
            return Ok(opened);
        }
        let atoms = atoms_of(selectors);
        let looks_inside = atoms.iter().any(|atom| !first_steps(atom).is_empty());
        for (key, child) in children(value) {
            let part = layout.part(key);
            let entered = match child.as_str().filter(|_| part.is_some() && looks_inside) {
                Some(text) => Some(json_in_text(text).ok_or_else(|| not_json(child))?),
                None => None,
            };
            let child = entered.as_ref().unwrap_or(child);
            self.met_number_as_text |= atoms.iter().any(|atom| compares_number_with_text(atom, child));
            let new = match part {
                // A filter on the text itself may be there to pass other text by.
                Some(part) => self.open(child, rest, part, certain && (atoms.is_empty() || looks_inside))?,
                None if child.is_string() => None,
                None => self.open(child, rest, &Layout::Plain, false)?,
            };
            replace(key, new.or(entered));
        }
        Ok(opened)
    }
}

impl Layout {
    /// `None` if what is there is no result of its own.
    fn part(&self, key: Key<'_>) -> Option<&Self> {
        match (self, key) {
            (Self::List(each), Key::Index(_)) => Some(each),
            (Self::Group(steps), Key::Name(name)) => {
                steps.iter().find(|(id, _)| *id == name).map(|(_, part)| part)
            }
            _ => None,
        }
    }
}

fn children(value: &Value) -> impl Iterator<Item = (Key<'_>, &Value)> {
    let items =
        value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (Key::Index(index), item));
    items.chain(value.as_object().into_iter().flatten().map(|(name, field)| (Key::Name(name), field)))
}

fn child_named<'a>(value: &'a Value, selector: &'a Selector) -> Option<(Key<'a>, &'a Value)> {
    match selector {
        Selector::Name(name) => Some((Key::Name(name), value.get(name)?)),
        Selector::Index(index) => {
            let position = index.rem_euclid(value.as_array()?.len().max(1) as i64);
            Some((Key::Index(position as usize), item_at(value, *index)?))
        }
        _ => None,
    }
}

/// Whether the path takes one record for a list of records, and so could find nothing. A server that sends a block
/// for each item gives one object when there is one item.
fn is_read_as_list(json: &Value, segment: &Segment, rest: &[Segment]) -> bool {
    let (Value::Object(fields), Segment::Selector(selector)) = (json, segment) else { return false };
    let wanted = match (selector, rest.first()) {
        (Selector::Index(_) | Selector::Slice(..), _) => return true,
        (Selector::Wildcard, Some(Segment::Selector(next))) => vec![next.clone()],
        (Selector::Filter(_), _) => {
            atoms_of(std::slice::from_ref(selector)).into_iter().flat_map(first_steps).collect()
        }
        _ => Vec::new(),
    };
    let has = |field: &Value, selector: &Selector| match selector {
        Selector::Name(_) | Selector::Index(_) => child_named(field, selector).is_some(),
        _ => field.is_array() || field.is_object(),
    };
    let is_map_of_records = fields.values().all(Value::is_object);
    let finds = fields.values().any(|field| wanted.iter().any(|selector| has(field, selector)));
    !(wanted.is_empty() || is_map_of_records || finds)
}

/// The tests and comparisons of the filters among `selectors`.
fn atoms_of(selectors: &[Selector]) -> Vec<&FilterAtom> {
    fn collect<'a>(filter: &'a Filter, atoms: &mut Vec<&'a FilterAtom>) {
        match filter {
            Filter::Or(parts) | Filter::And(parts) => parts.iter().for_each(|part| collect(part, atoms)),
            Filter::Atom(FilterAtom::Filter { expr, .. }) => collect(expr, atoms),
            Filter::Atom(atom) => atoms.push(atom),
        }
    }
    let mut atoms = Vec::new();
    for selector in selectors {
        if let Selector::Filter(filter) = selector {
            collect(filter, &mut atoms);
        }
    }
    atoms
}

/// What follows each `@` of an atom.
fn first_steps(atom: &FilterAtom) -> Vec<Selector> {
    fn of_test(test: &Test) -> Vec<Selector> {
        match test {
            Test::RelQuery(segments) => Vec::from_iter(segments.first().map(|segment| match segment {
                Segment::Selector(selector) => selector.clone(),
                _ => Selector::Wildcard,
            })),
            Test::AbsQuery(_) => Vec::new(),
            Test::Function(function) => of_function(function),
        }
    }
    fn of_function(function: &TestFunction) -> Vec<Selector> {
        let tests = super::path::arguments(function).into_iter().filter_map(|argument| match argument {
            FnArg::Test(test) => Some(&**test),
            _ => None,
        });
        tests.flat_map(of_test).collect()
    }
    let of_side = |side: &Comparable| match side {
        Comparable::SingularQuery(SingularQuery::Current(path)) => {
            Vec::from_iter(path.first().map(super::selector_of))
        }
        Comparable::Function(function) => of_function(function),
        _ => Vec::new(),
    };
    match atom {
        FilterAtom::Test { expr, .. } => of_test(expr),
        FilterAtom::Comparison(comparison) => {
            <[_; 2]>::from(comparison.vals()).into_iter().flat_map(of_side).collect()
        }
        FilterAtom::Filter { .. } => Vec::new(),
    }
}

fn compares_number_with_text(atom: &FilterAtom, item: &Value) -> bool {
    let FilterAtom::Comparison(comparison) = atom else { return false };
    // `None` for what is neither.
    let is_text = |side: &Comparable| match side {
        Comparable::Literal(Literal::Int(_) | Literal::Float(_)) => Some(false),
        Comparable::Literal(Literal::String(text)) => number_in_text(text).map(|_| true),
        Comparable::SingularQuery(SingularQuery::Current(path)) => {
            let found = path.iter().try_fold(item, |value, segment| match segment {
                SingularQuerySegment::Name(name) => value.get(name),
                SingularQuerySegment::Index(index) => item_at(value, *index),
            })?;
            found.as_number().map(|_| false).or_else(|| number_in_text(found.as_str()?).map(|_| true))
        }
        _ => None,
    };
    let (left, right) = comparison.vals();
    is_text(left).zip(is_text(right)).is_some_and(|(left, right)| left != right)
}
