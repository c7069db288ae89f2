//! Checks one reference: that its source exists, what it gives, and whether that fits where it stands.

use serde_json::{Map, Value};

use super::{
    paths::PathCheck,
    shape::{Shape, Types},
    steps::{Checker, Site, is_model_step},
};
use crate::{
    ProblemKind, StepDraft, StepId,
    plan::expr::{Expr, Reference, Source, has_marker},
    value::{
        limit_passed,
        place::Place,
        wording::{did_you_mean, list, quote, show},
    },
};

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
        if !gives.without_null().overlaps(wanted) {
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
        } else if may_be_skipped && !site.guarded && !wanted.overlaps(Types::NULL) {
            self.log.warn(place, || {
                let reference = reference.quoted();
                format!("{reference} is null if its step is skipped or fails, and {wanted} is needed here; add it as `when`")
            });
        } else if gives == Types::LIST && !items(given).overlaps(items(expected)) {
            self.log.warn(place, || {
                let (wanted, gives) = (items(expected), items(given));
                format!("each item must be {wanted}, but each item of {} is {gives}", reference.quoted())
            });
        }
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
            Source::Result(id) | Source::Each(id) => self.result(reference, id, place, site),
        };
        PathCheck { reference, place, guarded: site.guarded, log: self.log }.follow(source)
    }

    fn input(&mut self, name: &str, place: &Place<'_>) -> Shape<'a> {
        let (given, defaults): (&'a Map<_, _>, _) = (self.surroundings.inputs, &self.draft.inputs);
        match (given.get(name), defaults.get(name)) {
            (Some(value), _) => Shape::of_value(value),
            // An empty default only says which type the input has.
            (_, Some(Value::Array(items))) if items.is_empty() => Shape::Of(Types::LIST),
            (_, Some(Value::Object(fields))) if fields.is_empty() => Shape::Of(Types::OBJECT),
            (_, Some(value)) => Shape::of_value(value),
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
        if matches!(reference.source, Source::Result(_)) {
            return match result {
                Some(value) => Shape::of_value(value),
                None if source.for_each.is_some() => Shape::list_of(self.output_of(source)),
                None => self.output_of(source),
            };
        }
        let fault = match (&site.each, &source.for_each) {
            (_, None) => format!("step `{id}` has no `for_each`; write `${{{id}.result}}`"),
            (Some((ours, _)), Some(theirs)) if self.is_same_list(ours, id, theirs) => {
                return self.output_of(source);
            }
            (_, Some(theirs)) => format!(
                "`each` works only in a step with the same `for_each` as step `{id}`, which is {}; \
                 `${{{id}.result}}` gives the list of all its results",
                show(theirs)
            ),
        };
        self.log.problem(ProblemKind::Reference, place, || format!("{}: {fault}", reference.quoted()));
        Shape::ANY
    }

    fn is_same_list(&self, ours: &Expr, id: &StepId, theirs: &Value) -> bool {
        let lowered =
            self.plan.index.get(id.as_str()).and_then(|position| self.plan.steps.get(*position as usize));
        match lowered {
            Some(step) => step.for_each.as_ref() == Some(ours),
            None => Expr::parse(theirs, &Place::WHOLE, &mut |_, _| {}) == *ours,
        }
    }

    /// The shape of the result of one call of the step.
    fn output_of(&self, step: &'a StepDraft) -> Shape<'a> {
        let Some(spec) = step.tool.as_ref().and_then(|name| self.tools.get(name)) else { return Shape::ANY };
        if !is_model_step(&spec.name) {
            return spec.output_schema.as_ref().map_or(Shape::ANY, Shape::of_schema);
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
        match self.plan.index.get(id.as_str()) {
            Some(position) => Some((&self.draft.steps[*position as usize], None)),
            None => (self.surroundings.earlier)(id).map(|earlier| (earlier.step, earlier.result)),
        }
    }

    pub(super) fn source_step(&self, reference: &Reference) -> Option<(&'a StepDraft, Option<&'a Value>)> {
        match &reference.source {
            Source::Result(id) | Source::Each(id) => self.find(id),
            Source::Input(_) | Source::Item => None,
        }
    }

    pub(super) fn no_such_step(&mut self, id: &StepId, place: &Place<'_>) {
        let own = self.log.step.map(|position| &self.draft.steps[position].id);
        self.log.problem(ProblemKind::Dangling, place, || {
            let earlier = (self.surroundings.earlier_ids)();
            let ids = || {
                let all = self.draft.steps.iter().map(|step| &step.id).chain(&earlier);
                all.filter(|id| Some(*id) != own).map(StepId::as_str)
            };
            let hint = did_you_mean(id.as_str(), ids());
            format!("there is no step {}{hint}; the other steps are {}", quote(id.as_str()), list(ids()))
        });
    }
}

/// Points to the fields that have the type that their object lacks.
pub(super) fn fields_that_fit(shape: &Shape<'_>, wanted: Types) -> String {
    let fits =
        |name: &&str| shape.field(name).is_some_and(|field| field.types().without_null().overlaps(wanted));
    let names: Vec<_> = shape.names().into_iter().filter(fits).collect();
    if names.is_empty() { String::new() } else { format!("; its fields that fit are {}", list(names)) }
}
