//! Tests of the `pae` binary, as a user runs it.

mod config;
mod docs;
mod eval;
mod goals;
mod plans;
#[cfg(unix)]
mod processes;
mod requests;
mod store;
mod support;
#[cfg(unix)]
mod terminal;
