//! Validates values against JSON Schemas, and words what is wrong.
//!
//! Parameters that hold references are validated with stand-ins in their place. Only the errors that no value of
//! the references could mend are kept.

use jsonschema::{ValidationError, error::ValidationErrorKind as Kind};
use serde_json::Value;

use super::{misfit, shape::Shape};
use crate::{
    Catalog,
    plan::expr::Expr,
    schema::{CompileError, Errors, Validator},
    value::{
        place::Member,
        wording::{clip, did_you_mean, list, quote, show},
    },
};

const MOST_BREACHES: usize = 10;
/// Each stand-in may cause an error that has to be traced and dismissed. Past this many, the run will judge.
const MOST_EXAMINED: usize = 1000;

/// One way in which a value breaks a schema.
pub(super) struct Breach {
    /// The path to it from the value, such as `.filter.ids[0]`.
    pub(super) path: String,
    pub(super) message: String,
}

/// The run-time check of resolved parameters against a tool's schema. Cheap when they fit.
pub(crate) fn check_params(tools: &Catalog, tool: &str, params: &Value) -> Result<(), String> {
    let Some(validator) = tools.validator(tool).filter(|validator| !validator.is_valid(params)) else {
        return Ok(());
    };
    let schema = tools.get(tool).map_or(&Value::Null, |spec| &spec.input_schema);
    let breaches = in_a_line("params", breaches(validator, schema, params, None));
    Err(format!("the parameters do not fit tool `{tool}`: {breaches}"))
}

/// Says how `value` breaks `schema`, if it does. A schema that does not compile is an error.
pub fn check_value(schema: &Value, value: &Value) -> Result<(), String> {
    let validator = compile_schema(schema)?;
    if validator.is_valid(value) {
        return Ok(());
    }
    Err(in_a_line("$", breaches(&validator, schema, value, None)))
}

pub(super) fn compile_schema(schema: &Value) -> Result<Validator, String> {
    Validator::compile(schema).map_err(|error| match error {
        CompileError::Invalid(error) => {
            let at = Some(error.instance_path()).filter(|path| !path.is_empty());
            let at = at.map(|path| format!(" at {}", quote(path.as_str()))).unwrap_or_default();
            format!("the schema is invalid{at}: {}", describe(&error))
        }
        CompileError::Limit(limit) => format!("the schema is invalid: {limit}"),
    })
}

fn in_a_line(root: &str, breaches: Vec<Breach>) -> String {
    let located = breaches
        .iter()
        .map(|breach| format!("{}: {}", quote(&format!("{root}{}", breach.path)), breach.message));
    located.collect::<Vec<_>>().join("; ")
}

/// How `value` breaks `schema`. If it has stand-ins, `written` is the expression that it stands for.
pub(super) fn breaches(
    validator: &Validator,
    schema: &Value,
    value: &Value,
    written: Option<&Expr>,
) -> Vec<Breach> {
    let mut reader = Reader { schema, value, written, examined: 0, found: Vec::new() };
    let outcome = validator.errors(value, |error| {
        reader.read(error);
        reader.examined += 1;
        reader.found.len() < MOST_BREACHES && reader.examined < MOST_EXAMINED
    });
    let whole = |message: &str| Breach { path: String::new(), message: message.into() };
    if reader.found.is_empty() && outcome != Errors::Listed {
        let fallback = match outcome {
            Errors::Undecided => "it is too large or too deep to be checked against this schema",
            _ => "it does not fit the schema, which has too many alternatives to say where",
        };
        let misfit = misfit::first(value, &Shape::of_schema(schema), written);
        reader.found.extend(misfit.or_else(|| written.is_none().then(|| whole(fallback))));
    }
    reader.found
}

/// The breach of a field `name` that the object at `path` cannot have.
pub(super) fn unknown_field(path: &str, name: &str, known: &[&str]) -> Breach {
    let (hint, all) = (did_you_mean(name, known.iter().copied()), list(known.iter().copied()));
    let message = format!("there is no field {}{hint}; the fields are {all}", quote(name));
    Breach { path: format!("{path}{}", Member(name)), message }
}

/// Says that `value` is none of the list `options`.
pub(super) fn not_one_of(value: &Value, options: &Value) -> String {
    let names = options.as_array().into_iter().flatten().filter_map(Value::as_str);
    let hint = did_you_mean(value.as_str().unwrap_or_default(), names);
    format!("{} is not one of {}{hint}", show(value), show(options))
}

struct Reader<'a> {
    schema: &'a Value,
    value: &'a Value,
    written: Option<&'a Expr>,
    examined: usize,
    found: Vec<Breach>,
}

