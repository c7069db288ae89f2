//! Reads JSON as a draft. This is the one place that knows the other spellings of a plan.

use serde_json::{Map, Value};

use super::{MAX_GROUP_DEPTH, Origin, PlanDraft, Repeat, StepDraft};
use crate::{
    Problem, ProblemKind, StepId,
    value::{
        place::Member,
        wording::{closest, did_you_mean, list, quote, show},
    },
};

/// For each field, its spellings. The first is canonical.
type Spellings = &'static [&'static [&'static str]];

const PLAN: Spellings =
    &[&["goal"], &["inputs"], &["steps", "tasks", "subtasks"], &["output"], &["continue"]];

const STEP: Spellings = &[
    &["id", "stepId"],
    &["description"],
    &["tool", "toolName"],
    &["params", "toolParams", "args", "arguments"],
    &["optional"],
    &["depends_on", "dependsOn"],
    &["for_each"],
    &["when"],
    &["unless"],
    &["expect"],
    &["repeat"],
    &["steps"],
    &["output"],
];

const REPEAT: Spellings = &[&["while"], &["until"], &["with"], &["add"], &["wait_ms"], &["max"]];

const CONDITION: &str = "a condition such as `${check.result.ok}` or `${check.result.total} > 100`";

/// Fields whose text is joined, in this order, into a step's description.
const DESCRIPTIVE: [&str; 3] = ["name", "description", "action"];

/// Names that are not read, but whose meaning is plain enough to point to the right field.
const MISNOMERS: [(&str, &str); 12] = [
    ("parameters", "params"),
    ("input", "params"),
    ("inputs", "params"),
    ("dependencies", "depends_on"),
    ("deps", "depends_on"),
    ("needs", "depends_on"),
    ("after", "depends_on"),
    ("requires", "depends_on"),
    ("if", "when"),
    ("condition", "when"),
    ("function", "tool"),
    ("task", "description"),
];

/// Under this name a serialized draft keeps its flaws.
const FLAWS: &str = "$flaws";

pub(super) fn canonical_plan_field(name: &str) -> &str {
    canonical(PLAN, name).unwrap_or(name)
}

pub(super) fn canonical_step_field(name: &str) -> &str {
    canonical(STEP, name).unwrap_or(name)
}

fn canonical(fields: Spellings, name: &str) -> Option<&'static str> {
    fields.iter().find(|spellings| spellings.contains(&name)).map(|spellings| spellings[0])
}

/// Fails only if `value` is no plan at all.
pub(super) fn plan(value: Value) -> Result<PlanDraft, Problem> {
    let no_plan = |why: String| Problem::new(ProblemKind::Format, why);
    let mut reader = match value {
        Value::Object(fields) => Reader::new(fields),
        Value::Array(steps) if steps.is_empty() || steps.iter().any(Value::is_object) => {
            Reader::new(Map::from_iter([("steps".into(), steps.into())]))
        }
        other => {
            return Err(no_plan(format!("a plan is an object with a list of `steps`, not {}", show(&other))));
        }
    };
    let steps = match reader.take(PLAN, "steps") {
        Some(Value::Array(steps)) => steps,
        Some(other) => {
            return Err(no_plan(format!("`steps` must be a list, not {}", show(&other))));
        }
        None => {
            let found = list(reader.fields.keys().map(String::as_str));
            return Err(no_plan(format!("the plan has no list of `steps`; its fields are {found}")));
        }
    };
    PlanDraft::check_step_count(steps.len())?;
    let mut draft = PlanDraft::new(read_steps(0, steps));
    reader.warn_of_near_misses();
    draft.goal = reader.typed(PLAN, "goal", "text", text);
    draft.inputs = reader.typed(PLAN, "inputs", "an object of default values", object).unwrap_or_default();
    draft.output = reader.take(PLAN, "output");
    draft.continues = match reader.take(PLAN, "continue") {
        None => false,
        Some(Value::Bool(continues)) => continues,
        Some(other) => {
            let message =
                format!("`continue` is ignored, as it is {} and not `true` or `false`", show(&other));
            reader.flaw(ProblemKind::Slip, "continue", message);
            false
        }
    };
    draft.flaws = reader.flaws;
    Ok(draft)
}

fn read_steps(depth: usize, steps: Vec<Value>) -> Vec<StepDraft> {
    steps.into_iter().enumerate().map(|(position, value)| step(depth, position, value)).collect()
}

