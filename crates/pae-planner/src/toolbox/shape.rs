//! What a JSON Schema says of a value's form, without its finer constraints. Reading any schema ends.

use std::fmt;

use serde_json::Value;

/// How many subschemas are read of one schema. References can make a small schema stand for a huge one.
const MOST_PARTS: usize = 300;
const MOST_DEPTH: usize = 12;
const MOST_CHOICES_SHOWN: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    Any,
    Null,
    Boolean,
    Integer,
    Number,
    Text,
    /// One of these values.
    Choice(Vec<Value>),
    List(Box<Shape>),
    Object(Vec<Field>),
    /// An object whose fields are not named.
    Map(Box<Shape>),
    Either(Vec<Shape>),
    /// A shape that holds itself, under the name that [`Shape::Again`] uses.
    Named(String, Box<Shape>),
    Again(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) about: String,
    pub(crate) required: bool,
    pub(crate) shape: Shape,
}

impl Shape {
    pub(crate) fn of(schema: &Value) -> Self {
        Reader { root: schema, open: Vec::new(), parts: 0 }.follow("#", 0)
    }

    /// The shape of the value when it is not null.
    pub(crate) fn present(&self) -> &Self {
        match self {
            Self::Named(_, shape) => shape.present(),
            Self::Either(shapes) => match &shapes[..] {
                [shape, Self::Null] | [Self::Null, shape] => shape.present(),
                _ => self,
            },
            _ => self,
        }
    }

    pub(crate) fn fields(&self) -> &[Field] {
        match self.present() {
            Self::Object(fields) => fields,
            _ => &[],
        }
    }

    pub(crate) fn item(&self) -> Option<&Self> {
        match self.present() {
            Self::List(item) => Some(item),
            _ => None,
        }
    }

    fn either(mut shapes: Vec<Self>) -> Self {
        shapes.dedup();
        shapes.dedup_by(|next, previous| match (previous, next) {
            (Self::Choice(values), Self::Choice(more)) => {
                values.append(more);
                true
            }
            _ => false,
        });
        match shapes.len() {
            0 => Self::Any,
            1 => shapes.remove(0),
            _ => Self::Either(shapes),
        }
    }
}

struct Reader<'a> {
    root: &'a Value,
    /// The references being followed, and whether each has been met again inside itself.
    open: Vec<(&'a str, bool)>,
    parts: usize,
}

impl<'a> Reader<'a> {
    fn follow(&mut self, reference: &'a str, depth: usize) -> Shape {
        let name = reference.rsplit_once('/').map_or("Self", |(_, name)| name).to_owned();
        if let Some((_, recurs)) = self.open.iter_mut().find(|(open, _)| *open == reference) {
            *recurs = true;
            return Shape::Again(name);
        }
        let Some(target) = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer)) else {
            return Shape::Any;
        };
        self.open.push((reference, false));
        let shape = self.read(target, depth);
        match self.open.pop() {
            Some((_, true)) => Shape::Named(name, Box::new(shape)),
            _ => shape,
        }
    }

    fn read(&mut self, schema: &'a Value, depth: usize) -> Shape {
        self.parts += 1;
        // The outermost fields are always read, so that one deep field cannot hide the rest.
        if depth > MOST_DEPTH || (self.parts > MOST_PARTS && depth > 1) {
            return Shape::Any;
        }
        if let Some(value) = schema.get("const") {
            return Shape::Choice(vec![value.clone()]);
        }
        if let Some(values) = schema["enum"].as_array() {
            return Shape::Choice(values.clone());
        }
        let mut parts = Vec::new();
        parts.extend(schema["$ref"].as_str().map(|reference| self.follow(reference, depth + 1)));
        parts.push(match &schema["type"] {
            Value::String(name) => self.typed(name, schema, depth),
            Value::Array(names) => {
                let names = names.iter().filter_map(Value::as_str);
                Shape::either(names.map(|name| self.typed(name, schema, depth)).collect())
            }
            _ if schema.get("properties").is_some() => self.typed("object", schema, depth),
            _ => Shape::Any,
        });
        parts.extend(self.each(&schema["allOf"], depth));
        parts.extend(["anyOf", "oneOf"].map(|keyword| Shape::either(self.each(&schema[keyword], depth))));
        parts.into_iter().fold(Shape::Any, both)
    }

    fn each(&mut self, schemas: &'a Value, depth: usize) -> Vec<Shape> {
        schemas.as_array().into_iter().flatten().map(|schema| self.read(schema, depth + 1)).collect()
    }

    fn typed(&mut self, name: &str, schema: &'a Value, depth: usize) -> Shape {
        match (name, schema["properties"].as_object()) {
            ("null", _) => Shape::Null,
            ("boolean", _) => Shape::Boolean,
            ("integer", _) => Shape::Integer,
            ("number", _) => Shape::Number,
            ("string", _) => Shape::Text,
            ("array", _) => Shape::List(Box::new(self.read(&schema["items"], depth + 1))),
            ("object", Some(properties)) => {
                let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
                let allowed = properties.iter().filter(|(_, field)| **field != false);
                let fields = allowed.map(|(name, field)| Field {
                    name: name.clone(),
                    about: field["description"].as_str().unwrap_or_default().into(),
                    required: required.iter().any(|required| required == name),
                    shape: self.read(field, depth + 1),
                });
                Shape::Object(fields.collect())
            }
            ("object", None) if schema["additionalProperties"] == false => Shape::Object(Vec::new()),
            ("object", None) => Shape::Map(Box::new(self.read(&schema["additionalProperties"], depth + 1))),
            _ => Shape::Any,
        }
    }
}

/// The shape of a value that has both shapes, as far as that can be said briefly.
fn both(first: Shape, second: Shape) -> Shape {
    match (first, second) {
        (shape, Shape::Any) | (Shape::Any | Shape::Map(_), shape) => shape,
        (Shape::Object(mut fields), Shape::Object(more)) => {
            fields.extend(more);
            Shape::Object(fields)
        }
        (Shape::Object(mut fields), Shape::Either(variants)) => {
            for field in variants.iter().flat_map(Shape::fields) {
                if fields.iter().all(|known| known.name != field.name) {
                    fields.push(Field { required: false, ..field.clone() });
                }
            }
            Shape::Object(fields)
        }
        (shape, _) => shape,
    }
}

/// In the manner of TypeScript, which models read well.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn join<T: ToString>(parts: impl IntoIterator<Item = T>, separator: &str) -> String {
            parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(separator)
        }
        match self {
            Self::Any => f.write_str("any"),
            Self::Null => f.write_str("null"),
            Self::Boolean => f.write_str("boolean"),
            Self::Integer => f.write_str("integer"),
            Self::Number => f.write_str("number"),
            Self::Text => f.write_str("string"),
            Self::Choice(values) => {
                let more = if values.len() > MOST_CHOICES_SHOWN { "|…" } else { "" };
                write!(f, "{}{more}", join(values.iter().take(MOST_CHOICES_SHOWN), "|"))
            }
            Self::List(item) => write!(f, "[{item}]"),
            Self::Object(fields) => write!(f, "{{{}}}", join(fields, ", ")),
            Self::Map(value) if **value == Self::Any => f.write_str("object"),
            Self::Map(value) => write!(f, "{{[key]: {value}}}"),
            Self::Either(shapes) => f.write_str(&join(shapes, "|")),
            Self::Named(name, shape) => write!(f, "{name}={shape}"),
            Self::Again(name) => f.write_str(name),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.required {
            write!(f, "{}: {}", self.name, self.shape)
        } else {
            write!(f, "{}?: {}", self.name, self.shape.present())
        }
    }
}
