//! How a value from the goal can reach each tool: directly, or through the results of others.
//!
//! Tools are linked where a field of one's result has the name and the type of another's parameter. This is the
//! wiring that small models get wrong, so it is never asked of them.

use std::{cmp::Reverse, collections::BTreeSet};

use pae_core::outline::{Field, Outline};
use pae_core::{Effect, ToolSpec};
use serde_json::Value;

use crate::catalog::{content_terms, terms};

pub(super) const CALC: &str = "calc";
const MOST_HOPS: usize = 3;
/// The usual names of a parameter that takes any words at all.
const QUERY_NAMES: [&str; 7] = ["query", "q", "question", "keywords", "search", "term", "topic"];

/// A tool with its schemas read.
pub(super) struct Node<'a> {
    pub(super) spec: &'a ToolSpec,
    pub(super) params: Vec<Field>,
    pub(super) output: Outline,
}

/// Calls that lead to a tool, each fed by the one before.
#[derive(Clone)]
pub(super) struct Route<'a> {
    pub(super) first: &'a Node<'a>,
    /// The parameter of the first call that takes the goal's value.
    pub(super) entry: Option<&'a Field>,
    pub(super) links: Vec<Link<'a>>,
}

#[derive(Clone)]
pub(super) struct Link<'a> {
    pub(super) node: &'a Node<'a>,
    /// The call is made for each item of this list in the result before. An empty name is the result itself.
    pub(super) each: Option<&'a str>,
    /// Parameters, each with the field that fills it.
    pub(super) fills: Vec<(&'a str, &'a str)>,
}

impl<'a> Node<'a> {
    pub(super) fn new(spec: &'a ToolSpec) -> Self {
        let params = Outline::of(&spec.input_schema).fields().to_vec();
        Self { spec, params, output: spec.output_schema.as_ref().map_or(Outline::Any, Outline::of) }
    }

    pub(super) fn is_calc(&self) -> bool {
        self.spec.name == CALC
    }

    pub(super) fn reads(&self) -> bool {
        self.spec.effect == Effect::Read
    }

    /// The parameters that `text` could be the value of.
    pub(super) fn params_for(&self, text: &str) -> impl Iterator<Item = &Field> {
        self.params.iter().filter(move |param| {
            let is_prose =
                self.spec.content_params.contains(&param.name) || self.spec.code_params.contains(&param.name);
            // An id without a digit is nearly always a name that should be looked up first.
            let false_id = is_id(&param.name) && !text.contains(|c: char| c.is_ascii_digit());
            !is_prose && !false_id && self.value_for(param, text).is_some()
        })
    }

    /// `text` as a value of `param`, if its schema allows that.
    pub(super) fn value_for(&self, param: &Field, text: &str) -> Option<Value> {
        let number = || text.replace(',', "").parse::<serde_json::Number>().ok().map(Value::Number);
        let value = match param.outline.present() {
            Outline::Integer => number().filter(|number| !number.is_f64())?,
            Outline::Number => number()?,
            Outline::Choice(values) => {
                return values
                    .iter()
                    .find(|value| value.as_str().is_some_and(|v| v.eq_ignore_ascii_case(text)))
                    .cloned();
            }
            outline if fits(&Outline::Text, outline) => text.into(),
            _ => return None,
        };
        // A schema that refers to others cannot be checked apart from them.
        let schema = &self.spec.input_schema["properties"][&param.name];
        let checkable = schema.is_object() && !schema.to_string().contains("\"$ref\"");
        (!checkable || pae_core::check_value(schema, &value).is_ok()).then_some(value)
    }

    /// What a value of `param` may be called: its name, and those of the tool's result fields that its description
    /// mentions, as in "a name or email".
    pub(super) fn kinds<'s>(&'s self, param: &'s Field) -> Vec<&'s str> {
        if is_query(param) {
            return Vec::new();
        }
        let mentioned = terms(&param.about);
        let fields = self.output.fields().iter().filter(|_| param.required).map(|field| field.name.as_str());
        let aliases =
            fields.filter(|name| *name != param.name && !is_id(name) && terms(name).is_subset(&mentioned));
        [param.name.as_str()].into_iter().chain(aliases).collect()
    }

