//! Turns a document's schemas into small, self-contained JSON Schemas.
//!
//! References are inlined and `allOf` is merged. A schema that would grow too large is cut at the depth that fits,
//! below which only types are kept. What is cut or not understood allows anything, and the service judges it.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value, json};

use super::document::{Document, fields, items, strings};
use crate::support::first_chars;

/// The levels of fields to keep, tried in turn.
const DEPTHS: [usize; 6] = [8, 5, 4, 3, 2, 1];
/// The most subschemas that are read for the top level alone.
const MAX_TOP_PARTS: usize = 5000;
/// The deepest nesting of subschemas of any kind, which bounds the stack.
const MAX_NESTING: usize = 48;
const MAX_DESCRIPTION_CHARS: usize = 300;
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
const OTHERS: &str = "additionalProperties";

type Schema = Map<String, Value>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Direction {
    Request,
    Response,
}

impl Direction {
    /// The most subschemas that are read for one schema.
    fn max_parts(self) -> usize {
        if self == Self::Request { 600 } else { 200 }
    }

    /// The keyword of a field that travels only the other way.
    fn excluded(self) -> &'static str {
        if self == Self::Request { "readOnly" } else { "writeOnly" }
    }
}

pub(super) struct Schemas<'a> {
    document: &'a Document,
    /// Whether an object has no fields but those that it lists.
    strict: bool,
    /// Many operations take or give the same named schema.
    converted: HashMap<(&'a str, Direction), Value>,
    unread: BTreeSet<String>,
}

impl<'a> Schemas<'a> {
    pub(super) fn new(document: &'a Document, strict: bool) -> Self {
        Self { document, strict, converted: HashMap::new(), unread: BTreeSet::new() }
    }

    /// What is wrong with each `$ref` that could not be followed.
    pub(super) fn unread(&self) -> &BTreeSet<String> {
        &self.unread
    }

    pub(super) fn convert(&mut self, schema: &'a Value, direction: Direction) -> Value {
        let name = schema["$ref"].as_str().filter(|_| fields(schema).count() == 1);
        if let Some(known) = name.and_then(|name| self.converted.get(&(name, direction))) {
            return known.clone();
        }
        let fitting = DEPTHS.into_iter().find_map(|depth| {
            let parts_left = if depth == 1 { MAX_TOP_PARTS } else { direction.max_parts() };
            let (document, unread) = (self.document, &mut self.unread);
            let mut reader = Reader { document, direction, depth, parts_left, enclosing: Vec::new(), unread };
            reader.read(schema, 0)
        });
        let mut converted = Value::Object(fitting.unwrap_or_default());
        finish(&mut converted, self.strict);
        self.converted.extend(name.map(|name| ((name, direction), converted.clone())));
        converted
    }
}

/// One attempt at a schema. Its methods give `None` when it has read too many parts.
struct Reader<'a, 's> {
    document: &'a Document,
    direction: Direction,
    depth: usize,
    parts_left: usize,
    /// The schemas that are being read, outermost first.
    enclosing: Vec<&'a Value>,
    unread: &'s mut BTreeSet<String>,
}

