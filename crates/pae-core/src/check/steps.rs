//! Checks what each step means: its tool and its parameters, or the steps of its group.

use std::cell::RefCell;

use foldhash::HashMap;
use serde_json::Value;

use super::{
    Surroundings,
    params::{breaches, compile_schema},
    shape::{Shape, Types},
};
use crate::{
    Catalog, ProblemKind, StepDraft, StepId, ToolSpec,
    plan::{
        Program, Step,
        compile::Log,
        expr::{Condition, Expr, Piece, Reference, Source},
    },
    tool::catalog::{AGENT, LLM, SUBPLAN},
    value::{
        place::Place,
        wording::{did_you_mean, list, quote},
    },
};

pub(super) struct Checker<'a, 's> {
    /// The plan, then each group around the step being checked.
    pub(super) scopes: Vec<&'a Program>,
    /// The steps with `repeat` whose rounds the reference being checked is part of.
    pub(super) loops: Vec<&'a StepId>,
    pub(super) tools: &'a Catalog,
    pub(super) surroundings: &'a Surroundings<'s>,
    pub(super) log: &'a mut Log,
    pub(super) with_placeholders: Vec<StepId>,
    /// The shapes of the results of groups and model steps, as far as they were needed.
    pub(super) outputs: RefCell<HashMap<*const StepDraft, Shape<'a>>>,
}

/// Where a reference stands.
#[derive(Clone, Default)]
pub(super) struct Site<'a> {
    /// The nearest `for_each` and the shape of its items, wherever `item` and `each` may be used.
    pub(super) each: Option<(&'a Expr, Shape<'a>)>,
    /// Whether a condition may keep the reference from being followed.
    pub(super) guarded: bool,
    /// Whether a null here is left out.
    pub(super) optional: bool,
}

impl<'a, 's: 'a> Checker<'a, 's> {
    pub(super) fn new(
        plan: &'a Program,
        tools: &'a Catalog,
        surroundings: &'a Surroundings<'s>,
        log: &'a mut Log,
    ) -> Self {
        Self {
            scopes: vec![plan],
            loops: Vec::new(),
            tools,
            surroundings,
            log,
            with_placeholders: Vec::new(),
            outputs: RefCell::default(),
        }
    }

    /// Gives the steps that may hold a placeholder.
    pub(super) fn run(mut self) -> Vec<StepId> {
        self.program(self.scopes[0], &Site::default());
        self.with_placeholders
    }

    fn program(&mut self, program: &'a Program, site: &Site<'a>) {
        for (position, (step, written)) in program.steps().zip(&program.draft.steps).enumerate() {
            if self.log.is_full() {
                return;
            }
            self.log.step = Some(position);
            self.step(step, written, site.clone());
        }
        self.log.step = None;
        if let (Some(output), Some(written)) = (&program.output, &program.draft.output) {
            let place = Place::Top("output");
            self.stand_in(output, &Shape::ANY, &place, site);
            self.placeholders(written, &place, None, site);
        }
    }

    fn step(&mut self, step: &'a Step, written: &'a StepDraft, mut site: Site<'a>) {
        for (index, id) in written.depends_on.iter().enumerate() {
            if self.find(id).is_none() {
                self.no_such_step(id, &Place::Index(&Place::Top("depends_on"), index));
            }
        }
        site.guarded |= step.when.is_some() || step.unless.is_some();
        if let Some(list) = &step.for_each {
            site.each = Some((list, self.items(list, &site)));
        }
        self.when_and_unless(step, &site);
        self.loops.extend(written.repeat.as_ref().map(|_| &step.id));
        let spec = if written.steps.is_some() { None } else { self.tool(written) };
        match (spec, &step.group) {
            (Some(spec), _) => {
                self.params(spec, &step.params, &site);
                self.code_params(spec, &step.params, &site);
            }
            (None, Some(group)) => {
                self.scopes.push(group);
                self.log.enter_group();
                self.program(group, &site);
                self.log.leave_group();
                self.scopes.pop();
            }
            (None, None) => drop(self.stand_in(&step.params, &Shape::ANY, &Place::PARAMS, &site)),
        }
        self.repeat_and_expect(step, spec, &site);
        self.loops.pop_if(|id| **id == step.id);
        if step.for_each.is_some() && !uses_item(step) {
            self.log.warn(&Place::Top("for_each"), || {
                "the step uses neither `${item}` nor `each`, so every instance makes the same call".into()
            });
        }
        self.placeholders_in_step(written, &site);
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
    pub(super) fn code_params(&mut self, spec: &ToolSpec, params: &Expr, site: &Site<'a>) {
        for name in &spec.code_params {
            let Some(code) = params.field(name) else { continue };
            code.each_reference(&mut |reference| {
                let is_authors = match reference.source {
                    Source::Input(_) => true,
                    Source::Item => matches!(site.each, Some((Expr::Literal(_), _))),
                    _ => false,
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

    /// Checks the references in `expr`, and gives its value with a stand-in for each of them.
    pub(super) fn stand_in(
        &mut self,
        expr: &Expr,
        expected: &Shape<'_>,
        place: &Place<'_>,
        site: &Site<'a>,
    ) -> Value {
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
                let site = &Site { optional: false, ..site.clone() };
                let stand_ins = items.iter().enumerate().map(|(index, item)| {
                    let expected = expected.item(Some(index as i64)).unwrap_or(Shape::ANY);
                    self.stand_in(item, &expected, &Place::Index(place, index), site)
                });
                stand_ins.collect()
            }
            Expr::Object(fields) => {
                let stand_ins = fields.iter().map(|(key, field)| {
                    let site = Site { optional: !expected.requires(key), ..site.clone() };
                    let expected = expected.field(key).unwrap_or(Shape::ANY);
                    (key, self.stand_in(field, &expected, &Place::Field(place, key), &site))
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
    step.each_value_reference(&mut visit);
    step.conditions().flat_map(Condition::references).for_each(&mut visit);
    if let Some(group) = &step.group {
        group.output.iter().for_each(|output| output.each_reference(&mut visit));
        for inner in group.steps() {
            inner.for_each.iter().for_each(|list| list.each_reference(&mut visit));
        }
        uses |= group.steps().any(|inner| inner.for_each.is_none() && uses_item(inner));
    }
    uses
}
