//! Checks one reference: that its source exists, what it gives, and whether that fits where it stands.

use serde_json::{Map, Value};

use super::{
    convert::converted,
    paths::PathCheck,
    shape::{Shape, Types},
    steps::{Checker, Site, is_model_step},
};
use crate::{
    ProblemKind, StepDraft, StepId,
    plan::{
        Program,
        expr::{Expr, Reference, Source, has_marker},
    },
    value::{
        limit_passed,
        place::Place,
        wording::{did_you_mean, list, quote, show},
    },
};

/// The shape of a larger group is not known, since each reference to it would search its fields.
const MOST_FIELDS: usize = 64;

impl<'a, 's: 'a> Checker<'a, 's> {
    /// Compares what a reference gives with what is needed in its place.
    pub(super) fn fit(
        &mut self,
        reference: &Reference,
        given: &Shape<'_>,
        expected: &Shape<'_>,
        place: &Place<'_>,
        site: &Site<'a>,
    ) {
        let (gives, wanted) = (given.types(), expected.types());
        if wanted == Types::ANY {
            return;
        }
        let may_be_skipped = reference.is_whole()
            && self.source_step(reference).is_some_and(|(source, _)| {
                let is_one_result = source.for_each.is_none() || matches!(reference.source, Source::Each(_));
                is_one_result && (source.optional || source.when.is_some() || source.unless.is_some())
            });
        let items = |shape: &Shape<'_>| shape.item(None).map_or(Types::ANY, |item| item.types());
        if !gives.without_null().overlaps(wanted) && !self.may_be_converted(reference, given, wanted, place) {
            let may_be_null = may_be_skipped || gives.overlaps(Types::NULL);
            let kind = if may_be_null && wanted.overlaps(Types::NULL) {
                ProblemKind::Slip
            } else {
                ProblemKind::Reference
            };
            self.log.problem(kind, place, || {
                let hint = match reference.path.is_singular() {
                    true => fields_that_fit(given, wanted),
                    false => "; a path with a filter, a slice or `*` always gives a list, which `for_each` can go through".into(),
                };
                format!("{} takes {wanted}, but {} is {gives}{hint}", quote(&place.to_string()), reference.quoted())
            });
        } else if may_be_skipped && !site.guarded && !site.optional && !wanted.overlaps(Types::NULL) {
            self.log.warn(place, || {
                let reference = reference.quoted();
                format!("{reference} is null if its step is skipped or fails, and {wanted} is needed here; add it as `when`")
            });
        } else if gives == Types::LIST && !items(given).with_spellings().overlaps(items(expected)) {
            self.log.warn(place, || {
                let (wanted, gives) = (items(expected), items(given));
                format!("each item must be {wanted}, but each item of {} is {gives}", reference.quoted())
            });
        }
    }

    /// Whether a value that is not of a `wanted` type may still spell one. It warns where that is unlikely.
    pub(super) fn may_be_converted(
        &mut self,
        reference: &Reference,
        given: &Shape<'_>,
        wanted: Types,
        place: &Place<'_>,
    ) -> bool {
        let gives = given.types().without_null();
        if !self.surroundings.reads_values || gives.overlaps(wanted) {
            return false;
        }
        match given {
            Shape::Value(value) => converted(value, wanted).is_some(),
            _ if gives.overlaps(Types::NUMBER) && wanted.overlaps(Types::STRING) => true,
            _ if given.is_free_text() => {
                if !wanted.overlaps(Types::NUMBER) && !self.is_all_of_a_result(reference) {
                    self.log.warn(place, || {
                        format!(
                            "{} is text, which will do only if it spells {wanted} as JSON",
                            reference.quoted()
                        )
                    });
                }
                true
            }
            _ => false,
        }
    }

    /// Whether the reference gives a result, or the only field of one, in which some servers wrap a tool's text.
    fn is_all_of_a_result(&self, reference: &Reference) -> bool {
        let is_wrapper = |(source, _)| self.output_of(source).names().len() == 1;
        reference.is_whole()
            || (reference.path.segments().len() == 1 && self.source_step(reference).is_some_and(is_wrapper))
    }

    /// Checks a reference, and gives the shape of its value.
    pub(super) fn reference(
        &mut self,
        reference: &Reference,
        place: &Place<'_>,
        site: &Site<'a>,
    ) -> Shape<'a> {
        let source = match &reference.source {
            Source::Input(name) => self.input(name, place),
            Source::Item => site.each.as_ref().map(|(_, item)| item.clone()).unwrap_or_else(|| {
                self.log.problem(ProblemKind::Reference, place, || {
                    format!(
                        "{} works only in the `params` and conditions of a step with `for_each`",
                        reference.quoted()
                    )
                });
                Shape::ANY
            }),
            Source::Result(id) | Source::Each(id) | Source::Last(id) => {
                self.result(reference, id, place, site)
            }
            Source::Today | Source::Now | Source::Params => Shape::TEXT,
        };
        let opens_text = self.surroundings.reads_values;
        PathCheck { reference, place, guarded: site.guarded, opens_text, log: self.log }.follow(source)
    }

    fn input(&mut self, name: &str, place: &Place<'_>) -> Shape<'a> {
        let (given, defaults): (&'a Map<_, _>, _) = (self.surroundings.inputs, &self.scopes[0].draft.inputs);
        match (given.get(name), defaults.get(name)) {
            (Some(value), _) => Shape::of_value(value),
            // An empty default only says which type the input has.
            (_, Some(Value::Array(items))) if items.is_empty() => Shape::Of(Types::LIST),
            (_, Some(Value::Object(fields))) if fields.is_empty() => Shape::Of(Types::OBJECT),
            (_, Some(value)) => Shape::of_value(value),
            (None, None) if self.surroundings.inputs_come_later => Shape::ANY,
            (None, None) => {
                self.log.problem(ProblemKind::Dangling, place, || {
                    let hint = did_you_mean(name, given.keys().chain(defaults.keys()).map(String::as_str));
                    format!(
                        "there is no input {}{hint}; give it a value, or a default under `inputs`",
                        quote(name)
                    )
                });
                Shape::ANY
            }
        }
    }

    fn result(
        &mut self,
        reference: &Reference,
        id: &StepId,
        place: &Place<'_>,
        site: &Site<'a>,
    ) -> Shape<'a> {
        let Some((source, result)) = self.find(id) else {
            self.no_such_step(id, place);
            return Shape::ANY;
        };
        let (repeats, is_own_loop) = (source.repeat.is_some(), self.loops.contains(&id));
        let fault = match (&reference.source, &site.each, &source.for_each) {
            (Source::Result(_), ..) => return result.map_or_else(|| self.result_of(source), Shape::of_value),
            (Source::Last(_), ..) if !repeats => {
                format!("step `{id}` has no `repeat`; write `${{{id}.result}}`")
            }
            (Source::Last(_), ..) if !is_own_loop && self.current_step() == Some(id) => {
                "there is no round yet when this is judged; use it in `repeat`".into()
            }
            (Source::Last(_), _, Some(_)) if !is_own_loop => {
                format!(
                    "step `{id}` has a loop for each item; `${{{id}.result[*][-1]}}` gives their last rounds"
                )
            }
            (Source::Last(_), ..) => return self.output_of(source),
            (_, _, None) => format!("step `{id}` has no `for_each`; write `${{{id}.result}}`"),
            (_, Some((ours, _)), Some(theirs)) if self.is_same_list(ours, id, theirs) => {
                return self.instance_of(source);
            }
            (.., Some(theirs)) => format!(
                "`each` works only in a step with the same `for_each` as step `{id}`, which is {}; \
                 `${{{id}.result}}` gives the list of all its results",
                show(theirs)
            ),
        };
        self.log.problem(ProblemKind::Reference, place, || format!("{}: {fault}", reference.quoted()));
        Shape::ANY
    }

    fn is_same_list(&self, ours: &Expr, id: &StepId, theirs: &Value) -> bool {
        match self.scopes.iter().rev().find_map(|scope| scope.find(id)) {
            Some(step) => step.for_each.as_ref() == Some(ours),
            None => Expr::parse(theirs, &Place::WHOLE, &mut |_, _| {}) == *ours,
        }
    }

    fn result_of(&self, step: &'a StepDraft) -> Shape<'a> {
        if step.for_each.is_some() { Shape::list_of(self.instance_of(step)) } else { self.instance_of(step) }
    }

    fn instance_of(&self, step: &'a StepDraft) -> Shape<'a> {
        if step.repeat.is_some() { Shape::list_of(self.output_of(step)) } else { self.output_of(step) }
    }

    /// The shape of the result of one call of the step, or of one run of its group.
    fn output_of(&self, step: &'a StepDraft) -> Shape<'a> {
        if step.steps.is_none() && !step.tool.as_deref().is_some_and(is_model_step) {
            return self.work_out_output(step);
        }
        // This takes as long as the group or the schema is large, and any number of references may ask.
        let known = self.outputs.borrow().get(&std::ptr::from_ref(step)).cloned();
        known.unwrap_or_else(|| {
            let shape = self.work_out_output(step);
            self.outputs.borrow_mut().insert(step, shape.clone());
            shape
        })
    }

    fn work_out_output(&self, step: &'a StepDraft) -> Shape<'a> {
        match (&step.steps, &step.output) {
            (Some(steps), None) if steps.len() <= MOST_FIELDS => {
                return Shape::Record(
                    steps.iter().map(|inner| (inner.id.as_str(), self.result_of(inner))).collect(),
                );
            }
            (Some(_), _) => return Shape::ANY,
            (None, _) => {}
        }
        let Some(spec) = step.tool.as_ref().and_then(|name| self.tools.get(name)) else { return Shape::ANY };
        if !is_model_step(&spec.name) {
            return spec.output_schema.as_ref().map_or(Shape::ANY, |schema| declared_output(schema, step));
        }
        match step.params.as_ref().and_then(Value::as_object).map(|params| params.get("schema")) {
            Some(None | Some(Value::Null)) => Shape::TEXT,
            Some(Some(schema)) if limit_passed(schema).is_none() && !has_marker(schema) => {
                Shape::of_schema(schema)
            }
            _ => Shape::ANY,
        }
    }

    /// The step with this id, and its result if it has one already.
    pub(super) fn find(&self, id: &StepId) -> Option<(&'a StepDraft, Option<&'a Value>)> {
        let in_scope = |scope: &&'a Program| Some((&scope.draft.steps[*scope.index.get(id)? as usize], None));
        let earlier = || (self.surroundings.earlier)(id).map(|earlier| (earlier.step, earlier.result));
        self.scopes.iter().rev().find_map(in_scope).or_else(earlier)
    }

    pub(super) fn source_step(&self, reference: &Reference) -> Option<(&'a StepDraft, Option<&'a Value>)> {
        self.find(reference.source.step()?)
    }

    fn current_step(&self) -> Option<&'a StepId> {
        Some(&self.scopes.last()?.draft.steps[self.log.step?].id)
    }

    pub(super) fn no_such_step(&mut self, id: &StepId, place: &Place<'_>) {
        let own = self.current_step();
        self.log.problem(ProblemKind::Dangling, place, || {
            let steps = || self.scopes.iter().flat_map(|scope| &scope.draft.steps);
            let holds_it = |group: &&StepDraft| group.steps.iter().flatten().any(|inner| inner.id == *id);
            if let Some(StepDraft { id: group, .. }) = steps().find(holds_it) {
                return format!(
                    "step `{id}` is inside group `{group}`; from outside, it is part of `${{{group}.result}}`"
                );
            }
            let earlier = (self.surroundings.earlier_ids)();
            let ids = || {
                steps().map(|step| &step.id).chain(&earlier).filter(|id| Some(*id) != own).map(StepId::as_str)
            };
            let hint = did_you_mean(id.as_str(), ids());
            format!("there is no step {}{hint}; the other steps are {}", quote(id.as_str()), list(ids()))
        });
    }
}

/// The form of a tool's result, narrowed by the parameter that `x-chosen-by` names if its value is known.
fn declared_output<'a>(schema: &'a Value, step: &StepDraft) -> Shape<'a> {
    let chosen = || {
        let name = schema["x-chosen-by"].as_str()?;
        if step.repeat.as_ref().is_some_and(|repeat| repeat.with.contains_key(name)) {
            return None;
        }
        let given = match &step.params {
            None | Some(Value::Null) => None,
            Some(params) => params.as_object()?.get(name).filter(|value| !value.is_null()),
        };
        let is_set = given.map_or(Some(false), Value::as_bool)?;
        Shape::within(schema["anyOf"].get(usize::from(is_set))?, schema)
    };
    chosen().unwrap_or_else(|| Shape::of_schema(schema))
}

/// Points to the fields that have the type that their object lacks.
pub(super) fn fields_that_fit(shape: &Shape<'_>, wanted: Types) -> String {
    let fits =
        |name: &&str| shape.field(name).is_some_and(|field| field.types().without_null().overlaps(wanted));
    let names: Vec<_> = shape.names().into_iter().filter(fits).collect();
    if names.is_empty() { String::new() } else { format!("; its fields that fit are {}", list(names)) }
}
