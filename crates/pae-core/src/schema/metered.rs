//! A view of a JSON value that counts what the validator does with it.
//!
//! The library cannot be told to stop. Once the meter is spent, lists, objects and text look empty to it, so it soon
//! ends by itself. What it concludes from then on is false, and is thrown away.

use std::{borrow::Cow, cell::Cell, ops::ControlFlow};

use jsonschema::{
    JsonType, ValidationError,
    json::{Array, Json, Node, NodeIdentity, Object, SerdeJson, cmp, unique},
};
use serde_json::{Map, Number, Value};

use super::cost::Cost;
use crate::value::size_up_to;

/// A validation may look at a value this many times, and `LOOKS_PER_BYTE` more for each byte, up to `MOST_LOOKS`.
const FREE_LOOKS: usize = 1_000_000;
const LOOKS_PER_BYTE: usize = 64;
const MOST_LOOKS: usize = 200_000_000;
/// One look takes about as long as this many steps of a pattern, or reading this many bytes.
const STEPS_PER_LOOK: usize = 32;
/// The most subschemas that may be on the stack.
const MOST_NESTED: usize = 1024;
/// The weight of all the errors of one validation, in the units of [`Cost`], and the least that one error counts.
const ERRORS_WEIGHT: usize = 1 << 19;
const LIGHTEST_ERROR: usize = 32;

/// Stands for the value in the errors that are made after the meter was spent.
const SPENT: &str = "\0spent";

pub(super) struct Meter<'a> {
    value: &'a Value,
    cost: &'a Cost,
    deepest: usize,
    looks_left: Cell<usize>,
    /// Those for the value's size are added only once the free ones are spent, since that reads the whole value.
    has_all_looks: Cell<bool>,
    weight_left: Cell<usize>,
    is_spent: Cell<bool>,
}

impl<'a> Meter<'a> {
    pub(super) fn for_verdict(value: &'a Value, cost: &'a Cost) -> Self {
        Self {
            value,
            cost,
            deepest: MOST_NESTED / cost.chain.max(1),
            looks_left: FREE_LOOKS.into(),
            has_all_looks: false.into(),
            weight_left: ERRORS_WEIGHT.into(),
            is_spent: false.into(),
        }
    }

    /// A spent meter cannot stop the subschemas that apply to the values on the stack, so fewer values may be.
    pub(super) fn for_errors(value: &'a Value, cost: &'a Cost) -> Self {
        let meter = Self::for_verdict(value, cost);
        Self { deepest: meter.deepest.min(ERRORS_WEIGHT / cost.expansion.max(1)), ..meter }
    }

    pub(super) fn root(&'a self) -> View<'a, &'a Value> {
        View { inner: self.value, meter: Some(self), depth: 0, path_bytes: 0 }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.is_spent.get()
    }

    /// False if the meter is spent.
    fn look(&self, times: usize) -> bool {
        if self.looks_left.get() < times && !self.has_all_looks.replace(true) {
            let more = LOOKS_PER_BYTE * size_up_to(self.value, MOST_LOOKS / LOOKS_PER_BYTE);
            self.looks_left.update(|left| left + more.min(MOST_LOOKS));
        }
        self.take(&self.looks_left, times)
    }

    fn take(&self, left: &Cell<usize>, amount: usize) -> bool {
        match left.get().checked_sub(amount) {
            Some(rest) => left.set(rest),
            None => self.is_spent.set(true),
        }
        !self.is_spent()
    }
}

/// Whether the error was made before the meter was spent.
pub(super) fn is_true(error: &ValidationError<'_>) -> bool {
    error.instance().as_str() != Some(SPENT)
}

/// A value, a list, an object, or an iterator over one.
#[derive(Clone, Copy)]
pub(super) struct View<'a, T> {
    inner: T,
    /// `None` for text that the library makes up itself.
    meter: Option<&'a Meter<'a>>,
    depth: usize,
    path_bytes: usize,
}

impl<'a, T> View<'a, T> {
    fn look(&self, times: usize) -> bool {
        self.meter.is_none_or(|meter| meter.look(times))
    }

    /// Pays for reading `text`, which the schema's longest pattern may be matched against.
    fn read(&self, text: &str) -> bool {
        let steps = self.meter.map_or(0, |meter| meter.cost.positions.max(1).saturating_mul(text.len()));
        self.look(1 + steps / STEPS_PER_LOOK)
    }

