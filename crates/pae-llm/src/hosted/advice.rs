//! What to do about a model that the server does not have.

use super::{Provider, failure::Failure};

/// The spec that help texts and error messages give as an example.
pub const EXAMPLE_MODEL: &str = "openai:gpt-6.1-terra";

/// Retired models, by the start of their specs, each with the successor that its provider names.
const SUCCESSORS: [(&str, &str); 2] =
    [("openai:gpt-5-mini", EXAMPLE_MODEL), ("openai:gpt-5", "openai:gpt-6.1-sol")];

const ABSENT: &[&str] = &[
    "not_found",
    "not found",
    "not exist",
    "deprecated",
    "decommissioned",
    "retired",
    "no longer available",
    "not a valid model",
    "unknown model",
    "invalid model",
];

/// The remedy, if `failure` says that the server has no such model.
pub(super) fn for_absent_model(provider: &Provider, model: &str, failure: &Failure) -> Option<String> {
    let names_it = failure.says(&[&model.to_lowercase(), "model_not_found", "model not"]);
    let is_about_a_field = failure.says(&["parameter", "temperature"]);
    if !matches!(failure.status, Some(400 | 404 | 410))
        || !names_it
        || is_about_a_field
        || !failure.says(ABSENT)
    {
        return None;
    }
    let spec = format!("{}:{model}", provider.name);
    let is_named = |retired: &str| {
        spec.strip_prefix(retired).is_some_and(|rest| rest.is_empty() || rest.starts_with("-20"))
    };
    Some(match (SUCCESSORS.iter().find(|(retired, _)| is_named(retired)), provider.model_list) {
        (Some((_, successor)), _) => format!("this model is retired: use its successor, `{successor}`"),
        _ if provider.name == "ollama" => {
            format!("fetch it with `ollama pull {model}`, or see `ollama list`")
        }
        (None, Some(list)) => {
            format!("the model is unknown, retired or closed to this key: choose one from {list}")
        }
        (None, None) => "the server lists its models at /v1/models".into(),
    })
}
