//! What the tests of the configured tools share: a folder, the tools of a `pae.toml` in it, and their warnings.

#![cfg_attr(
    not(all(feature = "search", feature = "fetch", feature = "shell", feature = "mcp")),
    allow(dead_code)
)]

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use pae_core::{
    Context, Host, ModelError, ModelProfile, ModelReply, ModelRequest, ModelRole, PlanDraft, Report,
    TextSink, Tool, ToolError, ToolErrorKind, ToolSpec,
};
use pae_exec::Engine;
use pae_tools::ToolsConfig;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Kit {
    pub(crate) tools: Vec<Tool>,
    base: TempDir,
    warnings: Arc<Warnings>,
}

impl Kit {
    /// A folder with these files, and the tools that `config` describes.
    pub(crate) async fn new(files: &[(&str, &str)], config: &str) -> Self {
        let mut kit = Self::with_files(files);
        kit.load(config).await.unwrap();
        kit
    }

    pub(crate) fn with_files(files: &[(&str, &str)]) -> Self {
        let kit = Self { tools: Vec::new(), base: tempfile::tempdir().unwrap(), warnings: Arc::default() };
        files.iter().for_each(|(path, text)| kit.write(path, text));
        kit
    }

    pub(crate) async fn load(&mut self, config: &str) -> Result<(), String> {
        let config: ToolsConfig = toml::from_str(config).map_err(|error| error.to_string())?;
        let loaded = config.load(self.base.path(), &self.path("data"), None).await;
        let loaded = loaded.map_err(|error| error.to_string())?;
        self.tools = loaded.tools;
        self.warnings.0.lock().unwrap().extend(loaded.warnings);
        Ok(())
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.base.path().join(path)
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.spec().name.as_str()).collect()
    }

    fn tool(&self, name: &str) -> &Tool {
        let tool = self.tools.iter().find(|tool| tool.spec().name == name);
        tool.unwrap_or_else(|| panic!("no `{name}` among {:?}", self.names()))
    }

    pub(crate) fn spec(&self, name: &str) -> &ToolSpec {
        self.tool(name).spec()
    }

    pub(crate) async fn call(&self, tool: &str, params: Value) -> Result<Value, ToolError> {
        let call = self.tool(tool).call(params, Context::default().with_host(self.warnings.clone()));
        tokio::time::timeout(Duration::from_secs(300), call).await.expect("the call hangs")
    }

    pub(crate) async fn ok(&self, tool: &str, params: Value) -> Value {
        self.call(tool, params).await.unwrap_or_else(|error| panic!("{tool}: {error}"))
    }

    /// The result of a call, and the note that it left.
    pub(crate) async fn noted(&self, tool: &str, params: Value) -> (Value, Option<String>) {
        let context = Context::default();
        (self.tool(tool).call(params, context.clone()).await.unwrap(), context.noted().map(String::from))
    }

    /// Checks that the call fails in this way, and gives the message.
    pub(crate) async fn fails(&self, tool: &str, params: Value, kind: ToolErrorKind, says: &str) -> String {
        let error = self.call(tool, params.clone()).await.expect_err(&params.to_string());
        assert_says(&error.to_string(), says);
        assert_eq!(error.kind(), kind, "{error}");
        error.to_string()
    }

    /// Starts a call, and drops it as a time-out would, once `file` has appeared.
    pub(crate) async fn abandon(&self, tool: &str, params: Value, file: &str) {
        tokio::select! {
            outcome = self.call(tool, params) => panic!("the call ended: {outcome:?}"),
            () = eventually(file, || !self.read(file).is_empty()) => {}
        }
    }

    /// Runs a plan with these tools, as `pae run --plan FILE --allow …` would.
    pub(crate) async fn run(&self, plan: Value, allowed: &[&str]) -> Report {
        let builder = Engine::builder().tools(self.tools.clone());
        let engine = allowed.iter().fold(builder, |builder, tool| builder.allow(*tool)).build().unwrap();
        engine.run(PlanDraft::from_value(plan).unwrap()).await.unwrap()
    }

    pub(crate) fn warnings(&self) -> String {
        self.warnings.0.lock().unwrap().join("\n")
    }
}

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

#[async_trait]
impl Host for Warnings {
    fn model_profile(&self, _: ModelRole) -> Option<ModelProfile> {
        None
    }

    async fn complete(
        &self,
        _: &Context,
        _: &ModelRequest,
        _: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        unreachable!("these tools use no model")
    }

    fn warn(&self, _: &Context, message: String) {
        self.0.lock().unwrap().push(message);
    }
}

#[track_caller]
pub(crate) fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}

/// Checks that each configuration is refused with a message that holds the given words.
pub(crate) async fn assert_refused(files: &[(&str, &str)], cases: &[(&str, &str)]) {
    for (config, says) in cases {
        assert_says(&Kit::with_files(files).load(config).await.expect_err(config), says);
    }
}

pub(crate) async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait)
        .await
        .unwrap_or_else(|_| panic!("still waiting for {what}"));
}

/// Waits until none of these processes runs. One that only waits to be reaped counts as gone.
#[cfg(unix)]
pub(crate) async fn all_gone(pids: &str) {
    assert!(!pids.trim().is_empty());
    for pid in pids.split_whitespace() {
        eventually(&format!("process {pid} to die"), || {
            let state = if cfg!(target_os = "linux") {
                let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
                stat.rsplit(") ").next().unwrap().to_owned()
            } else {
                String::from_utf8(
                    Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout,
                )
                .unwrap()
            };
            state.trim().is_empty() || state.starts_with('Z')
        })
        .await;
    }
}

/// Serves `app` on loopback, and gives its port.
pub(crate) async fn serve(app: axum::Router) -> u16 {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async { axum::serve(listener, app).await });
    port
}

/// A loopback port that is ours for as long as the socket lives, and refuses connections.
pub(crate) fn closed_port() -> (tokio::net::TcpSocket, u16) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

/// The command line that runs one test of this binary, which is the only program that tests can count on.
pub(crate) fn test_command(test: &str) -> Vec<String> {
    let program = std::env::current_exe().unwrap();
    [program.to_str().unwrap(), "--exact", test, "--nocapture", "--include-ignored"].map(String::from).into()
}

pub(crate) fn this_test() -> String {
    std::thread::current().name().unwrap().to_owned()
}

/// Set in a copy of a test that was started to play a part in it.
pub(crate) const ROLE: &str = "PAE_TEST_ROLE";

pub(crate) fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// A copy of the current test, for which [`role`] gives `role`.
pub(crate) fn copy_of_this_test(role: &str) -> tokio::process::Command {
    let line = test_command(&this_test());
    let mut command = tokio::process::Command::from(Command::new(&line[0]));
    command.args(&line[1..]).env(ROLE, role).kill_on_drop(true);
    command
}

/// Runs the current test again with these variables, which a running process cannot safely set. It is `true` in the
/// original, which should then return.
pub(crate) async fn reran_with(variables: &[(&str, &str)]) -> bool {
    if role().is_some() {
        return false;
    }
    let output = copy_of_this_test("rerun").envs(variables.iter().copied()).output().await.unwrap();
    assert_says(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), "ok. 1 passed");
    true
}