/// Reads what can be read of the step at `position`, inside `depth` groups, and keeps the rest as flaws.
pub(super) fn step(depth: usize, position: usize, value: Value) -> StepDraft {
    let mut reader = object(value).map(Reader::new).unwrap_or_else(|other| {
        let mut reader = Reader::new(Map::new());
        reader.flaw(ProblemKind::Id, "", format!("a step is an object with an `id`, not {}", show(&other)));
        reader
    });
    let step = StepDraft {
        id: reader.id(position),
        description: reader.description(),
        tool: reader.typed(STEP, "tool", "the name of a tool", text),
        params: reader.take(STEP, "params"),
        optional: reader.typed(STEP, "optional", "`true` or `false`", |flag| flag.as_bool().ok_or(flag))
            == Some(true),
        depends_on: reader.typed(STEP, "depends_on", "a list of step ids", ids).unwrap_or_default(),
        for_each: reader.take(STEP, "for_each"),
        when: reader.typed(STEP, "when", CONDITION, text),
        unless: reader.typed(STEP, "unless", CONDITION, text),
        expect: reader.typed(STEP, "expect", CONDITION, text),
        repeat: reader.repeat(),
        // The compiler refuses a group this deep, so what it holds is of no use.
        steps: (reader.typed(STEP, "steps", "a list of steps", items))
            .map(|steps| if depth < MAX_GROUP_DEPTH { read_steps(depth + 1, steps) } else { Vec::new() }),
        output: reader.take(STEP, "output"),
        flaws: Vec::new(),
        position: Origin(Some(position)),
    };
    reader.refuse_the_rest();
    StepDraft { flaws: reader.flaws, ..step }
}

/// The fields of a plan or a step that have not been read yet.
struct Reader {
    fields: Map<String, Value>,
    flaws: Vec<Problem>,
}

impl Reader {
    fn new(mut fields: Map<String, Value>) -> Self {
        fields.retain(|_, value| !value.is_null());
        let kept = fields.get(FLAWS).and_then(|flaws| serde_json::from_value(flaws.clone()).ok());
        if kept.is_some() {
            fields.shift_remove(FLAWS);
        }
        Self { fields, flaws: kept.unwrap_or_default() }
    }

    fn flaw(&mut self, kind: ProblemKind, field: &str, message: String) {
        let place = if field.is_empty() { String::new() } else { Member(field).to_string() };
        self.flaws.push(Problem::new(kind, message).at(place.trim_start_matches('.')));
    }

    /// The value of the field, however it is spelt.
    fn take(&mut self, fields: Spellings, name: &str) -> Option<Value> {
        let mut taken: Option<(&str, Value)> = None;
        for spelling in *fields.iter().find(|spellings| spellings[0] == name)? {
            match (self.fields.shift_remove(*spelling), &taken) {
                (Some(value), None) => taken = Some((spelling, value)),
                (Some(value), Some((first, kept))) if value != *kept => {
                    let message =
                        format!("`{first}` and `{spelling}` are the same field, but differ; keep one");
                    self.flaw(ProblemKind::Format, name, message);
                }
                _ => {}
            }
        }
        taken.map(|(_, value)| value)
    }

    /// `read` gives the value back if it is not what is `expected`.
    fn typed<T>(
        &mut self,
        fields: Spellings,
        name: &str,
        expected: &str,
        read: fn(Value) -> Result<T, Value>,
    ) -> Option<T> {
        read(self.take(fields, name)?).map_err(|other| self.mistyped(name, expected, &other)).ok()
    }

    fn mistyped(&mut self, name: &str, expected: &str, value: &Value) {
        let kind = if name == "id" { ProblemKind::Id } else { ProblemKind::Format };
        self.flaw(kind, name, format!("`{name}` must be {expected}, not {}", show(value)));
    }

    /// A step without an id gets one that no reference can name, so that the rest of it can be checked.
    fn id(&mut self, position: usize) -> StepId {
        self.typed(STEP, "id", "text or a number", id).unwrap_or_else(|| {
            if !self.flaws.iter().any(|flaw| flaw.kind == ProblemKind::Id) {
                self.flaw(ProblemKind::Id, "", "the step has no `id`".into());
            }
            format!("#{}", position + 1).into()
        })
    }

    fn description(&mut self) -> Option<String> {
        let mut parts: Vec<String> = Vec::new();
        for name in DESCRIPTIVE {
            match self.fields.shift_remove(name).map(text) {
                Some(Ok(part)) if !parts.contains(&part) => parts.push(part),
                Some(Err(other)) => self.mistyped(name, "text", &other),
                _ => {}
            }
        }
        let joined = |all: String, part: String| match (all.is_empty(), part.is_empty()) {
            (false, false) => format!("{all}: {part}"),
            _ => all + &part,
        };
        parts.into_iter().reduce(joined)
    }