impl<'a> Reader<'a, '_> {
    /// `level` counts the objects around `source`.
    fn read(&mut self, source: &'a Value, level: usize) -> Option<Schema> {
        self.parts_left = self.parts_left.checked_sub(1)?;
        let recurs = self.enclosing.iter().any(|outer| std::ptr::eq(*outer, source));
        if recurs || self.enclosing.len() > MAX_NESTING {
            return Some(open(self.constraints(source, level)));
        }
        self.enclosing.push(source);
        let schema = self.combine(source, level);
        self.enclosing.pop();
        schema
    }

    fn combine(&mut self, source: &'a Value, level: usize) -> Option<Schema> {
        let mut schema = match source["$ref"].as_str().map(|reference| self.document.target(reference)) {
            Some(Ok(target)) => self.read(target, level)?,
            Some(Err(reason)) => {
                self.unread.insert(reason);
                open(Schema::new())
            }
            None => Schema::new(),
        };
        for part in items(&source["allOf"]) {
            merge(&mut schema, self.read(part, level)?);
        }
        // Real alternatives overlap, so `oneOf` would refuse values that the service takes.
        let choices = items(source.get("oneOf").unwrap_or(&source["anyOf"]));
        match &mut self.read_choices(choices, level)?[..] {
            [] => {}
            [Value::Object(only)] => merge(&mut schema, std::mem::take(only)),
            choices => drop(schema.insert("anyOf".into(), choices.iter_mut().map(Value::take).collect())),
        }
        merge(&mut schema, self.constraints(source, level));
        merge(&mut schema, self.members(source, level)?);
        if source["nullable"] == true || source["x-nullable"] == true {
            allow_null(&mut schema);
        }
        Some(schema)
    }

    fn read_choices(&mut self, sources: &'a [Value], level: usize) -> Option<Vec<Value>> {
        let mut choices = Vec::new();
        for source in sources {
            let choice = Value::Object(self.read(source, level)?);
            // Alternatives that were cut are often alike.
            if choices.last() != Some(&choice) {
                choices.push(choice);
            }
        }
        Some(choices)
    }

    /// The keywords that hold no subschema. Malformed ones are dropped, or the whole schema would not compile.
    fn constraints(&self, source: &Value, level: usize) -> Schema {
        let is_request = self.direction == Direction::Request;
        let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
        let mut schema = Schema::new();
        for (keyword, value) in fields(source) {
            let kept = match (keyword, value) {
                ("type", Value::Array(names)) => !names.is_empty() && names.iter().all(is_type),
                ("type", name) if name == "file" => {
                    schema.insert("format".into(), "binary".into());
                    false
                }
                ("type", name) => is_type(name),
                ("enum", Value::Array(options)) => {
                    options.iter().any(|option| may_be(&source["type"], option))
                }
                ("const", _) => true,
                ("description", Value::String(text)) if is_request || level <= 1 => {
                    schema.extend(brief(text).map(|text| (keyword.into(), text)));
                    false
                }
                ("format", Value::String(_)) => source["type"] != "integer" && source["type"] != "number",
                ("contentMediaType", Value::String(_)) => is_request,
                ("default", _) => is_request && !value.is_null(),
                ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", _) => {
                    // Bounds of a machine integer tell a planner nothing.
                    is_request && value.as_f64().is_some_and(|bound| bound.abs() < f64::from(i32::MAX))
                }
                ("minLength" | "maxLength" | "minItems" | "maxItems", _) => is_request && value.is_u64(),
                _ => false,
            };
            if kept {
                schema.insert(keyword.into(), value.clone());
            }
        }
        schema
    }

    /// The items of a list, and the fields of an object.
    fn members(&mut self, source: &'a Value, level: usize) -> Option<Schema> {
        let mut schema = Schema::new();
        if source["items"].is_object() && source.get("prefixItems").is_none() {
            schema.insert("items".into(), self.read(&source["items"], level)?.into());
        }
        if level >= self.depth {
            return Some(open(schema));
        }
        let mut properties = Schema::new();
        let mut required: Vec<&str> = strings(&source["required"]).collect();
        for (name, field) in fields(&source["properties"]) {
            let excluded = self.direction.excluded();
            if field[excluded] == true
                || self.document.resolve(field).is_ok_and(|field| field[excluded] == true)
            {
                required.retain(|required| *required != name);
            } else {
                properties.insert(name.into(), self.read(field, level + 1)?.into());
            }
        }
        if !properties.is_empty() {
            schema.insert("properties".into(), properties.into());
        }
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
        // A base type with a `discriminator` stands for its subtypes, which have more fields.
        let is_base =
            source.get("discriminator").is_some() && source.get("oneOf").or(source.get("anyOf")).is_none();
        if source[OTHERS].is_object() {
            schema.insert(OTHERS.into(), self.read(&source[OTHERS], level + 1)?.into());
        } else if source[OTHERS] == true || is_base || source.get("patternProperties").is_some() {
            schema = open(schema);
        }
        Some(schema)
    }
}

/// The first paragraph of a description, on one line.
pub(super) fn brief(text: &str) -> Option<Value> {
    let paragraph = text.trim().split("\n\n").next().unwrap_or_default();
    let words: Vec<_> = first_chars(paragraph, MAX_DESCRIPTION_CHARS).split_whitespace().collect();
    (!words.is_empty()).then(|| words.join(" ").into())
}

