//! Validates values with `jsonschema`, within bounds. All of pae's validation goes through here.
//!
//! Schemas come from plans and from other people's servers, and the library has no limit on its own time, memory or
//! stack. [`cost`] measures a schema before it is compiled, and [`metered`] counts the work on a value. Neither reads a
//! clock, so a replay decides alike.

mod cost;
mod metered;

use jsonschema::{PatternOptions, ValidationError};
use serde_json::Value;

use self::{
    cost::Cost,
    metered::{Meter, Metered},
};

/// What all the patterns of one schema may take once compiled, and as much again in caches.
const PATTERNS_BYTES: usize = 128 << 20;
/// The library's own limit on one pattern.
const PATTERN_BYTES: usize = 10 << 20;

/// A compiled schema.
#[derive(Debug)]
pub(crate) struct Validator {
    compiled: jsonschema::Validator<Metered>,
    cost: Cost,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CompileError {
    #[error("{0}")]
    Invalid(Box<ValidationError<'static>>),
    #[error("{0}")]
    Limit(String),
}

/// How far the listing of a value's errors got.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Errors {
    /// All were given, or as many as were wanted.
    Listed,
    /// The value is invalid, and has too many to list. Those given are true.
    TooMany,
    /// It would take too much to tell whether the value is valid.
    Undecided,
}

impl Validator {
    pub(crate) fn compile(schema: &Value) -> Result<Self, CompileError> {
        let cost = Cost::of(schema).map_err(CompileError::Limit)?;
        let share = PATTERN_BYTES.min(PATTERNS_BYTES / cost.automata.max(1));
        let patterns = PatternOptions::fancy_regex().size_limit(share).dfa_size_limit(share.min(2 << 20));
        let compiled = jsonschema::options_for::<Metered>().with_pattern_options(patterns).build(schema);
        Ok(Self { compiled: compiled.map_err(|error| CompileError::Invalid(error.into()))?, cost })
    }

    /// False also if it would take too much to tell.
    pub(crate) fn is_valid(&self, value: &Value) -> bool {
        self.verdict(value) == Some(true)
    }

    fn verdict(&self, value: &Value) -> Option<bool> {
        let meter = Meter::for_verdict(value, &self.cost);
        let is_valid = self.compiled.is_valid(meter.root());
        (!meter.is_spent()).then_some(is_valid)
    }

    /// Gives `take` the errors of a value that is not valid, in order, for as long as it returns true.
    pub(crate) fn errors(&self, value: &Value, mut take: impl FnMut(&ValidationError<'_>) -> bool) -> Errors {
        let meter = Meter::for_errors(value, &self.cost);
        let errors: Vec<_> = self.compiled.iter_errors(meter.root()).take_while(metered::is_true).collect();
        if !errors.iter().all(&mut take) || !(meter.is_spent() || errors.is_empty()) {
            return Errors::Listed;
        }
        if self.verdict(value).is_some() { Errors::TooMany } else { Errors::Undecided }
    }
}
