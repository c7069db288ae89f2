//! Checks what decides whether and how often a step runs: its `for_each`, its conditions and its `repeat`.

use serde_json::Value;

use super::{
    convert::converted,
    references::fields_that_fit,
    shape::{Shape, Types},
    steps::{Checker, Site, is_model_step},
};
use crate::{
    ProblemKind, StepDraft, ToolSpec,
    plan::{
        Loop, Step,
        expr::{Condition, Expr},
    },
    value::{
        place::Place,
        wording::{did_you_mean, quote, show},
    },
};

impl<'a, 's: 'a> Checker<'a, 's> {
    /// Checks a `for_each`, and gives the shape of its items.
    pub(super) fn items(&mut self, list: &'a Expr, site: &Site<'a>) -> Shape<'a> {
        let place = Place::Top("for_each");
        let (shape, written) = match list {
            Expr::Reference(reference) => {
                let shape = self.reference(reference, &place, site);
                if self.may_be_converted(reference, &shape, Types::LIST, &place) {
                    return shape.item(None).unwrap_or(Shape::ANY);
                }
                (shape, reference.quoted())
            }
            Expr::Literal(value) if !value.is_array() => (Shape::Value(value), show(value)),
            Expr::Literal(value) => return Shape::Value(value).item(None).unwrap_or(Shape::ANY),
            _ => (Shape::Of(Types::of(&self.stand_in(list, &Shape::ANY, &place, site))), "this".into()),
        };
        let types = shape.types();
        if !types.overlaps(Types::LIST) && *list != Expr::Unreadable {
            self.log.problem(ProblemKind::Reference, &place, || {
                let hint = fields_that_fit(&shape, Types::LIST);
                format!("`for_each` takes a list or one reference to a list, but {written} is {types}{hint}")
            });
        }
        shape.item(None).unwrap_or(Shape::ANY)
    }

    pub(super) fn when_and_unless(&mut self, step: &Step, site: &Site<'a>) {
        for (place, condition) in [("when", &step.when), ("unless", &step.unless)] {
            condition.iter().for_each(|condition| self.condition(condition, place, site));
        }
        if step.when.is_some() && step.when == step.unless {
            self.log.warn(&Place::Top("unless"), || {
                "`when` and `unless` are the same, so the step never runs".into()
            });
        }
    }

    /// `spec` is `None` for a group, and for a tool that is not known.
    pub(super) fn repeat_and_expect(&mut self, step: &Step, spec: Option<&'a ToolSpec>, site: &Site<'a>) {
        if let Some(repeat) = &step.repeat {
            self.condition(
                &repeat.condition,
                if repeat.goes_on_if { "repeat.while" } else { "repeat.until" },
                site,
            );
            spec.into_iter().for_each(|spec| self.later_params(step, repeat, spec, site));
        }
        step.expect.iter().for_each(|expect| self.condition(expect, "expect", site));
    }

    fn later_params(&mut self, step: &Step, repeat: &Loop, spec: &'a ToolSpec, site: &Site<'a>) {
        let (takes, place) = (Shape::of_schema(&spec.input_schema), Place::Top("repeat.with"));
        let with = self.stand_in(&repeat.with, &takes, &place, site);
        self.code_params(spec, &repeat.with, site);
        let names = with.as_object().into_iter().flat_map(|fields| fields.keys());
        for name in names.filter(|name| takes.field(name).is_none()) {
            self.log.problem(ProblemKind::Params, &Place::Field(&place, name), || {
                format!(
                    "tool `{}` has no parameter {}{}",
                    spec.name,
                    quote(name),
                    did_you_mean(name, takes.names())
                )
            });
        }
        for name in repeat.add.keys() {
            let fault = match step.params.field(name) {
                _ if with.get(name).is_some() => "it is in `with` too; keep one",
                None => "`params` must give the number to start from",
                Some(Expr::Literal(value)) if !is_number(value.get(name).unwrap_or(value)) => {
                    "it is not a number"
                }
                Some(_) => continue,
            };
            self.log.problem(ProblemKind::Params, &Place::Field(&Place::Top("repeat.add"), name), || {
                format!("nothing can be added to {}: {fault}", quote(name))
            });
        }
    }

    fn condition(&mut self, condition: &Condition, place: &str, site: &Site<'a>) {
        let place = Place::Top(place);
        if condition.as_reference().is_none() && !self.surroundings.reads_values {
            self.log.problem(ProblemKind::Reference, &place, || {
                "in this run, a condition is one reference".into()
            });
        }
        for (index, reference) in condition.references().iter().enumerate() {
            // `&&` and `||` may stop before they come to a later reference.
            let shape = self.reference(reference, &place, &Site { guarded: index > 0, ..site.clone() });
            let by_model = |(source, _): (&StepDraft, _)| source.tool.as_deref().is_some_and(is_model_step);
            if condition.as_reference().is_some_and(|only| only.is_whole())
                && shape.types() == Types::STRING
                && self.source_step(reference).is_some_and(by_model)
            {
                self.log.warn(&place, || {
                    format!(
                        "{} is a model's text, and even \"no\" counts as true; give that step a `schema` with a boolean",
                        reference.quoted()
                    )
                });
            }
        }
    }
}

fn is_number(value: &Value) -> bool {
    value.is_number() || converted(value, Types::NUMBER).is_some()
}
