//! Tests of `pae-exec` through its public API.

mod conformance;
