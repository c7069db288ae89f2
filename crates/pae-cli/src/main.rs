//! The `pae` command. It reads flags and files, calls the `pae` library, and shows what happens.

mod args;
mod backend;
mod commands;
mod exit;
mod files;
mod output;
mod plan_file;
mod session;
mod setup;
mod signals;
#[cfg(feature = "temporal")]
mod temporal;
mod text;
mod view;

use std::{process::ExitCode, time::Duration};

use clap::Parser;
use tracing_subscriber::{EnvFilter, filter::filter_fn, fmt::format::FmtSpan, prelude::*};

use crate::{
    args::{Cli, Command},
    exit::{Exit, Failure, Outcome},
};

/// How long the end of the process waits for work that cannot be cancelled, such as a model reading its prompt.
const SHUTDOWN_WAIT: Duration = Duration::from_millis(300);

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return usage(&error).into(),
    };
    let json = cli.common.json;
    run(cli).unwrap_or_else(|failure| failure.report(json)).into()
}

fn run(mut cli: Cli) -> Outcome {
    cli.common.store = cli.common.store.or_else(setup::store_from_environment);
    start_tracing(matches!(cli.command, Command::Serve(_) | Command::Mcp(_)))?;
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

/// A server has no other way to tell its operator of a failure, so it logs those by default.
fn start_tracing(serving: bool) -> Result<(), Failure> {
    let Some(filter) = setup::variable("PAE_LOG").or(serving.then(|| "pae_server=warn".into())) else {
        return Ok(());
    };
    let filter = EnvFilter::try_new(filter).map_err(|error| {
        Failure::refused(format!("PAE_LOG is not a filter such as `info` or `pae_exec=debug`: {error}"))
    })?;
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_span_events(FmtSpan::CLOSE)
        .with_ansi(false)
        .with_writer(|| output::Log)
        .finish()
        // The MCP library logs whole messages, before pae can mask the secrets in them.
        .with(filter_fn(|event| !event.target().starts_with("rmcp")))
        .init();
    Ok(())
}
