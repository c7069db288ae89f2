//! Checks what each step means: its tool, its parameters, and what its references name and give.

use serde_json::{Map, Value};

use super::{
    Surroundings,
    log::Log,
    lower::Lowered,
    params::{breaches, compile_schema},
    paths::PathCheck,
    shape::{Shape, Types},
};
use crate::{
    Catalog, PlanDraft, ProblemKind, StepDraft, StepId, ToolSpec,
    catalog::{AGENT, LLM, SUBPLAN},
    expr::{Expr, Piece, Reference, Source},
    place::Place,
    plan::Step,
    wording::{did_you_mean, list, quote, show},
};

pub(super) struct Checker<'a, 's> {
    pub(super) draft: &'a PlanDraft,
    pub(super) plan: &'a Lowered<'a>,
    pub(super) tools: &'a Catalog,
    pub(super) surroundings: &'a Surroundings<'s>,
    pub(super) log: &'a mut Log,
}

/// Where a reference stands.
#[derive(Default)]
pub(super) struct Site<'a> {
    /// The step's `for_each` and the shape of its items, wherever `item` and `each` may be used.
    each: Option<(&'a Expr, Shape<'a>)>,
    /// Whether the step has a condition.
    guarded: bool,
}

impl<'a, 's: 'a> Checker<'a, 's> {
    pub(super) fn run(&mut self) {
        for (position, (step, written)) in self.plan.steps.iter().zip(&self.draft.steps).enumerate() {
            if self.log.is_full() {
                return;
            }
            self.log.step = Some(position);
            self.step(step, written);
            self.placeholders_in_step(written);
        }
        self.log.step = None;
        if let (Some(output), Some(written)) = (&self.plan.output, &self.draft.output) {
            let place = Place::Top("output");
            self.stand_in(output, &Shape::ANY, &place, &Site::default());
            self.placeholders(written, &place, None);
        }
    }

    fn step(&mut self, step: &'a Step, written: &'a StepDraft) {
        for (index, id) in written.depends_on.iter().enumerate() {
            if self.find(id).is_none() {
                self.no_such_step(id, &Place::Index(&Place::Top("depends_on"), index));
            }
        }
        let mut site = Site { each: None, guarded: step.when.is_some() || step.unless.is_some() };
        site.each = step.for_each.as_ref().map(|list| (list, self.items(list, &site)));
        for (name, condition) in [("when", &step.when), ("unless", &step.unless)] {
            if let Some(condition) = condition {
                self.condition(condition, &Place::Top(name), site.each.clone());
            }
        }
        if step.when.is_some() && step.when == step.unless {
            self.log.warn(&Place::Top("unless"), || {
                "`when` and `unless` are the same, so the step never runs".into()
            });
        }
        match self.tool(written) {
            Some(spec) => self.params(spec, &step.params, &site),
            None => drop(self.stand_in(&step.params, &Shape::ANY, &Place::PARAMS, &site)),
        }
        if step.for_each.is_some() && !uses_item(step) {
            self.log.warn(&Place::Top("for_each"), || {
                "the step uses neither `${item}` nor `each`, so every instance makes the same call".into()
            });
        }
    }

    fn tool(&mut self, step: &StepDraft) -> Option<&'a ToolSpec> {
        match &step.tool {
            Some(name) => return self.named_tool(name, &Place::Top("tool")),
            // The flaw is the likely cause: a misspelt `tool`, or one that is not text.
            None if !step.flaws.is_empty() => {}
            None => self.log.problem(ProblemKind::Format, &Place::WHOLE, || match step.params {
                Some(_) => format!(
                    "the step has `params` but no `tool`; the tools are {}",
                    list(tool_names(self.tools))
                ),
                None => "the step needs a `tool`, or a `description` of a task for the model".into(),
            }),
        }
        None
    }

    fn named_tool(&mut self, name: &str, place: &Place<'_>) -> Option<&'a ToolSpec> {
        let spec = self.tools.get(name);
        if spec.is_none() {
            self.log.problem(ProblemKind::UnknownTool, place, || {
                let all = list(tool_names(self.tools));
                if is_model_step(name) && self.tools.get(LLM).is_none() {
                    return format!("this step needs a model (`{name}`), and there is none; configure one, or use one of the tools {all}");
                }
                format!("there is no tool {}{}; the tools are {all}", quote(name), did_you_mean(name, tool_names(self.tools)))
            });
        }
        spec
    }

    fn params(&mut self, spec: &'a ToolSpec, params: &'a Expr, site: &Site<'a>) {
        let filled;
        let (value, written) = match params {
            Expr::Literal(value) => (&**value, None),
            _ => {
                filled = self.stand_in(params, &Shape::of_schema(&spec.input_schema), &Place::PARAMS, site);
                (&filled, Some(params))
            }
        };
        if let Some(validator) =
            self.tools.validator(&spec.name).filter(|validator| !validator.is_valid(value))
        {
            for breach in breaches(validator, &spec.input_schema, value, written) {
                self.log.problem(ProblemKind::Params, &Place::Top(&format!("params{}", breach.path)), || {
                    format!("for tool `{}`, {}", spec.name, breach.message)
                });
            }
        }
        if is_model_step(&spec.name) {
            self.model_params(params);
        }
    }

    fn model_params(&mut self, params: &Expr) {
        if let Some(Err(why)) =
            literal_field(params, "schema").filter(|schema| schema.is_object()).map(compile_schema)
        {
            self.log.problem(ProblemKind::Params, &Place::Field(&Place::PARAMS, "schema"), || why);
        }
        let tools = literal_field(params, "tools").and_then(Value::as_array);
        for (index, name) in tools.into_iter().flatten().enumerate() {
            if let Some(name) = name.as_str() {
                self.named_tool(name, &Place::Index(&Place::Field(&Place::PARAMS, "tools"), index));
            }
        }
    }

    /// Checks a `for_each`, and gives the shape of its items.
    fn items(&mut self, list: &'a Expr, site: &Site<'a>) -> Shape<'a> {
        let place = Place::Top("for_each");
        let (shape, written) = match list {
            Expr::Reference(reference) => (self.reference(reference, &place, site), reference.quoted()),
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

    fn condition(&mut self, condition: &Reference, place: &Place<'_>, each: Option<(&'a Expr, Shape<'a>)>) {
        let shape = self.reference(condition, place, &Site { each, guarded: false });
        let Some((source, _)) = self.source_step(condition) else { return };
        if source.tool.as_deref().is_some_and(is_model_step)
            && condition.is_whole()
            && shape.types() == Types::STRING
        {
            self.log.warn(place, || {
                format!(
                    "{} is a model's text, and even \"no\" counts as true; give that step a `schema` with a boolean",
                    condition.quoted()
                )
            });
        }
    }

    /// Checks the references in `expr`, and gives its value with a stand-in for each of them.
    fn stand_in(&mut self, expr: &Expr, expected: &Shape<'_>, place: &Place<'_>, site: &Site<'a>) -> Value {
        match expr {
            Expr::Literal(value) => Value::clone(value),
            Expr::Unreadable => expected.types().sample(),
            Expr::Reference(reference) => {
                let given = self.reference(reference, place, site);
                self.fit(reference, &given, expected, place, site);
                expected.types().sample()
            }
            Expr::Text(pieces) => {
                for piece in pieces {
                    if let Piece::Reference(reference) = piece {
                        self.reference(reference, place, site);
                    }
                }
                let wanted = expected.types();
                if !wanted.overlaps(Types::STRING) {
                    self.log.problem(ProblemKind::Reference, place, || {
                        format!("{wanted} is needed here, but this is text; only a string that is exactly one reference keeps its type")
                    });
                }
                "".into()
            }
            Expr::List(items) => {
                let stand_ins = items.iter().enumerate().map(|(index, item)| {
                    let expected = expected.item(Some(index as i64)).unwrap_or(Shape::ANY);
                    self.stand_in(item, &expected, &Place::Index(place, index), site)
                });
                stand_ins.collect()
            }
            Expr::Object(fields) => {
                let stand_ins = fields.iter().map(|(key, field)| {
                    let expected = expected.field(key).unwrap_or(Shape::ANY);
                    (key, self.stand_in(field, &expected, &Place::Field(place, key), site))
                });
                stand_ins.collect()
            }
        }
    }

    /// Compares what a reference gives with what is needed in its place.
    fn fit(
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
                format!("{wanted} is needed here, but {} is {gives}{hint}", reference.quoted())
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
    fn reference(&mut self, reference: &Reference, place: &Place<'_>, site: &Site<'a>) -> Shape<'a> {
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
            Some(Some(schema)) => Shape::of_schema(schema),
            None => Shape::ANY,
        }
    }

    /// The step with this id, and its result if it has one already.
    pub(super) fn find(&self, id: &StepId) -> Option<(&'a StepDraft, Option<&'a Value>)> {
        match self.plan.index.get(id.as_str()) {
            Some(position) => Some((&self.draft.steps[*position as usize], None)),
            None => (self.surroundings.earlier)(id).map(|earlier| (earlier.step, earlier.result)),
        }
    }

    fn source_step(&self, reference: &Reference) -> Option<(&'a StepDraft, Option<&'a Value>)> {
        match &reference.source {
            Source::Result(id) | Source::Each(id) => self.find(id),
            Source::Input(_) | Source::Item => None,
        }
    }

    fn no_such_step(&mut self, id: &StepId, place: &Place<'_>) {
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

pub(super) fn is_model_step(tool: &str) -> bool {
    matches!(tool, LLM | AGENT | SUBPLAN)
}

fn tool_names(tools: &Catalog) -> impl Iterator<Item = &str> {
    tools.specs().iter().map(|spec| spec.name.as_str())
}

fn literal_field<'e>(params: &'e Expr, name: &str) -> Option<&'e Value> {
    match params {
        Expr::Literal(params) => params.get(name),
        Expr::Object(fields) => fields.iter().find_map(|(key, field)| match field {
            Expr::Literal(value) if key == name => Some(&**value),
            _ => None,
        }),
        _ => None,
    }
}

/// A model step is shown its item even if its task does not mention it.
fn uses_item(step: &Step) -> bool {
    let mut uses = is_model_step(&step.tool) || step.needs.iter().any(|need| need.each);
    let mut visit = |reference: &Reference| uses |= reference.source == Source::Item;
    step.params.each_reference(&mut visit);
    step.when.iter().chain(&step.unless).for_each(|condition| visit(condition));
    uses
}

/// Points to the fields that have the type that their object lacks.
fn fields_that_fit(shape: &Shape<'_>, wanted: Types) -> String {
    let fits =
        |name: &&str| shape.field(name).is_some_and(|field| field.types().without_null().overlaps(wanted));
    let names: Vec<_> = shape.names().into_iter().filter(fits).collect();
    if names.is_empty() { String::new() } else { format!("; its fields that fit are {}", list(names)) }
}
