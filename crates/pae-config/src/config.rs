//! `pae.toml`. The tables belong to the library's crates; this only gathers them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use pae::{
    Limits, ModelOptions, PlainSteps, PlannerKind, Prompts, ReplanPolicy, Strategy, TimeZone, ToolOverride,
    tools::{
        ToolsConfig, crm::CrmConfig, db::DbConfig, fetch::FetchConfig, mcp::McpConfig, openapi::ApiConfig,
        search::SearchConfig, shell::ShellConfig,
    },
};
use serde::Deserialize;

use crate::{Error, files, models::RoleTables};

/// The file that is read when none is named.
pub const DEFAULT_FILE: &str = "pae.toml";
/// A commented configuration, which `pae init` writes.
pub const TEMPLATE: &str = include_str!("template.toml");
const MAX_BYTES: usize = 1 << 20;

/// A `pae.toml`, read and not yet acted on.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    pub(crate) model: Option<String>,
    pub(crate) base_url: Option<String>,
    pub(crate) model_options: ModelOptions,
    pub(crate) models: RoleTables,
    /// How goals are worked on.
    pub strategy: Strategy,
    /// Which stock planner writes plans.
    pub planner: Option<PlannerKind>,
    /// What a step with only a description is.
    pub plain_steps: PlainSteps,
    /// Where the user is. It decides what `${run.today}` is.
    pub timezone: TimeZone,
    pub(crate) instructions: String,
    pub(crate) replan_policy: ReplanPolicy,
    pub(crate) memory: bool,
    pub(crate) early_reads: Option<bool>,
    pub(crate) keep_prompts: Option<bool>,
    /// `[limits]`
    pub limits: Limits,
    prompts: BTreeMap<String, PathBuf>,
    pub(crate) tools: BTreeMap<String, ToolOverride>,
    // Not a flattened `ToolsConfig`: serde's flattening loses the lines of errors, and accepts unknown keys.
    crm: Option<CrmConfig>,
    search: Option<SearchConfig>,
    fetch: Option<FetchConfig>,
    shell: Option<ShellConfig>,
    api: BTreeMap<String, ApiConfig>,
    db: BTreeMap<String, DbConfig>,
    /// `[mcp.NAME]`
    pub mcp: BTreeMap<String, McpConfig>,
    pub(crate) plans: BTreeMap<String, crate::plans::PlanTable>,
    /// `[server]`
    #[cfg(feature = "server")]
    pub server: pae_server::Config,
    #[cfg(not(feature = "server"))]
    #[serde(rename = "server")]
    _server: toml::Table,
    /// `[temporal]`
    #[cfg(feature = "temporal")]
    pub temporal: pae_temporal::Config,
    /// One file serves builds with and without the feature.
    #[cfg(not(feature = "temporal"))]
    #[serde(rename = "temporal")]
    _temporal: toml::Table,
    /// The absolute path of the file, if there is one.
    #[serde(skip)]
    pub path: Option<PathBuf>,
}

impl Config {
    /// Reads the file given, or else `./pae.toml` if it is there.
    pub fn load(given: Option<&Path>) -> Result<Self, Error> {
        let usual = Some(Path::new(DEFAULT_FILE)).filter(|path| path.symlink_metadata().is_ok());
        let Some(path) = given.or(usual) else { return Ok(Self::default()) };
        let text = files::read_text(path, MAX_BYTES).map_err(Error::new)?;
        let mut config: Self = toml::from_str(&text).map_err(|error| explain(path, &text, error))?;
        config.path = Some(std::path::absolute(path).map_err(Error::new)?);
        if config.model_options.model.is_some() || config.model_options.base_url.is_some() {
            return Err(
                config.refuse("`model` and `base_url` go at the top of the file, not in `[model_options]`")
            );
        }
        Ok(config)
    }

    /// The folder that relative paths count from.
    pub fn base(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new("."))
    }

    /// An error that names the file.
    pub fn refuse(&self, problem: impl std::fmt::Display) -> Error {
        match &self.path {
            Some(path) => Error::new(format!("{}: {problem}", path.display())),
            None => Error::new(problem),
        }
    }

    pub(crate) fn prompts(&self) -> Result<Prompts, Error> {
        self.prompts.iter().try_fold(Prompts::default(), |prompts, (name, file)| {
            let replaced = files::read_text(&self.base().join(file), MAX_BYTES)
                .and_then(|template| prompts.with(name, template).map_err(|error| error.to_string()));
            replaced.map_err(|problem| self.refuse(format_args!("`prompts.{name}`: {problem}")))
        })
    }

    /// The configured tools, in groups from the cheapest to start to the dearest.
    pub(crate) fn tool_groups(&self) -> Vec<ToolsConfig> {
        let (mut own, mut servers) = (ToolsConfig::default(), ToolsConfig::default());
        (own.crm, own.search) = (self.crm.clone(), self.search.clone());
        (own.fetch, own.shell) = (self.fetch.clone(), self.shell.clone());
        (servers.api, servers.db, servers.mcp) = (self.api.clone(), self.db.clone(), self.mcp.clone());
        let has_servers = !(self.api.is_empty() && self.db.is_empty() && self.mcp.is_empty());
        let has_own = own.crm.is_some() || own.search.is_some() || own.fetch.is_some() || own.shell.is_some();
        [has_own.then_some(own), has_servers.then_some(servers)].into_iter().flatten().collect()
    }
}

/// Names the line and the key. The line is not quoted, as it may hold a key that someone pasted in.
fn explain(path: &Path, text: &str, mut error: toml::de::Error) -> Error {
    let line = error.span().map(|span| format!(", line {}", files::line_at(text, span.start)));
    error.set_input(None);
    let problem = error.to_string().trim_end().replace('\n', ", ");
    let failure = Error::new(format!("{}{}: {problem}", files::name(path), line.unwrap_or_default()));
    let unknown = problem.strip_prefix("unknown field `").and_then(|rest| rest.split('`').next());
    if unknown.is_some_and(|key| ["key", "token", "secret"].iter().any(|end| key.ends_with(end))) {
        return Error::new(format!("{failure}\nKeys and tokens come from the environment only."));
    }
    failure
}
