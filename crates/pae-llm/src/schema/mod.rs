//! Rewrites JSON Schemas into forms that servers take.
//!
//! A rewritten schema only steers the model. Callers check the reply against the original, so a constraint
//! that a server cannot enforce may be dropped. Properties keep their order, which is the order of writing.

mod union;

use serde_json::{Map, Value, json};

type Node = Map<String, Value>;

const NAMED_SCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const SCHEMAS: [&str; 12] = [
    "items",
    "prefixItems",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
];

/// Calls `visit` on every schema in `schema`, outermost first. Values under `enum`, `const` or `default` and
/// the names of properties are data, and are not visited.
pub(crate) fn walk(schema: &mut Value, visit: &mut impl FnMut(&mut Node)) {
    let Value::Object(node) = schema else { return };
    visit(node);
    for child in children(node) {
        walk(child, visit);
    }
}

fn children(node: &mut Node) -> Vec<&mut Value> {
    let mut found = Vec::new();
    for (key, value) in node {
        if NAMED_SCHEMAS.contains(&key.as_str()) {
            found.extend(value.as_object_mut().into_iter().flat_map(Map::values_mut));
        } else if SCHEMAS.contains(&key.as_str()) {
            match value {
                Value::Array(schemas) => found.extend(schemas),
                Value::Bool(_) if key == "additionalProperties" => {}
                schema => found.push(schema),
            }
        }
    }
    found
}

/// The form that every server is sent, unless it has a strict mode that fits.
pub(crate) fn portable(schema: &Value) -> Value {
    let mut schema = if schema.is_object() { schema.clone() } else { json!({}) };
    walk(&mut schema, &mut |node| {
        node.shift_remove("$schema");
        if let Some(Value::Object(properties)) = node.get_mut("properties") {
            properties.retain(|_, property| *property != false);
        }
        if node.get("items") == Some(&json!(false)) {
            let length = node.get("prefixItems").and_then(Value::as_array).map_or(0, Vec::len);
            node.shift_remove("items");
            node.insert("maxItems".into(), length.into());
        }
        for child in children(node).into_iter().filter(|child| **child == true) {
            *child = json!({});
        }
        // OpenAI refuses a list without `items`.
        if has_type(node, "array") && !node.contains_key("prefixItems") {
            node.entry("items").or_insert_with(|| json!({}));
        }
        // llama.cpp takes an object to be closed unless told otherwise.
        if has_type(node, "object") && !has_shape(node) {
            node.entry("additionalProperties").or_insert(true.into());
        }
        if node.get("pattern").and_then(Value::as_str).is_some_and(|pattern| !is_plain_pattern(pattern)) {
            describe_instead(node, &["pattern"]);
        }
    });
    schema
}

/// The portable form of a tool's parameters, which providers want to be an object with `properties`.
pub(crate) fn parameters(schema: &Value) -> Value {
    let mut schema = portable(schema);
    union::fold(&mut schema);
    schema["type"] = "object".into();
    if schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    schema
}

/// llama.cpp refuses an unanchored pattern, and drops the whole schema on a class such as `\d`.
fn is_plain_pattern(pattern: &str) -> bool {
    let has_class = pattern.split('\\').skip(1).any(|rest| rest.starts_with(char::is_alphanumeric));
    pattern.starts_with('^') && pattern.ends_with('$') && !has_class && !pattern.contains("(?")
}

/// `schema`, with no properties admitted besides those that an object lists.
pub(crate) fn closed(schema: &Value) -> Value {
    let mut schema = schema.clone();
    // Where several schemas describe one object, closing each would shut out the others' properties.
    let mut composed = false;
    walk(&mut schema, &mut |node| {
        let extends = ["anyOf", "oneOf", "$ref"].iter().any(|key| node.contains_key(*key));
        composed |= node.contains_key("allOf") || (extends && node.contains_key("properties"));
    });
    walk(&mut schema, &mut |node| {
        let listed = node.get("properties").and_then(Value::as_object);
        if !composed && listed.is_some_and(|listed| required(node).all(|name| listed.contains_key(name))) {
            node.entry("additionalProperties").or_insert(false.into());
        }
    });
    schema
}

/// A provider's mode in which the reply is certain to fit the schema.
pub(crate) struct StrictMode {
    /// Whether a property may be left out.
    pub(crate) optional_properties: bool,
    /// Constraints that it refuses, besides those that all strict modes do.
    pub(crate) refuses: &'static [&'static str],
}

impl StrictMode {
    /// `schema` as this mode takes it, or `None` if that would forbid replies that the caller needs.
    pub(crate) fn rewrite(&self, schema: &Value) -> Option<Value> {
        let mut schema = closed(&portable(schema));
        let mut fits = true;
        walk(&mut schema, &mut |node| {
            if let Some(choices) = node.shift_remove("oneOf") {
                fits &= node.insert("anyOf".into(), choices).is_none();
            }
            describe_instead(node, &["default", "examples", "format", "uniqueItems"]);
            describe_instead(node, self.refuses);
            if node.contains_key("$ref") {
                node.retain(|key, _| key.starts_with('$'));
            }
            fits &= self.admits(node);
        });
        fits.then_some(schema)
    }