/// Whether an `enum` may be meant for this type. Documents put a list's options on the list, and leave numerals
/// unquoted, and then no value would pass.
fn may_be(declared: &Value, option: &Value) -> bool {
    match declared.as_str() {
        Some("string") => option.is_string(),
        Some("array") => option.is_array(),
        Some("integer" | "number") => option.is_number(),
        Some("boolean") => option.is_boolean(),
        _ => true,
    }
}

/// Marks a schema as having fields that it does not list.
fn open(mut schema: Schema) -> Schema {
    schema.insert(OTHERS.into(), true.into());
    schema
}

/// Adds `part` to `schema`, as a subtype extends its base: fields add up, and other keywords are replaced.
fn merge(schema: &mut Schema, part: Schema) {
    if schema.is_empty() {
        *schema = part;
        return;
    }
    for (keyword, value) in part {
        match (keyword.as_str(), schema.get_mut(&keyword), value) {
            ("properties", Some(Value::Object(known)), Value::Object(more)) => {
                for (name, field) in more {
                    match (known.get_mut(&name), field) {
                        (Some(Value::Object(known)), Value::Object(field)) => merge(known, field),
                        (_, field) => drop(known.insert(name, field)),
                    }
                }
            }
            ("required", Some(Value::Array(known)), Value::Array(more)) => known.extend(more),
            // Only one set of alternatives is kept, and the other may allow more fields.
            ("anyOf", Some(_), _) => drop(schema.insert(OTHERS.into(), true.into())),
            (_, _, value) => drop(schema.insert(keyword, value)),
        }
    }
}

fn allow_null(schema: &mut Schema) {
    if let Some(constant) = schema.shift_remove("const") {
        schema.insert("enum".into(), json!([constant]));
    }
    if let Some(name @ Value::String(_)) = schema.get_mut("type") {
        *name = json!([name.take()]);
    }
    for (keyword, null) in
        [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({"type": "null"}))]
    {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword)
            && !choices.contains(&null)
        {
            choices.push(null);
        }
    }
}

/// Tidies a merged schema and, if `strict`, closes each object that lists all its fields. Few documents close
/// theirs, and the checker could not otherwise refuse a misspelt field.
fn finish(schema: &mut Value, strict: bool) {
    finish_part(schema, strict, true);
}

/// `is_whole` is false for an alternative that adds to fields listed beside it.
fn finish_part(schema: &mut Value, strict: bool, is_whole: bool) {
    let Some(keywords) = schema.as_object_mut() else { return };
    let is_open = keywords.get(OTHERS).is_some_and(|others| others == true || *others == json!({}));
    if is_open {
        keywords.shift_remove(OTHERS);
    }
    let (has_fields, has_choices) = (keywords.contains_key("properties"), keywords.contains_key("anyOf"));
    let mut lists_required = true;
    if let Some(Value::Array(mut required)) = keywords.shift_remove("required") {
        required.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
        required.dedup();
        let listed = |name: &str| keywords.get("properties").is_some_and(|known| known.get(name).is_some());
        lists_required = required.iter().filter_map(Value::as_str).all(listed);
        keywords.insert("required".into(), required.into());
    }
    if has_choices && !has_fields {
        // The checker looks into alternatives only where nothing stands beside them.
        keywords.shift_remove("type");
    }
    if strict && is_whole && has_fields && lists_required && !has_choices && !is_open {
        keywords.entry(OTHERS).or_insert(false.into());
    }
    let choices_are_whole = is_whole && !has_fields && !is_open;
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| finish(field, strict))
            }
            ("anyOf", Value::Array(choices)) => {
                choices.iter_mut().for_each(|choice| finish_part(choice, strict, choices_are_whole));
            }
            ("items" | OTHERS, inner) => finish(inner, strict),
            _ => {}
        }
    }
}

/// Whether a converted schema allows values of the type `name`, and says so.
pub(super) fn has_type(schema: &Value, name: &str) -> bool {
    let implied = name == "object" && schema.get("properties").is_some();
    implied
        || schema["type"] == name
        || strings(&schema["type"]).any(|listed| listed == name)
        || items(&schema["anyOf"]).iter().any(|choice| has_type(choice, name))
}
