//! Which model serves which role.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use pae::{ModelConfig, ModelRole};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Config;

/// `[model_options]`, or a `[models.ROLE]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ModelTable {
    model: Option<String>,
    base_url: Option<String>,
    api_key_env: Option<String>,
    context_tokens: Option<u32>,
    max_tokens: Option<u32>,
    temperature: Option<f32>,
    small: Option<bool>,
    stall_timeout_ms: Option<u64>,
    extra: Map<String, Value>,
    cache_dir: Option<PathBuf>,
    hub_url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RoleTables {
    planner: Option<ModelTable>,
    step: Option<ModelTable>,
    synthesizer: Option<ModelTable>,
    monitor: Option<ModelTable>,
}

/// What takes the place of the file's `model` and `base_url`.
#[derive(Default)]
pub(crate) struct ModelChoice {
    pub(crate) spec: Option<String>,
    pub(crate) base_url: Option<String>,
}

impl Config {
    /// The general model, whose role is `None`, and the models of single roles.
    pub(crate) fn models(&self, choice: &ModelChoice) -> Vec<(Option<ModelRole>, ModelConfig)> {
        let base = self.base();
        let named = |spec: &String| ModelConfig::new(anchor_spec(spec, base));
        let general = choice.spec.as_ref().map(ModelConfig::new).or_else(|| self.model.as_ref().map(named));
        let general = general.map(|model| {
            let base_url = choice.base_url.as_ref().or(self.base_url.as_ref());
            self.model_options.apply(set(model, base_url, ModelConfig::base_url), base)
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

impl ModelTable {
    pub(super) fn check_is_general(&self) -> Result<(), &'static str> {
        if self.model.is_some() || self.base_url.is_some() {
            return Err("`model` and `base_url` go at the top of the file, not in `[model_options]`");
        }
        Ok(())
    }

    fn apply(&self, mut model: ModelConfig, base: &Path) -> ModelConfig {
        model = set(model, self.base_url.as_ref(), ModelConfig::base_url);
        model = set(model, self.api_key_env.as_ref(), ModelConfig::api_key_env);
        model = set(model, self.context_tokens, ModelConfig::context_tokens);
        model = set(model, self.max_tokens, ModelConfig::max_tokens);
        model = set(model, self.temperature, ModelConfig::temperature);
        model = set(model, self.small, ModelConfig::small);
        model = set(model, self.stall_timeout_ms.map(Duration::from_millis), ModelConfig::stall_timeout);
        model = set(model, self.cache_dir.as_ref().map(|dir| expand(dir, base)), ModelConfig::cache_dir);
        model = set(model, self.hub_url.as_ref(), ModelConfig::hub_url);
        self.extra.iter().fold(model, |model, (field, value)| model.extra(field, value.clone()))
    }
}

fn set<T>(
    model: ModelConfig,
    value: Option<T>,
    setter: impl Fn(ModelConfig, T) -> ModelConfig,
) -> ModelConfig {
    value.into_iter().fold(model, setter)
}

fn expand(path: &Path, base: &Path) -> PathBuf {
    let at_home = path.strip_prefix("~").ok().zip(dirs::home_dir());
    at_home.map_or_else(|| base.join(path), |(rest, home)| home.join(rest))
}

/// Makes the path in a `local:PATH` absolute, counting from `base`. A hub name is no path there, and stays.
pub(crate) fn anchor_spec(spec: &str, base: &Path) -> String {
    let name = spec.trim().strip_prefix("local:").filter(|name| !name.is_empty());
    match name.map(|name| base.join(name)).filter(|path| path.exists()).map(std::path::absolute) {
        Some(Ok(path)) => format!("local:{}", path.display()),
        _ => spec.to_owned(),
    }
}
