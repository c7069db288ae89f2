//! The flags that a run keeps for its resume, in `Settings::notes`. This is a stored format, and holds no secret.

use std::path::{Path, PathBuf};

use pae::{Settings, SettingsChange};
use pae_config::{ModelChoice, anchor_spec};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{ModelUse, variable};
use crate::{args::ModelArgs, exit::Failure};

/// Other programs that share the store may keep notes of their own beside these.
const KEY: &str = "cli";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    /// From `--model`.
    model: Option<String>,
    /// From `PAE_MODEL`.
    env_model: Option<String>,
    base_url: Option<String>,
    /// `--base-url` was given, but may have held a secret.
    base_url_withheld: bool,
    pub(crate) config: Option<PathBuf>,
    pub(crate) memory: bool,
    pub(crate) model_use: Option<ModelUse>,
    /// `pae serve` or `pae mcp` began it, and chose its model.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) served: bool,
}

impl Notes {
    pub(crate) fn of(settings: &Settings) -> Self {
        settings.notes.get(KEY).and_then(|notes| Self::deserialize(notes).ok()).unwrap_or_default()
    }

    /// Whether a server with these notes has the tools of the run with `settings`, and any model that a person chose
    /// for it.
    pub(crate) fn can_resume(&self, settings: &Settings) -> bool {
        let run = Self::of(settings);
        let model = |notes: &Self| {
            (
                notes.model.clone().or_else(|| notes.env_model.clone()),
                notes.base_url.clone(),
                notes.base_url_withheld,
            )
        };
        let suits = run.served || run.model_use == Some(ModelUse::Unused) || model(&run) == model(self);
        settings.notes.contains_key(KEY) && run.config == self.config && suits
    }

    pub(crate) fn save(mut self, settings: &mut SettingsChange) {
        // JSON has no spelling for a path that is not Unicode; such a run needs `--config` again.
        self.config.take_if(|path| path.to_str().is_none());
        settings.notes.insert(KEY.into(), serde_json::json!(self));
    }

    /// Takes in today's flags and environment, and gives the model that they and the earlier ones name.
    pub(crate) fn choose(&mut self, flags: &ModelArgs) -> Result<ModelChoice, Failure> {
        let anchored = |spec: String| anchor_spec(&spec, Path::new("."));
        self.model = flags.model.clone().map(anchored).or(self.model.take());
        self.env_model = variable("PAE_MODEL").map(anchored).or(self.env_model.take());
        match &flags.base_url {
            Some(url) => {
                self.base_url = Some(url.clone()).filter(|url| holds_no_secret(url));
                self.base_url_withheld = self.base_url.is_none();
            }
            // Without it, the run's prompts would go to some other server.
            None if self.base_url_withheld && self.model_use != Some(ModelUse::Unused) => {
                return Err(Failure::refused(
                    "this run's base URL was not kept, as it may hold a secret: give --base-url again",
                ));
            }
            None => {}
        }
        let mut choice = ModelChoice::default();
        choice.spec = self.model.clone().or_else(|| self.env_model.clone());
        choice.base_url = flags.base_url.clone().or_else(|| self.base_url.clone());
        Ok(choice)
    }
}

fn holds_no_secret(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| {
        url.has_host()
            && url.username().is_empty()
            && url.password().is_none()
            && url.fragment().is_none()
            && url.query_pairs().all(|(name, _)| name == "api-version")
    })
}
