//! The parts that are one call's work: a write, or a saved plan.

use pae_core::outline::Field;
use serde_json::{Map, Value};

use super::{
    pick::prefer,
    questions::{Part, Stop, Want},
    routes::{self, Node, Route},
    steps::Call,
    subjects,
    turn::{Progress, Turn},
    words::Words,
};
use crate::{catalog::content_terms, results::opened};

const MOST_PLANS: usize = 8;

impl<'a> Turn<'a, '_> {
    /// Makes the write that a part asks for. `None` if no tool writes, so that the part can only mean reading.
    pub(super) async fn write(&mut self, part: &Part) -> Result<Option<Progress<()>>, Stop> {
        if self.nodes.iter().all(Node::reads) && self.nodes.iter().any(|node| part.fit_of(node) > 0) {
            return Ok(None);
        }
        let kind = subjects::kind_of(&part.of, self.nodes, self.questioner).await?;
        let mut routes = routes::from_value(self.nodes, &part.of);
        routes.retain(|route| !route.last().reads() && (route.links.is_empty() || !route.first.is_search()));
        prefer(&mut routes, |route| route.takes(kind));
        routes.extend(routes::from_nothing(self.nodes).into_iter().filter(|route| !route.last().reads()));
        let best_fit = routes.iter().map(|route| route.fit(part)).max();
        routes.sort_by_key(|route| (route.fans_out(), route.entry.is_none(), route.links.len()));
        let mut options: Vec<Route<'a>> = Vec::new();
        for route in routes.into_iter().filter(|route| Some(route.fit(part)) == best_fit) {
            options
                .extend(options.iter().all(|known| known.last().spec != route.last().spec).then_some(route));
        }
        let labels = Vec::from_iter(options.iter().map(|route| route.last().label()));
        let labels = Vec::from_iter(labels.iter().map(String::as_str));
        // A small model takes some questions for orders, so words that only a description shares are not enough.
        let is_named = labels.iter().any(|label| part.fit(label) > 0);
        let chosen = self.questioner.option(&part.want, &labels, !is_named).await?;
        Ok(Some(match chosen.map(|at| &options[at]) {
            None => Progress::Missing(format!("no tool can do this: {part}")),
            Some(route) if route.fans_out() => cannot_express(part, "a write to some items of a list"),
            Some(_) if self.questioner.has_condition().await? => {
                cannot_express(part, "a write under a condition")
            }
            Some(_) if !self.missing.is_empty() => Progress::Missing(format!("so this was not done: {part}")),
            Some(route) => {
                let literals = self.literals(part, route).await?;
                self.call(part, route, literals)
            }
        }))
    }

    /// The saved plan that does all that the goal asks, if there is one.
    pub(super) async fn saved_plan(&mut self, parts: &[Part]) -> Result<Option<&'a Node<'a>>, Stop> {
        let mut words = content_terms(self.questioner.goal);
        words.extend(parts.iter().flat_map(Part::terms));
        let asks_for_action = parts.iter().any(|part| matches!(part.want, Want::Do(_)));
        let plans = self.nodes.iter().filter(|node| {
            node.spec.is_saved_plan()
                && (node.reads() || asks_for_action)
                && !node.subject_terms().is_disjoint(&words)
        });
        let mut plans = Vec::from_iter(plans.take(MOST_PLANS));
        let is_named = |plan: &&Node<'_>| content_terms(&plan.spec.name).is_subset(&words);
        prefer(&mut plans, is_named);
        if let [plan] = plans[..]
            && is_named(&plan)
        {
            return Ok(Some(plan));
        }
        Ok(self.questioner.saved_plan(&plans).await?.map(|at| plans[at]))
    }

    /// Runs a saved plan for the subject of `part`.
    pub(super) async fn run_plan(
        &mut self,
        part: &Part,
        plan: &'a Node<'a>,
        words: &Words<'_>,
    ) -> Result<Progress<()>, Stop> {
        if !plan.reads() && self.questioner.has_condition().await? {
            return Ok(cannot_express(part, "a write under a condition"));
        }
        let mut route = Route { first: plan, entry: None, links: Vec::new() };
        let literals = match &plan.params[..] {
            [only] if !part.of.is_empty() && plan.value_for(only, &part.of).is_some() => {
                route.entry = Some(only);
                self.literals(part, &route).await?
            }
            inputs => {
                vec![self.questioner.inputs(part, plan, &Vec::<&Field>::from_iter(inputs), words).await?]
            }
        };
        Ok(self.call(part, &route, literals))
    }

    fn call(&mut self, part: &Part, route: &Route<'a>, literals: Vec<Map<String, Value>>) -> Progress<()> {
        let (about, tool) = (subjects::about(part, &literals), route.last());
        match self.steps.follow(route, literals, usize::MAX).last() {
            Some(Call::Done(step)) => {
                let result = opened(&step.result);
                if tool.spec.is_saved_plan() {
                    self.answer.add(&about, "", &result);
                } else {
                    self.answer.add(&format!("Done: {}", tool.label()), "", &step.params);
                    self.answer.add(&format!("Done: {}", tool.label()), "", &result);
                }
                Progress::Found(())
            }
            Some(Call::Failed(step)) => Progress::failed(part, step),
            _ => Progress::Pending,
        }
    }
}

fn cannot_express(part: &Part, what: &str) -> Progress<()> {
    Progress::Missing(format!("guided planning cannot express {what}, so this was not done: {part}"))
}
