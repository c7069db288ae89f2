//! Which model serves which role.

use std::path::Path;

use pae::{ModelConfig, ModelOptions, ModelRole};
use serde::Deserialize;

use crate::Config;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RoleTables {
    planner: Option<ModelOptions>,
    step: Option<ModelOptions>,
    synthesizer: Option<ModelOptions>,
    monitor: Option<ModelOptions>,
}

/// What takes the place of the file's `model` and `base_url`.
#[derive(Default)]
#[non_exhaustive]
pub struct ModelChoice {
    /// `PROVIDER:MODEL`.
    pub spec: Option<String>,
    /// The model's server.
    pub base_url: Option<String>,
}

impl Config {
    /// The general model, whose role is `None`, and the models of single roles.
    pub(crate) fn models(&self, choice: &ModelChoice) -> Vec<(Option<ModelRole>, ModelConfig)> {
        let base = self.base();
        let named = |spec: &String| ModelConfig::new(anchor_spec(spec, base));
        let general = choice.spec.as_ref().map(ModelConfig::new).or_else(|| self.model.as_ref().map(named));
        let general = general.map(|model| {
            let base_url = choice.base_url.as_ref().or(self.base_url.as_ref());
            self.model_options.apply(base_url.into_iter().fold(model, ModelConfig::base_url), base)
        });
        let RoleTables { planner, step, synthesizer, monitor } = &self.models;
        let roles = [
            (ModelRole::Planner, planner),
            (ModelRole::Step, step),
            (ModelRole::Synthesizer, synthesizer),
            (ModelRole::Monitor, monitor),
        ];
        let by_role = roles.into_iter().filter_map(|(role, table)| {
            let table = table.as_ref()?;
            // A role with a model of its own inherits nothing, so that no key goes to another's server.
            let model = table.model.as_ref().map(named).or_else(|| general.clone())?;
            Some((Some(role), table.apply(model, base)))
        });
        general.clone().map(|model| (None, model)).into_iter().chain(by_role).collect()
    }
}

/// Makes the path in a `local:PATH` absolute, counting from `base`. A hub name is no path there, and stays.
pub fn anchor_spec(spec: &str, base: &Path) -> String {
    let name = spec.trim().strip_prefix("local:").filter(|name| !name.is_empty());
    match name.map(|name| base.join(name)).filter(|path| path.exists()).map(std::path::absolute) {
        Some(Ok(path)) => format!("local:{}", path.display()),
        _ => spec.to_owned(),
    }
}
