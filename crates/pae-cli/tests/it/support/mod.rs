//! A scratch folder to run the real binary in, and a scripted model to run it against.

mod server;

use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) use self::server::ScriptedServer;

/// Makes `template` a `write`, so that a plan can need approval without touching anything.
pub(crate) const TEMPLATE_WRITES: &str = "[tools.template]\neffect = \"write\"\n";

/// A working folder with a home and a data folder of its own, so that no test sees the user's runs or keys.
pub(crate) struct Sandbox {
    folder: TempDir,
    store: Option<String>,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), store: None }
    }

    /// Gives its commands this `PAE_STORE`.
    #[cfg(unix)]
    pub(crate) fn with_store(self, store: String) -> Self {
        Self { store: Some(store), ..self }
    }

    /// A sandbox with this `pae.toml`.
    pub(crate) fn with_config(config: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("pae.toml", config);
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `plan.json`.
    pub(crate) fn plan(&self, plan: Value) -> &Self {
        self.write("plan.json", format!("{plan:#}"));
        self
    }

    /// `pae` with the arguments of `line`, split as a shell would, and with its streams piped.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pae"));
        command.args(shlex::split(line).unwrap()).current_dir(self.folder.path()).env_clear();
        command.envs(
            ["PATH", "SYSTEMROOT"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        command.env("HOME", self.path("home")).env("PAE_DATA_DIR", self.path("data"));
        command.envs(self.store.iter().map(|store| ("PAE_STORE", store)));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn pae(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    pub(crate) fn pae_with_input(&self, line: &str, input: &str) -> Ran {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap().into()
    }

    pub(crate) fn spawn(&self, line: &str) -> Background {
        Background::of(&mut self.command(line))
    }

    /// The report of a stored run.
    pub(crate) fn report(&self, run: &str) -> Value {
        self.pae(&format!("show {run} --json")).exits(0).json()
    }

    /// Waits until the store shows this step with this status.
    pub(crate) fn wait_for_step(&self, run: &str, id: &str, status: &str) {
        wait_until(&format!("`{id}` is {status}"), || {
            let report = self.pae(&format!("show {run} --json")).json();
            report["steps"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|step| step["id"] == id && step["status"] == status)
        });
    }
}

/// A process that is killed if its test ends first.
pub(crate) struct Background(Option<Child>);

impl Background {
    pub(crate) fn of(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    #[cfg(unix)]
    pub(crate) fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_child(self.0.as_ref().unwrap());
        rustix::process::kill_process(pid, signal).unwrap();
    }

    pub(crate) fn finish(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// What a process left behind.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Standard error holds each of these.
    #[track_caller]
    pub(crate) fn says(self, pieces: &[&str]) -> Self {
        for piece in pieces {
            assert!(self.stderr.contains(piece), "no {piece:?} in:\n{}", self.stderr);
        }
        self
    }

    /// Standard output is exactly this.
    #[track_caller]
    pub(crate) fn prints(self, stdout: &str) -> Self {
        assert_eq!(self.stdout, stdout, "\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// The newest step of this name in a report.
#[track_caller]
pub(crate) fn step<'a>(report: &'a Value, id: &str) -> &'a Value {
    let found = report["steps"].as_array().unwrap().iter().rfind(|step| step["id"] == id);
    found.unwrap_or_else(|| panic!("no step `{id}` in {report:#}"))
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
