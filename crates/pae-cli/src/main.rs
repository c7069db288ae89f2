//! The `pae` command. It reads flags and files, calls the `pae` library, and shows what happens.

mod args;
mod backend;
mod commands;
mod exit;
mod files;
mod help;
mod output;
mod plan_file;
mod session;
mod setup;
mod signals;
mod telemetry;
#[cfg(feature = "temporal")]
mod temporal;
mod text;
mod view;

use std::{process::ExitCode, time::Duration};

use clap::FromArgMatches;

use crate::{
    args::{Cli, Command},
    exit::{Exit, Failure, Outcome},
    telemetry::Telemetry,
};

/// How long the end of the process waits for work that cannot be cancelled, such as a model reading its prompt.
const SHUTDOWN_WAIT: Duration = Duration::from_millis(300);

fn main() -> ExitCode {
    let cli = match help::command().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error) => return usage(&error).into(),
    };
    let json = cli.common.json;
    run(cli).unwrap_or_else(|failure| failure.report(json)).into()
}

fn run(mut cli: Cli) -> Outcome {
    cli.common.store = cli.common.store.or_else(setup::store_from_environment);
    let _telemetry = Telemetry::start(matches!(cli.command, Command::Serve(_) | Command::Mcp(_)))?;
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Failure::refused(format!("cannot start threads: {error}")))?;
    let outcome = runtime.block_on(commands::dispatch(cli));
    runtime.shutdown_timeout(SHUTDOWN_WAIT);
    outcome
}

fn usage(error: &clap::Error) -> Exit {
    // With no stream to write to, the exit code still tells.
    let _ = error.print();
    if !error.use_stderr() {
        return Exit::Done;
    }
    if std::env::args_os().any(|arg| arg == "--json") {
        Failure::refused(error.to_string().trim_start_matches("error: ").trim_end()).print_json();
    }
    Exit::Refused
}
