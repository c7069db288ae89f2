//! A plan in the form that a run works from.

use std::{sync::Arc, time::Duration};

use daggy::{Dag, NodeIndex, Walker};
use foldhash::HashMap;
use serde_json::{Map, Value};

use super::expr::{Condition, Expr, Layout, Reference, Source};
use crate::{PlanDraft, StepId};

/// What stands for the tool of a group. No tool can be called that by a provider.
pub(crate) const GROUP: &str = "(group)";

/// A draft with its references parsed and its steps ordered. It knows nothing of tools.
#[derive(Debug)]
pub(crate) struct Program {
    /// Canonical: every step but a group has `tool` and `params`.
    pub(crate) draft: Arc<PlanDraft>,
    /// The steps, in the order of `draft.steps`. An edge leads from a step to one that needs it.
    pub(crate) graph: Dag<Step, ()>,
    /// The position of each step, by id.
    pub(crate) index: HashMap<StepId, u32>,
    /// The positions of the steps, each after all that it needs.
    pub(crate) order: Vec<u32>,
    pub(crate) output: Option<Expr>,
}

#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) id: StepId,
    pub(crate) tool: Arc<str>,
    pub(crate) params: Expr,
    pub(crate) for_each: Option<Expr>,
    pub(crate) when: Option<Box<Condition>>,
    pub(crate) unless: Option<Box<Condition>>,
    pub(crate) expect: Option<Box<Condition>>,
    pub(crate) repeat: Option<Box<Loop>>,
    pub(crate) group: Option<Arc<Program>>,
    /// One for each other step that this one names anywhere, in order of first mention. A group needs all that its
    /// steps name outside it.
    pub(crate) needs: Vec<Need>,
}

/// A step's `repeat`.
#[derive(Debug)]
pub(crate) struct Loop {
    pub(crate) condition: Condition,
    /// Another round follows if the condition comes to this.
    pub(crate) goes_on_if: bool,
    pub(crate) with: Expr,
    pub(crate) add: Map<String, Value>,
    pub(crate) wait: Duration,
    pub(crate) max: usize,
}

/// How one step depends on another. Several of the flags may hold at once.
#[derive(Clone, Debug)]
pub(crate) struct Need {
    pub(crate) step: StepId,
    /// Listed in `depends_on`.
    pub(crate) listed: bool,
    /// Referred to as `.result` or `.last`.
    pub(crate) result: bool,
    /// Referred to as `.each`.
    pub(crate) each: bool,
}

impl Program {
    pub(crate) fn len(&self) -> usize {
        self.graph.node_count()
    }

    pub(crate) fn step(&self, position: u32) -> &Step {
        &self.graph[NodeIndex::from(position)]
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.graph.raw_nodes().iter().map(|node| &node.weight)
    }

    pub(crate) fn find(&self, id: &StepId) -> Option<&Step> {
        self.index.get(id).map(|position| self.step(*position))
    }

    /// By position: how many steps come before it on the longest path from the start.
    pub(crate) fn depths(&self) -> Vec<u32> {
        let parents = |step| self.graph.parents(step).iter(&self.graph).map(|(_, parent)| parent);
        self.longest_paths(self.order.iter(), parents)
    }

    /// By position: how many steps come after it on the longest path to the end.
    pub(crate) fn heights(&self) -> Vec<u32> {
        let children = |step| self.graph.children(step).iter(&self.graph).map(|(_, child)| child);
        self.longest_paths(self.order.iter().rev(), children)
    }

    fn longest_paths<'a, I: Iterator<Item = NodeIndex>>(
        &self,
        order: impl Iterator<Item = &'a u32>,
        neighbours: impl Fn(NodeIndex) -> I,
    ) -> Vec<u32> {
        let mut lengths = vec![0; self.len()];
        for position in order {
            let through = neighbours(NodeIndex::from(*position)).map(|other| lengths[other.index()] + 1);
            lengths[*position as usize] = through.max().unwrap_or(0);
        }
        lengths
    }

    fn layout_of(&self, output: &Expr) -> Layout {
        match output {
            Expr::Reference(reference @ Reference { source: Source::Result(id), .. })
                if reference.is_whole() =>
            {
                self.find(id).map(|step| step.layout(step.layers())).unwrap_or_default()
            }
            Expr::Object(fields) => {
                let parts = fields.iter().map(|(name, field)| (name.as_str().into(), self.layout_of(field)));
                Layout::Group(parts.filter(|(_, layout)| !matches!(layout, Layout::Plain)).collect())
            }
            _ => Layout::Plain,
        }
    }
}

impl Step {
    /// Its `when`, `unless`, `expect` and the condition of its `repeat`.
    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Condition> {
        let own = [&self.when, &self.unless, &self.expect].into_iter().filter_map(Option::as_deref);
        own.chain(self.repeat.as_ref().map(|repeat| &repeat.condition))
    }

    /// Visits the references in its `params`, `for_each` and `with`.
    pub(crate) fn each_value_reference<'a>(&'a self, visit: &mut dyn FnMut(&'a Reference)) {
        let with = self.repeat.as_ref().map(|repeat| &repeat.with);
        [Some(&self.params), self.for_each.as_ref(), with]
            .into_iter()
            .flatten()
            .for_each(|expr| expr.each_reference(visit));
    }

    /// Whether its `expect` is about each instance of its `for_each`, and not about the list of their results.
    pub(crate) fn expects_each(&self) -> bool {
        let is_per_item = |reference: &Reference| match &reference.source {
            Source::Last(id) => *id == self.id,
            source => matches!(source, Source::Item | Source::Each(_)),
        };
        self.for_each.is_some()
            && self.expect.as_ref().is_some_and(|expect| expect.references().iter().any(is_per_item))
    }

    /// How many lists its result is wrapped in: one for `for_each`, and one for `repeat`.
    pub(crate) fn layers(&self) -> usize {
        usize::from(self.for_each.is_some()) + usize::from(self.repeat.is_some())
    }

    /// The layout of a result of this step that is wrapped in so many lists.
    pub(crate) fn layout(&self, layers: usize) -> Layout {
        let inner = self.group.as_ref().map(|group| match &group.output {
            Some(output) => group.layout_of(output),
            None => Layout::Group(
                group.steps().map(|step| (step.id.clone(), step.layout(step.layers()))).collect(),
            ),
        });
        (0..layers).fold(inner.unwrap_or_default(), |inner, _| Layout::List(inner.into()))
    }
}

impl Need {
    /// The step can start on each item as soon as the source has finished that item.
    pub(crate) fn is_only_each(&self) -> bool {
        self.each && !self.listed && !self.result
    }
}
