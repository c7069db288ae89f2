//! `check` and `tools`, which call nothing and keep nothing.

use std::{collections::BTreeMap, fmt::Write};

use console::Alignment::Left;
use pae::{Catalog, CheckOptions, PlanDraft, Problem, ProblemKind, StepDraft, ToolSpec};
use pae_config::Config;
use serde_json::{Value, json};

use crate::{
    args::{CheckArgs, Common, ModelArgs},
    backend,
    exit::{Failure, Outcome},
    output,
    plan_file::PlanFile,
    setup::{ModelUse, Notes, Setup},
    text,
};

fn listing(common: &Common) -> Result<Setup<'_>, Failure> {
    let choice = Notes::default().choose(&ModelArgs::default())?;
    let mut setup = Setup::new(common, Config::load(common.config.as_deref())?, &choice);
    setup.model_use = ModelUse::Listed;
    Ok(setup)
}

pub(super) async fn check(common: &Common, args: CheckArgs) -> Outcome {
    let mut setup = listing(common)?;
    let (file, draft) = PlanFile::read(&args.file)?;
    let inputs = file.inputs(&draft, &args.input)?;
    setup.want_plan(&draft, &[]);
    let agent = setup.build().await?;

    // What a run would refuse at its start is no valid plan here either.
    let (steps, limit) = (draft.all_steps().count(), setup.config.limits.steps);
    if steps > limit {
        let message = format!("the plan has {steps} steps, and `limits.steps` is {limit}");
        return Err(file.refuse(Problem::new(ProblemKind::Limit, message).into()));
    }
    if steps == 0 && draft.output.is_none() {
        return Err(file.refuse(Problem::new(ProblemKind::Format, "the plan has no steps").into()));
    }
    let options = CheckOptions::default().plain_steps(setup.config.plain_steps).inputs(inputs);
    let plan = draft.check_with(agent.tools(), &options).map_err(|problems| file.refuse(problems))?;

    if !plan.warnings().is_empty() {
        output::note(format_args!("warning: {}", file.explain(plan.warnings())));
    }
    let stages = plan.stages();
    let size = format!("{} in {}", text::count(steps, "step"), text::count(stages.len(), "stage"));
    let size = size + &features(plan.draft());
    let verdict = json!({"valid": true, "problems": [], "warnings": plan.warnings(), "stages": stages});
    output::either(common.json, &verdict, &format!("{} is valid: {size}", file.name()))
}

/// Such as ` (1 group, 2 repeats)`.
fn features(draft: &PlanDraft) -> String {
    let count = |noun, has: fn(&StepDraft) -> bool| {
        let count = draft.all_steps().filter(|step| has(step)).count();
        (count > 0).then(|| text::count(count, noun))
    };
    let counts = [
        count("group", |step| step.steps.is_some()),
        count("repeat", |step| step.repeat.is_some()),
        count("condition", |step| step.when.is_some() || step.unless.is_some()),
        count("expectation", |step| step.expect.is_some()),
    ];
    let counts: Vec<String> = counts.into_iter().flatten().collect();
    if counts.is_empty() { String::new() } else { format!(" ({})", counts.join(", ")) }
}

pub(super) async fn tools(common: &Common) -> Outcome {
    let agent = listing(common)?.build().await?;
    let specs = agent.tools().specs();
    let seen = seen_results(common, agent.tools()).await;
    let rows: Vec<_> = specs.iter().map(|spec| [text::line(&spec.name, 200), rules(spec)]).collect();
    let mut listing = String::new();
    for (head, spec) in text::table(&rows, [Left; 2]).iter().zip(specs) {
        let _ = writeln!(listing, "{head}\n    {}", text::line(&spec.description, 400));
        let params = parameters(&spec.input_schema);
        if !params.is_empty() {
            let _ = writeln!(listing, "    takes: {}", text::line(&params.join(", "), 400));
        }
        if let Some(schema) = seen.get(&spec.name) {
            let _ = writeln!(
                listing,
                "    seen to give: output_schema = '{}'",
                text::for_terminal(&schema.to_string())
            );
        }
    }
    for note in specs.iter().flat_map(|spec| &spec.setup_notes) {
        let lines: Vec<_> = note.lines().map(|line| text::line(line, 2000)).collect();
        let _ = writeln!(listing, "\n{}", lines.join("\n    "));
    }
    output::either(
        common.json,
        &specs.iter().map(|spec| describe(spec, seen.get(&spec.name))).collect::<Vec<_>>(),
        &listing,
    )
}

/// A store that cannot be read is no reason not to list the tools.
async fn seen_results(common: &Common, tools: &Catalog) -> BTreeMap<String, Value> {
    let Ok(store) = backend::store(common) else { return BTreeMap::new() };
    store.seen_results(tools).await.unwrap_or_default()
}

fn rules(spec: &ToolSpec) -> String {
    let may_change = spec.effect != pae::Effect::Read;
    let rules = [
        Some(spec.effect.to_string()),
        (!spec.effect_rules.is_empty()).then(|| "depending on the call".into()),
        match &spec.allow_if {
            Some(rule) => Some(format!("allowed if {}", text::line(rule, usize::MAX))),
            None => may_change.then(|| format!("approval: {}", text::name(spec.approval))),
        },
        spec.untrusted.then(|| "untrusted".into()),
    ];
    rules.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The names of the parameters; `?` marks an optional one.
fn parameters(schema: &Value) -> Vec<String> {
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    let names = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    names.map(|name| format!("{name}{}", if is_required(name) { "" } else { "?" })).collect()
}

/// A spec under the names that `[tools.NAME]` uses.
fn describe(spec: &ToolSpec, seen: Option<&Value>) -> Value {
    json!({
        "name": spec.name,
        "description": spec.description,
        "effect": spec.effect,
        "effect_rules": spec.effect_rules,
        "approval": spec.approval,
        "allow_if": spec.allow_if,
        "untrusted": spec.untrusted,
        "content_params": spec.content_params,
        "timeout_ms": u64::try_from(spec.timeout.as_millis()).unwrap_or(u64::MAX),
        "retries": spec.retries,
        "per_second": spec.per_second,
        "input_schema": spec.input_schema,
        "output_schema": spec.output_schema,
        "seen_output_schema": seen,
        "setup_notes": spec.setup_notes,
    })
}
