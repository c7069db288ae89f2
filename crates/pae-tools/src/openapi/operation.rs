//! Reads one operation of a document into a tool's spec, and into what is needed to call it.

use pae_core::{Effect, ToolSpec};
use reqwest::{Method, header::HeaderName};
use serde_json::{Map, Value};

use super::{
    body::{Body, closed_object, is_json},
    document::{Document, Entry, fields},
    encode::Style,
    paging,
    parameter::{Declared, Parameter, Place, placeholders},
    schema::{Direction, Schemas, has_type},
    service::Service,
};
use crate::support::first_chars;

pub(super) const BODY: &str = "body";
/// Headers that are the client's to set, whatever a document declares.
const OWN_HEADERS: [&str; 8] = [
    "accept",
    "accept-encoding",
    "authorization",
    "connection",
    "content-length",
    "content-type",
    "host",
    "transfer-encoding",
];
const MAX_SUMMARY_CHARS: usize = 200;
const MAX_DETAIL_CHARS: usize = 1500;

pub(super) struct Operation {
    pub(super) method: Method,
    /// With its placeholders, and any fixed query.
    pub(super) path: String,
    pub(super) parameters: Vec<Parameter>,
    pub(super) body: Option<Body>,
    /// What is sent if a call has no `body`.
    pub(super) default_body: Option<Value>,
    /// The JSON media type of its response, if it has one.
    pub(super) accepts: Option<String>,
    /// The redirect statuses that the document gives as its response.
    pub(super) redirects: Vec<u16>,
    /// Whether it takes `with_headers`.
    pub(super) pages: bool,
}

/// The parameters of a tool, as they are gathered.
#[derive(Default)]
struct Inputs {
    properties: Map<String, Value>,
    required: Vec<String>,
}

impl Inputs {
    fn add(&mut self, key: &str, schema: Value, required: bool) {
        self.properties.insert(key.into(), schema);
        self.required.extend(required.then(|| key.into()));
    }

    /// The parameter's name, with its place added until that is free.
    fn free_key(&self, declared: &Declared<'_>, has_body: bool) -> String {
        let mut key = declared.name.to_owned();
        while self.properties.contains_key(&key) || key == paging::WITH_HEADERS || (has_body && key == BODY) {
            key = format!("{key}_{}", declared.place);
        }
        key
    }
}

impl Operation {
    /// The error is the reason that the operation cannot be a tool.
    pub(super) fn read<'a>(
        document: &'a Document,
        entry: &Entry<'a>,
        name: &str,
        service: &Service,
        schemas: &mut Schemas<'a>,
    ) -> Result<(Self, ToolSpec), String> {
        // A fragment only tells apart operations that share a path.
        let path = entry.path.split('#').next().unwrap_or_default();
        if !path.starts_with('/') {
            return Err("its path does not start with `/`".into());
        }
        let (in_body, declared): (Vec<_>, Vec<_>) = Declared::all(document, entry)?
            .into_iter()
            .partition(|parameter| matches!(parameter.place, "body" | "formData"));
        let body = Body::describe(document, entry, &in_body, schemas)?;

        let (mut inputs, mut parameters) = (Inputs::default(), Vec::new());
        for declared in in_call_order(declared, path) {
            let Some(place) = place_of(&declared, service)? else { continue };
            let (key, schema) = (inputs.free_key(&declared, body.is_some()), declared.schema(schemas));
            let is_literal = ["integer", "number", "boolean"].iter().any(|name| has_type(&schema, name));
            let style = Style::of(declared.source, &schema);
            inputs.add(&key, schema, declared.required());
            parameters.push(Parameter { key, name: declared.name.into(), place, style, is_literal });
        }
        let is_read = matches!(entry.method, Method::GET | Method::HEAD);
        let default_body = body.as_ref().filter(|_| !is_read).and_then(|it| it.body.empty(&it.schema));
        let body = body.map(|described| {
            inputs.add(BODY, described.schema, described.required);
            described.body
        });

        let responses = Responses::read(document, entry, schemas);
        let pages =
            paging::applies(&entry.method, &parameters, &responses.headers, responses.schema.as_ref());
        let mut spec = ToolSpec::new(name, describe(entry));
        spec.output_schema = responses.schema;
        if pages {
            inputs.add(paging::WITH_HEADERS, paging::parameter_schema(), false);
            spec.output_schema = spec.output_schema.map(paging::result_schema);
        }
        spec.input_schema = closed_object(inputs.properties, &inputs.required);
        spec.effect = if is_read { Effect::Read } else { service.write_effect() };

        let Responses { accepts, redirects, .. } = responses;
        let (method, path) = (entry.method.clone(), path.into());
        Ok((Self { method, path, parameters, body, default_body, accepts, redirects, pages }, spec))
    }
}

