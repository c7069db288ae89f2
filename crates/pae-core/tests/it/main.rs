//! Tests of `pae-core` through its public API.

mod check;
mod check_references;
mod check_scale;
mod conformance;
mod run;
mod figures;
mod spelling;
