//! A JSON Schema as the checker reads it, unfolded into a tree of bounded size that planners can describe.

use serde_json::{Map, Value};

use super::shape::{Shape, Types};

/// How many subschemas are unfolded. References can make a small schema stand for a huge one.
const MOST_PARTS: usize = 600;
const MOST_DEPTH: usize = 12;
const CONSTRAINTS: &str = "default format pattern minimum exclusiveMinimum maximum exclusiveMaximum multipleOf \
    minLength maxLength minItems maxItems";

/// The form of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Outline {
    Any,
    Null,
    Boolean,
    Integer,
    Number,
    Text,
    /// One of these values.
    Choice(Vec<Value>),
    List(Box<Outline>),
    Object(Vec<Field>),
    /// An object whose fields are not named.
    Map(Box<Outline>),
    Either(Vec<Outline>),
    /// An outline that holds itself, under the name that [`Outline::Again`] uses.
    Named(String, Box<Outline>),
    Again(String),
}

/// A field of an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub about: String,
    pub required: bool,
    pub outline: Outline,
    /// Its default, format, pattern and bounds, by keyword.
    pub constraints: Vec<(&'static str, Value)>,
}

impl Outline {
    pub fn of(schema: &Value) -> Self {
        Unfolder::default().shape(&Shape::of_schema(schema), 0)
    }

    /// The outline of the value when it is not null.
    pub fn present(&self) -> &Self {
        match self {
            Self::Named(_, outline) => outline.present(),
            Self::Either(choices) => match &choices[..] {
                [outline, Self::Null] | [Self::Null, outline] => outline.present(),
                _ => self,
            },
            _ => self,
        }
    }

    pub fn fields(&self) -> &[Field] {
        if let Self::Object(fields) = self.present() { fields } else { &[] }
    }

    pub fn item(&self) -> Option<&Self> {
        if let Self::List(item) = self.present() { Some(item) } else { None }
    }

    fn either(choices: impl IntoIterator<Item = Self>) -> Self {
        let mut choices = Vec::from_iter(choices);
        choices.dedup();
        choices.dedup_by(|next, previous| match (previous, next) {
            (Self::Choice(values), Self::Choice(more)) => {
                values.append(more);
                true
            }
            _ => false,
        });
        if choices.len() > 1 { Self::Either(choices) } else { choices.pop().unwrap_or(Self::Any) }
    }

    /// The outline of a value that has both, as far as that can be said briefly.
    fn and(self, other: Self) -> Self {
        let more: Vec<Field> = match &other {
            Self::Either(variants) => {
                let fields = variants.iter().flat_map(Self::fields);
                fields.map(|field| Field { required: false, ..field.clone() }).collect()
            }
            _ => other.fields().to_vec(),
        };
        match (self, other) {
            (outline, Self::Any) | (Self::Any | Self::Map(_), outline) => outline,
            (Self::Object(mut fields), _) => {
                for field in more {
                    fields.extend(fields.iter().all(|known| known.name != field.name).then_some(field));
                }
                Self::Object(fields)
            }
            (outline, _) => outline,
        }
    }
}

type Keywords = Map<String, Value>;

#[derive(Default)]
struct Unfolder<'a> {
    /// The schemas being unfolded, and whether each has been met again inside itself.
    open: Vec<(&'a Keywords, bool)>,
    parts: usize,
}

impl<'a> Unfolder<'a> {
    fn shape(&mut self, shape: &Shape<'a>, depth: usize) -> Outline {
        self.parts += 1;
        match shape {
            // The outermost fields are always read, so that one deep field cannot hide the rest.
            _ if depth > MOST_DEPTH || (self.parts > MOST_PARTS && depth > 1) => Outline::Any,
            Shape::Either(choices) => Outline::either(choices.iter().map(|choice| self.shape(choice, depth))),
            Shape::All(parts) => {
                parts.iter().fold(Outline::Any, |all, part| all.and(self.shape(part, depth)))
            }
            Shape::Schema(keywords, root) => {
                if let Some((_, recurs)) =
                    self.open.iter_mut().find(|(open, _)| std::ptr::eq(*open, *keywords))
                {
                    *recurs = true;
                    return Outline::Again(name_of(keywords, root));
                }
                self.open.push((keywords, false));
                let outline = self.schema(shape, keywords, root, depth + 1);
                match self.open.pop() {
                    Some((_, true)) => Outline::Named(name_of(keywords, root), Box::new(outline)),
                    _ => outline,
                }
            }
            _ => Outline::Any,
        }
    }

