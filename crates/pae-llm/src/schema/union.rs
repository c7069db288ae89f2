//! Folds a union at the root of a tool's parameters into one object, since providers refuse anything else.
//!
//! The object admits more than the union did. The call is still checked against the original.

use serde_json::{Value, json};

use super::{Node, required};

const CHOICES: [&str; 2] = ["anyOf", "oneOf"];
/// What a root may not have either, and what folding has used up.
const DROPPED: [&str; 9] = ["anyOf", "oneOf", "allOf", "$ref", "not", "enum", "if", "then", "else"];
/// Branches that refer to each other could otherwise be followed for ever.
const MOST_BRANCHES: usize = 1000;

pub(super) fn fold(schema: &mut Value) {
    if !DROPPED.iter().any(|key| schema.get(key).is_some()) {
        return;
    }
    let Object { properties, required, alternatives } =
        Folder { root: schema, branches: 0 }.object(schema, 0);
    let Value::Object(root) = schema else { return };
    root.retain(|key, _| !DROPPED.contains(&key.as_str()) && key != "additionalProperties");
    let properties = properties.into_iter().map(|(name, schemas)| (name, either(schemas)));
    root.insert("properties".into(), properties.collect::<Node>().into());
    root.insert("required".into(), required.into());
    if !alternatives.is_empty() {
        let before = root.get("description").and_then(Value::as_str).unwrap_or_default();
        let description =
            format!("{before} Give one of these sets of parameters: {}.", alternatives.join("; or "));
        root.insert("description".into(), description.trim_start().into());
    }
}

/// The one object that stands for a schema.
#[derive(Default)]
struct Object {
    /// Each property, with the schemas that the branches give it.
    properties: Vec<(String, Vec<Value>)>,
    /// What every branch requires.
    required: Vec<String>,
    /// What each branch requires, in words.
    alternatives: Vec<String>,
}

impl Object {
    fn add_property(&mut self, name: String, schemas: Vec<Value>) {
        match self.properties.iter_mut().find(|(known, _)| *known == name) {
            Some((_, known)) => add_new(known, schemas),
            None => self.properties.push((name, schemas)),
        }
    }

    fn add(&mut self, other: Self) {
        other.properties.into_iter().for_each(|(name, schemas)| self.add_property(name, schemas));
        add_new(&mut self.required, other.required);
        add_new(&mut self.alternatives, other.alternatives);
    }

    /// Such as `kind = "card", number`.
    fn in_words(&self) -> String {
        let words = self.required.iter().map(|name| {
            let schemas =
                self.properties.iter().find(|(known, _)| known == name).map(|(_, schemas)| &schemas[0]);
            match schemas.and_then(|schema| {
                schema.get("const").or(schema["enum"].get(0).filter(|_| schema["enum"].get(1).is_none()))
            }) {
                Some(only) => format!("{name} = {only}"),
                None => name.clone(),
            }
        });
        words.collect::<Vec<_>>().join(", ")
    }
}

struct Folder<'a> {
    root: &'a Value,
    branches: usize,
}

impl Folder<'_> {
    fn object(&mut self, schema: &Value, depth: usize) -> Object {
        let mut object = Object::default();
        self.branches += 1;
        let Some(node) = schema.as_object().filter(|_| self.branches <= MOST_BRANCHES && depth < 32) else {
            return object;
        };
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            object.add_property(name.clone(), vec![property.clone()]);
        }
        object.required = required(node).map(str::to_owned).collect();

        let root = self.root;
        let target = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        for part in schema["allOf"].as_array().into_iter().flatten().chain(target) {
            object.add(self.object(part, depth + 1));
        }
        for branches in CHOICES.iter().filter_map(|key| schema[key].as_array()) {
            let branches: Vec<_> = branches.iter().map(|branch| self.object(branch, depth + 1)).collect();
            object.add(any_of(branches));
        }
        object
    }
}

fn any_of(branches: Vec<Object>) -> Object {
    let mut shared = branches.first().map(|first| first.required.clone()).unwrap_or_default();
    shared.retain(|name| branches.iter().all(|branch| branch.required.contains(name)));
    let mut object = Object::default();
    if branches.iter().all(|branch| !branch.required.is_empty()) {
        add_new(&mut object.alternatives, branches.iter().map(Object::in_words));
    }
    branches.into_iter().for_each(|branch| object.add(branch));
    Object { required: shared, ..object }
}

fn either(mut schemas: Vec<Value>) -> Value {
    if schemas.len() == 1 { schemas.remove(0) } else { json!({"anyOf": schemas}) }
}

fn add_new<T: PartialEq>(known: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !known.contains(&item) {
            known.push(item);
        }
    }
}
