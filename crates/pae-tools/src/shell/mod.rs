//! The `shell` tool: allowed programs, run with a list of arguments and never through a shell.

mod output;
mod run;
mod sandbox;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use pae_core::{Context, Effect, EffectRule, Tool};
use serde::Deserialize;
use serde_json::json;

use self::{
    run::{Call, Shell},
    sandbox::Sandbox,
};
use crate::{
    ToolsError,
    files::{self, Workspace},
    support::{environment::Environment, paths},
};

/// The `[shell]` table: the `shell` tool if `allow` names a program, and the file tools if there is a `workspace`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ShellConfig {
    /// Where programs run and may write, and the root of the file tools. Without it, programs use the base folder.
    pub workspace: Option<PathBuf>,
    /// The programs that may run at all. A call must spell one exactly as it stands here.
    pub allow: Vec<String>,
    /// Calls that start like one of these are a `read`: `["go", "list"]`.
    pub read: Vec<Vec<String>>,
    /// Calls that start like one of these are `idempotent`. Any other call is a `write`.
    pub idempotent: Vec<Vec<String>>,
    /// Where else programs may write. A folder that is missing is made.
    pub writable: Vec<PathBuf>,
    /// Environment variables that are passed on, if they are set.
    pub env: Vec<String>,
    /// Environment variables with fixed values.
    pub set_env: BTreeMap<String, String>,
    /// Folders to look in for programs, before those of `PATH`.
    pub path: Vec<PathBuf>,
    /// Whether programs may use TCP.
    pub network: bool,
    /// Refuse to run programs where writes and TCP cannot be confined, instead of warning.
    pub require_sandbox: bool,
    /// How much is kept of standard output, and of standard error. 1 MiB by default.
    pub max_output_bytes: usize,
}

impl Default for ShellConfig {
    fn default() -> Self {
        Self {
            workspace: None,
            allow: Vec::new(),
            read: Vec::new(),
            idempotent: Vec::new(),
            writable: Vec::new(),
            env: Vec::new(),
            set_env: BTreeMap::new(),
            path: Vec::new(),
            network: false,
            require_sandbox: false,
            max_output_bytes: 1 << 20,
        }
    }
}

impl ShellConfig {
    /// Allows these programs in this workspace. Set the other fields afterwards.
    pub fn new(workspace: impl Into<PathBuf>, allow: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let allow = allow.into_iter().map(Into::into).collect();
        Self { workspace: Some(workspace.into()), allow, ..Self::default() }
    }

    /// Builds the tools. Relative paths count from `base`.
    pub fn tools(&self, base: &Path) -> Result<Vec<Tool>, ToolsError> {
        self.build(base).map_err(|problem| ToolsError::config("shell", problem))
    }

    fn build(&self, base: &Path) -> Result<Vec<Tool>, String> {
        let rules = self.effect_rules()?;
        let workspace = Arc::new(Workspace::open(base, self.workspace.as_deref().unwrap_or(".".as_ref()))?);
        let mut tools = Vec::new();
        if !self.allow.is_empty() {
            tools.push(self.shell(base, workspace.clone())?.configure(|spec| spec.effect_rules = rules));
        }
        if self.workspace.is_some() {
            tools.extend(files::tools(&workspace));
        }
        if tools.is_empty() {
            return Err("give a `workspace` for the file tools, or `allow` some programs".into());
        }
        Ok(tools)
    }

    fn shell(&self, base: &Path, workspace: Arc<Workspace>) -> Result<Tool, String> {
        let resolve = |list: &[PathBuf]| list.iter().map(|path| paths::resolve(base, path)).collect();
        let sandbox = Sandbox::new(resolve(&self.writable), self.network);
        if let Some(gap) = sandbox.gap().filter(|_| self.require_sandbox) {
            return Err(format!("`require_sandbox` is set, but {gap}"));
        }
        let shell = Arc::new(Shell {
            programs: self.allow.iter().map(|name| (name.clone(), paths::program(base, name))).collect(),
            environment: Environment::new(&self.env, &self.set_env, resolve(&self.path))?,
            max_output_bytes: self.max_output_bytes,
            workspace,
            sandbox,
        });
        let description = format!(
            "Runs a program ({}) in the workspace. There is no shell: no pipes, quotes or wildcards.",
            self.allow.join(", "),
        );
        let handler = move |call: Call, context: Context| {
            let shell = shell.clone();
            async move { shell.run(call, &context).await }
        };
        Ok(Tool::write("shell", description, handler).configure(|spec| {
            // The checker then refuses any other program before the plan starts.
            spec.input_schema["properties"]["program"]["enum"] = json!(self.allow);
            // Builds and test suites often need more than the usual two minutes.
            spec.timeout = Duration::from_secs(600);
        }))
    }

    fn effect_rules(&self) -> Result<Vec<EffectRule>, String> {
        let rule = |effect: Effect, prefix: &Vec<String>| match prefix.split_first() {
            Some((program, args)) if self.allow.contains(program) => {
                Ok(EffectRule::new(json!({"program": program, "args": args}), effect))
            }
            _ => Err(format!(
                "`{effect}` holds {prefix:?}, which does not start with a program of `allow`; \
                 write one word to a string, as in [\"go\", \"list\"]"
            )),
        };
        let reads = self.read.iter().map(|prefix| rule(Effect::Read, prefix));
        reads.chain(self.idempotent.iter().map(|prefix| rule(Effect::Idempotent, prefix))).collect()
    }
}