    fn schema(
        &mut self,
        shape: &Shape<'a>,
        keywords: &'a Keywords,
        root: &'a Value,
        depth: usize,
    ) -> Outline {
        let get = |keyword| keywords.get(keyword).unwrap_or(&Value::Null);
        let listed = |keyword, name: &str| {
            get(keyword) == name || get(keyword).as_array().is_some_and(|all| all.iter().any(|it| it == name))
        };
        if let Some(values) =
            keywords.get("const").map(std::slice::from_ref).or(get("enum").as_array().map(Vec::as_slice))
        {
            return Outline::Choice(values.to_vec());
        }
        let properties = get("properties").as_object();
        let types = match shape.types() {
            Types::ANY if properties.is_some() => Types::OBJECT,
            Types::ANY => return Outline::Any,
            types => types,
        };
        let mut inner = |shape: Option<Shape<'a>>| Some(self.shape(&shape?, depth));
        let list = types.overlaps(Types::LIST).then(|| inner(shape.item(None)).unwrap_or(Outline::Any));
        let object = types.overlaps(Types::OBJECT).then(|| match properties {
            None => inner(Shape::within(get("additionalProperties"), root))
                .map_or(Outline::Object(Vec::new()), |value| Outline::Map(value.into())),
            Some(properties) => {
                let field = |(name, schema): (&String, &Value)| {
                    Some(Field {
                        name: name.clone(),
                        about: schema["description"].as_str().unwrap_or_default().into(),
                        required: listed("required", name),
                        outline: inner(shape.field(name))?,
                        constraints: constraints(schema, &shape.field(name)?),
                    })
                };
                Outline::Object(properties.iter().filter_map(field).collect())
            }
        });
        let number = if listed("type", "number") { Outline::Number } else { Outline::Integer };
        let plain =
            [(Types::STRING, Outline::Text), (Types::NUMBER, number), (Types::BOOLEAN, Outline::Boolean)];
        let plain = plain.into_iter().filter(|(kind, _)| types.overlaps(*kind)).map(|(_, outline)| outline);
        let null = types.overlaps(Types::NULL).then_some(Outline::Null);
        Outline::either(plain.chain(list.map(|item| Outline::List(item.into()))).chain(object).chain(null))
    }
}

/// What the document calls one of its schemas.
fn name_of(keywords: &Keywords, root: &Value) -> String {
    let mut named = ["$defs", "definitions"].iter().filter_map(|key| root[key].as_object()).flatten();
    let is_it = |schema: &Value| schema.as_object().is_some_and(|other| std::ptr::eq(other, keywords));
    named.find(|(_, schema)| is_it(schema)).map_or("Self", |(name, _)| name).into()
}

/// Those that say something: not an empty default, nor the width of a number.
fn constraints(schema: &Value, shape: &Shape<'_>) -> Vec<(&'static str, Value)> {
    let resolved = match shape {
        Shape::Either(parts) | Shape::All(parts) => &parts[0],
        shape => shape,
    };
    let find = |keyword| {
        let inner = if let Shape::Schema(keywords, _) = resolved { keywords.get(keyword) } else { None };
        let value = schema.get(keyword).or(inner)?;
        let is_empty = ["null", "[]", "{}", "\"\""].contains(&&*value.to_string());
        let is_width = keyword == "format" && resolved.types().overlaps(Types::NUMBER);
        (!is_empty && !is_width).then(|| (keyword, value.clone()))
    };
    CONSTRAINTS.split_whitespace().filter_map(find).collect()
}
