//! Tests of the `pae` binary, as a user runs it.

mod config;
mod console;
#[cfg(unix)]
mod crash;
mod docs;
mod eval;
mod goals;
#[cfg(target_os = "linux")]
mod late_refunds;
#[cfg(unix)]
mod mcp;
mod model_calls;
mod plans;
#[cfg(unix)]
mod postgres;
#[cfg(unix)]
mod processes;
mod render;
mod render_control;
mod render_large;
mod requests;
mod retry;
#[cfg(unix)]
mod serve;
mod services;
mod store;
mod support;
mod telemetry;
#[cfg(unix)]
mod terminal;