    fn with<U>(&self, inner: U) -> View<'a, U> {
        View { inner, meter: self.meter, depth: self.depth, path_bytes: self.path_bytes }
    }

    fn child(&self, name: &str, inner: &'a Value) -> Option<View<'a, &'a Value>> {
        if let Some(meter) = self.meter.filter(|meter| self.depth >= meter.deepest) {
            meter.is_spent.set(true);
        }
        let (depth, path_bytes) = (self.depth + 1, self.path_bytes + name.len());
        self.look(1).then_some(View { inner, meter: self.meter, depth, path_bytes })
    }
}

/// The representation of JSON whose nodes are [`View`]s.
pub(super) struct Metered;

impl Json for Metered {
    type Node<'a> = View<'a, &'a Value>;
    type PreparedKey = String;
    type StringBuffer = ();

    const KEYS_PER_LOOKUP: usize = SerdeJson::KEYS_PER_LOOKUP;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, f: impl FnOnce(Self::Node<'_>) -> T) -> T {
        f(View { inner: &string.into(), meter: None, depth: 0, path_bytes: 0 })
    }
}

impl<'a> Node<'a, Metered> for View<'a, &'a Value> {
    type Object = View<'a, &'a Map<String, Value>>;
    type Array = View<'a, &'a [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.look(1);
        self.inner.as_object().map(|fields| self.with(fields))
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.look(1);
        self.inner.as_array().map(|items| self.with(&items[..]))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.inner.as_str();
        let is_paid = self.read(text.unwrap_or_default());
        text.map(|text| if is_paid { text } else { "" }.into())
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.look(1);
        self.inner.as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.look(1);
        self.inner.as_bool()
    }

    fn is_null(&self) -> bool {
        self.look(1);
        self.inner.is_null()
    }

    fn json_type(&self) -> JsonType {
        self.look(1);
        Node::<SerdeJson>::json_type(&self.inner)
    }

    fn string_length(&self) -> Option<u64> {
        let text = self.inner.as_str();
        let is_paid = self.look(1 + text.map_or(0, str::len) / STEPS_PER_LOOK);
        text.map(|text| if is_paid { text.chars().count() as u64 } else { 0 })
    }

    fn equals_value(&self, expected: &Value) -> bool {
        self.look(1) && cmp::equal(self.inner, expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        // The library asks for the value itself only to put it into an error.
        let is_paid = self.meter.is_none_or(|meter| {
            meter.take(&meter.weight_left, LIGHTEST_ERROR + meter.cost.heaviest + self.path_bytes / 64)
        });
        if is_paid { Cow::Borrowed(self.inner) } else { Cow::Owned(SPENT.into()) }
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(&self.inner)
    }
}

impl<'a> Object<'a, Metered> for View<'a, &'a Map<String, Value>> {
    type Node = View<'a, &'a Value>;
    type MemberName = &'a str;
    type MembersIter = View<'a, serde_json::map::Iter<'a>>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        self.look(1);
        self.child(key, Object::<SerdeJson>::get(&self.inner, key)?)
    }

    fn members(&self) -> Self::MembersIter {
        self.with(self.inner.iter())
    }

    fn try_for_each_name_node<B>(
        &self,
        (): &mut (),
        mut f: impl FnMut(<Metered as Json>::Node<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.members().try_for_each(|(name, field)| f(View { inner: &name.into(), ..field }))
    }
}

impl<'a> Iterator for View<'a, serde_json::map::Iter<'a>> {
    type Item = (&'a str, View<'a, &'a Value>);

    fn next(&mut self) -> Option<Self::Item> {
        let (name, field) = self.inner.next()?;
        if self.meter.is_some_and(|meter| meter.cost.matches_names) {
            self.read(name);
        }
        Some((name, self.child(name, field)?))
    }
}

impl<'a> Array<'a, Metered> for View<'a, &'a [Value]> {
    type Node = View<'a, &'a Value>;
    type ElementsIter = View<'a, std::slice::Iter<'a, Value>>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        self.with(self.inner.iter())
    }

    fn is_unique(&self) -> bool {
        self.inner.iter().all(|item| self.look(size_up_to(item, MOST_LOOKS))) && unique::is_unique(self.inner)
    }
}

impl<'a> Iterator for View<'a, std::slice::Iter<'a, Value>> {
    type Item = View<'a, &'a Value>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.inner.next()?;
        self.child("", item)
    }
}
