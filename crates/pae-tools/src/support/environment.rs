//! The scrubbed environment of a child process.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use pae_core::text::Secrets;
use tokio::process::Command;

/// What programs need to start at all. None of these holds a secret.
const BASICS: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "COMSPEC",
        "LOCALAPPDATA",
        "PATHEXT",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "TMP",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LANG", "LC_ALL", "LOGNAME", "TMPDIR", "TZ", "USER"]
};

/// The variables that a child gets, and which of their values are secret.
pub(crate) struct Environment {
    variables: BTreeMap<String, OsString>,
    pub(crate) secrets: Secrets,
}

impl Environment {
    /// The basics, those of `passed` that are set, and `fixed`. `folders` go before the rest of `PATH`.
    pub(crate) fn new(
        passed: &[String],
        fixed: &BTreeMap<String, String>,
        folders: Vec<PathBuf>,
    ) -> Result<Self, String> {
        if passed.iter().chain(fixed.keys()).any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(
                "`env` lists only names of variables; give values in `set_env = { NAME = \"…\" }`".into()
            );
        }
        let names = BASICS.iter().copied().chain(["PATH"]).chain(passed.iter().map(String::as_str));
        let mut variables: BTreeMap<_, _> =
            names.filter_map(|name| Some((name.to_owned(), env::var_os(name)?))).collect();
        variables.extend(fixed.iter().map(|(name, value)| (name.clone(), value.into())));

        // A relative or empty entry would let a file in the working folder pass for an allowed program.
        let inherited = variables.remove("PATH").unwrap_or_default();
        let folders =
            folders.into_iter().chain(env::split_paths(&inherited).filter(|path| path.is_absolute()));
        let path = env::join_paths(folders).map_err(|error| format!("`path`: {error}"))?;
        if !path.is_empty() {
            variables.insert("PATH".into(), path);
        }

        let mut secrets = Secrets::default();
        variables.iter().for_each(|(name, value)| secrets.consider(name, &value.to_string_lossy()));
        Ok(Self { variables, secrets })
    }

    /// A command that has these variables and no others.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables);
        command
    }
}
