//! From a model spec and its settings to a model.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use pae_core::{Model, ModelError};
use serde::Deserialize;
use serde_json::{Map, Value};

#[cfg(feature = "local")]
use crate::local;
use crate::{
    ConfigError, Price,
    hosted::{HostedModel, Provider},
};

/// Long enough for a reasoning model to think, or a CPU to read a prompt, in silence.
const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_RETRY_TIME: Duration = Duration::from_secs(120);

/// Which model to use, and how.
///
/// A spec is `PROVIDER:MODEL`. The providers are `openai`, `anthropic`, `gemini`, `deepseek`, `qwen`,
/// `openrouter`, `vllm`, `llamacpp`, `ollama` and `local`. Keys come from the environment, unless one
/// is given.
#[derive(Clone)]
#[cfg_attr(not(feature = "local"), allow(dead_code))]
pub struct ModelConfig {
    pub(crate) spec: String,
    pub(crate) base_url: Option<String>,
    pub(crate) api: Option<OpenAiApi>,
    pub(crate) api_key: Option<Source>,
    pub(crate) headers: Vec<(String, Source)>,
    pub(crate) context_tokens: Option<u32>,
    pub(crate) max_tokens: Option<u32>,
    pub(crate) temperature: Option<f32>,
    pub(crate) small: Option<bool>,
    pub(crate) stall_timeout: Duration,
    pub(crate) retry_time: Duration,
    pub(crate) fallback: Option<Box<Self>>,
    pub(crate) price: Option<Price>,
    pub(crate) prompt_cache: Option<bool>,
    pub(crate) extra: Map<String, Value>,
    pub(crate) cache_dir: Option<PathBuf>,
    pub(crate) hub_url: Option<String>,
    pub(crate) on_progress: Arc<dyn Fn(Preparation) + Send + Sync>,
}

/// Where a key or a header's value comes from.
#[derive(Clone)]
pub(crate) enum Source {
    Value(String),
    Variable(String),
}

/// OpenAI's two protocols, which compatible servers have copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OpenAiApi {
    /// `/responses`, the default on OpenAI's own servers.
    Responses,
    /// `/chat/completions`, the default everywhere else.
    Chat,
}

impl ModelConfig {
    /// The model that `spec` names, such as `ollama:qwen3` or `local:./model.gguf`.
    pub fn new(spec: impl Into<String>) -> Self {
        Self {
            spec: spec.into().trim().to_owned(),
            base_url: None,
            api: None,
            api_key: None,
            headers: Vec::new(),
            context_tokens: None,
            max_tokens: None,
            temperature: None,
            small: None,
            stall_timeout: DEFAULT_STALL_TIMEOUT,
            retry_time: DEFAULT_RETRY_TIME,
            fallback: None,
            price: None,
            prompt_cache: None,
            extra: Map::new(),
            cache_dir: None,
            hub_url: None,
            on_progress: Arc::new(|_| {}),
        }
    }

