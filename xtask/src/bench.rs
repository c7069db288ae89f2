//! Builds the benchmarks and installs their Python peers. The measuring is in `xtask/bench`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{cargo, root, succeed, target_dir};

pub(crate) fn run(args: &[String]) -> Result<()> {
    let (target, peers) = (target_dir()?, root().join("xtask/bench/peers"));
    succeed(cargo().args(["build", "--release", "-p", "pae-cli", "-p", "pae-bench"]))?;
    let folder = target.join("bench");
    fs::create_dir_all(&folder)?;
    let python = if args.iter().any(|arg| arg == "--no-peers" || arg == "--help") {
        PathBuf::from("python3")
    } else {
        install_peers(&folder, &peers)
            .context("cannot install the Python peers; `--no-peers` does without")?
    };
    let mut bench = beside_postgres(&target.join("release/pae-bench"), &folder, args);
    bench.arg("compare").arg("--pae").arg(target.join("release/pae")).arg("--python").arg(python);
    succeed(bench.arg("--scripts").arg(peers).arg("--folder").arg(folder).args(args))
}

/// Starts a Postgres for the program if the parts asked for need one, and `PAE_POSTGRES` names none.
fn beside_postgres(program: &Path, folder: &Path, args: &[String]) -> Command {
    let is_needed = args.iter().any(|arg| arg == "postgres") || args.iter().all(|arg| arg == "--no-peers");
    let can_install = || Command::new("micromamba").arg("--version").output().is_ok();
    if !is_needed || std::env::var_os("PAE_POSTGRES").is_some() || !can_install() {
        return Command::new(program);
    }
    let mut command = Command::new(root().join(".ci/with_postgres.sh"));
    command.arg(folder).arg(program);
    command
}

fn install_peers(folder: &Path, peers: &Path) -> Result<PathBuf> {
    let python = folder.join("venv/bin/python");
    if !python.exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(folder.join("venv")))?;
    }
    let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"];
    succeed(Command::new(&python).args(install).arg(peers.join("requirements.txt")))?;
    Ok(python)
}
