//! From flags and configuration to an agent, with what a person at a terminal needs to be told.

mod download;
mod notes;

use std::{
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
};

use pae::{Agent, EXAMPLE_MODEL, ModelRole, PostgresJournal, SettingsChange, store_url};
pub(crate) use pae_config::ModelUse;
use pae_config::{Config, ModelChoice, data_dir};

pub(crate) use self::notes::Notes;
use crate::{args::Common, exit::Failure, output};

const NO_STORE: &str = ":memory:";

/// The library's setup, with the command line's advice, warnings and progress.
pub(crate) struct Setup<'a> {
    common: &'a Common,
    inner: pae_config::Setup,
}

impl Deref for Setup<'_> {
    type Target = pae_config::Setup;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl DerefMut for Setup<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.inner
    }
}

impl<'a> Setup<'a> {
    pub(crate) fn new(common: &'a Common, config: Config, choice: &ModelChoice) -> Self {
        Self { common, inner: pae_config::Setup::new(config, choice) }
    }

    pub(crate) fn has_model(&self) -> bool {
        self.models().next().is_some()
    }

    pub(crate) fn require_model(&self, role: ModelRole, purpose: &str) -> Result<(), Failure> {
        self.model(role).map(drop).ok_or_else(|| {
            Failure::refused(format!("{purpose} needs a model, and none is named")).advise(format!(
                "Give --model, set PAE_MODEL, or set `model` in pae.toml: `{EXAMPLE_MODEL}`, say, or \
                 `local:HuggingFaceTB/SmolLM2-1.7B-Instruct`, which needs no key.",
            ))
        })
    }

    pub(crate) async fn build(&mut self) -> Result<Agent, Failure> {
        let agent = self.inner.build().await;
        self.warnings.drain(..).for_each(|warning| output::note(format_args!("warning: {warning}")));
        Ok(agent?)
    }

    /// An optional server that is down must not turn a script's `--allow` into an error.
    pub(crate) fn without_absent_tools(&self, mut flags: SettingsChange, agent: &Agent) -> SettingsChange {
        flags.allow.retain(|tool| agent.tools().get(tool).is_some() || !self.is_left_out(tool));
        flags
    }

    /// Downloads and quantises `local:` models, so that this does not count against a run's time.
    pub(crate) async fn prepare_models(&self) -> Result<(), Failure> {
        for model in self.models() {
            download::prepare(model, self.common.quiet).await?;
        }
        Ok(())
    }

    pub(crate) fn has_local_model(&self) -> bool {
        self.models().any(|model| model.spec().starts_with("local:"))
    }
}

/// An environment variable, unless it is empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub(crate) fn store_from_environment() -> Option<PathBuf> {
    variable("PAE_STORE").map(|store| store.trim().into())
}

impl Common {
    /// The file or URL that runs are kept in; `None` if they are not kept.
    pub(crate) fn store_location(&self) -> Result<Option<PathBuf>, Failure> {
        match &self.store {
            Some(path) => Ok((!self.keeps_nothing()).then(|| path.clone())),
            None => Ok(Some(data_dir()?.join("runs.db"))),
        }
    }

    /// Like [`store_location`](Self::store_location), for commands that must not create a file.
    pub(crate) fn existing_store(&self) -> Result<Option<PathBuf>, Failure> {
        // Any answer but a plain "no" is for the store to explain.
        Ok(self
            .store_location()?
            .filter(|path| store_url(path).is_some() || path.try_exists().unwrap_or(true)))
    }

    /// The store as a suggested command names it: from any folder, and with no password.
    pub(crate) fn store_to_suggest(&self) -> Option<String> {
        let store = self.store.as_ref()?;
        Some(match (store_url(store), std::path::absolute(store)) {
            (Some(_), _) if self.store == store_from_environment() => return None,
            (Some(url), _) => PostgresJournal::masked_url(url)?,
            (None, Ok(absolute)) if !self.keeps_nothing() => absolute.display().to_string(),
            (None, _) => store.display().to_string(),
        })
    }

    pub(crate) fn keeps_nothing(&self) -> bool {
        self.store.as_deref() == Some(Path::new(NO_STORE))
    }

    pub(crate) fn scoped(&self, agent: &Agent) -> pae::Engine {
        agent.scoped(self.scope.as_deref().unwrap_or_default())
    }
}
