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
        let mut any_absent = false;
        for (need, source) in step.needs.iter().zip(&state[state.listed(id)].edges.needs) {
            let source = match is_instance {
                true if need.each => state.partner(id, *source).unwrap_or(*source),
                true => continue,
                // Each instance will look at its own partner.
                false if need.is_only_each() && state[*source].is_expanded() => continue,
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
        let mut inside = None;
        let mut visit = |reference: &Reference| {
            let absent = |source: &NodeId| !reference.is_whole() && self.is_absent(*source);
            inside = inside.or_else(|| state.source_of(id, reference).filter(absent));
        };
        [&step.when, &step.unless].into_iter().flatten().for_each(|condition| visit(condition));
        step.for_each.iter().chain([&step.params]).for_each(|expr| expr.each_reference(&mut visit));
        inside.map_or(Ok(()), |source| Err(self.ruled_out_by(source)))
    }

    /// A later plan may use what the instances of a failed `for_each` did give.
    fn is_salvaged(&self, source: NodeId) -> bool {
        let source = &self.state[self.state.listed(source)];
        source.is_expanded() && source.replaced && source.plan < self.state[self.id].plan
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
