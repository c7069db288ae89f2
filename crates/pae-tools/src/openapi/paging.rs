//! `with_headers`: a result that also has the response's headers, and the parameters of the next page.
//!
//! A `Link` is never followed as an address. Its query becomes parameters, which the next call gives like any others.

use reqwest::{
    Method, Url,
    header::{HeaderMap, LINK, SET_COOKIE},
};
use serde_json::{Map, Value, json};

use super::{
    encode::Style,
    parameter::{Parameter, Place},
    schema::has_type,
};

pub(super) const WITH_HEADERS: &str = "with_headers";

/// Whether an operation may page by headers. Few documents declare their `Link`, so a GET of a list counts too.
pub(super) fn applies(
    method: &Method,
    parameters: &[Parameter],
    headers: &[&str],
    result: Option<&Value>,
) -> bool {
    let mentions = |name: &str, words: &[&str]| words.iter().any(|word| name.to_lowercase().contains(word));
    let declares =
        |header: &&str| mentions(header, &["link", "page", "pagin", "next", "cursor", "total", "continu"]);
    let mut query = parameters.iter().filter(|parameter| parameter.place == Place::Query).peekable();
    let lists = query.peek().is_some() && result.is_some_and(|schema| has_type(schema, "array"));
    let takes_page = query.any(|parameter| mentions(&parameter.name, &["page", "cursor", "offset"]));
    headers.iter().any(declares) || (method == Method::GET && (lists || takes_page))
}

pub(super) fn parameter_schema() -> Value {
    let description = "For paging: gives {body, headers, next}; `next` holds the next page's parameters by the \
                       Link header, or is null.";
    json!({"type": "boolean", "description": description})
}

/// The schema of a result that is `body`, with or without its headers.
pub(super) fn result_schema(body: Value) -> Value {
    let mut schema = json!({"x-chosen-by": WITH_HEADERS, "anyOf": [
        {"$ref": "#/$defs/Body"},
        {
            "type": "object",
            "properties": {
                "body": {"$ref": "#/$defs/Body"},
                "headers": {"type": "object"},
                "next": {"type": ["object", "null"]},
            },
            "required": ["body", "headers", "next"],
            "additionalProperties": false,
        },
    ]});
    schema["$defs"]["Body"] = body;
    schema
}

/// The result of a call with `with_headers`, whose request went to `url`.
pub(super) fn page(body: Value, headers: &HeaderMap, url: &Url, parameters: &[Parameter]) -> Value {
    let joined = |name| {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        values.collect::<Vec<_>>().join(", ")
    };
    let next = next_link(&joined(&LINK)).and_then(|link| url.join(link).ok());
    let shown = headers.keys().filter(|name| *name != SET_COOKIE);
    let mut page = json!({
        "body": null,
        "headers": shown.map(|name| (name.to_string(), joined(name).into())).collect::<Map<_, _>>(),
        "next": next.map(|link| parameters_of(&link, parameters)),
    });
    page["body"] = body;
    page
}

/// Never empty, since an empty object is false and would end the paging without a word.
fn parameters_of(link: &Url, parameters: &[Parameter]) -> Map<String, Value> {
    let mut next = Map::new();
    for (name, text) in link.query_pairs() {
        let declared = parameters.iter().find(|it| it.place == Place::Query && it.name == name);
        let literal = declared.filter(|it| it.is_literal || it.style == Style::Json);
        let value =
            literal.and_then(|_| serde_json::from_str(&text).ok()).unwrap_or_else(|| Value::from(&*text));
        next.insert(declared.map_or(&*name, |it| &it.key).into(), value);
    }
    if next.is_empty() {
        next.insert("path".into(), link.path().into());
    }
    next
}

/// The target of the link whose relation is `next`. Targets and quoted values may hold commas and semicolons.
fn next_link(header: &str) -> Option<&str> {
    header.split('<').skip(1).find_map(|link| {
        let (target, attributes) = link.split_once('>')?;
        let mut quoted = false;
        let outside_quotes = |c| {
            quoted ^= c == '"';
            !quoted && (c == ';' || c == ',')
        };
        let mut attributes =
            attributes.split(outside_quotes).filter_map(|attribute| attribute.split_once('='));
        let (_, relations) = attributes.find(|(name, _)| name.trim().eq_ignore_ascii_case("rel"))?;
        relations.split([' ', '"']).any(|relation| relation.eq_ignore_ascii_case("next")).then_some(target)
    })
}

#[cfg(test)]
mod tests {
    use super::next_link;

    #[test]
    fn the_next_link_is_found_however_it_is_spelt() {
        for (header, next) in [
            (r#"</a?p=1>; rel="prev",</a?p=3>; rel="next", </a?p=9>; rel="last""#, Some("/a?p=3")),
            ("</a?ids=1,2;3>;REL=Next", Some("/a?ids=1,2;3")),
            (r#"</a>; title="x; rel=next"; rel=prev, </b>; rel="last next""#, Some("/b")),
            (r#"</a>; rel="next-archive""#, None),
            ("", None),
        ] {
            assert_eq!(next_link(header), next, "{header}");
        }
    }
}
