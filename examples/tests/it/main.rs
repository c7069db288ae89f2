//! Tests that belong to no one example. Each example holds its own.

mod demo;
mod dependencies;
mod untrusted;
mod writes;