/// One parameter for each placeholder of the path, and then the others.
fn in_call_order<'a>(declared: Vec<Declared<'a>>, path: &'a str) -> Vec<Declared<'a>> {
    let (mut in_path, others): (Vec<_>, Vec<_>) = declared.into_iter().partition(|it| it.place == "path");
    let mut ordered: Vec<Declared<'a>> = Vec::new();
    for name in placeholders(path) {
        if ordered.iter().all(|earlier| earlier.name != name) {
            let found = in_path.iter().position(|parameter| parameter.name == name);
            ordered.push(found.map_or_else(|| Declared::implied(name), |at| in_path.swap_remove(at)));
        }
    }
    ordered.extend(others);
    ordered
}

/// Where a parameter goes, or `None` if it is not for plans to give.
fn place_of(declared: &Declared<'_>, service: &Service) -> Result<Option<Place>, String> {
    let name = declared.name;
    match (declared.place, declared.source["style"].as_str()) {
        ("path", Some(style @ ("label" | "matrix"))) => {
            Err(format!("its parameter `{name}` has the `{style}` style"))
        }
        ("path", _) => Ok(Some(Place::Path)),
        ("query", _) => Ok(Some(Place::Query)),
        ("header", _) => {
            let header: HeaderName = name.parse().map_err(|_| format!("`{name}` is not a header's name"))?;
            let is_set = OWN_HEADERS.contains(&header.as_str()) || service.sets(header.as_str());
            Ok((!is_set).then_some(Place::Header))
        }
        ("cookie", _) if declared.required() && !service.sets("cookie") => {
            Err(format!("it needs the cookie `{name}`; give a `Cookie` in `headers_env`"))
        }
        (place, _) if declared.required() && place != "cookie" => {
            Err(format!("its parameter `{name}` is in `{place}`"))
        }
        _ => Ok(None),
    }
}

/// What the document says of an operation's successes.
#[derive(Default)]
struct Responses<'a> {
    schema: Option<Value>,
    accepts: Option<String>,
    headers: Vec<&'a str>,
    redirects: Vec<u16>,
}

impl<'a> Responses<'a> {
    fn read(document: &'a Document, entry: &Entry<'a>, schemas: &mut Schemas<'a>) -> Self {
        let declared = || fields(&entry.operation["responses"]);
        let redirects = declared().filter_map(|(status, _)| status.parse().ok());
        let mut responses = Self {
            redirects: redirects.filter(|status| (300..400).contains(status)).collect(),
            ..Self::default()
        };
        let mut sources = Vec::new();
        for (_, response) in declared().filter(|(status, _)| status.starts_with('2')) {
            let Ok(response) = document.resolve(response) else { continue };
            responses.headers.extend(fields(&response["headers"]).map(|(name, _)| name));
            if let Some((media_type, source)) = json_content(document, entry, response) {
                responses.accepts.get_or_insert_with(|| media_type.into());
                sources.extend(source);
            }
        }
        sources.dedup();
        let mut choices: Vec<Value> =
            sources.into_iter().map(|source| schemas.convert(source, Direction::Response)).collect();
        responses.schema = match choices.len() {
            _ if entry.method == Method::HEAD => None,
            0 | 1 => choices.pop().filter(|schema| schema["format"] != "binary"),
            _ => Some(Map::from_iter([("anyOf".into(), choices.into())]).into()),
        };
        responses
    }
}

/// The JSON media type of a response, and its schema if it has one.
fn json_content<'a>(
    document: &'a Document,
    entry: &Entry<'a>,
    response: &'a Value,
) -> Option<(&'a str, Option<&'a Value>)> {
    const JSON: &str = "application/json";
    if document.is_swagger() {
        let produces = document.media_types(entry.operation, "produces");
        let listed = produces.iter().copied().find(|media_type| is_json(media_type) || *media_type == "*/*");
        return Some((listed.or(produces.is_empty().then_some(JSON))?, response.get("schema")));
    }
    let content = &response["content"];
    let (media_type, media) = fields(content)
        .find(|(media_type, _)| is_json(media_type))
        .or(content.get("*/*").map(|any| (JSON, any)))?;
    Some((media_type, media.get("schema")))
}

/// A summary on the first line, the route and the tags on the second, and then the details.
fn describe(entry: &Entry<'_>) -> String {
    let text = |key: &str| entry.operation[key].as_str().unwrap_or_default().trim();
    let (summary, details) = match (text("summary"), text("description")) {
        ("", details) => first_sentence(details),
        (summary, details) if summary.trim_end_matches('.') == details.trim_end_matches('.') => (summary, ""),
        both => both,
    };
    let one_line = |text, limit| first_chars(text, limit).split_whitespace().collect::<Vec<_>>().join(" ");
    let deprecated = if entry.operation["deprecated"] == true { "Deprecated. " } else { "" };
    let tags: Vec<&str> = entry.tags().collect();
    let tags = if tags.is_empty() { String::new() } else { format!(" ({})", tags.join(", ")) };
    let lines = [
        format!("{deprecated}{}", one_line(summary, MAX_SUMMARY_CHARS)),
        entry.route() + &tags,
        one_line(details, MAX_DETAIL_CHARS),
    ];
    lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

fn first_sentence(text: &str) -> (&str, &str) {
    let ends = [". ", ".\n", "\n\n"].into_iter().filter_map(|end| text.find(end));
    text.split_at(ends.min().map_or(text.len(), |end| end + 1))
}
