//! A model's settings as a configuration file spells them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};

use crate::{ModelConfig, OpenAiApi, Price, config::Source};

/// `[model_options]` or a `[models.ROLE]` of `pae.toml`. Its keys are named after the methods of [`ModelConfig`].
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelOptions {
    /// The spec of the model that these options are for, if the table names one.
    pub model: Option<String>,
    /// See [`ModelConfig::base_url`].
    pub base_url: Option<String>,
    api: Option<OpenAiApi>,
    api_key_env: Option<String>,
    headers: BTreeMap<String, String>,
    headers_env: BTreeMap<String, String>,
    context_tokens: Option<u32>,
    max_tokens: Option<u32>,
    temperature: Option<f32>,
    small: Option<bool>,
    stall_timeout_ms: Option<u64>,
    retry_seconds: Option<u64>,
    #[serde(deserialize_with = "spec_or_table")]
    fallback: Option<Box<Self>>,
    price: Option<Price>,
    prompt_cache: Option<bool>,
    extra: Map<String, Value>,
    cache_dir: Option<PathBuf>,
    hub_url: Option<String>,
}

impl ModelOptions {
    /// `model` with the options that are set here. Relative paths count from `base`.
    pub fn apply(&self, mut model: ModelConfig, base: &Path) -> ModelConfig {
        model.base_url = self.base_url.clone().or(model.base_url);
        model.api = self.api.or(model.api);
        model.api_key = self.api_key_env.clone().map(Source::Variable).or(model.api_key);
        model = self.headers.iter().fold(model, |model, (name, value)| model.header(name, value));
        model =
            self.headers_env.iter().fold(model, |model, (name, variable)| model.header_env(name, variable));
        model.context_tokens = self.context_tokens.or(model.context_tokens);
        model.max_tokens = self.max_tokens.or(model.max_tokens);
        model.temperature = self.temperature.or(model.temperature);
        model.small = self.small.or(model.small);
        model.stall_timeout = self.stall_timeout_ms.map_or(model.stall_timeout, Duration::from_millis);
        model.retry_time = self.retry_seconds.map_or(model.retry_time, Duration::from_secs);
        if let Some(options) = &self.fallback {
            let fallback =
                ModelConfig::new(options.model.as_deref().unwrap_or_default()).retry_time(model.retry_time);
            model = model.fallback(options.apply(fallback, base));
        }
        model.price = self.price.or(model.price);
        model.prompt_cache = self.prompt_cache.or(model.prompt_cache);
        model.cache_dir = self.cache_dir.as_ref().map(|dir| expand(dir, base)).or(model.cache_dir);
        model.hub_url = self.hub_url.clone().or(model.hub_url);
        model.extra.extend(self.extra.clone());
        model
    }
}

fn spec_or_table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<ModelOptions>>, D::Error> {
    let options = match Value::deserialize(deserializer)? {
        Value::String(spec) => ModelOptions { model: Some(spec), ..ModelOptions::default() },
        table if table["model"].is_string() => ModelOptions::deserialize(table).map_err(D::Error::custom)?,
        _ => {
            return Err(D::Error::custom(
                "`fallback` must be a model's spec, or a table that has one as `model`",
            ));
        }
    };
    Ok(Some(Box::new(options)))
}

fn expand(path: &Path, base: &Path) -> PathBuf {
    let at_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
    at_home.map_or_else(|| base.join(path), |(rest, home)| home.join(rest))
}