impl<'a> Reader<'a> {
    fn read(&mut self, error: &ValidationError<'_>) {
        if !self.is_certain(error) {
            return;
        }
        let (path, shape) = self.locate(error);
        let message = match error.kind() {
            Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
                let known = shape.names();
                let unknown =
                    unexpected.iter().take(MOST_BREACHES).map(|name| unknown_field(&path, name, &known));
                return self.found.extend(unknown);
            }
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
                // Where the value has the type of just one choice, as with an optional struct, that was meant.
                let is_mistyped = |inner: &ValidationError<'_>| {
                    matches!(inner.kind(), Kind::Type { .. })
                        && inner.instance_path() == error.instance_path()
                };
                let mut meant = context.iter().filter(|errors| !errors.iter().any(is_mistyped));
                match (meant.next(), meant.next()) {
                    (Some(errors), None) => {
                        return errors.iter().take(MOST_BREACHES).for_each(|inner| self.read(inner));
                    }
                    (None, _) => format!("{} is not {}", show(error.instance()), shape.types()),
                    _ => {
                        let firsts = context
                            .iter()
                            .filter_map(|errors| errors.iter().find(|inner| self.is_certain(inner)));
                        let reasons: Vec<_> = firsts.take(MOST_BREACHES).map(describe).collect();
                        format!("it fits none of the allowed forms: {}", reasons.join(", or "))
                    }
                }
            }
            _ => describe(error),
        };
        self.found.push(Breach { path, message });
    }

    /// Whether the error stands whatever the references turn out to give.
    fn is_certain(&self, error: &ValidationError<'_>) -> bool {
        let Some(mut expr) = self.written else { return true };
        // Whether these keywords apply at all depends on other values.
        let depends =
            |keyword: &str| matches!(keyword, "then" | "else" | "unevaluatedProperties" | "unevaluatedItems");
        if error.evaluation_path().as_str().split('/').any(depends) {
            return false;
        }
        for key in keys(error) {
            let inner = match expr {
                Expr::Object(fields) => fields.iter().find(|(name, _)| *name == key).map(|(_, field)| field),
                Expr::List(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
                _ => None,
            };
            let Some(inner) = inner else { break };
            expr = inner;
        }
        match (expr, error.kind()) {
            (Expr::Literal(_), _) | (_, Kind::FalseSchema) => true,
            (Expr::Reference(_) | Expr::Text(_) | Expr::Unreadable, _) => false,
            (_, Kind::AnyOf { context } | Kind::OneOfNotValid { context }) => {
                context.iter().all(|errors| errors.iter().any(|inner| self.is_certain(inner)))
            }
            (_, kind) => matches!(
                kind,
                Kind::Type { .. }
                    | Kind::Required { .. }
                    | Kind::AdditionalProperties { .. }
                    | Kind::AdditionalItems { .. }
                    | Kind::PropertyNames { .. }
                    | Kind::MinItems { .. }
                    | Kind::MaxItems { .. }
                    | Kind::MinProperties { .. }
                    | Kind::MaxProperties { .. }
            ),
        }
    }

    /// The path to the error's value, and what the schema expects there.
    fn locate(&self, error: &ValidationError<'_>) -> (String, Shape<'a>) {
        let (mut path, mut value, mut shape) =
            (String::new(), self.value, Some(Shape::of_schema(self.schema)));
        for key in keys(error) {
            if let (true, Ok(index)) = (value.is_array(), key.parse::<usize>()) {
                path += &format!("[{index}]");
                (value, shape) = (&value[index], shape.and_then(|shape| shape.item(Some(index as i64))));
            } else {
                path += &Member(&key).to_string();
                (value, shape) = (&value[&key], shape.and_then(|shape| shape.field(&key)));
            }
        }
        (path, shape.unwrap_or(Shape::ANY))
    }
}

/// The keys and indexes on the way to the error's value.
fn keys<'e>(error: &'e ValidationError<'_>) -> impl Iterator<Item = String> + 'e {
    error.instance_path().as_str().split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"))
}

fn describe(error: &ValidationError<'_>) -> String {
    let value = error.instance();
    match error.kind() {
        Kind::Required { property } => format!("{} is missing", quote(property.as_str().unwrap_or_default())),
        Kind::Enum { options } => not_one_of(value, options),
        // The library's own wording would print the value whole, and it may be megabytes long.
        _ => {
            let message = error.masked_with("\0").to_string();
            clip(&message).replacen('\0', &show(value), 1)
        }
    }
}
