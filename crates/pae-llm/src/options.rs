//! A model's settings as a configuration file spells them.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::ModelConfig;

/// `[model_options]` or a `[models.ROLE]` of `pae.toml`. Its keys are named after the methods of [`ModelConfig`].
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelOptions {
    /// The spec of the model that these options are for, if the table names one.
    pub model: Option<String>,
    /// See [`ModelConfig::base_url`].
    pub base_url: Option<String>,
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

impl ModelOptions {
    /// `model` with the options that are set here. Relative paths count from `base`.
    pub fn apply(&self, mut model: ModelConfig, base: &Path) -> ModelConfig {
        model.base_url = self.base_url.clone().or(model.base_url);
        model.api_key_env = self.api_key_env.clone().or(model.api_key_env);
        model.context_tokens = self.context_tokens.or(model.context_tokens);
        model.max_tokens = self.max_tokens.or(model.max_tokens);
        model.temperature = self.temperature.or(model.temperature);
        model.small = self.small.or(model.small);
        model.stall_timeout = self.stall_timeout_ms.map_or(model.stall_timeout, Duration::from_millis);
        model.cache_dir = self.cache_dir.as_ref().map(|dir| expand(dir, base)).or(model.cache_dir);
        model.hub_url = self.hub_url.clone().or(model.hub_url);
        model.extra.extend(self.extra.clone());
        model
    }
}

fn expand(path: &Path, base: &Path) -> PathBuf {
    let at_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
    at_home.map_or_else(|| base.join(path), |(rest, home)| home.join(rest))
}
