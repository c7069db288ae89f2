//! Which steps a step waits for.

use foldhash::HashMap;

use crate::{
    StepId,
    plan::{
        Need, Step,
        expr::{Condition, Reference, Source},
    },
};

/// Collects the needs of one step after another, in time proportional to their references.
#[derive(Default)]
pub(super) struct Needs {
    list: Vec<Need>,
    /// Counts the steps.
    owner: usize,
    /// For each id, the last step that named it, and where it is among that step's needs.
    mentions: HashMap<StepId, (usize, usize)>,
}

impl Needs {
    /// `groups` are the groups around the step. Their latest rounds, like its own, are over before it starts.
    pub(super) fn of(&mut self, step: &Step, listed: &[StepId], groups: &[StepId]) -> Vec<Need> {
        self.owner += 1;
        let is_own_round = |reference: &Reference| matches!(&reference.source, Source::Last(id) if *id == step.id || groups.contains(id));
        let mut refer = |reference: &Reference| {
            if !is_own_round(reference) {
                self.refer(reference);
            }
        };
        step.each_value_reference(&mut refer);
        let others = [&step.when, &step.unless].into_iter().filter_map(Option::as_deref);
        let others = others.chain(step.repeat.as_ref().map(|repeat| &repeat.condition));
        others.flat_map(Condition::references).for_each(&mut refer);
        let expected = step.expect.iter().flat_map(|expect| expect.references());
        expected.filter(|reference| reference.source.step() != Some(&step.id)).for_each(&mut refer);
        if let Some(group) = &step.group {
            let is_outside = |id: &StepId| !group.index.contains_key(id);
            group.output.iter().for_each(|output| {
                output.each_reference(&mut |reference| {
                    if reference.source.step().is_some_and(is_outside) {
                        refer(reference);
                    }
                });
            });
            for inner in group.steps() {
                for need in inner.needs.iter().filter(|need| is_outside(&need.step)) {
                    // `each` goes with the nearest `for_each`. If that is inside, the group waits for all items.
                    let each = need.each && inner.for_each.is_none();
                    let lifted = self.mention(&need.step);
                    lifted.each |= each;
                    lifted.result |= !each || !need.is_only_each();
                }
            }
        }
        listed.iter().for_each(|id| self.mention(id).listed = true);
        std::mem::take(&mut self.list)
    }

    fn refer(&mut self, reference: &Reference) {
        match &reference.source {
            Source::Result(id) | Source::Last(id) => self.mention(id).result = true,
            Source::Each(id) => self.mention(id).each = true,
            _ => {}
        }
    }

    fn mention(&mut self, id: &StepId) -> &mut Need {
        let last = self.mentions.entry(id.clone()).or_default();
        if last.0 != self.owner {
            *last = (self.owner, self.list.len());
            self.list.push(Need { step: id.clone(), listed: false, result: false, each: false });
        }
        &mut self.list[last.1]
    }
}
