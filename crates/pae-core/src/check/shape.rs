//! What is known of a value before the run: from a schema, or from the value itself.
//!
//! A shape may allow more than its schema does, never less. Whatever it does not understand, it takes to allow
//! anything, so the checker rejects only what is certainly wrong.

use std::{fmt, ops::BitOr, rc::Rc};

use serde_json::{Map, Value};

use crate::{json_in_text, plan::expr::item_at};

/// Past this many alternatives or `$ref`s a shape is unknown, which also ends recursive schemas.
const MOST_CHOICES: usize = 64;

#[derive(Clone)]
pub(super) enum Shape<'a> {
    /// Only the possible types are known.
    Of(Types),
    Value(&'a Value),
    /// A schema that is no mere reference or choice, and the document that its `$ref`s point into.
    Schema(&'a Map<String, Value>, &'a Value),
    List(Rc<Shape<'a>>),
    /// The result of a group.
    Record(Rc<[(&'a str, Shape<'a>)]>),
    Either(Rc<[Shape<'a>]>),
    /// Schemas that all apply. They only narrow each other, so going by any one of them is safe.
    All(Rc<[Shape<'a>]>),
}

impl<'a> Shape<'a> {
    pub(super) const ANY: Self = Self::Of(Types::ANY);
    pub(super) const TEXT: Self = Self::Of(Types::STRING);

    pub(super) fn of_schema(schema: &'a Value) -> Self {
        Self::within(schema, schema).unwrap_or(Self::ANY)
    }

    /// `null` says nothing: it stands for a step that was ruled out, or an input yet to be given.
    pub(super) fn of_value(value: &'a Value) -> Self {
        if value.is_null() { Self::ANY } else { Self::Value(value) }
    }

    pub(super) fn list_of(item: Self) -> Self {
        Self::List(Rc::new(item))
    }

    /// `None` if there is no choice at all.
    pub(super) fn either(choices: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut flat: Vec<Self> = Vec::new();
        for choice in choices {
            let parts = match &choice {
                Self::Either(inner) => &inner[..],
                other => std::slice::from_ref(other),
            };
            for part in parts {
                // The branches of a recursive schema lead to the same schemas again.
                if !flat.iter().any(|known| part.is_same_schema(known)) {
                    flat.push(part.clone());
                }
            }
            if flat.len() > MOST_CHOICES {
                return Some(Self::ANY);
            }
        }
        if flat.len() > 1 { Some(Self::Either(flat.into())) } else { flat.pop() }
    }

    fn is_same_schema(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Schema(ours, _), Self::Schema(theirs, _)) => std::ptr::eq(*ours, *theirs),
            (Self::All(ours), Self::All(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(&**theirs).all(|(a, b)| a.is_same_schema(b))
            }
            _ => false,
        }
    }

    /// `None` for a schema that nothing fits.
    pub(super) fn within(schema: &'a Value, root: &'a Value) -> Option<Self> {
        Self::unfold(schema, root, &mut { MOST_CHOICES })
    }

    fn unfold(schema: &'a Value, root: &'a Value, fuel: &mut usize) -> Option<Self> {
        let keywords = match schema {
            Value::Bool(false) => return None,
            Value::Object(keywords) if *fuel > 0 => keywords,
            _ => return Some(Self::ANY),
        };
        *fuel -= 1;
        let root = if keywords.contains_key("$id") { schema } else { root };
        if let Some(target) = keywords.get("$ref") {
            let target = target.as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
            return target.map_or(Some(Self::ANY), |target| Self::unfold(target, root, fuel));
        }
        let own = Self::Schema(keywords, root);
        let subschemas = |keyword| keywords.get(keyword).and_then(Value::as_array);
        let (all, choices) = (subschemas("allOf"), subschemas("anyOf").or_else(|| subschemas("oneOf")));
        if all.is_none() && choices.is_none() {
            return Some(own);
        }
        let mut parts = Vec::from_iter(
            ["type", "properties"].iter().any(|key| keywords.contains_key(*key)).then_some(own),
        );
        for part in all.into_iter().flatten() {
            parts.push(Self::unfold(part, root, fuel)?);
        }
        if let Some(choices) = choices {
            parts.push(Self::either(choices.iter().filter_map(|choice| Self::unfold(choice, root, fuel)))?);
        }
        Some(if parts.len() > 1 { Self::All(parts.into()) } else { parts.pop().unwrap_or(Self::ANY) })
    }

    pub(super) fn types(&self) -> Types {
        match self {
            Self::Of(types) => *types,
            Self::Value(value) => Types::of(value),
            Self::Schema(keywords, _) => Types::allowed_by(keywords),
            Self::List(_) => Types::LIST,
            Self::Record(_) => Types::OBJECT,
            Self::Either(choices) => choices.iter().map(Self::types).collect(),
            Self::All(parts) => parts[0].types(),
        }
    }

    /// The shape of a field, or `None` if there can be no such field.
    pub(super) fn field(&self, name: &str) -> Option<Self> {
        match self {
            Self::Either(choices) => Self::either(choices.iter().filter_map(|choice| choice.field(name))),
            Self::All(parts) => {
                parts.iter().find(|part| part.declares(name)).unwrap_or(&parts[0]).field(name)
            }
            Self::Value(value) => value.get(name).map(Self::of_value),
            Self::Record(fields) => {
                fields.iter().find(|(known, _)| *known == name).map(|(_, field)| field.clone())
            }
            _ if !self.types().overlaps(Types::OBJECT) => None,
            Self::Schema(keywords, root) => {
                match keywords.get("properties").and_then(|known| known.get(name)) {
                    Some(field) => Self::within(field, root),
                    None => Self::other_fields(keywords, root),
                }
            }
            _ => Some(Self::ANY),
        }
    }

    fn other_fields(keywords: &'a Map<String, Value>, root: &'a Value) -> Option<Self> {
        match keywords.get("additionalProperties") {
            Some(others) if !keywords.contains_key("patternProperties") => Self::within(others, root),
            _ => Some(Self::ANY),
        }
    }

    /// The shape of the item at `index`, or of any item. `None` if there can be no such item.
    pub(super) fn item(&self, index: Option<i64>) -> Option<Self> {
        match (self, index) {
            (Self::Either(choices), _) => {
                Self::either(choices.iter().filter_map(|choice| choice.item(index)))
            }
            (Self::Value(list), Some(index)) => item_at(list, index).map(Self::of_value),
            (Self::Value(list), None) => {
                Self::either(list.as_array()?.iter().map(Self::of_value)).or(Some(Self::ANY))
            }
            (Self::All(parts), _) => parts[0].item(index),
            (Self::List(item), _) => Some(Self::clone(item)),
            _ if !self.types().overlaps(Types::LIST) => None,
            (Self::Schema(keywords, root), _) => {
                let items = keywords.get("items");
                let schema = match keywords.get("prefixItems").or(items).and_then(Value::as_array) {
                    Some(tuple) => index.and_then(|index| tuple.get(usize::try_from(index).ok()?)),
                    None => items,
                };
                schema.map_or(Some(Self::ANY), |schema| Self::within(schema, root))
            }
            _ => Some(Self::ANY),
        }
    }

    /// The shape of any item or field, as `[*]` and filters see them.
    pub(super) fn child(&self) -> Option<Self> {
        let field = match self {
            Self::Either(choices) => return Self::either(choices.iter().filter_map(Self::child)),
            Self::All(parts) => return parts[0].child(),
            Self::Schema(keywords, root) if self.types().overlaps(Types::OBJECT) => {
                let known = self.names().into_iter().filter_map(|name| self.field(name));
                Self::either(known.chain(Self::other_fields(keywords, root)))
            }
            _ => self.types().overlaps(Types::OBJECT).then_some(Self::ANY),
        };
        Self::either(self.item(None).into_iter().chain(field))
    }

    /// The fields that are known by name.
    pub(super) fn names(&self) -> Vec<&'a str> {
        let fields = match self {
            Self::Value(value) => value.as_object(),
            Self::Record(fields) => return fields.iter().map(|(name, _)| *name).collect(),
            Self::Schema(keywords, _) => keywords.get("properties").and_then(Value::as_object),
            Self::Either(choices) | Self::All(choices) => {
                let mut names: Vec<_> = choices.iter().flat_map(Self::names).collect();
                names.sort_unstable();
                names.dedup();
                return names;
            }
            _ => None,
        };
        fields.into_iter().flat_map(Map::keys).map(String::as_str).collect()
    }

    /// All the values that are allowed, if `enum` and `const` list them.
    pub(super) fn options(&self) -> Option<Vec<&'a Value>> {
        match self {
            Self::Schema(keywords, _) if !keywords.contains_key("nullable") => match keywords.get("const") {
                Some(only) => Some(vec![only]),
                None => Some(keywords.get("enum")?.as_array()?.iter().collect()),
            },
            Self::Either(choices) => {
                Some(choices.iter().map(Self::options).collect::<Option<Vec<_>>>()?.concat())
            }
            Self::All(parts) => parts.iter().find_map(Self::options),
            _ => None,
        }
    }

    /// Whether an object of this shape certainly must have the field.
    pub(super) fn requires(&self, name: &str) -> bool {
        match self {
            Self::Schema(keywords, _) => keywords
                .get("required")
                .and_then(Value::as_array)
                .is_some_and(|names| names.contains(&name.into())),
            Self::All(parts) => parts.iter().any(|part| part.requires(name)),
            Self::Either(choices) => {
                choices.iter().all(|choice| choice.requires(name) || choice.field(name).is_none())
            }
            _ => false,
        }
    }

    /// Whether a schema allows text here, and says nothing of its form. A model's text does not count, since a
    /// `schema` is the way to get values from a model.
    pub(super) fn is_free_text(&self) -> bool {
        match self {
            Self::Schema(keywords, _) => {
                self.types().overlaps(Types::STRING)
                    && !["enum", "const"].iter().any(|key| keywords.contains_key(*key))
            }
            Self::Either(choices) => choices.iter().any(Self::is_free_text),
            Self::All(parts) => parts[0].is_free_text(),
            _ => false,
        }
    }

    /// Whether it may be text that a path can go into.
    pub(super) fn may_spell_json(&self) -> bool {
        match self {
            Self::Value(value) => value.as_str().and_then(json_in_text).is_some(),
            Self::Either(choices) => choices.iter().any(Self::may_spell_json),
            _ => self.is_free_text(),
        }
    }

    /// Whether its items or fields are the results of instances, rounds or a group's steps.
    pub(super) fn holds_results(&self) -> bool {
        matches!(self, Self::List(_) | Self::Record(_))
    }

    /// Whether this is known from values, not from a schema.
    pub(super) fn is_value(&self) -> bool {
        match self {
            Self::Either(choices) => choices.iter().any(Self::is_value),
            other => matches!(other, Self::Value(_)),
        }
    }

    /// Whether the field is declared, rather than merely allowed.
    pub(super) fn declares(&self, name: &str) -> bool {
        match self {
            Self::Schema(keywords, _) => {
                keywords.get("properties").is_some_and(|known| known.get(name).is_some())
            }
            Self::Either(choices) | Self::All(choices) => choices.iter().any(|choice| choice.declares(name)),
            Self::Value(_) | Self::Record(_) => self.field(name).is_some(),
            _ => false,
        }
    }
}

/// A set of JSON types. Integers count as numbers, since a number may turn out to be one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Types(u8);

impl Types {
    pub(super) const NONE: Self = Self(0);
    pub(super) const STRING: Self = Self(1);
    pub(super) const NUMBER: Self = Self(2);
    pub(super) const BOOLEAN: Self = Self(4);
    pub(super) const LIST: Self = Self(8);
    pub(super) const OBJECT: Self = Self(16);
    pub(super) const NULL: Self = Self(32);
    pub(super) const ANY: Self = Self(63);

    pub(super) fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(_) => Self::NUMBER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::LIST,
            Value::Object(_) => Self::OBJECT,
        }
    }

    fn named(name: &Value) -> Self {
        match name.as_str() {
            Some("null") => Self::NULL,
            Some("boolean") => Self::BOOLEAN,
            Some("number" | "integer") => Self::NUMBER,
            Some("string") => Self::STRING,
            Some("array") => Self::LIST,
            Some("object") => Self::OBJECT,
            _ => Self::ANY,
        }
    }

    fn allowed_by(keywords: &Map<String, Value>) -> Self {
        let types = match keywords.get("type") {
            Some(Value::Array(names)) => names.iter().map(Self::named).collect(),
            Some(name) => Self::named(name),
            None => match keywords.get("enum") {
                Some(Value::Array(options)) => options.iter().map(Self::of).collect(),
                _ => keywords.get("const").map_or(Self::ANY, Self::of),
            },
        };
        // OpenAPI's spelling, which tools generated from it carry.
        if keywords.get("nullable") == Some(&Value::Bool(true)) { types | Self::NULL } else { types }
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(super) fn without_null(self) -> Self {
        Self(self.0 & !Self::NULL.0)
    }

    /// These types, and those that a conversion may turn them into.
    pub(super) fn with_spellings(self) -> Self {
        if self.overlaps(Self::STRING | Self::NUMBER) { self | Self::STRING | Self::NUMBER } else { self }
    }

    /// A plain value of one of the types.
    pub(super) fn sample(self) -> Value {
        let samples =
            ["".into(), 1.into(), false.into(), Value::Array(Vec::new()), Value::Object(Map::new())];
        samples.into_iter().find(|sample| self.overlaps(Self::of(sample))).unwrap_or_default()
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Types> for Types {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        sets.into_iter().fold(Self::NONE, Self::bitor)
    }
}

impl fmt::Display for Types {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [
            (Self::STRING, "text"),
            (Self::NUMBER, "a number"),
            (Self::BOOLEAN, "a boolean"),
            (Self::LIST, "a list"),
            (Self::OBJECT, "an object"),
            (Self::NULL, "null"),
        ];
        let words: Vec<_> =
            words.iter().filter(|(kind, _)| self.overlaps(*kind)).map(|(_, word)| *word).collect();
        f.write_str(&if words.is_empty() { "nothing".into() } else { words.join(" or ") })
    }
}
