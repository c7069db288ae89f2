//! `pae.toml`. The tables belong to the library's crates; this only gathers them.

mod models;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use pae::{
    Limits, PlainSteps, PlannerKind, Prompts, ReplanPolicy, Strategy, ToolOverride,
    tools::{
        ToolsConfig, crm::CrmConfig, fetch::FetchConfig, mcp::McpConfig, search::SearchConfig,
        shell::ShellConfig,
    },
};
use serde::Deserialize;

pub(crate) use self::models::{ModelChoice, anchor_spec};
use self::models::{ModelTable, RoleTables};
use crate::{exit::Failure, files};

pub(crate) const DEFAULT_FILE: &str = "pae.toml";
/// What `pae init` writes.
pub(crate) const TEMPLATE: &str = include_str!("template.toml");
const MAX_BYTES: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    model: Option<String>,
    base_url: Option<String>,
    model_options: ModelTable,
    models: RoleTables,
    pub(crate) strategy: Strategy,
    pub(crate) planner: Option<PlannerKind>,
    pub(crate) plain_steps: PlainSteps,
    pub(crate) replan_policy: ReplanPolicy,
    pub(crate) memory: bool,
    pub(crate) early_reads: Option<bool>,
    pub(crate) limits: Limits,
    prompts: BTreeMap<String, PathBuf>,
    pub(crate) tools: BTreeMap<String, ToolOverride>,
    // Not a flattened `ToolsConfig`: serde's flattening loses the lines of errors, and accepts unknown keys.
    crm: Option<CrmConfig>,
    search: Option<SearchConfig>,
    fetch: Option<FetchConfig>,
    shell: Option<ShellConfig>,
    mcp: BTreeMap<String, McpConfig>,
    #[cfg(feature = "temporal")]
    pub(crate) temporal: pae_temporal::Config,
    /// One file serves builds with and without the feature.
    #[cfg(not(feature = "temporal"))]
    #[serde(rename = "temporal")]
    _temporal: toml::Table,
    /// The absolute path of the file, if there is one.
    #[serde(skip)]
    pub(crate) path: Option<PathBuf>,
}

impl Config {
    /// Reads the file given, or else `./pae.toml` if it is there.
    pub(crate) fn load(given: Option<&Path>) -> Result<Self, Failure> {
        let usual = Some(Path::new(DEFAULT_FILE)).filter(|path| path.symlink_metadata().is_ok());
        let Some(path) = given.or(usual) else { return Ok(Self::default()) };
        let text = files::read_text(path, MAX_BYTES).map_err(Failure::refused)?;
        let mut config: Self = toml::from_str(&text).map_err(|error| explain(path, &text, error))?;
        config.path = Some(std::path::absolute(path).map_err(Failure::refused)?);
        config.model_options.check_is_general().map_err(|problem| config.refuse(problem))?;
        Ok(config)
    }

    /// The folder that relative paths count from.
    pub(crate) fn base(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new("."))
    }

    /// A refusal that names the file.
    pub(crate) fn refuse(&self, problem: impl std::fmt::Display) -> Failure {
        match &self.path {
            Some(path) => Failure::refused(format!("{}: {problem}", path.display())),
            None => Failure::refused(problem),
        }
    }

    pub(crate) fn prompts(&self) -> Result<Prompts, Failure> {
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
        servers.mcp.clone_from(&self.mcp);
        let has_own = own.crm.is_some() || own.search.is_some() || own.fetch.is_some() || own.shell.is_some();
        [has_own.then_some(own), (!self.mcp.is_empty()).then_some(servers)].into_iter().flatten().collect()
    }
}

/// Names the line and the key. The line is not quoted, as it may hold a key that someone pasted in.
fn explain(path: &Path, text: &str, mut error: toml::de::Error) -> Failure {
    let line = error.span().map(|span| format!(", line {}", files::line_at(text, span.start)));
    error.set_input(None);
    let problem = error.to_string().trim_end().replace('\n', ", ");
    let failure = Failure::refused(format!("{}{}: {problem}", files::name(path), line.unwrap_or_default()));
    let unknown = problem.strip_prefix("unknown field `").and_then(|rest| rest.split('`').next());
    if unknown.is_some_and(|key| ["key", "token", "secret"].iter().any(|end| key.ends_with(end))) {
        return failure.advise("Keys and tokens come from the environment only.");
    }
    failure
}