    /// Where the server is. A `local:` model ignores it.
    ///
    /// The provider's own key goes only to the provider's domain or to this machine. Any other server is
    /// sent `PAE_API_KEY`, or the variable given to [`api_key_env`](Self::api_key_env).
    #[must_use]
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.base_url = Some(url.into());
        self
    }

    /// The name of the environment variable that holds the key, in place of the provider's usual one.
    #[must_use]
    pub fn api_key_env(mut self, variable: impl Into<String>) -> Self {
        self.api_key = Some(Source::Variable(variable.into()));
        self
    }

    /// The key itself, in place of any in the environment. It is sent to whichever server is configured.
    #[must_use]
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.api_key = Some(Source::Value(key.into()));
        self
    }

    /// A header for every request. It replaces one of the same name that the adapter would send.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), Source::Value(value.into())));
        self
    }

    /// Like [`header`](Self::header), with a secret value from the environment variable of this name.
    #[must_use]
    pub fn header_env(mut self, name: impl Into<String>, variable: impl Into<String>) -> Self {
        self.headers.push((name.into(), Source::Variable(variable.into())));
        self
    }

    /// Which of OpenAI's protocols to speak, for providers that use them.
    #[must_use]
    pub fn api(mut self, api: OpenAiApi) -> Self {
        self.api = Some(api);
        self
    }

    /// How many tokens a prompt and its reply may have together. `ollama:` and `local:` allocate by it.
    #[must_use]
    pub fn context_tokens(mut self, tokens: u32) -> Self {
        self.context_tokens = Some(tokens);
        self
    }

    /// The most tokens that a reply may have. It replaces the limit that a request sets.
    #[must_use]
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.max_tokens = Some(tokens);
        self
    }

    /// The sampling temperature. It replaces the one that a request sets.
    #[must_use]
    pub fn temperature(mut self, temperature: f32) -> Self {
        self.temperature = Some(temperature);
        self
    }

    /// Whether the model is too small to write a whole plan. By default only `local:` models under 7B are.
    #[must_use]
    pub fn small(mut self, small: bool) -> Self {
        self.small = Some(small);
        self
    }

    /// How long a server may send nothing of substance. Five minutes by default.
    #[must_use]
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.stall_timeout = timeout;
        self
    }

    /// How long a call is retried during an outage, from its first failure. Two minutes by default.
    #[must_use]
    pub fn retry_time(mut self, time: Duration) -> Self {
        self.retry_time = time;
        self
    }

    /// The model to call when retries have not helped, or the quota is spent. It inherits no settings.
    #[must_use]
    pub fn fallback(mut self, model: Self) -> Self {
        self.fallback = Some(Box::new(model));
        self
    }

    /// What the model charges, in place of the listed price.
    #[must_use]
    pub fn price(mut self, price: Price) -> Self {
        self.price = Some(price);
        self
    }

    /// Whether requests mark the part of a prompt that is worth caching. By default they do where the provider is
    /// known to need it.
    #[must_use]
    pub fn prompt_cache(mut self, on: bool) -> Self {
        self.prompt_cache = Some(on);
        self
    }

    /// A field for every request body, such as `reasoning_effort`. Objects are merged into what the adapter
    /// wrote, and `null` removes a field.
    #[must_use]
    pub fn extra(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.extra.insert(field.into(), value.into());
        self
    }

    /// Where `local:` models are kept, in place of `PAE_CACHE_DIR` or the user's cache folder.
    #[must_use]
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(folder.into());
        self
    }

    /// Where `local:` models are downloaded from, in place of `HF_ENDPOINT` or Hugging Face.
    #[must_use]
    pub fn hub_url(mut self, url: impl Into<String>) -> Self {
        self.hub_url = Some(url.into());
        self
    }

    /// Is told, from any thread, how the preparation of a `local:` model is going.
    #[must_use]
    pub fn on_progress(mut self, callback: impl Fn(Preparation) + Send + Sync + 'static) -> Self {
        self.on_progress = Arc::new(callback);
        self
    }

    /// The spec that this was made from.
    pub fn spec(&self) -> &str {
        &self.spec
    }

    /// Checks the settings and gives the model. Nothing is contacted or loaded until its first call.
    pub fn connect(&self) -> Result<Arc<dyn Model>, ConfigError> {
        self.check_numbers()?;
        let unknown = || ConfigError::Spec { spec: self.spec.clone() };
        let (provider, model) =
            self.spec.split_once(':').filter(|(_, model)| !model.is_empty()).ok_or_else(unknown)?;
        if provider == "local" {
            #[cfg(feature = "local")]
            return Ok(Arc::new(local::LocalModel::new(model, self)?));
            #[cfg(not(feature = "local"))]
            return Err(ConfigError::LocalDisabled);
        }
        let provider = Provider::named(provider).ok_or_else(unknown)?;
        Ok(Arc::new(HostedModel::new(provider, model, self)?))
    }

    pub(crate) fn connect_fallback(&self) -> Result<Option<Arc<dyn Model>>, ConfigError> {
        self.fallback.as_deref().map(Self::connect).transpose()
    }

    /// How many bytes [`prepare`](Self::prepare) would download; `None` if the model needs no download.
    pub async fn download_size(&self) -> Result<Option<u64>, ModelError> {
        #[cfg(feature = "local")]
        if let Some(source) = self.local_source()? {
            return source.download_size(self).await;
        }
        Ok(None)
    }

    /// Downloads and quantises a `local:` model now, which its first call would otherwise do.
    /// For other models it does nothing.
    pub async fn prepare(&self) -> Result<(), ModelError> {
        #[cfg(feature = "local")]
        if let Some(source) = self.local_source()? {
            source.prepare(self).await?;
        }
        Ok(())
    }

    #[cfg(feature = "local")]
    fn local_source(&self) -> Result<Option<local::Source>, ModelError> {
        self.spec.strip_prefix("local:").map(local::Source::parse).transpose().map_err(local::invalid)
    }

    fn check_numbers(&self) -> Result<(), ConfigError> {
        let faults = [
            (self.context_tokens == Some(0), "context_tokens", "at least 1"),
            (self.max_tokens == Some(0), "max_tokens", "at least 1"),
            (self.temperature.is_some_and(|t| !(0.0..=2.0).contains(&t)), "temperature", "from 0 to 2"),
            (self.stall_timeout.is_zero(), "the stall time-out", "more than zero"),
            (self.price.is_some_and(|price| !price.is_valid()), "each rate of `price`", "zero or more"),
        ];
        match faults.into_iter().find(|(faulty, ..)| *faulty) {
            Some((_, setting, range)) => Err(ConfigError::OutOfRange { setting, range }),
            None => Ok(()),
        }
    }
}

/// Leaves out the key, the base URL, the headers and the extra fields, which may hold credentials.
impl fmt::Debug for ModelConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelConfig").field("spec", &self.spec).finish_non_exhaustive()
    }
}

/// A stage in getting a `local:` model ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preparation {
    /// Another process is preparing the same model.
    Waiting,
    /// Its files are being downloaded. The first report comes before any byte does.
    Downloading {
        /// Bytes on disk.
        done: u64,
        /// Bytes in all.
        total: u64,
    },
    /// Its weights are being quantised.
    Quantising {
        /// Tensors finished.
        done: u64,
        /// Tensors in all.
        total: u64,
    },
    /// It is being read into memory.
    Loading,
}
