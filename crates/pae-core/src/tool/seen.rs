//! What a journal keeps of the results of a tool that declares none.

use serde_json::Value;

/// The field names and types of the results that a tool has given in one scope. It holds no value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SeenResult {
    /// The tool's name.
    pub tool: String,
    /// A hash of the tool's spec at the time. Under another spec, this is not used.
    pub spec_hash: String,
    /// A JSON Schema that the results fit.
    pub schema: Value,
}

impl SeenResult {
    /// One with these parts.
    pub fn new(tool: impl Into<String>, spec_hash: impl Into<String>, schema: Value) -> Self {
        Self { tool: tool.into(), spec_hash: spec_hash.into(), schema }
    }
}
