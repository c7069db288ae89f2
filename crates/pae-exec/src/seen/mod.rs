//! What tools that declare no result have been seen to give: learning it from runs, and telling planners.
//!
//! It is only ever advice. A store that cannot keep or give it fails no run, and a plan that goes against it is
//! only warned of.

mod infer;

use std::collections::BTreeMap;

use pae_core::{
    Catalog, Journal, JournalError, PlanDraft, PlanRequest, ProblemKind, Scope, SeenResult, StepReport,
    StepStatus, ToolSpec,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// How many results of one tool are looked at in one run.
const SAMPLES: usize = 8;
const MOST_SCHEMA_BYTES: usize = 16 << 10;

/// By tool name, a JSON Schema.
pub(crate) type Schemas = BTreeMap<String, Value>;

/// What a tool computes, or gets from a model or by running code, depends on each call.
fn is_learnable(spec: &ToolSpec) -> bool {
    spec.output_schema.is_none() && !spec.computes && !spec.uses_model && spec.code_params.is_empty()
}

/// Trust is part of it, so that nothing learnt from an untrusted tool is shown once that tool is trusted.
fn fingerprint(spec: &ToolSpec) -> String {
    let hash = Sha256::digest(json!([spec.description, spec.input_schema, spec.untrusted]).to_string());
    hash[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What the scope has seen of these tools as they are now, untrusted ones included.
pub(crate) async fn load(
    journal: &dyn Journal,
    scope: &Scope,
    tools: &Catalog,
) -> Result<Schemas, JournalError> {
    if !tools.specs().iter().any(is_learnable) {
        return Ok(Schemas::new());
    }
    let is_current = |seen: &SeenResult| {
        tools.get(&seen.tool).is_some_and(|spec| is_learnable(spec) && fingerprint(spec) == seen.spec_hash)
    };
    let seen = journal.seen_results(scope).await?.into_iter().filter(is_current);
    Ok(seen.map(|seen| (seen.tool, seen.schema)).collect())
}

/// Tells a planner what was seen of the trusted tools. Anybody can write the field names of the others.
pub(crate) async fn inform(journal: &dyn Journal, scope: &Scope, request: &mut PlanRequest) {
    let loaded = load(journal, scope, &request.tools).await;
    let mut seen =
        loaded.inspect_err(|error| tracing::warn!(%error, "seen results were not read")).unwrap_or_default();
    seen.retain(|tool, _| request.tools.get(tool).is_some_and(|spec| !spec.untrusted));
    request.seen_results = seen;
}

/// Adds the results of these steps to what the scope has seen.
pub(crate) async fn learn(
    journal: &dyn Journal,
    scope: &Scope,
    tools: &Catalog,
    steps: &[StepReport],
) -> Result<(), JournalError> {
    let mut samples: BTreeMap<&str, (&ToolSpec, Vec<&Value>)> = BTreeMap::new();
    // A step with no attempt of its own only gathers the results of its instances.
    for step in steps.iter().filter(|step| step.status == StepStatus::Completed && step.attempts > 0) {
        // A trusted tool may echo the untrusted text that it was given.
        let spec =
            tools.get(&step.tool).filter(|spec| is_learnable(spec) && (spec.untrusted || !step.untrusted));
        if let Some(spec) = spec {
            let (_, results) = samples.entry(&spec.name).or_insert((spec, Vec::new()));
            results.extend((results.len() < SAMPLES).then_some(&*step.result));
        }
    }
    if samples.is_empty() {
        return Ok(());
    }
    let known = load(journal, scope, tools).await?;
    for (tool, (spec, results)) in samples {
        let before = known.get(tool);
        let schemas = before.cloned().into_iter().chain(results.into_iter().map(infer::schema_of_result));
        let schema = schemas.reduce(infer::merge).unwrap_or_default();
        if before != Some(&schema) && schema.to_string().len() <= MOST_SCHEMA_BYTES {
            journal.keep_seen_result(scope, &SeenResult::new(tool, fingerprint(spec), schema)).await?;
        }
    }
    Ok(())
}

/// The references of a draft that would be problems if its tools had declared what they were seen to give.
pub(crate) fn warnings(draft: &PlanDraft, request: &PlanRequest) -> Vec<String> {
    let (tools, seen) = (&request.tools, &request.seen_results);
    let used: BTreeMap<&str, &ToolSpec> = draft
        .all_steps()
        .filter_map(|step| tools.get(step.tool.as_deref()?))
        .map(|spec| (&*spec.name, spec))
        .collect();
    if !used.keys().any(|tool| seen.contains_key(*tool)) {
        return Vec::new();
    }
    let declared = used.values().map(|spec| match seen.get(&spec.name) {
        Some(schema) => (*spec).clone().with_output(infer::closed(schema.clone())),
        None => (*spec).clone(),
    });
    let problems = |tools: &Catalog| -> Vec<String> {
        let problems = draft.clone().check(tools).err();
        problems
            .iter()
            .flat_map(|all| all.iter())
            .filter(|problem| problem.kind == ProblemKind::Reference)
            .map(ToString::to_string)
            .collect()
    };
    let anyway = problems(tools);
    let new =
        problems(&Catalog::new(declared).unwrap_or_default()).into_iter().filter(|it| !anyway.contains(it));
    new.map(|problem| format!("going by the tool's earlier results, {problem}")).collect()
}
