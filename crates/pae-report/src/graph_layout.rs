//! A plan's graph in stages, folded to a size that a person can take in.

use std::collections::{BTreeMap, HashMap};

use crate::{
    excerpt::label,
    outline::{Outline, own_name},
    text,
};

pub(crate) struct GraphLayout {
    /// In the order of their stages.
    pub(crate) boxes: Vec<Block>,
    /// Pairs of places in `boxes`, and whether the critical path takes them.
    pub(crate) edges: BTreeMap<(usize, usize), bool>,
    pub(crate) is_folded: bool,
}

/// One step, or several that are folded together.
pub(crate) struct Block {
    pub(crate) stage: usize,
    /// The most important comes first.
    pub(crate) steps: Vec<usize>,
}

/// The most that a layout may have. Each is at least 2.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) stages: usize,
    pub(crate) per_stage: usize,
}

impl GraphLayout {
    /// `steps` are siblings: the run's own, or those of one child run.
    pub(crate) fn new(outline: &Outline, steps: &[usize], bounds: Bounds) -> Self {
        let mut stages = stages(outline, steps);
        let middle = (stages.len() > bounds.stages).then_some(bounds.stages / 2);
        if let Some(middle) = middle {
            let folded = stages.drain(middle..=middle + stages.len() - bounds.stages).flatten().collect();
            stages.insert(middle, folded);
        }
        let mut boxes = Vec::new();
        for (stage, mut steps) in stages.into_iter().enumerate() {
            steps.sort_by_key(|at| (outline[*at].rank(), *at));
            let apart = match steps.len() {
                _ if middle == Some(stage) => 0,
                count if count > bounds.per_stage => bounds.per_stage - 1,
                count => count,
            };
            let rest = steps.split_off(apart);
            steps.sort_unstable();
            boxes.extend(steps.into_iter().map(|at| Block { stage, steps: vec![at] }));
            boxes.extend((!rest.is_empty()).then_some(Block { stage, steps: rest }));
        }
        Self { edges: edges(outline, &boxes), is_folded: boxes.len() < steps.len(), boxes }
    }
}

impl Block {
    /// A name, and a line to go under it.
    pub(crate) fn label(&self, outline: &Outline) -> (String, String) {
        let first = outline[self.steps[0]].step;
        if let [at] = self.steps[..] {
            return (own_name(&first.id).into(), outline.call(at));
        }
        let alike = self.steps.iter().filter(|at| outline[**at].step.status == first.status).count();
        (text::count(self.steps.len(), "more step"), format!("{alike} {}", label(first.status)))
    }
}

/// Puts each step in the stage after the last one that it needs.
fn stages(outline: &Outline, steps: &[usize]) -> Vec<Vec<usize>> {
    let mut dependents: HashMap<usize, Vec<usize>> = steps.iter().map(|at| (*at, Vec::new())).collect();
    let mut unmet: HashMap<usize, usize> = HashMap::new();
    for at in steps {
        for need in &outline[*at].needs {
            if let Some(dependents) = dependents.get_mut(need) {
                dependents.push(*at);
                *unmet.entry(*at).or_default() += 1;
            }
        }
    }
    let mut stages = Vec::new();
    let mut stage: Vec<usize> = steps.iter().copied().filter(|at| !unmet.contains_key(at)).collect();
    while !stage.is_empty() {
        let is_freed = |at: &usize| *unmet.entry(*at).and_modify(|count| *count -= 1).or_default() == 0;
        let next = stage.iter().flat_map(|at| &dependents[at]).copied().filter(is_freed).collect();
        stages.push(std::mem::replace(&mut stage, next));
    }
    stages
}

fn edges(outline: &Outline, boxes: &[Block]) -> BTreeMap<(usize, usize), bool> {
    let places =
        || boxes.iter().enumerate().flat_map(|(place, block)| block.steps.iter().map(move |at| (*at, place)));
    let place_of: HashMap<usize, usize> = places().collect();
    let mut edges = BTreeMap::new();
    for (at, to) in places() {
        let node = &outline[at];
        let end = |need: &usize| outline[*need].end.unwrap_or_default();
        let critical = node.needs.iter().filter(|need| node.is_critical && outline[**need].is_critical);
        let taken = critical.max_by(|a, b| end(a).total_cmp(&end(b)));
        for need in &node.needs {
            if let Some(from) = place_of.get(need).filter(|from| **from != to) {
                *edges.entry((*from, to)).or_default() |= taken == Some(need);
            }
        }
    }
    edges
}
