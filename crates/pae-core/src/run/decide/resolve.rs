//! What a step's references come to: whether it is to run at all, over which items, and with which values.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    FailureKind, abridge,
    plan::expr::{Expr, Reference, Source},
    run::{
        Run,
        fact::{Failure, Skip, SkipCause},
        marks::Marks,
        state::{NodeId, NodeState},
    },
    value::null,
};

/// Why a step ends without being called.
pub(super) enum Obstacle {
    Skip(Skip),
    Fail(Failure),
}

impl Obstacle {
    pub(super) fn bad_params(error: String, marks: Marks) -> Self {
        Self::Fail(Failure { kind: FailureKind::BadParams, error, marks })
    }

    fn ruled_out(reason: String, culprit: Option<NodeId>) -> Self {
        Self::Skip(Skip { cause: SkipCause::RuledOut, reason, culprit })
    }
}

impl Run {
    /// Skips a step that depends on a failure, or that reaches inside a result which is absent.
    pub(super) fn check_sources(&self, id: NodeId) -> Result<(), Obstacle> {
        let (step, is_instance) = (self.state.step(id), self.state[id].item().is_some());
        let mut any_absent = false;
        for (need, source) in step.needs.iter().zip(&self.state[self.state.listed(id)].needs) {
            let source = match is_instance {
                true if need.each => self.state.partner(id, *source).unwrap_or(*source),
                true => continue,
                // Each instance will look at its own partner.
                false if need.each && !need.listed && !need.result && self.state[*source].is_expanded() => {
                    continue;
                }
                false => *source,
            };
            if self.state[source].fell_short() && !self.is_salvaged(id, source) {
                return Err(Obstacle::Skip(self.skip_after(source)));
            }
            any_absent |= self.is_absent_for(id, source);
        }
        if !any_absent {
            return Ok(());
        }
        let mut inside = None;
        let mut visit = |reference: &Reference| {
            let absent = |source: &NodeId| !reference.is_whole() && self.is_absent_for(id, *source);
            inside = inside.or_else(|| self.source_of(id, reference).filter(absent));
        };
        [&step.when, &step.unless].into_iter().flatten().for_each(|condition| visit(condition));
        step.for_each.iter().chain([&step.params]).for_each(|expr| expr.each_reference(&mut visit));
        inside.map_or(Ok(()), |source| Err(self.ruled_out_by(source)))
    }

    /// A later plan may use what the instances of a failed `for_each` did give.
    fn is_salvaged(&self, id: NodeId, source: NodeId) -> bool {
        let source = &self.state[self.state.listed(source)];
        source.is_expanded() && source.replaced && source.plan < self.state[id].plan
    }

    fn is_absent_for(&self, id: NodeId, source: NodeId) -> bool {
        let node = &self.state[source];
        node.is_absent() || (node.fell_short() && node.item().is_some() && self.is_salvaged(id, source))
    }

    /// The step whose failure is why `id` has no result.
    pub(super) fn culprit(&self, id: NodeId) -> Option<NodeId> {
        match &self.state[id].state {
            NodeState::Failed(_) => Some(id),
            NodeState::Skipped(skip) => skip.culprit,
            _ => None,
        }
    }

    fn skip_after(&self, source: NodeId) -> Skip {
        match &self.state[source].state {
            NodeState::Skipped(skip) => (**skip).clone(),
            _ => Skip {
                cause: SkipCause::Failure,
                reason: format!("it depends on `{}`, which failed", self.state[source].name),
                culprit: Some(source),
            },
        }
    }

    fn ruled_out_by(&self, source: NodeId) -> Obstacle {
        let (name, culprit) = (&self.state[source].name, self.culprit(source));
        let why = match culprit {
            Some(culprit) if culprit == source => "failed".to_owned(),
            Some(culprit) => format!("was ruled out because `{}` failed", self.state[culprit].name),
            None => "was ruled out".to_owned(),
        };
        Obstacle::ruled_out(format!("it needs the result of `{name}`, which {why}"), culprit)
    }

