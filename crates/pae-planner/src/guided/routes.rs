//! How a value from the goal can reach each tool: directly, or through the results of others.
//!
//! Tools are linked where a field of one's result has the name and the type of another's parameter. This is the
//! wiring that small models get wrong, so it is never asked of them.

use std::{cmp::Reverse, collections::BTreeSet};

use pae_core::outline::{Field, Outline};
use pae_core::{Effect, PlanRequest, ToolSpec};
use serde_json::Value;

use super::questions::{NAME, Part};
use crate::catalog::{content_terms, label, terms};

pub(super) const CALC: &str = "calc";
const MOST_HOPS: usize = 3;
/// The usual names of a parameter that takes any words at all.
const QUERY_NAMES: [&str; 7] = ["query", "q", "question", "keywords", "search", "term", "topic"];

/// A tool with its schemas read.
pub(super) struct Node<'a> {
    pub(super) spec: &'a ToolSpec,
    pub(super) params: Vec<Field>,
    output: Outline,
    /// What its name has in common with other tools' of the same source, such as `crm_`.
    prefix: &'a str,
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
    pub(super) fn new(spec: &'a ToolSpec, request: &PlanRequest) -> Self {
        let params = Outline::of(&spec.input_schema).fields().to_vec();
        let output = spec.output_schema.as_ref().or(request.seen_results.get(&spec.name));
        let is_shared = |prefix: &&str| {
            request.tools.specs().iter().filter(|tool| tool.name.starts_with(prefix)).count() > 2
        };
        let prefix = spec.name.split_inclusive('_').next().filter(|prefix| prefix.len() < spec.name.len());
        let prefix = prefix.filter(|_| spec.effect == Effect::Read).filter(is_shared).unwrap_or_default();
        Self { spec, params, output: output.map_or(Outline::Any, Outline::of), prefix }
    }

    /// Its name in plain words.
    pub(super) fn label(&self) -> String {
        label(&self.spec.name[self.prefix.len()..])
    }

    pub(super) fn is_calc(&self) -> bool {
        self.spec.name == CALC
    }

    pub(super) fn reads(&self) -> bool {
        self.spec.effect == Effect::Read
    }

    /// Whether it takes any words and gives a list of matches, as opposed to finding one record.
    pub(super) fn is_search(&self) -> bool {
        let plain_fields = self.output.fields().iter().filter(|field| field.outline.item().is_none()).count();
        let has_list = plain_fields < self.output.fields().len() || plain_fields == 0;
        self.params.iter().any(is_query) && has_list && plain_fields < 4 && self.item_ids().next().is_none()
    }

    /// The ids in the items of the lists that it gives.
    fn item_ids(&self) -> impl Iterator<Item = &Field> {
        self.lists().flat_map(|(_, item)| item.fields()).filter(|field| is_id(&field.name))
    }

    /// The lists in its result, each with the outline of an item. An empty name is the result itself.
    fn lists(&self) -> impl Iterator<Item = (&str, &Outline)> {
        let fields = self.output.fields().iter().map(|field| (field.name.as_str(), &field.outline));
        [("", &self.output)].into_iter().chain(fields).filter_map(|(name, list)| Some((name, list.item()?)))
    }

    pub(super) fn has_one_list(&self) -> bool {
        self.lists().count() == 1 && self.output.fields().len() <= 3
    }

    pub(super) fn needs_nothing(&self) -> bool {
        self.params.iter().all(|param| !param.required)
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
            return if self.is_search() { Vec::new() } else { vec![NAME] };
        }
        let mentioned = terms(&param.about);
        let fields = self.output.fields().iter().filter(|_| param.required).map(|field| field.name.as_str());
        let aliases =
            fields.filter(|name| *name != param.name && !is_id(name) && terms(name).is_subset(&mentioned));
        [param.name.as_str()].into_iter().chain(aliases).collect()
    }

    /// The words of its name and description.
    pub(super) fn subject_terms(&self) -> BTreeSet<String> {
        content_terms(&format!("{} {}", self.spec.name, self.spec.description))
    }

    /// Those, and the words of its result's fields.
    pub(super) fn vocabulary(&self) -> BTreeSet<String> {
        let items = self.lists().flat_map(|(_, item)| item.fields());
        let fields = self.output.fields().iter().chain(items).flat_map(|field| terms(&field.name));
        self.subject_terms().into_iter().chain(fields).collect()
    }

    /// Whether the name of a field of its result, or its own, has all the `wanted` words.
    pub(super) fn has_field_for(&self, wanted: &BTreeSet<String>) -> bool {
        fn has(outline: &Outline, outer: &str, wanted: &BTreeSet<String>) -> bool {
            outline.fields().iter().any(|field| {
                let name = format!("{outer} {}", field.name);
                wanted.is_subset(&terms(&name)) || has(&field.outline, &name, wanted)
            })
        }
        has(&self.output, "", wanted) || wanted.is_subset(&terms(&self.spec.name))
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

    pub(super) fn only_reads(&self) -> bool {
        self.last().reads()
    }

    /// Whether the model has to write some of its parameters.
    pub(super) fn needs_filling(&self) -> bool {
        let required = |node: &Node<'_>| node.params.iter().filter(|param| param.required).count();
        required(self.first) > usize::from(self.entry.is_some_and(|entry| entry.required))
            || self.links.iter().any(|link| required(link.node) > link.fills.len())
    }

    /// Whether it starts from a value of this kind.
    pub(super) fn takes(&self, kind: Option<&str>) -> bool {
        self.entry.zip(kind).is_some_and(|(entry, kind)| self.first.kinds(entry).contains(&kind))
    }

    pub(super) fn has_start_of(&self, other: &Self) -> bool {
        self.first.spec.name == other.first.spec.name && self.entry == other.entry
    }

    /// Whether the two take their value as the same thing. An optional `city` is a filter, in whichever tool,
    /// but a `name` is that of what each tool finds.
    pub(super) fn has_entry_of(&self, other: &Self) -> bool {
        let filter = |route: &Self| {
            route.entry.filter(|entry| !entry.required && entry.name != NAME).map(|entry| &entry.name)
        };
        self.has_start_of(other) || filter(self).is_some_and(|name| Some(name) == filter(other))
    }

    /// A word for what the last call finds, if an earlier one leads to it. With an `author_id`, `author_details`
    /// finds an author and `get_shop` a shop.
    pub(super) fn holder(&self) -> Option<String> {
        let link = self.links.last()?;
        let (key, tool) = (label(link.fills.first()?.0), link.node.label());
        let key = key.split(' ').next().filter(|key| terms(key).is_subset(&terms(&tool)));
        key.or(tool.split(' ').next_back()).map(String::from)
    }

    pub(super) fn fit(&self, part: &Part) -> usize {
        part.fit_of(self.last())
    }

    fn then(&self, node: &'a Node<'a>) -> Option<Self> {
        let source = self.last();
        let link = |each, outline: &'a Outline| {
            let fills: Vec<(&str, &str)> = node
                .params
                .iter()
                .filter_map(|param| Some((param.name.as_str(), filler(source, outline, node, param)?)))
                .collect();
            // Two optional parameters would narrow the result more than was meant.
            let is_required =
                |name: &str| node.params.iter().any(|param| param.required && param.name == name);
            let fills = Vec::from_iter(
                fills
                    .iter()
                    .enumerate()
                    .filter(|(at, (name, _))| *at == 0 || is_required(name))
                    .map(|(_, fill)| *fill),
            );
            let filled = |name: &str| fills.iter().any(|(param, _)| *param == name);
            (!fills.is_empty() && node.is_fillable(filled)).then_some(Link { node, each, fills })
        };
        let mut lists = source.lists().filter(|_| !self.fans_out());
        let link =
            link(None, &source.output).or_else(|| lists.find_map(|(name, item)| link(Some(name), item)))?;
        let mut route = self.clone();
        route.links.push(link);
        Some(route)
    }
}