    /// The names of its result's fields, and the words for them and for the tool.
    pub(super) fn vocabulary(&self) -> BTreeSet<String> {
        let fields =
            self.output.item().unwrap_or(&self.output).fields().iter().map(|field| field.name.as_str());
        [self.spec.name.as_str(), &self.spec.description].into_iter().chain(fields).flat_map(terms).collect()
    }

    /// Whether the model could write the required parameters that are not `given`. It could only invent an id.
    fn is_fillable(&self, given: impl Fn(&str) -> bool) -> bool {
        self.params.iter().all(|param| !param.required || given(&param.name) || !is_id(&param.name))
    }
}

impl<'a> Route<'a> {
    pub(super) fn last(&self) -> &'a Node<'a> {
        self.links.last().map_or(self.first, |link| link.node)
    }

    pub(super) fn fans_out(&self) -> bool {
        self.links.iter().any(|link| link.each.is_some())
    }

    fn then(&self, node: &'a Node<'a>) -> Option<Self> {
        let source = self.last();
        let link = |each, outline: &'a Outline| {
            let fills: Vec<(&str, &str)> = node
                .params
                .iter()
                // An optional parameter narrows the result, which only an id does reliably as meant.
                .filter(|param| param.required || is_id(&param.name))
                .filter_map(|param| Some((param.name.as_str(), filler(source, outline, param)?)))
                .collect();
            let filled = |name: &str| fills.iter().any(|(param, _)| *param == name);
            (!fills.is_empty() && node.is_fillable(filled)).then_some(Link { node, each, fills })
        };
        let fields = source.output.fields().iter().map(|field| (field.name.as_str(), &field.outline));
        let mut lists = [("", &source.output)].into_iter().chain(fields).filter(|_| !self.fans_out());
        let link = link(None, &source.output)
            .or_else(|| lists.find_map(|(name, list)| link(Some(name), list.item()?)))?;
        let mut route = self.clone();
        route.links.push(link);
        Some(route)
    }
}

/// The best route to each tool that a value of this `kind` can reach. With no kind, only searches take it.
pub(super) fn from_value<'a>(nodes: &'a [Node<'a>], value: &str, kind: Option<&str>) -> Vec<Route<'a>> {
    let starts = |takes: &dyn Fn(&Node<'_>, &Field) -> bool| -> Vec<Route<'a>> {
        let start = |node: &'a Node<'a>| {
            let entry = node.params_for(value).find(|param| takes(node, param))?;
            node.is_fillable(|name| name == entry.name).then_some(Route {
                first: node,
                entry: Some(entry),
                links: Vec::new(),
            })
        };
        nodes.iter().filter_map(start).collect()
    };
    let mut routes = starts(&|node, param| kind.is_some_and(|kind| node.kinds(param).contains(&kind)));
    extend(&mut routes, nodes);
    for search in starts(&|_, param| is_query(param)) {
        if !reaches(&routes, search.first) {
            routes.push(search);
        }
    }
    routes
}

/// The searches for a field's value, if that is what `want` asks for. "Gossip about her town" names the field `town`,
/// but as the topic of a search, and not as the thing to tell.
pub(super) fn on_topic<'a>(routes: &[Route<'a>], want: &str) -> Vec<Route<'a>> {
    let mut wanted = content_terms(want);
    let is_about = wanted.remove("about");
    let (searches, lookups): (Vec<_>, Vec<_>) = routes
        .iter()
        .filter(|route| route.last().reads())
        .partition(|route| route.entry.is_some_and(is_query));
    let fields = lookups.iter().filter(|route| !route.fans_out());
    let fields =
        fields.flat_map(|route| route.last().output.fields().iter().map(move |field| (*route, field)));
    let named = |field: &Field| {
        let name = terms(&field.name);
        *field.outline.present() == Outline::Text && !name.is_empty() && name.is_subset(&wanted)
    };
    // Of `name` and `owner_name`, the longer says more; of equals, the first has the shortest route.
    let longest = |(_, field): &(_, &Field)| Reverse(terms(&field.name).len());
    let Some((source, topic)) = fields.filter(|(_, field)| named(field)).min_by_key(longest) else {
        return Vec::new();
    };
    let rest = &wanted - &terms(&topic.name);
    let speaks = |route: &&Route<'_>| !route.last().vocabulary().is_disjoint(&rest);
    let any_search = is_about && !searches.iter().chain(&lookups).any(speaks);
    let link = |search: &Route<'a>| {
        let mut route = source.clone();
        let fills = vec![(search.entry?.name.as_str(), topic.name.as_str())];
        route.links.push(Link { node: search.first, each: None, fills });
        Some(route)
    };
    searches.into_iter().filter(|search| any_search || speaks(search)).filter_map(link).collect()
}

