//! Tests of `pae-exec` through its public API.

mod conformance;
mod early_reads;
#[cfg(feature = "sqlite")]
mod format_1;
mod jobs;
#[cfg(feature = "sqlite")]
mod large_values;
mod notes;
#[cfg(feature = "postgres")]
mod postgres;
mod running;
mod saved_plans;
mod seen;
#[cfg(feature = "sqlite")]
mod sqlite;
mod support;
mod turns;
