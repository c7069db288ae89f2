//! The parameters of a route's calls that do not come from the call before.

use pae_core::{
    PlanDraft,
    outline::{Field, Outline},
};
use serde_json::{Map, Value};

use super::{
    questions::{Part, Stop, Want},
    routes::{Node, Route},
    turn::Turn,
};
use crate::{
    catalog::{content_terms, terms},
    react::escape,
};

impl<'a> Turn<'a, '_> {
    pub(super) async fn literals(
        &mut self,
        part: &Part,
        route: &Route<'a>,
    ) -> Result<Vec<Map<String, Value>>, Stop> {
        let links = route.links.iter().map(|link| (link.node, None, &link.fills[..]));
        let calls: Vec<_> = [(route.first, route.entry, &[][..])].into_iter().chain(links).collect();
        let mut all = Vec::new();
        for (node, entry, fills) in calls {
            let (mut params, mut missing) = (Map::new(), Vec::new());
            for param in node.params.iter().filter(|param| fills.iter().all(|(name, _)| *name != param.name))
            {
                let filter = self.filters.iter().find(|filter| filter.kind == Some(&param.name));
                let value = match filter {
                    _ if entry == Some(param) && node.is_search() => Some(query(part, node).into()),
                    _ if entry == Some(param) => node.value_for(param, &part.of),
                    Some(filter) => node.value_for(param, filter.value),
                    None => spoken_of(param, part),
                };
                match value {
                    Some(value) => drop(params.insert(param.name.clone(), escape(&value))),
                    None if param.required => missing.push(param),
                    None => {}
                }
            }
            if !missing.is_empty() {
                params.extend(self.questioner.fill(part, node, &missing).await?);
            }
            // What was looked up goes into a write's content as code wrote it.
            if let Some(Value::String(content)) =
                node.spec.content_params.last().and_then(|name| params.get_mut(name))
                && !node.reads()
            {
                content.extend(self.facts.iter().map(|fact| format!("\n{}", PlanDraft::escape(fact))));
            }
            all.push(params);
        }
        Ok(all)
    }
}

/// The value of an optional switch or choice that a part spells out, as "open" does in "open issues".
fn spoken_of(param: &Field, part: &Part) -> Option<Value> {
    let wanted = terms(part.want.text());
    let named = |name: &str| !terms(name).is_empty() && terms(name).is_subset(&wanted);
    match param.outline.present() {
        Outline::Boolean if matches!(part.want, Want::Find(_)) => named(&param.name).then_some(true.into()),
        Outline::Choice(values) => {
            let spoken = values.iter().filter(|value| value.as_str().is_some_and(named));
            spoken.max_by_key(|value| value.as_str().map(str::len)).cloned()
        }
        _ => None,
    }
}

/// What to search for. A word for the source itself, such as "news" for a search of the news, would match anything.
fn query(part: &Part, search: &Node<'_>) -> String {
    let source = search.vocabulary();
    let telling = part.want.text().split_whitespace().filter(|word| !content_terms(word).is_subset(&source));
    [part.of.as_str()].into_iter().chain(telling).collect::<Vec<_>>().join(" ")
}
