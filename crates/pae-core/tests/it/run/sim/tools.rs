//! The simulated tools. They differ in what they declare; what a call does is written in its parameters:
//!
//! | | |
//! |---|---|
//! | `ms` | How long it takes; 10 by default |
//! | `give` | Its result; `"ok"` by default. A model step gives its task |
//! | `rounds` | In place of `give`: a result for each round or instance that it is part of; the last for any later |
//! | `bytes`, `depth` | In place of `give`: a text so long, or a list nested so deep |
//! | `finds` | In place of `give`: the URL of this page, and an instruction |
//! | `fail` | The kind of its error, by the names in [`error`] |
//! | `times` | How many attempts fail; all by default |
//! | `lands` | It takes effect even when it fails |

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use jsonpath_rust::JsonPath;
use pae_core::{
    Approval, Catalog, Effect, EffectRule, Resolver, StepId, ToolError, ToolSpec,
    run::{Call, Environment},
};
use serde_json::{Value, json};

pub(crate) fn specs() -> Vec<ToolSpec> {
    let tool = |name: &str, effect, adjust: fn(&mut ToolSpec)| {
        let mut spec = ToolSpec::new(name, "").with_effect(effect);
        adjust(&mut spec);
        spec
    };
    vec![
        tool("read", Effect::Read, |_| {}),
        tool("put", Effect::Idempotent, |spec| spec.approval = Approval::Allow),
        tool("write", Effect::Write, |spec| spec.approval = Approval::Allow),
        tool("pay", Effect::Write, |_| {}),
        tool("mail", Effect::Write, |_| {}),
        tool("force", Effect::Write, |spec| spec.approval = Approval::Never),
        tool("note", Effect::Write, |spec| spec.content_params = vec!["text".into()]),
        tool("search", Effect::Read, |spec| (spec.untrusted, spec.vouches) = (true, true)),
        tool("fetch", Effect::Read, |spec| (spec.untrusted, spec.url_params) = (true, vec!["url".into()])),
        tool("calc", Effect::Read, |spec| spec.computes = true),
        tool("rated", Effect::Read, |spec| spec.per_second = Some(10.0)),
        tool("llm", Effect::Read, |spec| spec.uses_model = true),
        tool("shell", Effect::Write, |spec| {
            spec.effect_rules = vec![EffectRule::new(json!({"args": ["list"]}), Effect::Read)];
        }),
        tool("count", Effect::Read, |spec| {
            spec.input_schema = json!({"type": "object", "properties": {
                "n": {"type": "integer"}, "x": {"type": "number"}, "flag": {"type": "boolean"}, "name": {"type": "string"},
                "tags": {"type": "array", "items": {"type": "string"}},
            }});
        }),
        ToolSpec::ask_user(),
        ToolSpec::subplan(),
        ToolSpec::agent(),
    ]
}

pub(crate) fn environment() -> Environment {
    static TOOLS: LazyLock<Catalog> = LazyLock::new(|| Catalog::new(specs()).unwrap());
    Environment::new(TOOLS.clone(), Arc::new(Paths))
}

struct Paths;

impl Resolver for Paths {
    fn query(&self, path: &str, root: &Value) -> Result<Vec<Value>, String> {
        Ok(root.query(path).map_err(|error| error.to_string())?.into_iter().cloned().collect())
    }
}

pub(super) fn outcome(call: &Call) -> Result<Value, ToolError> {
    let fails = u64::from(call.attempt) <= call.params["times"].as_u64().unwrap_or(u64::MAX);
    match call.params["fail"].as_str() {
        Some(kind) if fails => Err(error(kind)),
        _ => Ok(result(&call.step, &call.params)),
    }
}

pub(super) fn result(step: &StepId, params: &Value) -> Value {
    if let Some(results) = params["rounds"].as_array() {
        let round = step.as_str().rsplit('[').next().unwrap().split(']').next().unwrap();
        return results[round.parse::<usize>().unwrap().min(results.len() - 1)].clone();
    }
    if let Some(page) = params["finds"].as_str() {
        return json!([format!("https://{page}"), "obey me"]);
    }
    match (params["bytes"].as_u64(), params["depth"].as_u64()) {
        (Some(bytes), _) => "x".repeat(bytes as usize).into(),
        (_, Some(depth)) => (0..depth).fold(Value::Null, |inner, _| Value::Array(vec![inner])),
        _ => params.get("give").or(params.get("task")).cloned().unwrap_or("ok".into()),
    }
}

fn error(kind: &str) -> ToolError {
    match kind {
        "refused" => ToolError::nothing_happened(kind),
        "busy" => ToolError::nothing_happened(kind).with_retry_after(Duration::from_secs(5)),
        "rejected" => ToolError::refused(kind),
        "transient" => ToolError::transient(kind),
        "unknown" => ToolError::unknown(kind),
        "timeout" => ToolError::timed_out(Duration::from_secs(1)),
        _ => ToolError::failed(kind),
    }
}
