//! Makes plans, and takes samples of any contestant in a fresh process on a fresh store.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::postgres;

/// Where things are. `cargo xtask bench` gives all that have no default.
#[derive(clap::Args)]
pub(crate) struct Lab {
    /// The `pae` binary.
    #[arg(long)]
    pub(crate) pae: PathBuf,
    /// A Python that has LangGraph and DBOS.
    #[arg(long)]
    python: PathBuf,
    /// The folder of the Python peers.
    #[arg(long)]
    scripts: PathBuf,
    /// A folder for plans and stores, on the disk to be measured.
    #[arg(long)]
    pub(crate) folder: PathBuf,
    /// Leaves out the Python peers.
    #[arg(long)]
    no_peers: bool,
    /// The steps of the chain, and the number of reports, on Postgres.
    #[arg(long, env = "PAE_BENCH_SIZE", default_value_t = 1000)]
    pub(crate) postgres_size: usize,
}

/// Who runs a plan: the engine's name to its program, and the store that it keeps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Contestant {
    pub(crate) label: &'static str,
    engine: &'static str,
    python: bool,
    /// The program of a Python contestant.
    script: &'static str,
    store: Option<Store>,
}

#[derive(Clone, Copy, PartialEq)]
enum Store {
    Sqlite,
    Postgres,
}

impl Contestant {
    pub(crate) const fn rust(label: &'static str, engine: &'static str) -> Self {
        Self { label, engine, python: false, script: "langgraph_peer.py", store: None }
    }

    pub(crate) const fn python(label: &'static str, engine: &'static str) -> Self {
        Self { python: true, ..Self::rust(label, engine) }
    }

    pub(crate) const fn script(self, script: &'static str) -> Self {
        Self { script, ..self }
    }

    pub(crate) const fn durable(self) -> Self {
        Self { store: Some(Store::Sqlite), ..self }
    }

    pub(crate) const fn on_postgres(self) -> Self {
        Self { store: Some(Store::Postgres), ..self }
    }
}

/// What one process measured. The Python peers print the same fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sample {
    pub(crate) import_s: f64,
    pub(crate) run_s: f64,
    pub(crate) run_cpu_s: f64,
    pub(crate) peak_rss_mb: f64,
    pub(crate) store_bytes: f64,
}

pub(crate) struct PlanFile {
    pub(crate) path: PathBuf,
    pub(crate) steps: usize,
    pub(crate) critical_path_s: f64,
}

impl Lab {
    /// `shape` is the arguments of `make_plan.py`.
    pub(crate) fn plan(&self, shape: &str) -> Result<PlanFile> {
        let output =
            output(Command::new(&self.python).arg(self.scripts.join("make_plan.py")).args(shape.split(' ')))?;
        let path = self.folder.join(format!("{}.json", shape.replace(' ', "_")));
        fs::write(&path, output.stdout)?;
        let analysis: serde_json::Value = serde_json::from_slice(&output.stderr)?;
        let number = |name: &str| {
            analysis[name].as_f64().with_context(|| format!("the plan's analysis lacks `{name}`"))
        };
        Ok(PlanFile {
            path,
            steps: number("steps")? as usize,
            critical_path_s: number("critical_path_ms")? / 1000.0,
        })
    }

    /// Those of `all` that can be run.
    pub(crate) fn present(&self, all: &[Contestant]) -> Vec<Contestant> {
        all.iter().copied().filter(|contestant| !(contestant.python && self.no_peers)).collect()
    }

    /// Runs `runs` copies of a plan at once.
    pub(crate) fn sample(&self, contestant: Contestant, plan: &PlanFile, runs: usize) -> Result<Sample> {
        let mut command =
            sample_process(if contestant.python { self.python.clone() } else { std::env::current_exe()? });
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command.arg(if contestant.python { self.scripts.join(contestant.script) } else { "sample".into() });
        command.arg(&plan.path).args(["--engine", contestant.engine, "--runs", &runs.to_string()]);
        let store = self.fresh_store()?;
        match contestant.store {
            Some(Store::Sqlite) => command.arg("--sqlite").arg(&store),
            Some(Store::Postgres) => {
                postgres::drop_schema()?;
                command.args(["--schema", postgres::SCHEMA])
            }
            None => &mut command,
        };
        let sample: Sample = serde_json::from_slice(&output(&mut command)?.stdout)?;
        Ok(Sample { store_bytes: store.metadata().map_or(0.0, |file| file.len() as f64), ..sample })
    }

    pub(crate) fn medians(
        &self,
        contestant: Contestant,
        plan: &PlanFile,
        runs: usize,
        count: usize,
    ) -> Result<Sample> {
        medians(count, || self.sample(contestant, plan, runs))
    }

    pub(crate) fn fresh_store(&self) -> Result<PathBuf> {
        let folder = self.folder.join("store");
        if Path::exists(&folder) {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        Ok(folder.join("runs.db"))
    }
}

/// Starts a program from a shell, since on Linux a process's peak memory begins at that of its parent.
pub(crate) fn sample_process(program: PathBuf) -> Command {
    let mut command = Command::new("sh");
    // Without the `exit`, the shell would become the program instead of starting it.
    command.args(["-c", r#""$@"; exit"#, "sh"]).arg(program);
    command
}

pub(crate) fn output(command: &mut Command) -> Result<Output> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(output)
}

/// The field-by-field medians of several samples.
pub(crate) fn medians(count: usize, sample: impl Fn() -> Result<Sample>) -> Result<Sample> {
    let samples = (0..count).map(|_| sample()).collect::<Result<Vec<_>>>()?;
    let of = |field: fn(&Sample) -> f64| median(samples.iter().map(field).collect());
    Ok(Sample {
        import_s: of(|sample| sample.import_s),
        run_s: of(|sample| sample.run_s),
        run_cpu_s: of(|sample| sample.run_cpu_s),
        peak_rss_mb: of(|sample| sample.peak_rss_mb),
        store_bytes: of(|sample| sample.store_bytes),
    })
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
