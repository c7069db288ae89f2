//! Measures a schema: what compiling it takes, and the most that it can do with one value before it looks into it.
//!
//! A few lines can apply a subschema to the same value a billion times, or through more `$ref`s than the stack holds.
//! No meter on the value could stop that, so such a schema is refused.

use std::ptr;

use foldhash::HashSet;
use referencing::{Draft, Registry, Resolver};
use serde_json::{Map, Value};

use crate::value::{limit_passed, size_up_to};

const MAX_BYTES: usize = 4 << 20;
/// The library keeps the path to each subschema.
const MAX_PATH_BYTES: usize = 64 << 20;
const MAX_CHAIN: usize = 64;
const MAX_EXPANSION: usize = 1 << 16;
/// Measuring may visit this many subschemas for each byte of the schema, beyond one whole expansion.
const VISITS_PER_BYTE: usize = 16;
/// A keyword's value counts as one subschema for each so many bytes that an error copies from it.
const BYTES_PER_WEIGHT: usize = 16;

const BASE_URI: &str = "json-schema:///";
/// The keywords whose subschemas apply to the value itself.
const IN_PLACE: [&str; 9] =
    ["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"];
/// The keywords whose subschemas apply to what is inside the value.
const INSIDE: [&str; 10] = [
    "properties",
    "patternProperties",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
];
const COPIED_INTO_ERRORS: [&str; 7] =
    ["enum", "const", "required", "not", "pattern", "dependentRequired", "dependencies"];

#[derive(Debug, Default)]
pub(super) struct Cost {
    /// The most subschemas that lie within each other and apply to one value.
    pub(super) chain: usize,
    /// The greatest weight of all the subschemas that apply to one value, each as often as it is reached.
    pub(super) expansion: usize,
    /// The greatest weight of one subschema.
    pub(super) heaviest: usize,
    /// About how many automata its patterns compile to.
    pub(super) automata: usize,
    /// The length of its longest pattern with the repetitions written out, which bounds the steps for a byte of text.
    pub(super) positions: usize,
    /// Whether it has `patternProperties`.
    pub(super) matches_names: bool,
}

impl Cost {
    /// The error says which limit the schema passes.
    pub(super) fn of(schema: &Value) -> Result<Self, String> {
        let bytes = size_up_to(schema, MAX_BYTES);
        if bytes > MAX_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
        }
        limit_passed(schema).map_or(Ok(()), |limit| Err(format!("it {limit}")))?;
        let mut scan = Scan::default();
        scan.value(schema, 0);
        if scan.path_bytes > MAX_PATH_BYTES {
            return Err("it has too much under very long names".into());
        }
        let draft = Draft::default().detect(schema);
        let registry = (scan.has_references).then(|| {
            Registry::new().draft(draft).add(BASE_URI, draft.create_resource_ref(schema))?.prepare()
        });
        let (registry, base) = (registry.and_then(Result::ok), referencing::uri::from_str(BASE_URI).ok());
        let resolver = registry.as_ref().zip(base).map(|(registry, base)| registry.resolver(base));
        if scan.has_references && resolver.is_none() {
            return Err("a `$ref` or `$id` is malformed, or leads to another document".into());
        }
        let mut walk = Walk {
            cost: scan.cost,
            draft,
            waiting: Vec::new(),
            seen: HashSet::default(),
            chain: Vec::new(),
            visits_left: MAX_EXPANSION + VISITS_PER_BYTE * bytes,
        };
        walk.waiting.push((schema, walk.enter(schema, resolver.as_ref())));
        while let Some((schema, resolver)) = walk.waiting.pop() {
            let expansion = walk.expand(schema, resolver.as_ref())?;
            walk.cost.expansion = walk.cost.expansion.max(expansion);
        }
        Ok(walk.cost)
    }
}

/// A pass over the schema as plain JSON.
#[derive(Default)]
struct Scan<'a> {
    path_bytes: usize,
    has_references: bool,
    patterns: HashSet<&'a str>,
    cost: Cost,
}

impl<'a> Scan<'a> {
    fn value(&mut self, value: &'a Value, path: usize) {
        self.path_bytes = self.path_bytes.saturating_add(path);
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.value(item, path + 4)),
            Value::Object(fields) => {
                let id = fields.get("$id").or_else(|| fields.get("id")).and_then(Value::as_str);
                for (name, field) in fields {
                    match (name.as_str(), field) {
                        ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(_)) => {
                            self.has_references = true
                        }
                        ("pattern", Value::String(pattern)) => self.pattern(pattern),
                        ("patternProperties", Value::Object(by_pattern)) => {
                            self.cost.matches_names = true;
                            by_pattern.keys().for_each(|pattern| self.pattern(pattern));
                        }
                        _ => {}
                    }
                    self.value(field, path + id.map_or(0, str::len) + name.len() + 1);
                }
            }
            _ => {}
        }
    }

    fn pattern(&mut self, pattern: &'a str) {
        if self.patterns.insert(pattern) {
            // A pattern that looks around or refers back is compiled in parts.
            let breaks = ["(?=", "(?!", "(?<=", "(?<!", "(?>", r"\b", r"\B", r"\k", r"\1"];
            let in_parts = breaks.iter().any(|mark| pattern.contains(mark));
            self.cost.automata += 1 + if in_parts { pattern.matches(['(', '|', '{']).count() } else { 0 };
            self.cost.positions = self.cost.positions.max(positions(pattern));
        }
    }
}