/// For each parameter that could take `value`, the best route from there to each tool.
pub(super) fn from_value<'a>(nodes: &'a [Node<'a>], value: &str) -> Vec<Route<'a>> {
    let mut all = Vec::new();
    for first in nodes.iter().filter(|node| !value.is_empty() && !node.is_calc()) {
        let entries = first.params_for(value).filter(|entry| first.is_fillable(|name| name == entry.name));
        for entry in entries.filter(|entry| is_query(entry) || !first.is_search()) {
            let mut routes = vec![Route { first, entry: Some(entry), links: Vec::new() }];
            extend(&mut routes, nodes);
            all.extend(routes);
        }
    }
    all
}

/// The searches for a field's value, if a part names both the field and the search. "News about her town" names the
/// field `town`, but as the topic of a search, and not as the thing to tell.
pub(super) fn on_topic<'a>(
    lookups: &[Route<'a>],
    searches: &[Route<'a>],
    wanted: &BTreeSet<String>,
) -> Vec<Route<'a>> {
    let fields = lookups.iter().filter(|route| !route.fans_out());
    let fields =
        fields.flat_map(|route| route.last().output.fields().iter().map(move |field| (route, field)));
    let named = |field: &Field| {
        let name = terms(&field.name);
        *field.outline.present() == Outline::Text && !name.is_empty() && name.is_subset(wanted)
    };
    // Of `name` and `owner_name`, the longer says more.
    let longest =
        |(route, field): &(&Route<'_>, &Field)| (Reverse(terms(&field.name).len()), route.links.len());
    let Some((source, topic)) = fields.filter(|(_, field)| named(field)).min_by_key(longest) else {
        return Vec::new();
    };
    let rest = wanted - &terms(&topic.name);
    let link = |search: &Route<'a>| {
        let mut route = source.clone();
        let fills = vec![(search.entry?.name.as_str(), topic.name.as_str())];
        route.links.push(Link { node: search.first, each: None, fills });
        Some(route)
    };
    let speaks =
        |search: &&Route<'_>| search.links.is_empty() && !search.first.subject_terms().is_disjoint(&rest);
    searches.iter().filter(speaks).filter_map(link).collect()
}

/// A route to each tool that can be called with no value from the goal.
pub(super) fn from_nothing<'a>(nodes: &'a [Node<'a>]) -> Vec<Route<'a>> {
    let start = |node| Route { first: node, entry: None, links: Vec::new() };
    let mut routes: Vec<Route<'a>> = nodes.iter().filter(|node| node.needs_nothing()).map(start).collect();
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

/// The field of `outline`, a result of `source` or an item in one, that holds what `param` of `node` takes.
fn filler<'a>(source: &Node<'_>, outline: &'a Outline, node: &Node<'_>, param: &Field) -> Option<&'a str> {
    let wanted = terms(&param.name);
    // A bare `name` or `id` may be that of anything.
    let is_telling = !["name", "id"].contains(&&*param.name) && !is_query(param);
    // An optional parameter narrows the result, which only an id does reliably as meant.
    let is_key = param.required || is_id(&param.name);
    let closeness = |field: &Field| match terms(&field.name) {
        name if is_key && is_telling && name == wanted => Some(0),
        // The `id` that `find_author` gives is an `author_id`.
        _ if field.name == "id"
            && is_id(&param.name)
            && is_telling
            && wanted.is_subset(&terms(&format!("{} id", source.spec.name))) =>
        {
            Some(1)
        }
        // The rest are guesses, which only a read can afford.
        _ if !node.reads() || node.is_search() => None,
        name if name.len() > 1 && param.about.split([' ', ',', '.', '`']).any(|word| word == field.name) => {
            Some(2)
        }
        name if is_key && is_telling && wanted.is_subset(&name) => {
            Some(if is_id(&field.name) { 3 } else { 4 })
        }
        _ => None,
    };
    let fields =
        outline.fields().iter().filter(|field| fits(field.outline.present(), param.outline.present()));
    fields
        .filter_map(|field| Some((closeness(field)?, field.name.as_str())))
        .min_by_key(|(rank, _)| *rank)
        .map(|(_, name)| name)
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

fn is_query(param: &Field) -> bool {
    QUERY_NAMES.contains(&param.name.as_str())
}
