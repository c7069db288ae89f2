//! Project tasks, run as `cargo xtask TASK`. They drive cargo and the `pae` binary, and so build in a moment.

mod bench;
mod demo;

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

const USAGE: &str = "\
usage: cargo xtask TASK

  demo [GOAL] [--offline] [--yes]  a sales team's customer report, on fictional data
  bench [PART...] [--no-peers]     pae beside its peers; `bench --help` names the parts
  conformance DIR                  the tests over outside data sets, which DIR holds";

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.split_first().map(|(task, rest)| (task.as_str(), rest)) {
        Some(("demo", args)) => demo::run(args),
        Some(("bench", args)) => bench::run(args),
        Some(("conformance", [folder])) => conformance(Path::new(folder)),
        None | Some(("help" | "--help" | "-h", _)) => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("{USAGE}"),
    }
}

/// Each crate keeps its own such tests, ignored, in modules named `conformance`.
fn conformance(folder: &Path) -> Result<()> {
    let folder = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
    let tests = ["test", "--quiet", "--test", "it", "--", "--ignored", "--nocapture", "conformance"];
    succeed(cargo().args(tests).env("PAE_DATA", folder))
}

/// The top of the workspace.
fn root() -> PathBuf {
    // Cargo sets this at run time too, which is right even if a cached binary was built from another checkout.
    let xtask =
        env::var_os("CARGO_MANIFEST_DIR").map_or_else(|| env!("CARGO_MANIFEST_DIR").into(), PathBuf::from);
    xtask.parent().unwrap_or(&xtask).to_owned()
}

/// The cargo that is running this task, at the top of the workspace.
fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    // What cargo tells a program about its own package would make build scripts in the nested build run again.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Where cargo puts what it builds, however that is configured.
fn target_dir() -> Result<PathBuf> {
    let output = cargo().args(["metadata", "--no-deps", "--format-version", "1"]).output()?;
    let metadata: serde_json::Value =
        serde_json::from_slice(&output.stdout).context("`cargo metadata` failed")?;
    metadata["target_directory"]
        .as_str()
        .map(PathBuf::from)
        .context("`cargo metadata` named no target folder")
}

fn succeed(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status = command.status().with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} failed: {status}");
    Ok(())
}