    fn admits(&self, node: &Node) -> bool {
        let has = |keys: &[&str]| keys.iter().any(|key| node.contains_key(*key));
        if has(&["allOf", "not", "if", "patternProperties", "prefixItems", "contains", "propertyNames"]) {
            return false;
        }
        if !has_type(node, "object") && !has(&["properties"]) {
            return has(&["type", "anyOf", "$ref", "enum", "const"]);
        }
        let listed = node.get("properties").and_then(Value::as_object).map_or(0, Map::len);
        node.get("additionalProperties") == Some(&json!(false))
            && (self.optional_properties || required(node).count() == listed)
    }
}

/// Moves `schema` into `definitions` if it has references, so that they still resolve once it is part of a
/// larger schema whose `$defs` those are. Gives what to put in its place.
pub(crate) fn embed(schema: &Value, definitions: &mut Node) -> Value {
    let home = format!("s{}", definitions.len());
    let mut schema = schema.clone();
    let mut has_references = false;
    walk(&mut schema, &mut |node| {
        node.retain(|key, _| key != "$schema" && key != "$id");
        if let Some(Value::String(target)) = node.get_mut("$ref") {
            has_references = true;
            *target = match ["#/$defs/", "#/definitions/"].iter().find_map(|at| target.strip_prefix(at)) {
                Some(name) => format!("#/$defs/{home}_{name}"),
                None => target.replacen('#', &format!("#/$defs/{home}"), 1),
            };
        }
    });
    let Some(root) = schema.as_object_mut().filter(|_| has_references) else { return schema };
    for key in ["$defs", "definitions"] {
        if let Some(Value::Object(own)) = root.shift_remove(key) {
            definitions.extend(own.into_iter().map(|(name, schema)| (format!("{home}_{name}"), schema)));
        }
    }
    definitions.insert(home.clone(), schema);
    json!({"$ref": format!("#/$defs/{home}")})
}

/// Whether every value that fits `schema` is an object.
pub(crate) fn is_object(schema: &Value) -> bool {
    let choices = schema.get("anyOf").or(schema.get("oneOf")).and_then(Value::as_array);
    schema["type"] == "object" || choices.is_some_and(|choices| choices.iter().all(is_object))
}

/// Replaces constraints with a note, which the model still reads.
fn describe_instead(node: &mut Node, keys: &[&str]) {
    for key in keys {
        if let Some(value) = node.shift_remove(*key) {
            let before = node.get("description").and_then(Value::as_str).unwrap_or_default();
            let description = format!("{before} ({key}: {value})");
            node.insert("description".into(), description.trim_start().into());
        }
    }
}

fn required(node: &Node) -> impl Iterator<Item = &str> {
    node.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

fn has_type(node: &Node, name: &str) -> bool {
    match node.get("type") {
        Some(Value::Array(names)) => names.iter().any(|one| one == name),
        one => one.is_some_and(|one| one == name),
    }
}

fn has_shape(node: &Node) -> bool {
    ["properties", "anyOf", "oneOf", "allOf", "$ref"].iter().any(|key| node.contains_key(*key))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL_REQUIRED: StrictMode = StrictMode { optional_properties: false, refuses: &["minLength"] };

    #[test]
    fn portable_rewrites_schemas_and_leaves_data_alone() {
        let schema = json!({"$schema": "x", "type": "object", "properties": {
            "z": true, "never": false, "pattern": {"type": "string", "pattern": "^\\d+$"},
            "free": {"type": "object"}, "list": {"type": "array"}, "fixed": {"const": {"items": true}},
        }});
        let expected = json!({"type": "object", "properties": {
            "z": {}, "pattern": {"type": "string", "description": r#"(pattern: "^\\d+$")"#},
            "free": {"type": "object", "additionalProperties": true},
            "list": {"type": "array", "items": {}}, "fixed": {"const": {"items": true}},
        }});
        assert_eq!(portable(&schema).to_string(), expected.to_string());
    }

    #[test]
    fn strict_mode_is_used_only_where_nothing_is_lost() {
        let with =
            |property: Value| json!({"type": "object", "properties": {"a": property}, "required": ["a"]});
        let strict = ALL_REQUIRED.rewrite(&with(json!({"type": "string", "minLength": 2}))).unwrap();
        assert_eq!(strict["additionalProperties"], false);
        assert_eq!(strict["properties"]["a"], json!({"type": "string", "description": "(minLength: 2)"}));
        for property in [
            json!(true),
            json!({"type": "object"}),
            json!({"type": "object", "additionalProperties": {"type": "string"}}),
            json!({"type": "object", "properties": {"optional": {"type": "string"}}}),
            json!({"allOf": [{"type": "string"}]}),
        ] {
            assert_eq!(ALL_REQUIRED.rewrite(&with(property.clone())), None, "{property}");
        }
    }

    #[test]
    fn embedded_references_still_resolve() {
        let tree = json!({
            "properties": {"child": {"$ref": "#"}, "leaf": {"$ref": "#/$defs/Leaf"}},
            "$defs": {"Leaf": {"type": "string"}},
        });
        let mut definitions = Node::new();
        let places = [embed(&tree, &mut definitions), embed(&tree, &mut definitions)];
        assert_ne!(places[0], places[1]);
        let whole = json!({"anyOf": places, "$defs": definitions});
        let mut resolved = 0;
        walk(&mut whole.clone(), &mut |node| {
            let target = node.get("$ref").and_then(Value::as_str);
            resolved += usize::from(target.is_some_and(|target| whole.pointer(&target[1..]).is_some()));
        });
        assert_eq!(resolved, 6);
    }
}
