//! Checks what each step means: its tool, its parameters, its `for_each` and its conditions.

use serde_json::Value;

use super::{
    Surroundings,
    params::{breaches, compile_schema},
    references::fields_that_fit,
    shape::{Shape, Types},
};
use crate::{
    Catalog, PlanDraft, ProblemKind, StepDraft, ToolSpec,
    plan::{
        Step,
        compile::{log::Log, lower::Lowered},
        expr::{Expr, Piece, Reference, Source},
    },
    tool::catalog::{AGENT, LLM, SUBPLAN},
    value::{
        place::Place,
        wording::{did_you_mean, list, quote, show},
    },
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
    pub(super) each: Option<(&'a Expr, Shape<'a>)>,
    /// Whether the step has a condition.
    pub(super) guarded: bool,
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
            Some(spec) => {
                self.params(spec, &step.params, &site);
                self.code_params(spec, step);
            }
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
                let place = format!("params{}", breach.path);
                self.log.problem(ProblemKind::Params, &Place::Top(&place), || {
                    format!("{} does not fit tool `{}`: {}", quote(&place), spec.name, breach.message)
                });
            }
        }
        if is_model_step(&spec.name) {
            self.model_params(params);
        }
    }

    /// Values never become code. A whole input, or a whole item of a written list, is code that the plan's author gave.
    fn code_params(&mut self, spec: &ToolSpec, step: &Step) {
        for name in &spec.code_params {
            let code = match &step.params {
                Expr::Object(fields) => fields.iter().find(|(key, _)| key == name).map(|(_, code)| code),
                all => Some(all),
            };
            let Some(code) = code else { continue };
            code.each_reference(&mut |reference| {
                let is_authors = match reference.source {
                    Source::Input(_) => true,
                    Source::Item => matches!(step.for_each, Some(Expr::Literal(_))),
                    Source::Result(_) | Source::Each(_) => false,
                };
                if !(is_authors && matches!(code, Expr::Reference(_))) {
                    self.log.problem(ProblemKind::Reference, &Place::Field(&Place::PARAMS, name), || {
                        format!(
                            "`{name}` of tool `{}` is code, so {} cannot be written into it; pass the value in \
                             another parameter, as the tool's description says",
                            spec.name,
                            reference.quoted()
                        )
                    });
                }
            });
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
                        let hint = "only a string that is exactly one reference keeps its type";
                        format!("{} takes {wanted}, but is text; {hint}", quote(&place.to_string()))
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