/// About how many characters a pattern has with its repetitions written out.
fn positions(pattern: &str) -> usize {
    let (mut outer, mut total, mut last) = (Vec::new(), 0_usize, 0_usize);
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match c {
            '(' => outer.push(std::mem::take(&mut total)),
            ')' => (last, total) = (total, total.saturating_add(outer.pop().unwrap_or(0))),
            '{' => {
                let counts: String = chars.clone().take_while(|c| c.is_ascii_digit() || *c == ',').collect();
                let times = counts.split(',').filter_map(|count| count.parse::<usize>().ok()).max();
                let written_out = last.saturating_mul(times.unwrap_or(1).max(1));
                (last, total) = (written_out, total.saturating_add(written_out - last));
                chars.nth(counts.len());
            }
            _ => {
                let mut in_class = c == '[';
                let mut escaped = c == '\\';
                while (in_class || escaped)
                    && let Some(next) = chars.next()
                {
                    in_class &= escaped || next != ']';
                    escaped = !escaped && next == '\\';
                }
                (last, total) = (1, total.saturating_add(1));
            }
        }
    }
    outer.into_iter().fold(total, usize::saturating_add)
}

/// A pass over every subschema that validation can reach.
struct Walk<'a> {
    cost: Cost,
    draft: Draft,
    /// The subschemas for items and fields that have yet to be expanded.
    waiting: Vec<(&'a Value, Option<Resolver<'a>>)>,
    seen: HashSet<*const Value>,
    chain: Vec<*const Value>,
    visits_left: usize,
}

impl<'a> Walk<'a> {
    /// The weight of `schema` and of all that it applies to the same value.
    fn expand(&mut self, schema: &'a Value, resolver: Option<&Resolver<'a>>) -> Result<usize, String> {
        let too_many = || "it applies too many subschemas to one value".to_owned();
        let keywords = schema.as_object().filter(|_| !self.chain.contains(&ptr::from_ref(schema)));
        let own = keywords.map_or(1, weight);
        self.visits_left = self.visits_left.checked_sub(own).ok_or_else(too_many)?;
        self.cost.heaviest = self.cost.heaviest.max(own);
        // The library, too, stops where a chain comes back to itself.
        let Some(keywords) = keywords else { return Ok(own) };
        if self.chain.len() == MAX_CHAIN {
            return Err(format!("it leads through more than {MAX_CHAIN} subschemas for one value"));
        }
        self.chain.push(schema);
        self.cost.chain = self.cost.chain.max(self.chain.len());
        if self.seen.insert(schema) {
            for inner in subschemas(keywords, &INSIDE) {
                self.waiting.push((inner, self.enter(inner, resolver)));
            }
        }
        let mut total = own;
        for inner in subschemas(keywords, &IN_PLACE) {
            total += self.expand(inner, self.enter(inner, resolver).as_ref())?;
        }
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            let Some((resolver, target)) = resolver.zip(keywords.get(keyword).and_then(Value::as_str)) else {
                continue;
            };
            let found = match keyword {
                "$ref" => resolver.lookup(target),
                "$dynamicRef" => resolver.lookup_dynamic_ref(target),
                _ => resolver.lookup_recursive_ref(),
            };
            // One that leads nowhere is left for the compiler to name.
            if let Ok(found) = found {
                total += self.expand(found.contents(), Some(found.resolver()))?;
            }
        }
        self.chain.pop();
        if total > MAX_EXPANSION { Err(too_many()) } else { Ok(total) }
    }

    /// The resolver within `schema`, which may have an `$id`.
    fn enter(&self, schema: &'a Value, outside: Option<&Resolver<'a>>) -> Option<Resolver<'a>> {
        outside?.in_subresource(self.draft.detect(schema).create_resource_ref(schema)).ok()
    }
}

fn weight(keywords: &Map<String, Value>) -> usize {
    let copied = COPIED_INTO_ERRORS.iter().filter_map(|keyword| keywords.get(*keyword));
    1 + copied.map(|value| size_up_to(value, MAX_BYTES)).sum::<usize>() / BYTES_PER_WEIGHT
}

fn subschemas<'a>(keywords: &'a Map<String, Value>, names: &[&str]) -> Vec<&'a Value> {
    let mut found = Vec::new();
    for (name, value) in names.iter().filter_map(|name| Some((*name, keywords.get(*name)?))) {
        match (name, value) {
            (_, Value::Array(list)) => found.extend(list),
            (
                "properties" | "patternProperties" | "dependentSchemas" | "dependencies",
                Value::Object(named),
            ) => {
                found.extend(named.values());
            }
            _ => found.push(value),
        }
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn repetitions_are_written_out() {
        let cases =
            [("ab", 2), (r"[a\]{9}]{3}-\d{2,4}", 8), (r"(\w{500}){500}", 250_000), ("a{", 1), ("((a", 1)];
        for (pattern, positions) in cases {
            assert_eq!(super::positions(pattern), positions, "{pattern}");
        }
    }
}