    pub(super) fn check_conditions(&self, id: NodeId) -> Result<(), Obstacle> {
        let step = self.state.step(id);
        for (condition, keyword, needed) in [(&step.when, "when", true), (&step.unless, "unless", false)] {
            let Some(condition) = condition else { continue };
            // A condition passes on no mark, but its error may quote the value.
            let mut marks = Marks::default();
            let value =
                self.look_up(id, condition, &mut marks).map_err(|e| Obstacle::bad_params(e, marks))?;
            if is_true(&value) != needed {
                let culprit = self.source_of(id, condition).and_then(|source| self.culprit(source));
                let reason = format!("ruled out by its condition: `{keyword}` {condition} is {}", !needed);
                return Err(Obstacle::ruled_out(reason, culprit));
            }
        }
        Ok(())
    }

    /// The list that a `for_each` goes over.
    pub(super) fn items(&self, id: NodeId) -> Result<(Arc<Value>, Marks), Obstacle> {
        let list = self.state.step(id).for_each.as_ref();
        let mut marks = self.state[self.state[id].plan].marks.clone();
        let items = list.map_or(Ok(null()), |list| self.evaluate(id, list, &mut marks));
        let items = items.map_err(|error| Obstacle::bad_params(error, marks.clone()))?;
        match (&*items, list) {
            (Value::Array(_), _) => Ok((items, marks)),
            (Value::Null, Some(Expr::Reference(reference))) => Err(match self.source_of(id, reference) {
                Some(source) if self.state[source].is_absent() => self.ruled_out_by(source),
                _ => Obstacle::ruled_out(format!("its list, {reference}, is null"), None),
            }),
            (other, _) => Err(Obstacle::bad_params(
                format!("`for_each` needs a list, and got {}", abridge(other, 200)),
                marks,
            )),
        }
    }

    /// Substitutes references, adding to `marks` those of the values that they lead to.
    pub(super) fn evaluate(&self, id: NodeId, expr: &Expr, marks: &mut Marks) -> Result<Arc<Value>, String> {
        match expr {
            Expr::Literal(value) => Ok(value.clone()),
            _ => expr.evaluate(&mut |reference| self.look_up(id, reference, marks)),
        }
    }

    pub(super) fn look_up(
        &self,
        id: NodeId,
        reference: &Reference,
        marks: &mut Marks,
    ) -> Result<Arc<Value>, String> {
        let node = &self.state[id];
        let root = match &reference.source {
            Source::Input(name) => self.state[node.frame].inputs.get(name),
            Source::Item => node.item(),
            Source::Result(_) | Source::Each(_) => {
                self.source_of(id, reference).map(|source| &self.state[source].result)
            }
        };
        let root =
            root.ok_or_else(|| format!("{reference} has no value: the two steps went over different lists"))?;
        marks.add(&self.marks_behind(id, reference));
        reference.select(root, &*self.env.resolver)
    }

    pub(super) fn marks_behind(&self, id: NodeId, reference: &Reference) -> Marks {
        let marks = match &reference.source {
            Source::Item => self.state[self.state.listed(id)].group().map(|group| &group.item_marks),
            _ => self.source_of(id, reference).map(|source| &self.state[source].marks),
        };
        marks.cloned().unwrap_or_default()
    }

    /// The step that a reference of step `id` leads to.
    pub(super) fn source_of(&self, id: NodeId, reference: &Reference) -> Option<NodeId> {
        let ids = &self.state[self.state[id].plan].ids;
        match &reference.source {
            Source::Result(step) => ids.get(step).copied(),
            Source::Each(step) => {
                let group = *ids.get(step)?;
                if self.state[group].is_expanded() { self.state.partner(id, group) } else { Some(group) }
            }
            Source::Input(_) | Source::Item => None,
        }
    }
}

fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}
