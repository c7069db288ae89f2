//! `init`, `schema` and `completions`: files that fit pae into a project, an editor and a shell.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::Path,
};

use clap::CommandFactory;
use pae::PlanDraft;
use serde_json::json;

use super::stored::confirm;
use crate::{
    args::{Cli, Common},
    exit::{Exit, Outcome},
    files, output,
};

pub(super) fn init(common: &Common) -> Outcome {
    let path = common.config.as_deref().unwrap_or(Path::new(pae_config::DEFAULT_FILE));
    let written = File::create_new(path).and_then(|mut file| file.write_all(pae_config::TEMPLATE.as_bytes()));
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => files::cannot_write(path, "it exists already, and is left as it is"),
        _ => files::cannot_write(path, error),
    })?;
    let name = path.display().to_string();
    confirm(common, &json!({"written": name}), &format!("wrote {name}; name a model and your tools in it"))
}

pub(super) fn schema() -> Outcome {
    output::json(&PlanDraft::json_schema()).map(|()| Exit::Done)
}

pub(super) fn completions(shell: clap_complete::Shell) -> Outcome {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "pae", &mut script);
    output::write(&[&String::from_utf8_lossy(&script)]).map(|()| Exit::Done)
}
