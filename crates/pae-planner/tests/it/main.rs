//! The crate through its public interface, with a scripted model in place of a real one.

mod answers;
mod conformance;
mod extraction;
mod guided;
mod prompts;
mod react;
mod support;
mod whole;
