//! What it means for a step that one of its sources failed or was ruled out.

use super::{Evaluator, NoResult};
use crate::{
    plan::expr::Reference,
    run::{
        fact::{Skip, SkipCause},
        state::{NodeId, StepState},
    },
};

impl Evaluator<'_> {
    /// Skips a step that depends on a failure, or that reaches inside a result which is absent.
    pub(in crate::run) fn check_sources(&self) -> Result<(), NoResult> {
        let Self { state, id, .. } = *self;
        let (step, is_instance) = (state.step(id), state[id].instance.is_some());
        if state[id].round().is_some() {
            return Ok(());
        }
        let mut any_absent = false;
        for (need, source) in step.needs.iter().zip(&state[state.listed(id)].edges.needs) {
            let source = match is_instance {
                true if need.each => state.partner(id, *source).unwrap_or(*source),
                true => continue,
                // Each instance will look at its own partner.
                false if need.is_only_each() && state[*source].is_expanded() && step.for_each.is_some() => {
                    continue;
                }
                // It is inside an instance of a group.
                false if need.is_only_each() => state.partner(id, *source).unwrap_or(*source),
                false => *source,
            };
            if state[source].fell_short() && !self.is_salvaged(source) {
                return Err(NoResult::Skip(self.skip_after(source)));
            }
            any_absent |= self.is_absent(source);
        }
        if !any_absent {
            return Ok(());
        }
        // A comparison may stop before it comes to such a reference, so it is looked at when it is judged.
        let conditions = [&step.when, &step.unless].into_iter().flatten();
        let mut references = Vec::from_iter(conditions.filter_map(|condition| condition.as_reference()));
        let with = step.repeat.as_ref().map(|repeat| &repeat.with);
        for expr in step.for_each.iter().chain([&step.params]).chain(with) {
            expr.each_reference(&mut |reference| references.push(reference));
        }
        references.into_iter().try_for_each(|reference| self.check_source_of(reference))
    }

    pub(super) fn check_source_of(&self, reference: &Reference) -> Result<(), NoResult> {
        match self.state.source_of(self.id, reference) {
            Some(source) if !reference.is_whole() && self.is_absent(source) => Err(self.ruled_out_by(source)),
            _ => Ok(()),
        }
    }

    /// A later plan may use what a failed step did give.
    fn is_salvaged(&self, source: NodeId) -> bool {
        let source = &self.state[self.state.listed(source)];
        source.has_partial_result() && source.replaced && source.plan < self.state.written_in(self.id)
    }

    fn is_absent(&self, source: NodeId) -> bool {
        let node = &self.state[source];
        node.is_absent() || (node.fell_short() && node.instance.is_some() && self.is_salvaged(source))
    }

    fn skip_after(&self, source: NodeId) -> Skip {
        match self.state[source].state() {
            StepState::Skipped(skip) => (**skip).clone(),
            _ => Skip {
                cause: SkipCause::Failure,
                reason: format!("it depends on `{}`, which failed", self.state[source].name),
                culprit: Some(source),
            },
        }
    }

    pub(super) fn ruled_out_by(&self, source: NodeId) -> NoResult {
        let (name, culprit) = (&self.state[source].name, self.state.culprit(source));
        let why = match culprit {
            Some(culprit) if culprit == source => "failed".to_owned(),
            Some(culprit) => format!("was ruled out because `{}` failed", self.state[culprit].name),
            None => "was ruled out".to_owned(),
        };
        NoResult::ruled_out(format!("it needs the result of `{name}`, which {why}"), culprit)
    }
}