/// A route to each tool that can be called with no value from the goal.
pub(super) fn from_nothing<'a>(nodes: &'a [Node<'a>]) -> Vec<Route<'a>> {
    let start = |node| Route { first: node, entry: None, links: Vec::new() };
    let needs_nothing = |node: &&Node<'_>| node.params.iter().all(|param| !param.required);
    let mut routes: Vec<Route<'a>> = nodes.iter().filter(needs_nothing).map(start).collect();
    extend(&mut routes, nodes);
    let written = nodes.iter().filter(|node| !reaches(&routes, node) && node.is_fillable(|_| false));
    let written: Vec<Route<'a>> = written.map(start).collect();
    routes.extend(written);
    routes
}

/// Adds the tools that the results of `routes` can feed: by the fewest calls, and without a list if possible.
fn extend<'a>(routes: &mut Vec<Route<'a>>, nodes: &'a [Node<'a>]) {
    for hops in 1..MOST_HOPS {
        let sources = routes.iter().filter(|route| route.links.len() == hops - 1 && route.last().reads());
        let sources: Vec<Route<'a>> = sources.cloned().collect();
        for node in nodes {
            if !reaches(routes, node) {
                routes.extend(
                    sources.iter().filter_map(|source| source.then(node)).min_by_key(Route::fans_out),
                );
            }
        }
    }
}

fn reaches(routes: &[Route<'_>], node: &Node<'_>) -> bool {
    routes.iter().any(|route| route.last().spec.name == node.spec.name)
}

/// The field of `outline`, a result of `source` or an item in one, that holds what `param` takes.
fn filler<'a>(source: &Node<'_>, outline: &'a Outline, param: &Field) -> Option<&'a str> {
    let wanted = terms(&param.name);
    // The `id` that `find_author` gives is an `author_id`.
    let own_id = || is_id(&param.name) && wanted.is_subset(&terms(&format!("{} id", source.spec.name)));
    let fields =
        || outline.fields().iter().filter(|field| fits(field.outline.present(), param.outline.present()));
    // A bare `name` or `id` may be that of anything.
    let named =
        fields().find(|field| terms(&field.name) == wanted && !["name", "id"].contains(&&*param.name));
    named
        .or_else(|| fields().find(|field| field.name == "id" && param.name != "id" && own_id()))
        .map(|field| &*field.name)
}

fn fits(value: &Outline, param: &Outline) -> bool {
    match (value, param) {
        (_, Outline::Any) | (Outline::Integer, Outline::Number) | (Outline::Choice(_), Outline::Text) => true,
        (Outline::Either(values), _) => values.iter().all(|value| fits(value, param)),
        (_, Outline::Either(params)) => params.iter().any(|param| fits(value, param)),
        _ => value == param,
    }
}

pub(crate) fn is_id(name: &str) -> bool {
    name == "id" || ["_id", "Id", "ID", "-id"].iter().any(|ending| name.ends_with(ending))
}

pub(super) fn is_query(param: &Field) -> bool {
    QUERY_NAMES.contains(&param.name.as_str())
}
