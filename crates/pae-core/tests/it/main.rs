//! Tests of `pae-core` through its public API.

mod check;
mod check_control;
mod check_references;
mod check_scale;
mod conformance;
mod figures;
mod run;
mod schema_limits;
mod spelling;
