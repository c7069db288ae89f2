//! One call of the `shell` tool, from its parameters to the end of its last process.

use std::{
    collections::BTreeMap,
    io,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use pae_core::{Context, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::{io::AsyncWriteExt, process::Child};

use super::{
    output::{Output, Parse, Streams},
    sandbox::Sandbox,
};
use crate::{
    files::Workspace,
    support::{
        capture::{Capture, drain},
        environment::Environment,
        process::{self, Group},
    },
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Call {
    program: String,
    /// One string for each argument.
    #[serde(default)]
    args: Vec<String>,
    /// The folder to run in, inside the workspace.
    dir: Option<String>,
    /// Text for standard input.
    stdin: Option<String>,
    /// Gives `stdout` as a JSON value, a list of JSON values, or a list of lines.
    parse: Option<Parse>,
    /// The exit codes that count as success. [0] by default.
    ok_codes: Option<Vec<i32>>,
}

pub(super) struct Shell {
    /// What to start for each allowed name.
    pub(super) programs: BTreeMap<String, PathBuf>,
    pub(super) environment: Environment,
    pub(super) max_output_bytes: usize,
    pub(super) workspace: Arc<Workspace>,
    pub(super) sandbox: Sandbox,
}

impl Shell {
    pub(super) async fn run(&self, call: Call, context: &Context) -> Result<Output, ToolError> {
        let name = &call.program;
        let temporary = private_folder()
            .map_err(|error| ToolError::refused(format!("cannot make a temporary folder: {error}")))?;
        let (child, group) = self.start(&call, temporary.path()).map_err(ToolError::refused)?;
        if let Some(gap) = self.sandbox.gap() {
            context.warn(format!("shell: {gap}"));
        }

        let capture = || Capture::new(self.max_output_bytes);
        let mut streams =
            Streams { stdout: capture(), stderr: capture(), secrets: &self.environment.secrets };
        let status = finish(child, group, call.stdin.as_deref(), &mut streams)
            .await
            .map_err(|error| ToolError::unknown(format!("lost track of `{name}`: {error}")))?;

        match status.code() {
            Some(code) if call.ok_codes.as_deref().unwrap_or(&[0]).contains(&code) => {
                if let Some(hint) = self.sandbox.hint(&streams.ends()).filter(|_| code != 0) {
                    context.warn(format!("shell: `{name}` exited with code {code}. {hint}"));
                }
                streams.output(code, call.parse).map_err(|problem| {
                    ToolError::unusable_result(format!("`{name}` ran, but {problem}{}", streams.ends()))
                })
            }
            // An exit code does not say that nothing was done.
            Some(code) => {
                let ends = streams.ends();
                let hint = self.sandbox.hint(&ends).map(|hint| format!("\n{hint}")).unwrap_or_default();
                Err(ToolError::failed(format!("`{name}` exited with code {code}{ends}{hint}")))
            }
            // It was stopped part of the way through, so nobody knows what it had done.
            None => Err(ToolError::unknown(format!("`{name}` was killed ({status}){}", streams.ends()))),
        }
    }

    fn start(&self, call: &Call, temporary: &std::path::Path) -> Result<(Child, Group), ToolError> {
        let name = &call.program;
        let program = self.programs.get(name).ok_or_else(|| {
            let allowed = self.programs.keys().cloned().collect::<Vec<_>>().join(", ");
            ToolError::failed(format!(
                "`{name}` is not an allowed program; `allow` in [shell] has: {allowed}"
            ))
        })?;
        let mut command = self.environment.command(program);
        command
            .args(&call.args)
            .current_dir(self.workspace.folder(call.dir.as_deref().unwrap_or_default())?)
            .envs(["TMPDIR", "TEMP", "TMP"].map(|variable| (variable, temporary)))
            .stdin(if call.stdin.is_some() { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        self.sandbox
            .confine(&mut command, [self.workspace.root(), temporary])
            .map_err(|problem| ToolError::failed(format!("cannot confine `{name}`: {problem}")))?;
        process::spawn(&mut command).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => ToolError::failed(format!(
                "`{name}` was not found; install it, or add its folder to `path` in [shell]"
            )),
            _ => ToolError::failed(format!("cannot start `{name}`: {error}")),
        })
    }
}

fn private_folder() -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("pae-shell-").tempdir()
}

/// Feeds and drains the child until it exits, then kills whatever it left behind.
async fn finish(
    mut child: Child,
    group: Group,
    input: Option<&str>,
    streams: &mut Streams<'_>,
) -> io::Result<ExitStatus> {
    /// A daemon that left the group may hold the pipes open for ever.
    const LAST_OUTPUT: Duration = Duration::from_secs(2);

    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        if let (Some(mut stdin), Some(input)) = (stdin, input) {
            // A program need not read all of its input.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
    };
    let mut pipes = std::pin::pin!(futures::future::join3(
        feed,
        drain(stdout, |bytes| streams.stdout.push(bytes)),
        drain(stderr, |bytes| streams.stderr.push(bytes)),
    ));
    tokio::select! {
        _ = &mut pipes => child.wait().await,
        status = child.wait() => {
            drop(group);
            let _ = tokio::time::timeout(LAST_OUTPUT, pipes).await;
            status
        }
    }
}
