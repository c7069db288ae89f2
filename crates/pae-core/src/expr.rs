//! References, and JSON that holds them.
#![allow(dead_code, unused_variables)]

use std::sync::Arc;

use serde_json::Value;

use crate::StepId;

/// Evaluates JSONPath queries. It must be pure: a resume evaluates the same paths again.
pub trait Resolver: Send + Sync {
    /// The values that `path`, a whole RFC 9535 query starting with `$`, selects in `root`.
    fn query(&self, path: &str, root: &Value) -> Result<Vec<Value>, String>;
}

/// What a reference starts from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    Result(StepId),
    Each(StepId),
    Input(String),
    Item,
}

/// One `${…}`. Displays as it was written.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reference {
    pub(crate) source: Source,
}

impl Reference {
    /// Whether the path is empty.
    pub(crate) fn is_whole(&self) -> bool {
        unimplemented!()
    }

    /// Follows the path from `root`, the value of the source. The error names the reference and shows what is there.
    pub(crate) fn select(&self, root: &Arc<Value>, resolver: &dyn Resolver) -> Result<Arc<Value>, String> {
        unimplemented!()
    }
}

/// JSON with its references parsed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    /// Holds no reference at any depth; escapes are already undone.
    Literal(Arc<Value>),
    Reference(Reference),
    Object(Vec<(String, Expr)>),
}

impl Expr {
    /// Visits every reference, in written order.
    pub(crate) fn each_reference<'a>(&'a self, visit: &mut dyn FnMut(&'a Reference)) {
        unimplemented!()
    }

    /// Substitutes in one pass, calling `lookup` once for each reference, in written order. Fails if the value
    /// would pass the limits on a result.
    pub(crate) fn evaluate(
        &self,
        lookup: &mut dyn FnMut(&Reference) -> Result<Arc<Value>, String>,
    ) -> Result<Arc<Value>, String> {
        unimplemented!()
    }
}