    fn repeat(&mut self) -> Option<Box<Repeat>> {
        let mut inner = Self::new(self.typed(STEP, "repeat", "an object with `while` or `until`", object)?);
        let repeat = Repeat {
            r#while: inner.typed(REPEAT, "while", CONDITION, text),
            until: inner.typed(REPEAT, "until", CONDITION, text),
            with: inner.typed(REPEAT, "with", "an object of parameters", object).unwrap_or_default(),
            add: inner.typed(REPEAT, "add", "an object of numbers", numbers).unwrap_or_default(),
            wait_ms: inner
                .typed(REPEAT, "wait_ms", "a whole number", |ms| ms.as_u64().ok_or(ms))
                .unwrap_or(0),
            max: inner.typed(REPEAT, "max", "a whole number of at least 1", |max| {
                max.as_u64().and_then(|max| max.try_into().ok()).filter(|max| *max > 0).ok_or(max)
            }),
        };
        if let Some(name) = inner.fields.keys().next().cloned() {
            let (hint, all) = (did_you_mean(&name, REPEAT.concat()), list(REPEAT.concat()));
            let message = format!("`repeat` has no field {}{hint}; its fields are {all}", quote(&name));
            inner.flaw(ProblemKind::Format, &name, message);
        }
        for flaw in inner.flaws {
            let place = format!("repeat.{}", flaw.place.as_deref().unwrap_or_default());
            self.flaws.push(flaw.at(&place));
        }
        Some(Box::new(repeat))
    }

    /// An unknown field of a step may be a misspelt `depends_on`, and ignoring that would change the order.
    fn refuse_the_rest(&mut self) {
        const MOST_NAMED: usize = 20;
        let known = || STEP.iter().map(|spellings| spellings[0]);
        for (name, _) in std::mem::take(&mut self.fields).into_iter().take(MOST_NAMED) {
            let misnomer = MISNOMERS.iter().find(|(wrong, _)| *wrong == name).map(|(_, right)| *right);
            let meant = misnomer.or_else(|| canonical(STEP, closest(&name, STEP.concat())?));
            let hint = match meant {
                Some(meant) => format!(" (did you mean `{meant}`?)"),
                None => {
                    format!("; its fields are {}, and what the tool takes goes in `params`", list(known()))
                }
            };
            self.flaw(ProblemKind::Format, &name, format!("a step has no field {}{hint}", quote(&name)));
        }
    }

    /// Models and people add notes to a plan, so other fields of the plan itself are let be.
    fn warn_of_near_misses(&mut self) {
        let absent = ["goal", "inputs", "output"].into_iter().filter(|name| !self.fields.contains_key(*name));
        let hints: Vec<_> = (self.fields.keys())
            .filter(|name| canonical(PLAN, name).is_none())
            .map(|name| (name.clone(), did_you_mean(name, absent.clone())))
            .filter(|(_, hint)| !hint.is_empty())
            .collect();
        for (name, hint) in hints {
            self.flaw(ProblemKind::Slip, &name, format!("the field {} is ignored{hint}", quote(&name)));
        }
    }
}

fn text(value: Value) -> Result<String, Value> {
    match value {
        Value::String(text) => Ok(text),
        other => Err(other),
    }
}

fn object(value: Value) -> Result<Map<String, Value>, Value> {
    match value {
        Value::Object(fields) => Ok(fields),
        other => Err(other),
    }
}

fn items(value: Value) -> Result<Vec<Value>, Value> {
    match value {
        Value::Array(items) => Ok(items),
        other => Err(other),
    }
}

fn numbers(value: Value) -> Result<Map<String, Value>, Value> {
    object(value).and_then(|fields| {
        if fields.values().all(Value::is_number) { Ok(fields) } else { Err(fields.into()) }
    })
}

fn id(value: Value) -> Result<StepId, Value> {
    match value {
        Value::Number(number) => Ok(number.to_string().into()),
        other => text(other).map(StepId::from),
    }
}

fn ids(value: Value) -> Result<Vec<StepId>, Value> {
    match value {
        Value::Array(items) if items.iter().all(|item| item.is_string() || item.is_number()) => {
            items.into_iter().map(id).collect()
        }
        Value::String(none) if none.is_empty() => Ok(Vec::new()),
        one => id(one).map(|id| vec![id]),
    }
}
